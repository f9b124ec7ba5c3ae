"""What the solver relies on in every operator."""

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

from rltab import estimate_model
from rltab.core.arrays import frozen
from rltab.core.threads import Workers
from rltab.planning.operators.problem import Problem
from rltab.planning.operators.soft import SoftMaximum
from rltab.planning.operators.worst_case import WorstCase
from rltab.planning.solvers.iterate import Iterate
from rltab.planning.solvers.penalty import Pessimism
from tests.planning.references import random_log, seeds

GAMMA = 0.8


def problem_and_values(name, seed, endings=True):
    """Return a problem, and two V within the range where every operator is a contraction."""
    model = estimate_model(random_log(seed, full=True, endings=endings))
    pessimism = Pessimism.checked(
        model, gamma=GAMMA, delta=0.05, penalty="scaled", value_range=(-20, 20), reward_range=None
    )
    rng = np.random.default_rng(seed)
    ball = model.outcomes.reward, frozen(rng.random(model.pairs.size))
    reach = (model.n_states + endings) * (name == "robust anywhere")
    operator = (
        SoftMaximum(0.3) if name == "soft" else WorstCase(*ball, reach, np.zeros(1, "u4"), 1.0)
    )
    problem = pessimism.problem(0.003) if name == "pessimistic" else Problem.naive(model, GAMMA)
    if name not in ("plain", "pessimistic"):
        problem = Problem.naive(model, GAMMA, None, operator)
    return problem, rng.uniform(-5, 5, (2, model.n_states))


SHIFTING = ["plain", "soft", "robust", "robust anywhere"]


@pytest.mark.parametrize("name", [*SHIFTING, "pessimistic"])
@given(seed=seeds)
def test_it_is_a_monotone_contraction(name, seed):
    problem, (U, V) = problem_and_values(name, seed)
    TU, TV, above = (problem.backup(x)[0] for x in (U, V, np.maximum(U, V)))
    assert np.abs(TU - TV).max() <= GAMMA * np.abs(U - V).max() + 1e-12
    assert (above >= np.maximum(TU, TV) - 1e-12).all()
    assert (problem.backup(U)[1] <= Problem.naive(problem.mdp, GAMMA).backup(U)[1] + 1e-12).all()


@pytest.mark.parametrize("name", SHIFTING)
@given(seed=seeds)
def test_a_constant_passes_through_where_nothing_ends(name, seed):
    problem, (V, _) = problem_and_values(name, seed, endings=False)
    assert_allclose(problem.backup(V + 3)[0], problem.backup(V)[0] + 3 * GAMMA, atol=1e-12)


@pytest.mark.parametrize("name", [*SHIFTING, "pessimistic"])
@given(seed=seeds)
def test_its_tangent_has_its_value_and_slope(name, seed):
    problem, (V, direction) = problem_and_values(name, seed)
    iterate = Iterate(problem, Workers(), lambda: None)
    iterate.V[:] = V
    iterate.backup()
    iterate.follow()
    for point in (V, V + 1e-7 * direction):
        tangent = iterate.income + GAMMA * iterate.chain.step(point)
        assert_allclose(tangent, problem.backup(point)[0], atol=1e-10, rtol=0)
