"""The continuous environments against Gymnasium, SciPy and closed forms."""

import math

import gymnasium
import numpy as np
import pytest
from scipy.integrate import solve_ivp

from rltab.envs import make


def stepped(env, state, action):
    env.reset(seed=0, options={"state": state})
    return env.step(action)


def peer_stepped(peer, state, action):
    peer.state = np.array(state)
    peer.steps_beyond_terminated = None
    _, reward, ended, *_ = peer.step(action)
    return np.array(peer.state), reward, ended


def test_cart_pole_differs_from_gymnasiums_only_by_its_friction():
    env = make("cartpole_d", pole_mass=0.2, pole_length=0.7, cart_mass=2.0, gravity=8.5)
    peer, rng = gymnasium.make("CartPole-v1").unwrapped, np.random.default_rng(0)
    vars(peer).update(masspole=0.2, length=0.7, gravity=8.5, total_mass=2.2, polemass_length=0.14)
    endings = set()
    for _ in range(300):
        state, action = rng.uniform(-1, 1, 4) * [2.5, 3, 0.22, 2], int(rng.integers(2))
        ours, reward, ended, *_ = stepped(env, state, action)
        # The track's friction is a force on the cart, which leaves the hinge's 2e-6 unmatched.
        peer.force_mag = 10 - 5e-4 * np.sign(state[1]) * (2 * action - 1)
        theirs, _, peer_ended = peer_stepped(peer, state, action)
        np.testing.assert_allclose(ours, theirs, atol=1e-6, rtol=0)
        assert (reward, ended) == (1, peer_ended)
        endings.add(ended)
    assert endings == {True, False}


def test_a_heavy_cart_leaves_the_pole_only_its_hinge_friction():
    env = make("cartpole_d", pole_mass=0.1, pole_length=0.5, cart_mass=1e15)
    spin = stepped(env, [0, 0, 0, 2.0], 1)[0][3]
    inertia = 4 / 3 * 0.1 * 0.5**2
    assert spin - 2 == pytest.approx(-0.02 * 2e-6 * 2 / inertia, rel=1e-6)


def test_mountain_car_is_gymnasiums():
    env, peer = make("mntcar_d", power=0.0012), gymnasium.make("MountainCar-v0").unwrapped
    peer.force, rng, seen = 0.0012, np.random.default_rng(1), set()
    for _ in range(500):
        state, action = rng.uniform([-1.2, -0.07], [0.5, 0.07]), int(rng.integers(3))
        ours, reward, ended, *_ = stepped(env, state, action)
        theirs, peer_reward, peer_ended = peer_stepped(peer, state, action)
        np.testing.assert_allclose(ours, theirs, atol=1e-15)
        assert (reward, ended) == (peer_reward, peer_ended)
        seen.add((ended, ours[0] == -1.2, abs(ours[1]) == 0.07))
    assert np.any(list(seen), axis=0).all()


def acrobot_pair(**settings):
    """Gymnasium supplies the equations of motion, for links that are all different."""
    links = {"mass1": 0.9, "mass2": 1.15, "length1": 1.1, "length2": 0.85}
    peer = gymnasium.make("Acrobot-v1").unwrapped
    vars(peer).update(
        LINK_MASS_1=0.9, LINK_MASS_2=1.15, LINK_LENGTH_1=1.1, LINK_COM_POS_1=0.55,
        LINK_COM_POS_2=0.425,
    )  # fmt: skip
    return make("acrobot_d", **links, **settings), peer._dsdt


def settled(y):
    limits = np.array([4, 9]) * math.pi
    return [*((y[:2] + math.pi) % (2 * math.pi) - math.pi), *np.clip(y[2:4], -limits, limits)]


def test_acrobot_follows_its_equations_of_motion():
    (env, slope), rng, endings = acrobot_pair(), np.random.default_rng(2), set()
    for _ in range(30):
        state, action = rng.uniform(-3, 3, 4), int(rng.integers(3))
        path = solve_ivp(
            lambda _, y: slope(y), (0, 0.2), [*state, action - 1], rtol=1e-10, atol=1e-12
        )
        ours, reward, ended, *_ = stepped(env, state, action)
        np.testing.assert_allclose(ours, settled(path.y[:, -1]), atol=2e-5, rtol=0)
        assert ended == (-1.1 * math.cos(ours[0]) - 0.85 * math.cos(ours[0] + ours[1]) > 1.1)
        assert reward == (0 if ended else -0.1)
        endings.add(ended)
    assert endings == {True, False}


@pytest.mark.parametrize("short", [False, True])
def test_acrobot_is_plain_runge_kutta_to_rounding_even_at_top_speed(short):
    (env, slope), rng, h = acrobot_pair(short_last_stage=short), np.random.default_rng(3), 0.02
    for _ in range(40):
        state, action = rng.uniform(-math.pi, math.pi, 4) * [1, 1, 4, 9], int(rng.integers(3))
        y = np.array([*state, action - 1])
        for _ in range(10):
            k1 = np.array(slope(y))
            k2 = np.array(slope(y + h / 2 * k1))
            k3 = np.array(slope(y + h / 2 * k2))
            y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(y + (h / 2 if short else h) * k3))
        np.testing.assert_allclose(stepped(env, state, action)[0], settled(y), atol=1e-10, rtol=0)


@pytest.mark.parametrize(
    ("name", "centre", "spread"),
    [
        ("mntcar_d", [-0.5, 0], [0.1 / 3**0.5, 0]),
        ("acrobot_d", [0] * 4, [math.radians(5) / 3**0.5] * 2 + [0, 0]),
        ("pbbox", [0.2, 0.9, 0, 0], [0.02, 0.02, 0, 0]),
    ],
)
def test_starts_are_random_unless_fixed(name, centre, spread):
    env = make(name)
    starts = np.array([env.reset(seed=0)[0], *(env.reset()[0] for _ in range(1999))])
    np.testing.assert_allclose(starts.std(axis=0), spread, rtol=0.06)
    assert (abs(starts.mean(axis=0) - centre) <= 0.1 * np.array(spread)).all()
    assert make(name, random_start=False).reset()[0].tolist() == centre
