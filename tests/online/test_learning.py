import math
from dataclasses import dataclass

import gymnasium
import numba
import numpy as np
import pytest

import rltab
from rltab import ConvergenceError, InputError, online
from rltab.envs.task import instance_of
from rltab.online.acting import Actor
from rltab.online.catalogue import LEARNERS
from rltab.online.learning import run
from rltab.online.running import Run
from tests.online.worlds import SLIDE, random_model

GENERAL = ["q-learning", "expected-sarsa", "sarsa", "qlambda", "ac", "nactd", "ppo"]
GENERAL += ["monte-carlo", "double-q", "dyna-q"]


def test_q_learning_finds_the_exact_action_values_of_the_cliff():
    env = rltab.envs.CliffWalking()
    result = rltab.learn(env, "q-learning", alpha=1.0, epsilon=0.6, episodes=3000, seed=0)
    exact, start = rltab.solve(env.mdp).Q, env.mdp.start.argmax()
    np.testing.assert_allclose(result.tables["Q"][start], exact[start], atol=1e-5)
    assert env.statistics(result.policy).mean_return == pytest.approx(-13)


def test_expected_sarsa_finds_the_values_of_acting_at_random():
    mdp = random_model(ending=0.3)
    settings = {"epsilon": 1.0, "alpha": 0.002, "gamma": 0.9}
    result = rltab.learn(mdp, "expected-sarsa", steps=2_000_000, seed=0, **settings)
    exact = rltab.evaluate_policy(mdp, np.full((12, 4), 0.25), gamma=0.9)
    np.testing.assert_allclose(result.tables["Q"].mean(axis=1), exact, atol=0.05)


@pytest.mark.parametrize(("time_out", "expected"), [("bootstrap", 2), ("end", 1)])
def test_a_time_out_is_no_ending(time_out, expected):
    forever = rltab.MDP([[[1.0]]], [[1.0]])
    result = rltab.learn(forever, "sarsa", gamma=0.5, max_steps=1, time_out=time_out)
    assert result.tables["Q"][0, 0] == pytest.approx(expected)


def test_leaving_an_estimated_models_data_is_worth_the_logs_mean_and_not_zero():
    # In state 0, action 0 stays for -1, and action 1 goes for -2 to a state with no data.
    log = rltab.Log.from_arrays([0] * 10, [0] * 9 + [1], [-1] * 9 + [-2], [0] * 9 + [1])
    model = rltab.estimate_model(log)
    result = rltab.learn(model, gamma=0.9, alpha=1.0, epsilon=0.5, seed=0)
    np.testing.assert_allclose(result.tables["Q"][0], [-10, -2 + 0.9 * -11])


@pytest.mark.parametrize("name", [*GENERAL, "safe-mc", "safe-sarsa"])
def test_only_available_actions_are_taken_and_the_log_is_what_happened(name):
    given, available = random_model(), np.random.default_rng(0).random((12, 4)) < 0.5
    available[:, 2] = True
    terminal = np.arange(12) == 11
    mdp = rltab.MDP(given.P, given.R, start=0, available=available, terminal=terminal)
    result = rltab.learn(mdp, name, episodes=200, max_steps=15, seed=0, log=True, unsafe=[11])
    log = result.log
    assert available[log.state, log.action].all()
    assert (result.policy.probs[:11][~available[:11]] == 0).all()
    np.testing.assert_allclose(log.reward, given.R[log.state, log.action])
    np.testing.assert_allclose(log.returns(), result.returns)
    np.testing.assert_array_equal(log.lengths, result.lengths)
    goes_on = ~np.isin(np.arange(len(log)), log.offsets[1:] - 1)
    np.testing.assert_array_equal(log.next_state[goes_on], log.state[1:][goes_on[:-1]])
    assert not log.terminated[goes_on].any()
    assert log.terminated[log.offsets[1:] - 1][log.lengths < 15].all()
    assert (log.propensity is None) == name.startswith("safe")


def test_actions_are_drawn_with_their_logged_chances():
    log = rltab.learn(random_model(), "sarsa", epsilon=0.3, steps=100_000, seed=0, log=True).log
    # Each action's indicator over its chance has mean 1.
    weights = np.bincount(log.action, 1 / log.propensity) / len(log)
    np.testing.assert_allclose(weights, 1, atol=0.05)


