"""Models and logs taken from Gymnasium's own environments."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit

from rltab import MDP, InputError, simulate, solve
from rltab.envs import Maze, ModelEnv, Task, VectorEnv, collect, epsilon_greedy, from_gymnasium
from rltab.envs.gym.spaces import SpaceCodes
from tests.envs.support import Foreign, assert_mean, fit_to_model, masked_model, rows_of


@pytest.mark.parametrize(
    ("id", "settings"),
    [
        ("FrozenLake-v1", {}),
        ("Taxi-v4", {}),
        ("Taxi-v4", {"is_rainy": True}),
        ("CliffWalking-v1", {"max_episode_steps": 60}),
        ("CliffWalking-v1", {"max_episode_steps": 60, "is_slippery": True}),
    ],
)
def test_a_model_gives_the_returns_of_gymnasiums_rollouts(id, settings):
    source = gymnasium.make(id, **settings)
    env, rng = from_gymnasium(source), np.random.default_rng(0)
    policy = epsilon_greedy(env, solve(env.mdp), 0.1)
    totals, returns, lengths = policy.probs.cumsum(axis=1), [], []
    source.reset(seed=0)
    for _ in range(600):
        (state, _), rewards, ended, cut = source.reset(), [], False, False
        while not (ended or cut):
            state, reward, ended, cut, _ = source.step(int((totals[state] > rng.random()).argmax()))
            rewards.append(reward)
        returns.append(sum(rewards))
        lengths.append(len(rewards))
    exact = env.statistics(policy, max_steps=env.max_steps)
    assert_mean(returns, exact.mean_return)
    assert_mean(lengths, exact.mean_length)


def test_taxis_endings_belong_to_transitions():
    mdp = from_gymnasium("Taxi-v4").mdp
    assert solve(mdp, gamma=0.95).start_value == pytest.approx(1.73, abs=0.005)
    assert not mdp.terminal.any()


class Table(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(1)

    def __init__(self, chance=1.0):
        self.P = [[[(chance, 1, 2.0, False)]], [[(1.0, 1, 5.0, True)]]]


def test_any_table_is_read():
    assert solve(from_gymnasium(Table(), start=0).mdp, gamma=1).start_value == pytest.approx(7)


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("Blackjack-v1", {}, "no transition table"),
        ("Taxi-v4", {"fickle_passenger": True}, "fickle"),
        ("Nowhere-v0", {}, "cannot make"),
        (Table(), {}, "give start"),
        (Table(0.5), {"start": 0}, r"P\[0\]\[0\] sum to 0.5"),
        (gymnasium.wrappers.ClipReward(Table(), 0, 1), {}, "wrapper ClipReward"),
    ],
)
def test_a_table_that_would_mislead_is_refused(source, settings, message):
    with pytest.raises(InputError, match=message):
        from_gymnasium(source, **settings)


def test_a_collected_log_fits_the_table_and_keeps_time_outs():
    env = from_gymnasium("FrozenLake-v1")
    best = solve(env.mdp)
    source = gymnasium.make("FrozenLake-v1", max_episode_steps=15)
    log = collect(source, best, episodes=1000, epsilon=0.2, seed=0)
    assert fit_to_model(env.mdp, rows_of(log)) > 0.001
    followed = log.action == best.policy.actions[log.state]
    np.testing.assert_allclose(log.propensity, np.where(followed, 0.85, 0.05))
    assert_mean(followed, 0.85)
    assert set(log.lengths[log.truncated[log.offsets[1:] - 1]]) == {15}
    again = collect(source, best, episodes=20, epsilon=0.2, seed=0)
    assert np.array_equal(again.state, log.state[: len(again)])


def test_tuple_observations_keep_their_labels():
    log = collect("Blackjack-v1", lambda hand: [0.9, 0.1] if hand[0] > 17 else [0, 1], seed=0)
    table = log.to_frame()
    assert (table.action[table.state_0 <= 17] == 1).all()
    assert set(table.propensity.round(6)) == {0.1, 0.9, 1.0}
    assert collect(Maze(), solve(Maze().mdp), episodes=1).returns().tolist() == [-7]


def test_a_function_that_gives_actions_has_no_known_propensities():
    log = collect("FrozenLake-v1", lambda state: state % 4, episodes=5, seed=0)
    assert log.propensity is None
    assert np.array_equal(log.action, log.state % 4)


def test_random_actions_keep_to_the_mask():
    log = collect(ModelEnv(masked_model()), episodes=200, seed=0)
    np.testing.assert_allclose(log.propensity, np.array([0.5, 1, 0.5])[log.state])
    with pytest.raises(InputError, match="not available"):
        collect(ModelEnv(masked_model()), [2, 2, 2, 2])


def test_a_labelled_model_keeps_its_labels():
    mdp = MDP(np.zeros((2, 2, 2)), [[1, 0], [0, 1]], state_labels=[1, 0], action_labels=["a", "b"])
    log = collect(ModelEnv(mdp), solve(mdp), episodes=20, seed=0)
    assert (log.reward == 1).all()
    assert set(log.to_frame().action) == {"a", "b"}


def test_spaces_need_not_start_at_zero():
    class Echo(gymnasium.Env):
        observation_space = spaces.Discrete(3, start=-1)
        action_space = spaces.MultiDiscrete([2, 3], start=[0, -1])

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return action[1], float(action[0]), False, False, {}

    table = collect(Echo(), episodes=2, max_steps=50, seed=0).to_frame()
    assert (table.next_state == table.action_1).all()
    assert (table.reward == table.action_0).all()


def test_continuous_spaces_are_refused():
    with pytest.raises(InputError, match="must be discrete"):
        collect("CartPole-v1")


def test_a_time_limit_applied_by_hand_is_kept():
    bare = gymnasium.envs.toy_text.FrozenLakeEnv()
    best = solve(from_gymnasium(bare).mdp, gamma=1)
    for source in (
        TimeLimit(bare, 10),
        TimeLimit(TimeLimit(bare, 10), 500),
        TimeLimit(gymnasium.make("FrozenLake-v1", max_episode_steps=10), 500),
        TimeLimit(gymnasium.make("FrozenLake-v1"), 10),
    ):
        env = from_gymnasium(source)
        assert env.max_steps == 10
    chance = np.eye(16)[0]
    for _ in range(10):
        chance = chance @ env.P_sas[np.arange(16), best.policy.actions]
    assert_mean(simulate(env, best, episodes=20_000, seed=0).returns(), chance[15])


def test_a_time_limit_around_our_environment_is_kept():
    env = TimeLimit(TimeLimit(Maze(), 7), 50)
    assert set(simulate(env, episodes=5, seed=0).lengths) == {7}
    assert Task("short", env).environment.max_steps == 7
    many = VectorEnv(env, 1)
    many.reset(seed=0)
    assert [many.step([0])[3][0] for _ in range(7)] == [False] * 6 + [True]


def test_a_long_limit_and_foreign_habits_are_kept():
    log = collect(TimeLimit(Foreign(), 3000), episodes=1, seed=0)
    table = log.to_frame()
    assert len(log) == 3000
    assert set(table.action) == {0, 2}
    assert (table.next_state == 13 * table.action).all()
    assert (table.propensity == 0.5).all()


@pytest.mark.parametrize("value", [np.int8(-100), np.int8(100), np.array(27, np.int8)])
def test_a_small_integer_type_does_not_overflow(value):
    space = spaces.Discrete(201, start=-100)
    assert SpaceCodes(space, "state").code(value) == int(value) + 100


def test_a_mask_may_be_given_for_each_part():
    codes = SpaceCodes(spaces.MultiDiscrete([2, 3]), "action")
    allowed = np.flatnonzero(codes.allowed(([0, 1], [1, 0, 1])))
    assert [codes.value(code).tolist() for code in allowed] == [[1, 0], [1, 2]]


def test_a_dict_need_not_name_the_states_where_episodes_end():
    lake = gymnasium.make("FrozenLake-v1", is_slippery=False)
    route = {0: 1, 4: 1, 8: 2, 9: 1, 13: 2, 14: 2}
    assert collect(lake, route, episodes=2).returns().tolist() == [1, 1]
    with pytest.raises(InputError, match="no action for state 1;"):
        collect(lake, {0: 2}, episodes=1)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("id", "settings"),
    [("rltab/FrozenLake-v0", {}), ("rltab/chain10d-v0", {}), ("rltab/Model-v0", {"mdp": "queue"})],
)
def test_minari_records_our_infos(tmp_path, monkeypatch, id, settings):
    minari = pytest.importorskip("minari")
    pytest.importorskip("jax")  # which DataCollector needs
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = gymnasium.make(id, max_episode_steps=50, **settings)
    env, infos = minari.DataCollector(env, record_infos=True), []
    infos.append(env.reset(seed=0)[1])
    while True:
        *_, ended, cut, info = env.step(1)
        infos.append(info)
        if ended or cut:
            break
    (episode,) = env.create_dataset("ours/infos-v0").iterate_episodes()
    for key in ("state", "action_taken"):
        assert list(episode.infos[key]) == [info[key] for info in infos]
    assert len(episode.infos["ending"]) == len(infos)


def test_every_info_has_the_same_keys():
    env = ModelEnv(masked_model())
    keys = {frozenset(env.reset(seed=0)[1]), *(frozenset(env.step(2)[4]) for _ in range(200))}
    assert env.replacements
    assert keys == {frozenset({"state", "action_mask", "action_taken", "ending"})}
