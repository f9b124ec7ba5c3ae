"""Time `fit` on raw columns: python -m bench.raw_columns race|million

`race` needs EconML, and takes the best of several turns each at 100,000 rows and 20 columns.
"""

import resource
import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd

import rltab
from bench.study.raw import econml
from bench.study.raw_kinds import SETTLING, arms, normal

TURNS = 5
CONFOUNDED = SETTLING[2]


def means(s, step):
    effect = 0.5 * s["x4"] + 0.6 * (s["x5"] > 0) - 0.3
    return arms(CONFOUNDED.means(s, step)[:, 0], effect)


def timed(call):
    before = time.perf_counter(), time.process_time()
    call()
    return time.perf_counter() - before[0], time.process_time() - before[1]


def race():
    for randomised in (False, True):
        kind = replace(CONFOUNDED, start=normal(20), means=means, randomised=randomised)
        table, how = kind.table(100_000, 0)
        arrays = [table[name].to_numpy() for name in (how["state"], "action", "reward")]
        calls = (
            lambda table=table, how=how: rltab.fit(table, **how),
            lambda arrays=arrays: econml("DRPolicyTree", *arrays, 0),
        )
        ours, theirs = np.min([list(map(timed, calls)) for _ in range(TURNS)], axis=0)
        print(f"propensities {'logged' if randomised else 'modelled'}")
        for name, one, other in zip(("elapsed", "processor"), ours, theirs, strict=True):
            print(f"  {name}: {one:.2f} s against {other:.2f} s, {other / one:.2f} times as fast")


def million():
    """The table is made in place, so that the peak of memory is the fit's own."""
    rng, rows = np.random.default_rng(0), 1_000_000
    state = {f"x{j}": rng.normal(size=rows) for j in range(30)}
    action = (rng.random(rows) < CONFOUNDED.behaviour(state, 0)[:, 1]).astype(int)
    reward = means(state, 0)[np.arange(rows), action] + rng.normal(size=rows)
    table = pd.DataFrame(state | {"action": action, "reward": reward}, copy=False)
    fits = []
    elapsed, processor = timed(lambda: fits.append(rltab.fit(table, state="x*", one_step=True)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"gain {fits[0].gain.brief()} with {fits[0].policy.n_states} leaves")
    print(f"{elapsed:.1f} s elapsed, {processor:.1f} s of processor time")
    print(f"the process peaked at {peak / table.memory_usage().sum():.1f} times the table's size")


if __name__ == "__main__":
    {"race": race, "million": million}[sys.argv[1]]()
