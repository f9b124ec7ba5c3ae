"""A cell must be what the public `solve` and `lcb_vi` give for the same draw."""

import numpy as np
import pytest

import rltab
from rltab.envs import epsilon_greedy, models
from rltab.experiments.sweep import cells
from rltab.offline.learners.pessimistic import CB_GRID

PROBLEMS = {
    "lake": lambda: (models.lake(), 0.4, 0.99, None),
    "uniform lake": lambda: (models.lake(), 1.0, 0.9, None),
    "grid with cut-offs": lambda: (models.grid(4), 0.8, 0.95, 6),
    "endless chain": lambda: (models.chain(6), 0.7, 0.9, 12),
    "costs": lambda: (models.lake(step_reward=-1, hole_reward=-9), 0.5, 0.99, 30),
    "noisy rewards": lambda: (models.random_mdp(5, 2, ending=0.2, reward_std=1), 1.0, 0.9, None),
}


@pytest.mark.parametrize("problem", PROBLEMS)
def test_a_cell_is_the_public_procedure(problem):
    mdp, epsilon, gamma, max_steps = PROBLEMS[problem]()
    policy = epsilon_greedy(mdp, rltab.solve(mdp, gamma=gamma), epsilon)
    whole = rltab.simulate(mdp, policy, episodes=400, max_steps=max_steps, seed=1)
    solver = cells.CellSolver(whole, gamma, CB_GRID)
    for size in (3, 10, 11, 13, 17, 24, 40, 90, 300):
        for run in range(3):
            drawn = cells.draw(400, size, run, 0)
            cell, log = solver.solve(drawn), whole.select(drawn.episodes)
            tuned = rltab.lcb_vi(log, gamma=gamma, seed=drawn.fold_seed)
            assert cell[1].cb == tuned.cb
            for ours, public in zip(cell, (rltab.solve(log, gamma=gamma), tuned), strict=True):
                np.testing.assert_allclose(ours.V, public.V, atol=2e-6)
                np.testing.assert_array_equal(ours.policy.actions, public.policy.actions)
