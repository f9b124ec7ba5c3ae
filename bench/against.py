"""Compare rltab's times with those of a saved pytest-benchmark run, from the same machine.

python -m bench.against before.json              run the saved cases again
python -m bench.against before.json after.json   compare two saved runs

The exit status is 1 if a case has slowed by more than the tolerance, or has gone.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from bench.__main__ import FILES, run


class Only:
    """A pytest plugin that keeps the named cases."""

    def __init__(self, cases):
        self.cases = cases

    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if item.nodeid in self.cases]


def benchmarks(path):
    """Return each case's record. A run in which nothing was timed leaves an empty file."""
    saved = json.loads(path.read_bytes() or '{"benchmarks": []}')
    return {case["fullname"]: case for case in saved["benchmarks"]}


def run_again(saved):
    """Return pytest's exit status and the new records."""
    files = sorted(path for path in FILES.values() if any(path.name in case for case in saved))
    # A best time depends on the number of rounds, so a quick run is repeated as one.
    quick = ["--quick"] * any(case["extra_info"].get("quick") for case in saved.values())
    with tempfile.TemporaryDirectory() as scratch:
        (record := Path(scratch, "now.json")).touch()
        status = run(files, f"--benchmark-json={record}", *quick, plugins=[Only(saved)])
        return status, benchmarks(record)


def compare(before, after, tolerance):
    """Print a row for each saved case, and return how many are slower or gone."""
    width, changes = max(len(case["name"]) for case in before.values()), []
    print(f"\n{'best time':<{width}}{'saved ms':>12}{'now ms':>12}{'change':>9}")
    for key, case in before.items():
        old = case["stats"]["min"]
        row = f"{case['name']:<{width}}{1e3 * old:>12,.3f}"
        if key in after:
            changes.append((new := after[key]["stats"]["min"]) / old)
            slower = "  SLOWER" * (changes[-1] > 1 + tolerance)
            print(f"{row}{1e3 * new:>12,.3f}{changes[-1] - 1:>+9.0%}{slower}")
        else:
            print(f"{row}{'not run':>12}")
    if changes:
        print(f"{'geometric mean':<{width + 24}}{statistics.geometric_mean(changes) - 1:>+9.0%}")
    return len(before) - sum(change <= 1 + tolerance for change in changes)


def main(argv=None):
    parser = argparse.ArgumentParser(
        "python -m bench.against",
        description=__doc__,
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("before", type=Path)
    parser.add_argument("after", type=Path, nargs="?")
    parser.add_argument("--tolerance", type=float, default=20, metavar="PERCENT", help="(20)")
    args = parser.parse_args(argv)
    try:
        before, after = (path and benchmarks(path) for path in (args.before, args.after))
    except (OSError, ValueError, LookupError, TypeError) as error:
        parser.error(f"give a run that `python -m bench --save FILE` wrote ({error!r})")
    if not before:
        parser.error(f"{args.before} holds no timed case")
    status, after = run_again(before) if after is None else (0, after)
    return int(bool(compare(before, after, args.tolerance / 100) or status))


if __name__ == "__main__":
    sys.exit(main())
