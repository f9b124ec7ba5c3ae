"""Compiling ahead of use: each rehearsal runs in a process of its own, on every core."""

import gc
import subprocess
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress

from rltab.api.rehearsals import REHEARSALS
from rltab.core import numba_internals
from rltab.core.errors import RltabError
from rltab.core.first_run.progress import DISPLAY
from rltab.core.first_run.workers import python
from rltab.core.progress import Progress
from rltab.core.threads import parallel_map
from rltab.planning.linalg.rounding import rounding_unit


def compile_ahead(parts: Sequence[str]) -> int:
    """Compile the kernels that some parts of the package use, and return how many were missing."""
    if numba_internals.note_path(rounding_unit) is None:
        raise RltabError(
            "compiled kernels cannot be kept: set NUMBA_CACHE_DIR to a folder that you can write "
            "to, and leave NUMBA_DISABLE_JIT unset"
        )
    names = [name for name in REHEARSALS if name.partition(" ")[0] in parts]
    DISPLAY.give_notice()
    with Progress("compiling", len(names), "parts") as progress:

        def rehearse(name: str) -> int:
            count = _in_a_process([name], progress)
            progress.advance()
            return count

        counts = parallel_map(rehearse, names)
        # Two processes that save one kernel at once can lose an entry, which one alone restores.
        again = [name for name, count in zip(names, counts, strict=True) if count]
        return sum(counts) + (_in_a_process(again, progress) if len(again) > 1 else 0)


def _in_a_process(names: list[str], progress: Progress) -> int:
    pipe = subprocess.PIPE
    with python(__name__, *names, stdout=pipe, stderr=pipe) as process:
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    printed, said = process.communicate(timeout=0.5)
                    break
                progress.advance(0)
        finally:
            process.kill()
    if process.returncode:
        last = said.decode(errors="replace").strip().rpartition("\n")[2]
        raise RltabError(f"compiling {names[0]!r} failed: {last or 'its process was stopped'}")
    return int(printed.split()[-1])


def serve() -> None:
    """Run the rehearsals that the arguments name, and print how many kernels they compiled."""
    gc.set_threshold(100_000)
    warnings.simplefilter("ignore")
    for name in sys.argv[1:]:
        REHEARSALS[name]()
    print(DISPLAY.count)
