"""The 15 tasks, and tasks and dynamics of a user's own."""

import copy
import math
import pickle
from importlib.util import find_spec

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy import stats

import rltab
from rltab import InputError
from rltab.envs import ContinuousEnv, Dynamics, Task, make, standard_task, tasks
from rltab.envs.gym.registration import TASK_NAMES

LIMITS = [200, 200, 1000, 1000, 500, 500, 2000, 2000, 1000, 5000, 2000, 1000, 1000, 1000, 1000]


def chances(instance, state, action):
    """Read where a pair leads from the tables that the learners draw from."""
    sampler, n = instance.sampler, instance.model.n_states
    pair = state * instance.model.n_actions + action
    rows = slice(*sampler.indptr[pair : pair + 2])
    weights = np.diff(sampler.total[rows], prepend=0)
    found = np.bincount(sampler.target[rows] % (n + 1), weights)
    return {arrival: found[arrival] for arrival in np.flatnonzero(found)}


@pytest.mark.filterwarnings("error:.*WARN", "ignore:.*infinity")
@pytest.mark.parametrize(("name", "limit"), list(zip(TASK_NAMES, LIMITS, strict=True)))
def test_each_is_a_gymnasium_environment_that_renders(name, limit, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    env = gymnasium.make(f"rltab/{name}-v0", render_mode="rgb_array")
    opens_a_window = name in ("chain10s", "pbbox") and find_spec("pygame")
    check_env(env.unwrapped, skip_render_check=not opens_a_window)
    env.reset(seed=0)
    frames = [env.render()]
    for _ in range(5):
        env.step(1)
    frames.append(env.render())
    assert frames[0].shape[2] == 3
    assert (frames[0] != frames[1]).any()
    drawn, _ = tasks()[name].draw(np.random.default_rng(0))
    assert env.unwrapped.instance().max_steps == drawn.max_steps == limit


def test_the_registered_names_are_the_tasks():
    assert tuple(tasks()) == TASK_NAMES
    assert [task.episodes for task in tasks().values()] == [100] * 10 + [500, 100, 100, 100, 200]


@pytest.mark.parametrize("name", [name for name in TASK_NAMES if name[-1] == "d"][:4])
def test_the_bounds_of_a_sure_lattice_are_its_best_and_worst_returns(name):
    env, (low, high) = make(name), tasks()[name].bounds
    assert rltab.solve(env.mdp, gamma=1).start_value == pytest.approx(high)
    env.reset(seed=0)
    steps = [env.step(0) for _ in range(env.max_steps)]
    assert sum(step[1] for step in steps) == low
    assert [step[3] for step in steps[-2:]] == [False, True]


def test_a_drawn_slip_sets_the_chances():
    rng = np.random.default_rng(0)
    chain, drawn = tasks()["chain10s"].draw(rng)
    p = drawn["slip"]
    assert chances(chain, 4, 1) == pytest.approx({5: 1 - p, 4: p / 2, 3: p / 2})
    assert chances(chain, 0, 0) == pytest.approx({0: 1 - p / 2, 1: p / 2})
    grid, drawn = tasks()["gw5s"].draw(rng)
    p = drawn["slip"]
    assert chances(grid, 12, 1) == pytest.approx({13: 1 - p, 12: p / 2, 7: p / 4, 17: p / 4})
    assert chances(grid, 12, 2) == pytest.approx({7: 1 - p, 12: p / 2, 11: p / 4, 13: p / 4})
    same = make("gw5s", **drawn).instance()
    np.testing.assert_allclose(same.sampler.total, grid.sampler.total, atol=1e-15)


def test_the_published_grid_slips_to_neighbouring_action_numbers():
    grid, drawn = tasks("jordan2020")["gw5s"].draw(np.random.default_rng(0))
    p, arrivals = drawn["slip"], [11, 13, 7, 17]
    for action, chosen in enumerate(arrivals):
        slips = {arrivals[(action + way) % 4]: p / 4 for way in (1, -1)}
        assert chances(grid, 12, action) == pytest.approx({chosen: 1 - p, 12: p / 2} | slips)


RANGES = {
    "gw10s": {"slip": (0, 0.25)},
    "cartpole_d": {
        "pole_mass": (0.025, 0.25), "pole_length": (0.1, 1), "cart_mass": (0.1, 5),
        "gravity": (8, 10),
    },
    "mntcar_d": {"power": (0.0008, 0.0012)},
    "acrobot_d": dict.fromkeys(["mass1", "mass2", "length1", "length2"], (0.8, 1.2))
    | {"gravity": (8, 10)},
    "pbmed": {
        "ball_radius": (0.018, 0.022), "target_radius": (0.036, 0.044), "noise": (0, 0.25),
        "drag": (math.log(0.001), math.log(0.1)), "impulse": (0.1, 0.3),
    },
}  # fmt: skip


@pytest.mark.parametrize("name", RANGES)
def test_parameters_are_drawn_over_the_published_ranges(name):
    task, rng = tasks()[name], np.random.default_rng(0)
    draws = [task.draw(rng)[1] for _ in range(2000)]
    assert set(draws[0]) == set(RANGES[name])
    for key, (low, high) in RANGES[name].items():
        values = np.array([draw[key] for draw in draws])
        values = np.log(1 - values) if key == "drag" else values
        assert stats.kstest(values, "uniform", (low, high - low)).pvalue > 1e-3


def test_the_suite_is_a_choice_of_ordinary_settings():
    def numbers(task):
        return task.draw(np.random.default_rng(0))[0].parameters.tolist()

    published, usual = tasks("jordan2020"), tasks()
    for name, settings in [
        ("mntcar_d", {}),
        ("acrobot_d", {"short_last_stage": True}),
        ("pbmed", {"doubled_obstacle": True}),
    ]:
        chosen = standard_task(name, random_start=False, **settings)
        assert numbers(chosen) == numbers(published[name]) != numbers(usual[name])


def test_the_acrobots_last_step_is_free():
    env = make("acrobot_d", max_steps=3)
    env.reset(seed=0)
    assert [env.step(1)[1:4:2] for _ in range(3)] == [(-0.1, False), (-0.1, False), (0, True)]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: make("cartpole_d", slip=0.1), "no setting slip; it has pole_mass"),
        (lambda: make("pbbox", cell_size=3), "no setting cell_size"),
        (lambda: make("pbbox", drag=2), "drag must be a number from 0 to 1"),
        (lambda: make("gw5s", slip_sideways="no"), "True or False"),
        (lambda: rltab.simulate(make("mntcar_d")), "continuous state"),
        (lambda: tasks("jordan"), "suite must be one of jordan2020"),
        (lambda: Task("t", "cliff", episodes=0), "episodes"),
        (lambda: Task("t", gymnasium.make("Pendulum-v1")), "discrete actions"),
        (lambda: Task("t", lambda rng: ("cliff", 1)).draw(None), "dict of its parameters"),
    ],
)
def test_bad_input_is_refused(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()


def test_a_task_takes_any_model_and_always_has_a_step_limit():
    assert make("maze").instance().max_steps == 0
    wrapped = gymnasium.make("rltab/Maze-v0", max_episode_steps=70)
    for given, limit in [(make("maze").mdp, 1000), ("big", 2000), (wrapped, 70)]:
        assert Task("t", given).draw(None)[0].max_steps == limit
        assert Task("t", lambda _, given=given: given, max_steps=9).draw(None)[0].max_steps == 9


def start(parameters, state, rng):
    state[0] = 0.0


def walk(parameters, state, action, rng):
    """The second parameter says how it fails, once past 3."""
    state[0] += parameters[0] * action
    if state[0] > 3 and parameters[1] == 1:
        raise ValueError("off the edge")
    if state[0] > 3 and parameters[1] == 2:
        state[0] = np.nan
    if state[0] > 3 and parameters[1] == 3:
        state[5] = 0.0
    return (np.inf if state[0] > 3 and parameters[1] == 4 else -1), state[0] >= 6


WALK = Dynamics(start, walk, low=[0], high=[6], n_actions=2)


def test_dynamics_of_your_own_step_draw_and_travel():
    env = ContinuousEnv(WALK, {"stride": 2, "fault": 0}, render_mode="rgb_array")
    env.reset(seed=0)
    before = env.render()
    assert [env.step(1)[1:3] for _ in range(3)] == [(-1, False), (-1, False), (-1, True)]
    assert (env.render() != before).any()
    assert copy.deepcopy(env).state == [6]
    once, again = (pickle.loads(pickle.dumps(WALK)) for _ in range(2))
    assert once is again
    assert "jitted" not in vars(once)
    with pytest.raises(InputError, match="from 0 to 1, got 2"):
        (env.reset(), env.step(2))


@pytest.mark.parametrize(
    ("fault", "message"),
    [(1, "off the edge"), (2, r"state \[nan\]"), (3, "IndexError"), (4, "reward inf")],
)
def test_a_fault_in_your_dynamics_stops_a_compiled_learner(fault, message):
    task = Task("walk", lambda rng: (WALK, {"stride": 1, "fault": fault}))
    with pytest.raises(InputError, match=rf"step from \[3.0\] with action 1 .*{message}"):
        rltab.learn(task, "sarsa", seed=0)


def test_dynamics_that_cannot_compile_or_start_say_so():
    def forgetful(parameters, state, action, rng):
        return 1.0

    def stuck(parameters, state, rng):
        raise ValueError("no start")

    with pytest.raises(InputError, match=r"cannot compile the environment's step.*reward, ended"):
        rltab.learn(Dynamics(start, forgetful, low=[0], high=[1], n_actions=2))
    broken = Dynamics(stuck, walk, low=[0], high=[1], n_actions=2)
    with pytest.raises(InputError, match=r"reset raised .*no start"):
        rltab.learn(Task("t", lambda rng: (broken, {"stride": 1, "fault": 0})), "sarsa")
