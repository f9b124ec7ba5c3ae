"""Tables of scores, and the settings of `compare` and `trials`."""

import numpy as np
import pandas as pd

import rltab
from tests.robustness.fuzzing import ODD_VALUES, fuzz
from tests.robustness.test_fuzz_tables import CELLS


def scores(rng):
    cells = [
        (own, task) for own in "abc"[: rng.randint(2, 3)] for task in "xy"[: rng.randint(1, 2)]
    ]
    return [
        {"algorithm": own, "environment": task, "trial": trial, "score": rng.randint(-2, 2)}
        for own, task in cells
        for trial in range(rng.choice((1, 2, 2, 3, 5)))
    ]


def check(comparison):
    assert repr(comparison)
    frame = comparison.to_frame()
    assert frame.score.between(0, 1).all()
    assert ((frame.low <= frame.score + 1e-9) & (frame.score <= frame.high + 1e-9)).all()


def test_odd_cells_among_scores(tmp_path):
    def case(rng):
        rows = scores(rng)
        for _ in range(rng.randint(0, 2)):
            rng.choice(rows)[rng.choice([*rows[0], "score"])] = rng.choice((*CELLS, "-1e308"))
        pd.DataFrame(rows, dtype=object).to_csv(file := tmp_path / "scores.csv", index=False)
        how = {"nan": rng.choice(("refuse", "drop", "worst")), "resamples": 100}
        check(rltab.compare(file, **how, interval=rng.choice(("adjusted", "pbp-t", "pbp"))))

    fuzz(case, 60)


def test_odd_settings_of_a_comparison():
    names = "algorithm environment score trial exclude nan interval delta seed bounds ties decimal"
    values = (*ODD_VALUES, (-9, 9), (9, -9), {"x": (0, 1)}, {"x": None}, (-np.inf, 9), "observed")

    def case(rng):
        odd = {rng.choice(names.split()): rng.choice(values)}
        check(rltab.compare(scores(rng), resamples=100, **odd))

    fuzz(case, 100)


def test_odd_settings_of_trials():
    sound = {"algorithms": "q-learning", "environments": "chain10d", "trials": 2, "episodes": 3}

    def case(rng):
        name = rng.choice([*sound, "seed", "suite", "minutes", "threads"])
        found = rltab.trials(**sound | {name: rng.choice(ODD_VALUES)})
        assert np.isfinite(found.to_frame().score).all()

    fuzz(case, 100)
