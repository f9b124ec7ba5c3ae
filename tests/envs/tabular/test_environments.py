import copy
import pickle
import subprocess
import sys
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from rltab import InputError, simulate
from rltab.envs import FrozenLake, GridWorld, Maze, ModelEnv, VectorEnv, models
from rltab.envs.gym.registration import IDS
from tests.envs.support import ROOM, assert_mean, estimated_model, fit_to_model, masked_model

CASES = [(id, {}) for id in IDS] + [
    ("rltab/GridWorld-v0", {"view": 2, "repeat": 4}),
    ("rltab/Model-v0", {"mdp": masked_model()}),
    ("rltab/Model-v0", {"mdp": estimated_model()}),
]
STEPPED = {
    "lake": FrozenLake,
    "repeat": lambda: GridWorld(ROOM, 0.6, repeat=2),
    "masked": lambda: ModelEnv(masked_model()),
}


@pytest.mark.parametrize(("id", "settings"), CASES)
def test_gymnasiums_checker_has_no_complaint(monkeypatch, id, settings):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        warnings.filterwarnings("ignore", "pkg_resources")
        check_env(gymnasium.make(id, render_mode="rgb_array", **settings).unwrapped)
        many = gymnasium.make_vec(id, 3, render_mode="ansi", **settings)
    assert isinstance(many, VectorEnv)
    assert many.reset(seed=0)[0] in many.observation_space
    assert many.step(many.action_space.sample())[0] in many.observation_space
    assert [type(text) for text in many.render()] == [str] * 3


@pytest.mark.parametrize(
    "imports",
    [
        "import gymnasium, rltab; id = 'rltab/Maze-v0'",
        "import rltab, gymnasium; id = 'rltab/Maze-v0'",
        "import gymnasium; id = 'rltab:rltab/Maze-v0'",
        "import rltab.envs, importlib.util as u; u.find_spec('gymnasium'); import gymnasium.spaces;"
        "id = 'rltab/Maze-v0'; assert type(gymnasium.__loader__).__name__ == 'SourceFileLoader'",
    ],
)
def test_ids_are_found_in_any_order_of_import(imports):
    subprocess.run([sys.executable, "-c", f"{imports}; gymnasium.make(id)"], check=True)


def arrival(mdp, state, info_state, ended):
    """An ending with no next state leaves the observation where it was."""
    return -1 if ended and mdp.n_states == 4 and state == info_state == 2 else info_state


@pytest.mark.parametrize("name", STEPPED)
def test_steps_fit_the_model(name):
    env, rows = STEPPED[name](), []
    state, _ = env.reset(seed=0)
    for action in np.random.default_rng(0).integers(env.action_space.n, size=40_000):
        after, reward, ended, _, info = env.step(action)
        taken = info.get("action_taken", action)
        rows.append((state, taken, arrival(env.mdp, state, after, ended), reward, ended))
        assert np.array_equal(info["action_mask"], env.mdp.available[after])
        state = env.reset()[0] if ended else after
    assert fit_to_model(env.mdp, rows) > 0.001


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("name", STEPPED)
def test_vector_steps_fit_the_model(name, mode):
    env, rows, starts = VectorEnv(STEPPED[name](), 200, autoreset_mode=mode), [], []
    mdp, (state, _), over = env.single.mdp, env.reset(seed=0), np.zeros(200, bool)
    for actions in np.random.default_rng(0).integers(mdp.n_actions, size=(200, 200)):
        after, reward, ended, cut, info = env.step(actions)
        reached = np.where(ended, info.get("final_obs", after), after)
        taken = info.get("action_taken", actions)
        assert not reward[over].any()
        assert not (ended[over] | cut[over]).any()
        rows += [
            (state[i], taken[i], arrival(mdp, state[i], reached[i], ended[i]), reward[i], ended[i])
            for i in np.flatnonzero(~over)
        ]
        starts += after[over if mode == "NextStep" else ended].tolist()
        state, over = after, ended & (mode == "NextStep")
    assert fit_to_model(mdp, rows) > 0.001
    assert_mean(starts, mdp.start @ np.arange(mdp.n_states))


