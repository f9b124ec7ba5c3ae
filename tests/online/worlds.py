"""Small environments whose rewards all differ, so that rounding decides no tie."""

import numpy as np

import rltab


def random_model(n_states=12, n_actions=4, ending=0.06):
    rng = np.random.default_rng(0)
    chances = rng.dirichlet(np.full(n_states, 0.2), (n_states, n_actions))
    return rltab.MDP((1 - ending) * chances, rng.normal(size=(n_states, n_actions)), start=0)


def _reset(parameters, state, rng):
    state[0], state[1] = rng.random(), 0.0


def _step(parameters, state, action, rng):
    state[1] = 0.5 * state[1] + 0.1 * (action - 1)
    state[0] = min(max(state[0] + state[1], 0.0), 1.0)
    return state[0] - rng.random(), rng.random() < 0.06


SLIDE = rltab.envs.Dynamics(_reset, _step, low=[0, -0.2], high=[1, 0.2], n_actions=3)
