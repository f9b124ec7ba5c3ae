"""Run the seeded study: python -m bench.study"""

import argparse
import time

from bench.study import report
from bench.study.kinds import HELD_OUT, SETTLING
from bench.study.trial import run_cell

parser = argparse.ArgumentParser(prog="python -m bench.study", description=__doc__)
parser.add_argument("kinds", nargs="*", help="run only the kinds with these words in their names")
parser.add_argument("--share", type=float, default=1.0, help="of each cell's logs (default 1)")
parser.add_argument("--no-range", action="store_true", help="do not give reward_range")
args = parser.parse_args()

started = time.process_time()
for title, half in (("Held-out kinds", HELD_OUT), ("Settling kinds", SETTLING)):
    kinds = [kind for kind in half if any(word in kind.name for word in args.kinds or [""])]
    if not kinds:
        continue
    print(f"\n### {title}\n\n{report.HEADER}")
    rows = []
    for kind in kinds:
        for cell in kind.cells:
            logs = max(2, round(args.share * cell.logs))
            found = run_cell(kind, cell, logs, give_range=not args.no_range)
            rows.append(report.condensed(kind, cell, found))
            print(report.line(rows[-1]), flush=True)
    print("\n| Measure | Figure |\n|---|---|")
    for measure, figure in report.totals(rows):
        print(f"| {measure} | {figure} |")
print(f"\n{time.process_time() - started:.0f} s of processor time")
