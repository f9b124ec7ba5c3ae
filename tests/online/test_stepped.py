"""Learning in Gymnasium environments that have no model, and so are stepped in Python."""

from functools import cache

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers

import rltab
from rltab import InputError
from rltab.envs.gym.spaces import SpaceCodes
from rltab.envs.task import instance_of
from rltab.online import Fourier, Sarsa
from rltab.online.running import Run
from rltab.online.world import LENGTH
from tests.online import plain

CARDS = [*range(1, 11), 10, 10, 10]


def blackjack_return(policy=None):
    """The exact return of a policy, or of the best, under the rules of Blackjack-v1."""

    def total(points, ace):
        return points + 10 * (ace and points <= 11)

    @cache
    def against_dealer(ours, points, ace):
        if (theirs := total(points, ace)) >= 17:
            return 1 if theirs > 21 else np.sign(ours - theirs)
        return np.mean([against_dealer(ours, points + c, ace or c == 1) for c in CARDS])

    @cache
    def worth(points, ace, shown, is_natural=False):
        if points > 21:
            return -1
        stick = against_dealer(total(points, ace), shown, shown == 1)
        if is_natural:  # which wins unless the dealer has one too
            stick = np.mean([{shown, c} != {1, 10} for c in CARDS])
        hit = np.mean([worth(points + c, ace or c == 1, shown) for c in CARDS])
        seen = total(points, ace), shown, int(ace and points <= 11)
        return max(stick, hit) if policy is None else (stick, hit)[policy(seen)]

    hands = [(a + b, 1 in (a, b), {a, b} == {1, 10}) for a in CARDS for b in CARDS]
    return np.mean(
        [worth(points, ace, c, natural) for points, ace, natural in hands for c in CARDS]
    )


class Corridor(gymnasium.Env):
    """Action 1 moves right for -1, and the end pays. Action 0 pays more, but is masked out."""

    observation_space = spaces.Dict(
        {"place": spaces.Discrete(4, start=5), "lamps": spaces.MultiBinary(2)}
    )
    action_space = spaces.Discrete(3)

    def __init__(self, fault=None):
        self.fault = fault

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 5
        return self._told()

    def _told(self):
        return {"place": self.place, "lamps": np.array([0, 1], np.int8)}, {"action_mask": [0, 1, 1]}

    def step(self, action):
        self.place += action == 1
        seen, info = self._told()
        answer = [seen, 9.0 if action == 0 else -1.0, self.place == 8, False, info]
        return answer if self.fault is None else self.fault(answer)


def test_monte_carlo_plays_blackjack_nearly_as_well_as_can_be():
    assert blackjack_return() == pytest.approx(-0.043, abs=5e-4)
    result = rltab.learn("Blackjack-v1", "monte-carlo", gamma=1, episodes=150_000, seed=0)
    assert blackjack_return(result.policy) > -0.043 - 0.02


def test_the_rules_of_a_compiled_run_hold_in_a_stepped_one():
    """Cart-pole is cut off by its own time limit here, and its speeds have no bounds."""
    instance = instance_of(gymnasium.make("CartPole-v1", max_episode_steps=12), 100)
    learner = Sarsa(time_out="end", epsilon=0.8, basis=Fourier(1))
    running = Run(instance, learner, np.random.default_rng(0))
    lengths = running.learn(30, np.inf, record=True)[:, LENGTH]
    assert lengths.min() < 12 == lengths.max()
    peer = plain.plain_learner(learner, instance)
    plain.replay(peer, np.concatenate(running.records), lengths)
    np.testing.assert_allclose(running.agent.actor.weights.T, peer.weights, atol=1e-7)


def test_cart_pole_is_learned_and_saved(tmp_path):
    result = rltab.learn("CartPole-v1", "sarsa", episodes=150, seed=0, log=True)
    assert result.returns[-30:].mean() > 100  # a random policy lasts 22 steps
    np.testing.assert_array_equal(result.log.returns(), result.returns)
    state = gymnasium.make("CartPole-v1").reset(seed=0)[0]
    assert rltab.load(result.save(tmp_path / "pole")).policy(state) == result.policy(state)


def test_masks_wrappers_and_labels_are_respected(tmp_path):
    env = wrappers.RecordEpisodeStatistics(wrappers.TransformReward(Corridor(), lambda r: 2 * r))
    result = rltab.learn(env, alpha=1.0, gamma=1, epsilon=0.5, episodes=60, seed=0, log=True)
    assert set(result.log.action) == {1, 2}
    assert result.tables["Q"][result.policy.state_labels.code((0, 1, 5))].tolist() == [0, -6, -8]
    assert env.episode_count == 60 + 30
    policy = rltab.load(result.save(tmp_path / "corridor")).policy
    assert (policy((0, 1, 6)), (~policy.fallback).sum()) == (1, 3)


def test_an_environments_own_time_limit_is_no_ending():
    env = wrappers.TimeLimit(Corridor(), 1)
    result = rltab.learn(env, alpha=1.0, gamma=0.5, initial_value=8, max_steps=9, seed=0)
    assert set(result.lengths) == {1}
    assert result.tables["Q"][result.policy.state_labels.code((0, 1, 5)), 1] == -1 + 0.5 * 8


def test_a_seed_fixes_a_run_and_trials_do_not_share_an_environment():
    runs = [rltab.learn("Blackjack-v1", episodes=200, seed=seed).returns for seed in (0, 0, 1)]
    assert runs[0].tolist() == runs[1].tolist() != runs[2].tolist()
    task = rltab.envs.Task("cards", "Blackjack-v1", episodes=50)
    one, two = (rltab.trials("q-learning", task, trials=6, threads=n) for n in (1, 2))
    assert one.to_frame().equals(two.to_frame())


def _raising(error):
    def fault(answer):
        raise error

    return fault


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        (_raising(TypeError("my slip")), TypeError, "my slip"),
        (_raising(KeyboardInterrupt("stop")), KeyboardInterrupt, "stop"),
        (lambda a: [a[0], np.nan, *a[2:]], InputError, "reward nan"),
        (lambda a: [a[0] | {"place": 9}, *a[1:]], InputError, "outside its space"),
        (lambda a: [*a[:4], {"action_mask": [1, 1, 1]}], InputError, "different action masks"),
    ],
)
def test_a_fault_in_the_environment_stops_the_run(fault, error, message):
    with pytest.raises(error, match=message):
        rltab.learn(Corridor(fault), seed=0)


def test_spaces_that_cannot_be_learned_in_name_a_remedy():
    with pytest.raises(InputError, match="DiscretizeAction"):
        rltab.learn("Pendulum-v1")
    with pytest.raises(InputError, match="FlattenObservation"):
        rltab.learn(wrappers.TimeAwareObservation(gymnasium.make("CartPole-v1"), flatten=False))
    with pytest.raises(InputError, match="cannot obey an action mask"):
        rltab.learn(wrappers.FlattenObservation(Corridor()), basis=Fourier(1))


def test_nested_spaces_are_numbered_one_to_one():
    space = spaces.Tuple((Corridor.observation_space, spaces.MultiDiscrete([2, 3], start=[1, -1])))
    codes = SpaceCodes(space, "action")
    values = [codes.value(code) for code in range(4 * 4 * 6)]
    assert all(map(space.contains, values))
    assert [codes.code(value) for value in values] == list(range(codes.size))