def test_the_limit_truncates_on_its_own_step():
    for env in (
        GridWorld(ROOM, 0, max_steps=3),
        gymnasium.make("rltab/Maze-v0", max_episode_steps=3),
    ):
        env.reset()
        assert [env.step(2)[2:4] for _ in range(3)] == [(False, False)] * 2 + [(False, True)]
    longer = gymnasium.make("rltab/GridWorld-v0", slip=0, max_episode_steps=1500)
    longer.reset()
    assert [longer.step(3)[3] for _ in range(1500)].index(True) == 1499
    many = gymnasium.make_vec("rltab/Maze-v0", 1, max_episode_steps=2)
    many.reset()
    assert [many.step([0])[3][0] for _ in range(5)] == [False, True, False, False, True]


def test_rewards_endings_and_steps_after_the_end():
    env = GridWorld(ROOM, 0, step_reward=-2, goal_reward=7, hole_reward=-9, max_steps=2)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    for moves, pay, ending in ((["right", "right"], 7, "goal"), ([1, 0], -9, "hole")):
        env.reset()
        first, last = (env.step(move) for move in moves)
        assert (first[1], *last[1:4], last[4]["ending"]) == (-2, pay, True, False, ending)
        assert env.step(2)[:3] == (last[0], 0, True)


def test_the_local_window_and_action_repeat():
    start, middle = [-1, -1, -1, -1, 0, 1, -1, 1, -2], [-1, -1, -1, 1, 0, 2, 1, -2, 1]
    goal = [-1, -1, -1, 1, 2, -1, -2, 1, -1]
    env = GridWorld(ROOM, 0, view=1, repeat=4)
    many = VectorEnv(env, 2)
    assert env.reset()[0].tolist() == many.reset()[0][1].tolist() == start * 4
    observation, reward, ended, _, _ = env.step(0)
    assert (observation.tolist(), reward, ended) == (start * 2 + middle + goal, 99, True)
    assert many.step([0, 3])[0].tolist() == [observation.tolist(), start * 4]
    assert (GridWorld(ROOM, view=5).reset()[0] == -1).sum() == 121 - 6


def test_an_estimated_model_is_an_environment():
    env, taken, noisy = ModelEnv(estimated_model()), [], []
    env.reset(seed=0)
    for _ in range(4000):
        env.reset()
        state, reward, _, cut, info = env.step(2)
        assert cut == (state == 2)
        taken.append(info["action_taken"])
        noisy += [reward] * (state == 3)
    assert_mean(taken, 0.25)
    assert_mean((np.array(noisy) - 2) ** 2, 2 / 3)


def test_vector_rewards_have_the_models_noise():
    mdp = models.random_mdp(1, 1, reward_std=3.0)
    many = VectorEnv(mdp, 20_000)
    many.reset(seed=0)
    assert_mean((many.step(np.zeros(20_000, int))[1] - mdp.R[0, 0]) ** 2, 9)


def test_masks_guide_random_actions_and_strict_environments():
    env = ModelEnv(masked_model(), strict=True)
    env.reset(seed=0, options={"state": 2})
    assert {env.random_action() for _ in range(50)} == {0, 2}
    with pytest.raises(InputError, match="action 1 is not available in state 2"):
        env.step(1)


@pytest.mark.parametrize("action", [4, -1, 1.5, "sideways", None, [1]])
def test_a_bad_action_is_refused(action):
    env, many = Maze(), VectorEnv(Maze(), 2)
    env.reset(), many.reset()
    with pytest.raises(InputError, match="from 0 to 3"):
        env.step(action)
    with pytest.raises(InputError):
        many.step([action] * 2)


def test_seeds_and_copies_repeat_a_run():
    def run(env):
        return [env.step(1)[0] for _ in range(300)]

    env, before = GridWorld("readme-walls"), np.random.get_state()[1].copy()  # noqa: NPY002
    env.reset(seed=3)
    twins = copy.deepcopy(env), pickle.loads(pickle.dumps(env))
    first = run(env)
    env.reset(seed=3)
    assert first == run(env) == run(twins[0]) == run(twins[1])
    assert np.array_equal(before, np.random.get_state()[1])  # noqa: NPY002


def test_a_wrapper_that_changes_steps_is_not_passed_over():
    assert simulate(gymnasium.make("rltab/Maze-v0", max_episode_steps=5)).lengths.max() == 5
    with pytest.raises(InputError, match="ClipReward"):
        simulate(gymnasium.wrappers.ClipReward(GridWorld(), 0, 1))


def test_a_vector_reset_may_be_partial():
    many = VectorEnv(Maze(), 2)
    many.reset()
    many.step([3, 3])
    assert many.reset(options={"reset_mask": [True, False]})[0].tolist() == [[0, 0], [0, 1]]