def test_epsilon_falls_in_a_straight_line():
    bandit = rltab.MDP(np.zeros((1, 2, 1)), [[1.0, -1.0]])
    log = rltab.learn(bandit, anneal_steps=100, epsilon=0.2, episodes=200, seed=0, log=True).log
    epsilon = 2 * np.minimum(log.propensity, 1 - log.propensity)
    np.testing.assert_allclose(epsilon[1:], np.interp(np.arange(1, 200), [0, 100], [1, 0.2]))


@pytest.mark.parametrize("name", ["sarsa", "ac", "nactd", "ppo"])
def test_how_a_run_is_cut_into_calls_changes_nothing(name):
    found = []
    for stretch in (1, 10**6):
        learner = LEARNERS[name]()
        running = Run(instance_of(random_model()), learner, np.random.default_rng(0))
        running.stretch = stretch
        found.append((running.learn(100, math.inf), running.agent.actor.weights))
    np.testing.assert_equal(*found)


def test_a_continuous_run_gives_a_policy_and_a_binned_log():
    result = rltab.learn(SLIDE, "sarsa", episodes=2000, seed=0, log=True, bins=3)
    assert result.policy([0.3, 0.0]) == 2  # rewards grow to the right
    assert result.policy.probs([0.3, 0.0]).tolist() == [0, 0, 1]
    np.testing.assert_allclose(result.log.returns(), result.returns)
    assert result.log.n_states <= 9
    with pytest.raises(InputError, match="shape"):
        result.policy([0.3])


@pytest.mark.parametrize("unsafe", [[2], np.array([False, False, True])])
@pytest.mark.parametrize("name", ["safe-mc", "safe-sarsa"])
def test_a_safe_learner_gives_up_a_gamble_that_pays_more(name, unsafe):
    # Action 0 reaches state 1 for 1. Action 1 pays 5, and half the time falls into state 2.
    chances = np.zeros((3, 2, 3))
    chances[0] = [[0, 1, 0], [0, 0.5, 0.5]]
    mdp = rltab.MDP(chances, [[1, 5], [0, 0], [0, 0]], start=0, terminal=[False, True, True])
    result = rltab.learn(mdp, name, unsafe=unsafe, seed=0)
    assert result.policy(0) == 0
    assert result.tables["Q"][0].argmax() == 1
    np.testing.assert_allclose(result.tables["risk"][0], [0, 0.5], atol=0.08)
    assert result.start_risk[-1].tolist() == [result.tables["risk"][0].mean(), pytest.approx(0)]


@pytest.mark.parametrize("name", ["safe-mc", "safe-sarsa"])
def test_safe_learners_cross_the_small_map(name):
    env = rltab.envs.GridWorld("small")
    found = [env.statistics(rltab.learn(env, name, seed=seed).policy) for seed in range(3)]
    assert np.median([each.mean_return for each in found]) >= 68
    assert max(each.endings["hole"] for each in found) <= 0.05


def test_pictures_show_the_curves():
    result = rltab.learn("small", "safe-sarsa", episodes=300, seed=0)
    returns, risk = result.plot(window=100).axes
    assert returns.lines[0].get_ydata()[-1] == pytest.approx(result.returns[-100:].mean())
    np.testing.assert_array_equal(risk.lines[0].get_ydata(), result.to_frame()["mean_risk"])
    assert "SafeSarsa" in result._repr_html_()


