"""Pinball against closed forms, and against a version that tests every edge at every move."""

import math

import numpy as np
import pytest

from rltab.envs import make
from rltab.envs.continuous import pinball


def stepped(env, state, action):
    env.reset(seed=0, options={"state": state})
    return env.step(action)


def plain_step(polygons, radius, state, action):
    """Points are complex numbers here. Also returns the kinds of collision that took place."""
    place, v = complex(*state[:2]), complex(*state[2:]) + 0.2 * [1, -1j, -1, 1j, 0][action]
    v, kinds = complex(np.clip(v.real, -2, 2), np.clip(v.imag, -2, 2)), set()
    starts = np.concatenate(polygons)
    sides = np.concatenate([np.roll(corners, -1) - corners for corners in polygons])
    owners = np.repeat(range(len(polygons)), list(map(len, polygons)))
    for move in range(20):
        place += v * radius / 20
        toward = starts + ((place - starts) / sides).real.clip(0, 1) * sides - place
        hit = (abs(toward) <= radius) & (abs(np.angle(toward / v)) <= math.pi / 1.99)
        touched = len(set(owners[hit]))
        if hit.sum() == 1:
            v = (v / sides[hit][0]).conjugate() * sides[hit][0]
        elif hit.any():
            v = -v
        if hit.any():
            kinds.add("edge" if hit.sum() == 1 else "corner" if touched == 1 else "several")
        if touched == 1 and move == 19:
            place += v * radius / 20
            kinds.add("last")
        if abs(place - (0.9 + 0.2j)) < 0.04:
            return [place.real, place.imag, v.real, v.imag], 10_000, {"target"}
    x, y = (0.95 if z > 1 else 0.05 if z < 0 else z for z in (place.real, place.imag))
    return [x, y, 0.995 * v.real, 0.995 * v.imag], -1 if action == 4 else -5, kinds


@pytest.mark.parametrize(
    ("name", "table", "doubled"), [("pbmed", "medium", True), ("pbsingle", "single", False)]
)
def test_skipping_far_edges_changes_nothing(name, table, doubled):
    env, rng, seen = (
        make(name, ball_radius=0.022, doubled_obstacle=doubled),
        np.random.default_rng(0),
        set(),
    )
    flat = [*pinball.BORDERS, *pinball.TABLES[table], *pinball.TABLES[table][:doubled]]
    polygons = [np.array(corners, float).view(complex) / 1000 for corners in flat]
    for _ in range(700):
        state, action = rng.uniform([0, 0, -2.2, -2.2], [1, 1, 2.2, 2.2]), int(rng.integers(5))
        expected, reward, kinds = plain_step(polygons, 0.022, state, action)
        found = stepped(env, state, action)
        np.testing.assert_allclose(found[0], expected, atol=1e-12, rtol=0)
        assert found[1:3] == (reward, reward > 0)
        seen |= kinds
    assert seen == {"edge", "corner", "several", "last", "target"}


def test_a_free_ball_slows_geometrically():
    env = make("pbempt", random_start=False, drag=0.9, impulse=0.3)
    env.reset(seed=0)
    rewards = [env.step(action)[1] for action in [1] + [4] * 9]
    travelled = 0.02 * 0.3 * (1 - 0.9**10) / (1 - 0.9)
    np.testing.assert_allclose(env.state, [0.2, 0.9 - travelled, 0, -0.3 * 0.9**10], atol=1e-14)
    assert rewards == [-5] + [-1] * 9


def test_a_wall_mirrors_the_ball_and_a_doubled_obstacle_sends_it_back():
    assert stepped(make("pbbox", drag=1), [0.42, 0.5, 1, 0.5], 4)[0][2:] == pytest.approx([-1, 0.5])
    falling, slope = [0.534, 0.255, 0, -1], math.atan2(200 - 254, 700 - 368)
    mirrored = stepped(make("pbmed", drag=1), falling, 4)[0][2:]
    assert mirrored == pytest.approx([-math.sin(2 * slope), math.cos(2 * slope)])
    assert stepped(make("pbmed", drag=1, doubled_obstacle=True), falling, 4)[0][2:].tolist() == [
        0,
        1,
    ]


def test_noise_replaces_the_action_and_its_cost():
    env, rewards = make("pbempt", noise=0.25), []
    env.reset(seed=0)
    for _ in range(4000):
        env.reset()
        state, reward, *_ = env.step(4)
        assert (reward == -5) == state[2:].any()
        rewards.append(reward)
    assert np.mean(np.array(rewards) == -5) == pytest.approx(0.25 * 4 / 5, abs=0.02)
