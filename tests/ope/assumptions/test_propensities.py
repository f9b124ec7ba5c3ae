import numpy as np
import pytest

import rltab
from tests.ope.logs import bandit_log

RNG = np.random.default_rng(0)
CHANCE = RNG.uniform(0.1, 0.7, 2000)  # of action 1
ACTION = 1 * (RNG.random(2000) < CHANCE)


@pytest.mark.parametrize("call", [rltab.fit, lambda log: rltab.evaluate(log, [0], method="is")])
@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (np.ones(2000), "every propensity is 1"),
        (CHANCE, "chance of action 1 on every row"),
        (1 - CHANCE, "chance of action 0 on every row"),
    ],
)
def test_a_column_that_cannot_be_the_propensity_is_refused_by_cause(call, column, cause):
    with pytest.raises(rltab.InputError, match=cause):
        call(bandit_log(ACTION, RNG.random(2000), propensity=column))


def test_true_propensities_pass_and_a_wrong_design_does_not():
    right = bandit_log(ACTION, ACTION + 0.0, propensity=np.where(ACTION, CHANCE, 1 - CHANCE))
    assert rltab.fit(right).verdict == "better"
    wrong = rltab.fit(bandit_log(ACTION, ACTION + 0.0, propensity=np.full(2000, 0.5)))
    assert (wrong.verdict, [c.name for c in wrong.checks if c.withholds]) == (
        "cannot tell",
        ["propensities"],
    )
