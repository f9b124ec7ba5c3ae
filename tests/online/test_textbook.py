"""Examples of Sutton and Barto (2018), and sums that can be done by hand."""

import numpy as np
import pytest

import rltab
from rltab import InputError
from rltab.online import Fourier
from tests.online.worlds import SLIDE, random_model


@pytest.mark.parametrize("visits", ["first", "every"])
def test_monte_carlo_values_are_the_means_of_the_returns(visits):
    result = rltab.learn(
        random_model(), "monte-carlo", gamma=0.9, visits=visits, max_steps=20, time_out="end",
        episodes=50, seed=0, log=True,
    )  # fmt: skip
    log, returns = result.log, {}
    for rows in np.split(np.arange(len(log)), log.offsets[1:-1]):
        pairs = list(zip(log.state[rows], log.action[rows], strict=True))
        for t, pair in enumerate(pairs):
            if visits == "every" or pair not in pairs[:t]:
                ahead = log.reward[rows[t:]]
                returns.setdefault(pair, []).append(ahead @ 0.9 ** np.arange(len(ahead)))
    for pair, found in returns.items():
        assert result.tables["Q"][pair] == pytest.approx(np.mean(found))


@pytest.mark.parametrize("name", ["monte-carlo", "double-q", "dyna-q"])
def test_a_time_out_bootstraps(name):
    forever = rltab.MDP([[[1.0]]], [[1.0]])
    result = rltab.learn(forever, name, alpha=0.5, gamma=0.5, max_steps=1, seed=0)
    assert result.tables["Q"][0, 0] == pytest.approx(2)


@pytest.mark.parametrize("name", ["monte-carlo", "double-q"])
def test_features_are_learned_too(name):
    assert rltab.learn(SLIDE, name, episodes=3000, seed=0).policy([0.3, 0.0]) == 2


def bandit(means, spread=0.0):
    n, actions = len(means), np.arange(len(means))
    return rltab.MDP.from_outcomes(
        0 * actions, actions, 0 * actions, np.ones(n), means, terminated=np.ones(n, bool),
        reward_std=np.full((1, n), spread),
    )  # fmt: skip


def test_steps_of_one_over_n_give_sample_means():
    result = rltab.learn(bandit([0, 1], 1.0), alpha="1/n", initial_value=5, seed=0, log=True)
    means = [result.log.reward[result.log.action == action].mean() for action in (0, 1)]
    np.testing.assert_allclose(result.tables["Q"][0], means)


def test_an_optimistic_start_makes_a_greedy_learner_try_everything():
    arms, settings = bandit([1.0, 2, 3]), {"epsilon": 0, "ties": "first", "alpha": 1.0}
    assert rltab.learn(arms, episodes=5, **settings).returns.tolist() == [1] * 5
    hopeful = rltab.learn(arms, episodes=5, initial_value=1e9, **settings)
    assert hopeful.returns.tolist() == [1, 2, 3, 3, 3]


def test_an_optimistic_start_is_the_same_in_every_continuous_state():
    result = rltab.learn(SLIDE, alpha=1e-12, initial_value=7, basis=Fourier(1), episodes=1)
    np.testing.assert_allclose(result.tables["Q"], [[7, 0, 0, 0]] * 3, atol=1e-6)


def test_double_q_learning_has_no_maximisation_bias():
    """Example 6.7: going left leads to ten noisy actions that each lose 0.1 on average."""
    state, action = np.array([0, 0] + [1] * 10), np.array([0, 1, *range(10)])
    mdp = rltab.MDP.from_outcomes(
        state, action, np.ones(12, int), np.ones(12), -0.1 * state, terminated=np.arange(12) > 0,
        start=0, reward_std=np.outer([0, 1], np.ones(10)),
    )  # fmt: skip

    def share_left(name):
        runs = [rltab.learn(mdp, name, gamma=1, episodes=60, seed=s).lengths for s in range(100)]
        return np.mean(np.array(runs)[:, 20:] == 2)

    assert share_left("double-q") < 0.35 < 0.7 < share_left("q-learning")  # figure 6.5


def test_planning_speeds_up_the_dyna_maze():
    """Figure 8.2: about 25, 5 and 3 episodes to come near the shortest path, of 14 steps."""
    maze = rltab.envs.make("dyna-maze", max_steps=100_000)
    assert rltab.solve(maze.mdp, gamma=0.95).start_value == pytest.approx(0.95**13)

    def episodes_needed(n):
        settings = {"planning_steps": n, "gamma": 0.95, "episodes": 50}
        runs = [rltab.learn(maze, "dyna-q", seed=seed, **settings).lengths for seed in range(30)]
        return 1 + np.argmax(np.mean(runs, axis=0) < 30)

    assert 18 <= episodes_needed(0) <= 32
    assert 4 <= episodes_needed(5) <= 7
    assert episodes_needed(50) <= 3


def test_dyna_q_plans_over_random_outcomes():
    mdp = random_model(ending=0.3)
    settings = {"alpha": 0.005, "epsilon": 1, "steps": 1500, "planning_steps": 500, "seed": 0}
    result = rltab.learn(mdp, "dyna-q", remembered=1000, log=True, **settings)
    assert np.abs(result.tables["Q"] - rltab.solve(result.log).Q).mean() < 0.1


def test_sarsa_crosses_the_windy_grid():
    """Example 6.5: about 170 episodes in 8,000 steps, and a shortest path of 15."""
    windy = rltab.envs.make("windy", max_steps=100_000)
    assert rltab.solve(windy.mdp, gamma=1).start_value == pytest.approx(-15)
    settings = {"lam": 0, "alpha": 0.5, "gamma": 1, "steps": 8000}
    runs = [rltab.learn(windy, "sarsa", seed=seed, **settings).lengths for seed in range(20)]
    assert 150 < np.mean([len(run) for run in runs]) < 210
    assert np.min([run[-20:] for run in runs]) == 15


@pytest.mark.parametrize("settings", [{"learner": "dyna-q"}, {"alpha": "1/n"}])
def test_what_counts_visits_needs_a_table(settings):
    with pytest.raises(InputError, match="discrete states"):
        rltab.learn(SLIDE, **settings)
