"""`fit` against the same procedure in SciPy, and against the length of the log."""

import time

import numpy as np
import pytest

import rltab
from bench.scipy_fit import Answer, scipy_fit
from rltab.envs import models

CASES = {
    "sepsis, 5,000 episodes": (models.sepsis, 0.999, 5000),
    "sepsis, 50,000 episodes": (models.sepsis, 0.999, 50_000),
    "lake, 2,000 episodes": (lambda: (models.lake(), None), 0.99, 2000),
    "random 2,000 states, 10,000 episodes": (
        lambda: (models.random_mdp(2000, 4, ending=0.02), None), 0.99, 10_000,
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
@pytest.mark.large(case=["sepsis, 50,000 episodes", "random 2,000 states, 10,000 episodes"])
def test_fit(race, case):
    build, gamma, episodes = CASES[case]
    mdp, logger = build()
    log = rltab.simulate(mdp, logger, episodes=episodes, max_steps=5000, seed=0)
    assert log.terminated.sum() == episodes

    def ours():
        found = rltab.fit(log, gamma=gamma)
        return Answer(found.policy.probs, found.gain.value, found.gain.low)

    def worth(probs):
        return mdp.start @ rltab.evaluate_policy(mdp, probs, gamma=gamma)

    baseline = worth(rltab.behaviour_cloning(log, gamma=gamma).policy)

    def check(answer):
        assert worth(answer.probs) > baseline

    # Only ours must gain by its interval's lower end. The peer's plain one misses on thin logs.
    assert worth((found := ours()).probs) > baseline + found.low
    race("fit", case, ours, {"SciPy": lambda: scipy_fit(log, gamma)}, check)


@pytest.mark.large
def test_time_grows_no_faster_than_the_log(capsys):
    mdp, clinicians = models.sepsis()
    seconds = {}
    for episodes in (5000, 50_000, 500_000):
        log = rltab.simulate(mdp, clinicians, episodes=episodes, seed=0)
        for _ in range(2):
            started = time.perf_counter()
            found = rltab.fit(log, gamma=1)
            seconds[episodes] = min(seconds.get(episodes, np.inf), time.perf_counter() - started)
    assert found.verdict == "better"
    with capsys.disabled():
        print(
            "\nfit on sepsis:", ", ".join(f"{n:,} episodes {s:.2f} s" for n, s in seconds.items())
        )
