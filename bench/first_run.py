"""Race the first run after installing against that of another commit.

git worktree add ../old 61b73d5
python -m bench.first_run ../old [--data FOLDER] [--rounds 3] [--only WORD ...]

Each run is a new process with an empty kernel cache, but with bytecode, as pip leaves it. The
second run finds what the first left, and the warm one a full cache. With --data, the public logs of
that folder's real/ are raced too. The other commit is told to bin raw columns, as 61b73d5 must be.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).resolve().parents[1]
TARGET = 0.4
PUBLIC = {
    "bus engines": "bus_engines.csv --episode Bus_ID --step period --state state --action decision "
    "--ends truncated",
    "methadone": "ctn_methadone_weekly.csv --episode who --step week --state prev_dose prev_urine "
    "--action dose --reward opioid_free --terminated left_treatment --truncated end_of_window",
    "counselling": "ctn0030_smart.csv --episode who --step stage --action arm "
    "--reward clean_urines --state age is_male job prev_arm prev_clean",
    "shop": "obd_men_bts.csv.gz --action item_id --reward click --propensity propensity_score "
    "--state user_feature_0 --one-step",
    "tic-tac-toe": "tictactoe.csv.gz",
}


def offers(rng, rows):
    """Single decisions, with text labels and propensities."""
    segment, offer = rng.integers(0, 8, rows), rng.integers(0, 3, rows)
    return {
        "state": [f"segment {each}" for each in segment],
        "action": np.array(["none", "coupon", "gift"])[offer],
        "reward": (rng.random(rows) < 0.2 + 0.2 * (segment % 3 == offer)) * 1,
        "propensity": 1 / 3,
        "done": 1,
    }


def walks(rng, rows, steps, states):
    """Episodes of a random walk on a ring, with no propensities."""
    action = rng.integers(0, 2, (rows // steps, steps))
    moves = 2 * action - 1 + rng.integers(-1, 2, action.shape)
    state = (rng.integers(0, states, (len(action), 1)) + moves.cumsum(axis=1) - moves) % states
    episode, step = np.indices(action.shape)
    columns = {
        "episode": episode, "step": step, "state": state, "action": action,
        "next_state": (state + moves) % states, "reward": rng.normal(np.sin(state / 3)).round(2),
        "truncated": (step == steps - 1) * 1,
    }  # fmt: skip
    return {name: values.ravel() for name, values in columns.items()}


def patients(rng, rows):
    """Single decisions on raw columns, with no propensities."""
    age, pressure = rng.integers(20, 90, rows), rng.normal(130, 15, rows).round()
    treated = rng.random(rows) < 0.3 + 0.4 * (age > 50)
    return {
        "age": age, "pressure": pressure, "ward": rng.choice(["east", "west", "north"], rows),
        "action": np.where(treated, "treat", "wait"), "done": 1,
        "reward": rng.normal(treated * (pressure - 130) / 20).round(2),
    }  # fmt: skip


def cases(folder, data):
    """Yield each case's name, its command line here, and that of the other commit."""
    yield "demo", ["demo"], ["demo"]
    yield "demo lake", ["demo", "lake"], ["demo", "lake"]
    rng, raw = np.random.default_rng(0), ["--state", "age", "pressure", "ward"]
    for name, columns, flags in (
        ("offers, 3,000 rows", offers(rng, 3000), []),
        ("short walks, 5,000 rows", walks(rng, 5000, 5, 20), []),
        ("long walks, 20,000 rows", walks(rng, 20_000, 200, 100), []),
        ("walks, 200,000 rows", walks(rng, 200_000, 20, 1000), []),
        ("raw columns, 2,000 rows", patients(rng, 2000), raw),
        ("raw columns, 20,000 rows", patients(rng, 20_000), raw),
    ):
        pd.DataFrame(columns).to_csv(path := folder / f"{name}.csv", index=False)
        words = ["fit", str(path), *flags]
        yield name, words, words + (["--bins", "age=4", "--bins", "pressure=4"] if flags else [])
    for name, line in PUBLIC.items() if data else ():
        file, *flags = line.split()
        yield name, *[["fit", str(data.resolve() / "real" / file), *flags]] * 2


def run(checkout, words, cache, scratch, **variables):
    """Return a command's seconds by the clock and by the processors, and what it printed."""
    env = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONPATH": str(checkout), **variables}
    env |= {"PYTHONPYCACHEPREFIX": str(scratch / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
    before, started = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    command = [sys.executable, "-m", "rltab", *words]
    done = subprocess.run(command, cwd=checkout, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{words} failed in {checkout}:\n{done.stderr}")
    processors = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return time.perf_counter() - started, processors, done.stdout


def race(ours, theirs, other, scratch, rounds):
    """Return median (clock, processor) seconds: their first run, our first, second and warm."""
    for checkout, words in (other, theirs), (ROOT, ours):  # for the bytecode, and a full cache
        run(checkout, words, scratch / "full", scratch, RLTAB_INTERPRET="0")
    times = []
    for _ in range(rounds):
        old, new = (tempfile.mkdtemp(dir=scratch) for _ in range(2))
        runs = [run(other, theirs, old, scratch)]
        runs += [run(ROOT, ours, cache, scratch) for cache in (new, new, scratch / "full")]
        if len({printed for *_, printed in runs[1:]}) > 1:
            sys.exit(f"{ours} printed one thing cold and another warm")
        times.append([each[:2] for each in runs])
    return np.median(times, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("other", type=Path, help="a checkout of the commit to race")
    parser.add_argument("--data", type=Path, help="the folder that holds real/")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", default=[""], help="words of the cases' names")
    args = parser.parse_args()
    print("| Case | Other, s | First run, s | Ratio | By processor time | Second, s | Warm, s |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        for name, ours, theirs in cases(Path(folder), args.data):
            if any(word in name for word in args.only):
                old, new, *later = race(
                    ours, theirs, args.other.resolve(), Path(folder), args.rounds
                )
                cells = old[0], new[0], *(new / old), *(each[0] for each in later)
                print(f"| {name} | {' | '.join(f'{each:.2f}' for each in cells)} |", flush=True)
                ratios.append(new[0] / old[0])
    met = sum(ratio <= TARGET for ratio in ratios)
    mean = statistics.geometric_mean(ratios)
    print(f"\nGeometric mean {mean:.2f}; {met} of {len(ratios)} are at most {TARGET}.")


if __name__ == "__main__":
    main()
