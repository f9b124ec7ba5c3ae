"""A compiled cell must be what the public `solve` and `lcb_vi` give for the same draw."""

import numpy as np
import pytest

import rltab
from rltab.envs import epsilon_greedy, models
from rltab.experiments.sweep import cells
from rltab.offline.candidates import CB_GRID, Menu
from rltab.offline.validation import Part
from rltab.ope.estimand import Estimand

PROBLEMS = {
    "lake": lambda: (models.lake(), 0.4, 0.99, None),
    "uniform lake": lambda: (models.lake(), 1.0, 0.9, None),
    "grid with cut-offs": lambda: (models.grid(4), 0.8, 0.95, 6),
    "endless chain": lambda: (models.chain(6), 0.7, 0.9, 12),
    "costs": lambda: (models.lake(step_reward=-1, hole_reward=-9), 0.5, 0.99, 30),
}


def learner_for(problem):
    mdp, epsilon, gamma, max_steps = PROBLEMS[problem]()
    policy = epsilon_greedy(mdp, rltab.solve(mdp, gamma=gamma), epsilon)
    log = rltab.simulate(mdp, policy, episodes=400, max_steps=max_steps, seed=1)
    return cells.Learner(log, gamma, CB_GRID)


@pytest.mark.parametrize("problem", PROBLEMS)
def test_a_compiled_cell_is_the_public_procedure(problem):
    learner, compared = learner_for(problem), 0
    for size in (10, 11, 13, 17, 24, 40, 90, 300):
        for run in range(3):
            drawn = cells.draw(400, size, run, 0)
            if (cell := learner.compiled(drawn)) is None:
                continue
            log, gamma = learner.log.select(drawn.episodes), learner.gamma
            tuned = rltab.lcb_vi(log, gamma=gamma, seed=drawn.fold_seed)
            assert cell.cb == tuned.cb
            for place, solution in enumerate((rltab.solve(log, gamma=gamma), tuned)):
                np.testing.assert_allclose(cell.V[place], solution.V, atol=2e-6)
                np.testing.assert_array_equal(cell.actions[place], solution.policy.actions)
            compared += 1
    assert compared >= 18


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("size", [24, 150])
def test_a_compiled_fold_has_the_same_scores_and_errors(problem, size):
    learner = learner_for(problem)
    gamma, episodes = learner.gamma, np.arange(size)
    log = learner.log.select(episodes)
    question = Estimand.about(
        log, gamma=gamma, horizon=None, delta=0.05, reward_range=None, value_range=None
    )
    menu = Menu(question, lambda model, cbs: [rltab.lcb_vi(model, gamma=gamma, cb=c) for c in cbs])
    general = Part(log, menu).split(2, np.random.default_rng(5))[0]
    train, held = cells.deal(size, 2, np.random.default_rng(5))
    counted = (cells.count(learner.pool, part, gamma) for part in (episodes, train, held))
    policies = np.array([policy.actions for policy in general.train.policies])
    small = cells._SmallFold(*counted, len(held), policies, gamma)
    assert small.training_size == pytest.approx(general.training_size)
    assert small.training_returns == pytest.approx(general.training_returns)
    assert small.scores() == pytest.approx(general.scores())
    for first, second in ((0, 6), (5, 1), (2, 4)):
        assert small.error(first, second) == pytest.approx(general.error(first, second), abs=1e-9)


def test_noisy_rewards_take_the_general_path():
    log = rltab.simulate(models.random_mdp(5, 2, ending=0.2, reward_std=1), episodes=50, seed=0)
    learner, drawn = cells.Learner(log, 0.9, CB_GRID), cells.draw(50, 30, 0, 0)
    assert learner.compiled(drawn) is None
    tuned = rltab.lcb_vi(log.select(drawn.episodes), gamma=0.9, seed=drawn.fold_seed)
    np.testing.assert_allclose(learner.learn(drawn).V[1], tuned.V, atol=1e-5)
