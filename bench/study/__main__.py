"""Run the seeded study: python -m bench.study"""

import argparse
import json
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from bench.study import report, verdicts
from bench.study.adaptive import ADAPTIVE
from bench.study.flaws import FLAWED, SOUND
from bench.study.fresh import FRESH_FLAWED, FRESH_SOUND
from bench.study.kinds import HELD_OUT, SETTLING
from bench.study.trial import run_cell

PARTS = ("models", "flaws", "experiments")
LOGS = 200

parser = argparse.ArgumentParser(prog="python -m bench.study", description=__doc__)
add = parser.add_argument
add("kinds", nargs="*", help="run only the kinds with these words in their names")
add("--part", choices=PARTS, action="append", help="run only this part")
add("--share", type=float, default=1.0, help="of each cell's logs (default 1)")
add("--no-range", action="store_true", help="do not give reward_range")
add("--save", type=Path, help="write each cell's interval score and regret to this file")
add("--against", type=Path, help="compare them with those that another version saved")
args = parser.parse_args()


def is_wanted(name):
    return any(word in name for word in args.kinds or [""])


def scaled(logs):
    return max(2, round(args.share * logs))


def models():
    saved, other = {}, args.against and json.loads(args.against.read_text())
    for title, half in (("Held-out kinds", HELD_OUT), ("Settling kinds", SETTLING)):
        if not (kinds := [kind for kind in half if is_wanted(kind.name)]):
            continue
        print(f"\n### {title}\n\n{report.HEADER}")
        rows = []
        for kind in kinds:
            for cell in kind.cells:
                found = run_cell(kind, cell, scaled(cell.logs), give_range=not args.no_range)
                rows.append(report.condensed(kind, cell, found))
                print(report.line(rows[-1]), flush=True)
        print("\n| Measure | Figure |\n|---|---|")
        for measure, figure in report.totals(rows):
            print(f"| {measure} | {figure} |")
        ours = {report.name_of(row): (row["gain_score"], row["regret"]) for row in rows}
        saved |= ours
        if other:
            shared = [name for name in ours if name in other]
            mine, theirs = (np.array([each[name] for name in shared]).T for each in (ours, other))
            print(
                f"| interval score over the other's | {geometric_mean(mine[0] / theirs[0]):.3f} |"
            )
            print(f"| mean regret over the other's | {mine[1].mean() / theirs[1].mean():.3f} |")
    if args.save:
        args.save.write_text(json.dumps(saved))


def flaws():
    for title, kinds in (
        ("Flawed logs", FLAWED),
        ("Sound logs", SOUND),
        ("Loggers that learn", ADAPTIVE),
        ("Fresh flawed logs", FRESH_FLAWED),
        ("Fresh sound logs", FRESH_SOUND),
    ):
        print(f"\n### {title}\n\n{verdicts.HEADER}")
        for name in filter(is_wanted, kinds):
            print(
                verdicts.line(name, verdicts.run_kind(name, kinds[name], scaled(LOGS))), flush=True
            )


def experiments():
    print("\n### Plain experiments\n\n| Measure | Figure |\n|---|---|")
    for arms in (2, 3, 5, 10):
        for is_binary, outcome in ((False, "normal"), (True, "10% successes")):
            ratio = verdicts.rows_ratio(arms, is_binary, scaled(2 * LOGS))
            print(f"| rows over a simultaneous t test's: {arms} arms, {outcome} | {ratio:.2f} |")
    for states in (1, 2, 3):
        share, verdict = verdicts.seed_agreement(states, scaled(LOGS))
        print(f'| seeds that agree: {states} states | {share:.1%} say "{verdict}" |', flush=True)


started = time.process_time()
for part in args.part or PARTS:
    {"models": models, "flaws": flaws, "experiments": experiments}[part]()
print(f"\n{time.process_time() - started:.0f} s of processor time")
