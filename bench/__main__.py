"""Race rltab against its peers, and print the table of ratios.

python -m bench                       every case
python -m bench --quick               about five minutes: no large cases, and fewer rounds
python -m bench solve lcb -k sepsis   some files, or some of their cases
python -m bench --save before.json    keep the run for `python -m bench.against`
"""

import argparse
import sys
from pathlib import Path

import pytest

FILES = {path.stem.removeprefix("test_"): path for path in Path(__file__).parent.glob("test_*.py")}


def run(files, *flags, plugins=None):
    return pytest.main([*map(str, files), "-q", "--benchmark-quiet", *flags], plugins)


def main():
    parser = argparse.ArgumentParser(
        "python -m bench", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(sorted(FILES))}")
    add("--quick", action="store_true", help="leave out the largest cases")
    add("-k", default="", metavar="WORDS", help="pick cases, as pytest does")
    add("--save", type=Path, metavar="FILE", help="write pytest-benchmark's JSON")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in FILES]:
        parser.error(f"there is no {unknown[0]}; choose from {', '.join(sorted(FILES))}")
    if args.save and args.save.exists():
        parser.error(f"{args.save} exists; choose another name")
    flags = ["--quick"] * args.quick + [f"--benchmark-json={args.save}"] * bool(args.save)
    return run([FILES[name] for name in args.names or sorted(FILES)], "-k", args.k, *flags)


if __name__ == "__main__":
    sys.exit(main())
