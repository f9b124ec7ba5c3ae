"""Dense, plain transcriptions of the formulas, and strategies that draw small problems."""

import itertools

import numpy as np
from hypothesis import strategies as st
from scipy.optimize import linprog

from rltab import MDP, Log

seeds = st.integers(0, 2**32 - 1)
discounts = st.sampled_from([0.0, 0.3, 0.9, 0.99])


def dense_model(seed, *, endings=True, most_states=6, most_actions=3):
    """Return P (S, A, S) and R (S, A), with small whole-number ratios so that ties are common."""
    rng = np.random.default_rng(seed)
    n_states, n_actions = rng.integers(1, most_states + 1), rng.integers(1, most_actions + 1)
    shape = (n_states, n_actions, n_states + endings)
    counts = rng.integers(1, 4, shape) * (rng.random(shape) < 0.3)
    counts += (counts.sum(axis=2, keepdims=True) == 0) * np.eye(shape[2], dtype=int)[
        rng.integers(shape[2], size=shape[:2])
    ]
    P = (counts / counts.sum(axis=2, keepdims=True))[..., :n_states]
    return P, rng.integers(-3, 4, shape[:2]).astype(float)


def ending_model(P, R, **settings):
    """Build a model in which all missing mass is meant to end the episode."""
    return MDP(P, R, short_rows="end", empty_rows="end", **settings)


def linear_value(P, R, probs, gamma):
    chain = np.einsum("sa,sat->st", probs, P)
    return np.linalg.solve(np.eye(len(P)) - gamma * chain, (probs * R).sum(axis=1))


def every_policy(n_states, n_actions):
    for actions in itertools.product(range(n_actions), repeat=n_states):
        yield np.eye(n_actions)[list(actions)]


def best_value(P, R, gamma):
    return np.max([linear_value(P, R, probs, gamma) for probs in every_policy(*R.shape)], axis=0)


def random_log(seed, *, endings=True, low=-1.0, full=False):
    """Return loose transitions. With `full`, every state has plenty of data."""
    rng = np.random.default_rng(seed)
    n_states, n_actions = int(rng.integers(2, 7)), int(rng.integers(1, 4))
    n = int(rng.integers(1, 150)) + 5 * n_states * full
    state = np.arange(n) % n_states if full else rng.binomial(n_states - 1, 0.3, n)
    action = rng.binomial(n_actions - 1, 0.4, n)
    next_state = (state + action + rng.integers(2, size=n)) % n_states
    reward = (
        low + (1 - low) * (rng.random((n_states, n_actions))[state, action] + rng.random(n)) / 2
    )
    return Log.from_arrays(
        state,
        action,
        reward,
        next_state,
        terminated=rng.random(n) < 0.15 * endings,
        n_states=n_states,
        n_actions=n_actions,
    )


def paper_q(log, gamma, cb, delta=0.05):
    """Algorithm 1 of Li and others, with uniform rows for unseen pairs."""
    S, A, N, H = log.n_states, log.n_actions, len(log), 1 / (1 - gamma)
    counts, r = np.zeros((S, A, S)), np.zeros((S, A))
    np.add.at(counts, (log.state, log.action, log.next_state), 1)
    np.add.at(r, (log.state, log.action), log.reward)
    n = counts.sum(axis=2)
    P = np.where(n[..., None] > 0, counts / n.clip(1)[..., None], 1 / S)
    weight = cb * np.log(N * H / delta) / n.clip(1e-100)
    Q = np.zeros((S, A))
    for _ in range(int(30 * H)):
        V = Q.max(axis=1)
        variance = (P * (V - (P @ V)[..., None]) ** 2).sum(axis=2)
        b = np.minimum(np.maximum(np.sqrt(weight * variance), 2 * weight * H), H) + 5 / N
        Q = np.maximum(r / n.clip(1) + gamma * P @ V - b, 0)
    return Q


def scaled_backup(log, V, gamma, cb, low, high, delta=0.05):
    """One default backup, straight from the log's rows."""
    y = log.reward + gamma * np.where(log.terminated, 0, V[log.next_state])
    H, Q = high - low, np.full((log.n_states, log.n_actions), -np.inf)
    for s, a in set(zip(log.state, log.action, strict=True)):
        own = y[(log.state == s) & (log.action == a)]
        weight = cb * np.log(len(log) / delta) / len(own)
        Q[s, a] = max(own.mean() - min(max(np.sqrt(weight * own.var()), 2 * weight * H), H), low)
    return Q


def worst_q(P, R, V, gamma, radius, support):
    """The robust backup, by a linear programme for each pair. The last outcome is the ending."""
    rows = np.dstack((P, (1 - P.sum(axis=2)).round(12)))
    y, Q, eye = np.append(gamma * V, 0), R.copy(), np.eye(len(V) + 1)
    anywhere = np.append(np.ones(len(V), bool), rows[..., -1].any())
    for pair in np.ndindex(R.shape):
        p, allowed = rows[pair], rows[pair] > 0 if support == "listed" else anywhere
        # The unknowns are the mass added to each outcome, and the mass taken from it.
        bounds = [(0, float(x)) for x in (*allowed, *p)]
        change = np.hstack((eye, -eye))
        found = linprog(
            y @ change, np.ones((1, 2 * len(p))), [radius[pair]], [change.sum(axis=0)], [0], bounds
        )
        Q[pair] += p @ y + found.fun
    return Q
