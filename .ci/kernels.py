"""Fail unless the tests compiled most kernels, whose lines no tracer can see.

NUMBA_CACHE_DIR must have been empty before the tests. Numba leaves an index there for each
function that it compiles.
"""

import os
import re
import sys
from pathlib import Path

LEAST = 0.85
KERNEL = re.compile(r"^@(?:\w+_)?kernel\b.*\ndef (\w+)", re.MULTILINE)

defined = {
    (path.parent.name, f"{path.stem}.{name}")
    for path in Path(__file__).parents[1].glob("rltab*/**/*.py")
    for name in KERNEL.findall(path.read_text("utf-8"))
}
compiled = {
    (index.parent.name.rpartition("_")[0], index.name.partition("-")[0])
    for index in Path(os.environ["NUMBA_CACHE_DIR"]).glob("*/*.nbi")
}
for folder, name in sorted(defined - compiled):
    print(f"never compiled: {folder}/{name}")
print(f"The tests compiled {len(defined & compiled)} of {len(defined)} kernels")
sys.exit(len(defined & compiled) < LEAST * len(defined))