def test_a_diverged_learner_gives_no_answer_but_a_trial_counts_it():
    wild = online.Sarsa(alpha=50.0, lam=1.0)
    with pytest.raises(ConvergenceError, match="step size"):
        rltab.learn(random_model(), wild, seed=0)
    instance, rng = instance_of(random_model()), np.random.default_rng(0)
    trial = run(instance, wild, rng, episodes=200)
    assert trial.diverged
    assert np.isfinite(trial.returns).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"learner": "sarsaa"}, "one of sarsa-normal"),
        ({"learner": 3}, "a learner is"),
        ({"lamda": 0.5}, "no setting lamda"),
        ({"alpha": 0}, "above 0"),
        ({"alpha": "auto"}, "parl2"),
        ({"epsilon": 2}, "from 0 to 1"),
        ({"episodes": 0}, "episodes"),
        ({"episodes": 10**12}, "limit"),
        ({"max_steps": 10**9}, "lower max_steps"),
        ({"bins": 3, "log": True}, "continuous"),
        ({"learner": "safe-mc"}, "no holes"),
        ({"unsafe": [99]}, "99"),
        ({"env": SLIDE, "learner": "safe-mc"}, "discrete"),
        ({"env": SLIDE, "basis": 3}, "Fourier"),
        ({"env": SLIDE, "basis": online.Fourier(5000)}, "lower the order"),
        ({"learner": "ppo", "rollout": 10**10}, "limit"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        rltab.learn(**{"env": random_model(), **arguments})


def _always(world, actor, rng, action):
    while online.playing(world):
        x, over = online.begin(world, rng)
        while not over:
            _, x, _, over = online.move(world, x, action, 1.0, rng)


@dataclass(frozen=True, kw_only=True)
class Always(online.GreedyLearner):
    action: int = 1
    compiled: object = staticmethod(online.loop(_always))

    def start(self, world):
        return online.Agent(self.compiled, self.actor(world), (self.action,), {})


def test_a_learner_of_ones_own_runs_and_is_kept_within_the_rules():
    assert set(rltab.learn(random_model(), Always(), log=True).log.action) == {1}
    with pytest.raises(InputError, match="not available"):
        rltab.learn(random_model(), Always(action=4))
    with pytest.raises(InputError, match=r"online\.loop"):
        rltab.learn(random_model(), Always(compiled=numba.njit(_always)))


def test_a_loop_that_does_not_compile_is_named():
    @online.loop
    def allocating(world, actor, rng, action):
        _always(world, actor, rng, np.zeros(4).argmax())

    for broken in (allocating, online.loop(lambda world, actor, rng: None)):
        with pytest.raises(InputError, match="cannot compile the learner's loop"):
            rltab.learn(random_model(), Always(compiled=broken))


def test_a_loop_that_indexes_past_an_array_raises():
    @online.loop
    def careless(world, actor, rng, action):
        actor.weights[len(actor.weights), action] = 1.0

    with pytest.raises(IndexError):
        rltab.learn(random_model(), Always(compiled=careless))


def test_greatest_is_over_the_allowed_actions():
    allowed, room = np.array([[True, False, True]]), (np.zeros(3), np.zeros((1, 3)))
    assert online.greatest(Actor(np.array([[-2.0, 5.0, -1.0]]), allowed, *room), 0) == -1


@pytest.mark.parametrize(
    ("env", "learner"), [("small", "safe-mc"), ("small", "ac"), (SLIDE, "ppo"), ("small", Always())]
)
def test_what_was_learned_is_saved_whole(env, learner, tmp_path):
    result = rltab.learn(env, learner, episodes=30, seed=0, log=True)
    loaded = rltab.load(result.save(tmp_path / "learned"))
    assert repr(loaded) == repr(result)
    assert loaded.learner == (result.learner if isinstance(learner, str) else repr(learner))
    assert loaded.to_frame().equals(result.to_frame())
    assert loaded.log.to_frame().equals(result.log.to_frame())
    np.testing.assert_equal(loaded.tables, result.tables)
    ours, theirs = (
        each.policy.probs([0.2, 0.1]) if env is SLIDE else each.policy.probs
        for each in (loaded, result)
    )
    np.testing.assert_array_equal(ours, theirs)


def test_a_result_stands_for_its_policy_and_gymnasium_tables_are_taken():
    env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    result = rltab.learn(env, epsilon=0.5, episodes=3000, seed=0)
    lake = rltab.envs.from_gymnasium(env)
    assert rltab.evaluate_policy(lake.mdp, result, gamma=0.9)[0] == pytest.approx(0.9**5)
    assert lake.plot(result).axes


def test_a_continuous_episode_is_filmed():
    env = rltab.envs.make("mntcar_d")
    film = rltab.report.animate(env, lambda state: 2 * int(state[1] >= 0), seed=0)
    assert 80 < film.steps == -film.total_reward < 130  # pushing along the motion gets there
    result = rltab.learn(env, "ac", episodes=1, seed=0, log=True)
    assert rltab.report.animate(env, result, max_steps=3).steps == 3
    with pytest.raises(InputError, match="binned log"):
        rltab.evaluate(result.log, result)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda parameters, state, action, rng: (state[0] > 2, -0.5), "in that order"),
        (lambda parameters, state, action, rng: (np.random.rand(), True), "argument rng"),  # noqa: NPY002
        (lambda parameters, state, action, rng: (parameters[0], True), "0 parameters"),
    ],
)
def test_slips_in_dynamics_are_named(step, message):
    dynamics = rltab.envs.Dynamics(SLIDE.reset, step, low=[0, 0], high=[1, 1], n_actions=2)
    with pytest.raises(InputError, match=message):
        rltab.learn(dynamics, episodes=1)
