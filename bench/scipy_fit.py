"""The procedure of `fit` in vectorised NumPy and SciPy, for logs whose episodes all end.

It cross-fits a shrunken policy on three sets of thirds, and cross-validates cb on halves. It does
less than `fit` does: it tests no assumption, shrinkage fits no patterns, the best single action is
no candidate, intervals are plain normal ones, and there is no doubly robust value.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from rltab.offline.learners.pessimistic import CB_GRID

TOL = 1e-6


class Answer(NamedTuple):
    probs: np.ndarray
    gain: float
    low: float


def settle(step, V, gamma):
    """Iterate until the distance left, judged by the rate of convergence, is below TOL."""
    change = np.inf
    while True:
        new = step(V)
        before, change, V = change, np.abs(new - V).max(), new
        rate = min(change / before, gamma, 0.9999) if np.isfinite(before) else 0.9999
        if change * rate <= TOL * (1 - rate):
            return V


class Model:
    """Only the pairs that were seen have rows, so no sweep touches the others."""

    def __init__(self, log, episodes, gamma):
        self.gamma = gamma
        chosen = np.zeros(log.n_episodes, bool)
        chosen[episodes] = True
        rows = np.repeat(chosen, log.lengths)
        S, A = self.shape = log.n_states, log.n_actions
        pair, reward = log.state[rows] * A + log.action[rows], log.reward[rows]
        counts = np.bincount(pair, minlength=S * A)
        self.pairs, row = np.flatnonzero(counts), ((counts > 0).cumsum() - 1)[pair]
        self.n, self.state, self.rows = counts[self.pairs], self.pairs // A, len(pair)
        self.heads = np.flatnonzero(np.diff(self.state, prepend=-1))
        on, share = ~log.terminated[rows], 1 / self.n[row]
        places, size = (row[on], log.next_state[rows][on]), (len(self.n), S)
        self.P = sparse.csr_array((share[on], places), size)
        self.PR = sparse.csr_array(((share * reward)[on], places), size)
        self.PR.eliminate_zeros()
        self.R, self.R2 = (np.bincount(row, share * reward**power) for power in (1, 2))
        self.visits = np.bincount(self.state, self.n, S)
        self.practice = self.n / self.visits[self.state]
        self.start = np.bincount(log.state[log.offsets[episodes]], minlength=S) / len(episodes)
        self.mean = reward.mean() / (1 - gamma * on.mean())
        self.returns = log.returns_to_go(gamma)[rows]

    def moments(self, V):
        Q = self.R + self.gamma * (self.P @ V)
        squares = self.R2 + self.gamma * (2 * (self.PR @ V) + self.gamma * (self.P @ (V * V)))
        return Q, np.maximum(squares - Q * Q, 0)

    def by_state(self, values):
        return np.bincount(self.state, values, self.shape[0])

    def best(self, Q, fill):
        V = np.full(self.shape[0], fill, float)
        V[self.state[self.heads]] = np.maximum.reduceat(Q, self.heads)
        return V

    def greedy(self, Q):
        Q = Q + 1e-10 * self.practice
        top = self.best(Q, 0)[self.state] == Q
        top &= top.cumsum() == self.best(top.cumsum() - 0.0, 0)[self.state]
        return top.astype(float)

    def table(self, weights):
        probs = np.zeros(self.shape)
        probs.ravel()[self.pairs] = weights
        probs[self.visits == 0, np.bincount(self.pairs % self.shape[1], self.n).argmax()] = 1
        return probs

    def weights(self, probs):
        """An unseen action goes on as logged, and so does a closed loop of at most four rows."""
        own = probs.ravel()[self.pairs]
        weights = own + np.maximum(1 - self.by_state(own), 0)[self.state] * self.practice
        P = self.chain(weights).tocoo()
        _, component = csgraph.connected_components(P, connection="strong")
        inside = component[P.row] == component[P.col]
        leaks = np.bincount(component, 1 - np.bincount(P.row, P.data * inside, len(component)))
        rows = np.bincount(component, self.by_state(self.n * (weights > 0)))
        trapped = ((leaks < 1e-9) & (rows <= 4))[component]
        return np.where(trapped[self.state], self.practice, weights)

    def chain(self, weights):
        used = np.flatnonzero(weights)
        size = self.shape[0], len(weights)
        return sparse.csr_array((weights[used], (self.state[used], used)), size) @ self.P

    def values(self, weights):
        P = self.gamma * self.chain(weights)
        reward = np.where(self.visits > 0, self.by_state(weights * self.R), self.mean)
        return settle(lambda V: reward + P @ V, reward, self.gamma)

    def lcb_path(self, cbs):
        def naive(V):
            return self.best(self.R + self.gamma * (self.P @ V), self.mean)

        V = settle(naive, np.zeros(self.shape[0]), self.gamma)
        low, high = self.returns.min(), max(self.returns.max(), V.max())
        for cb in cbs:
            scale = cb * np.log(self.rows / 0.05) / self.n
            least = 2 * scale * (high - low)

            def penalised(V, scale=scale, least=least):
                Q, variance = self.moments(V)
                return np.maximum(Q - np.maximum(np.sqrt(scale * variance), least), low)

            V = settle(lambda V, backup=penalised: self.best(backup(V), low), V, self.gamma)
            yield self.table(self.greedy(penalised(V)))

    def shrinkage(self):
        weights, belief = self.practice, self.n / (self.n + 30)
        for _ in range(3):
            Q, variance = self.moments(self.values(weights))
            advantage = Q - self.by_state(self.practice * Q)[self.state]
            noise = self.by_state(self.practice * variance)[self.state]
            choice = self.greedy(belief * advantage - 0.7 * np.sqrt(noise / (self.n + 30)))
            weights = (
                choice * belief + (1 - self.by_state(choice * belief))[self.state] * self.practice
            )
        return self.table(choice)

    def score(self, probs):
        return self.start @ self.values(self.weights(probs))

    def shrunken(self, probs):
        """Return a policy's values and occupancies, with thin pairs going on as logged."""
        own = self.weights(probs)
        Q, variance = self.moments(self.values(own))
        advantage = Q - self.by_state(self.practice * Q)[self.state]
        between = max((self.n * advantage**2 - variance).sum() / self.rows, 1e-12)
        own = own * self.n / (self.n + variance.mean() / between)
        weights = own + (1 - self.by_state(own))[self.state] * self.practice
        back = (self.gamma * self.chain(weights)).T.tocsr()
        visits = settle(lambda d: self.start + back @ d, self.start, self.gamma)
        return self.values(weights), visits


def held_out_gains(log, gamma, held):
    """Return the marginalised doubly robust scores of the `held` episodes, less their returns."""
    train = Model(log, np.flatnonzero(~held), gamma)
    probs = train.shrinkage()
    V, visits = train.shrunken(probs)
    rows = np.repeat(held, log.lengths)
    state, action = log.state[rows], log.action[rows]
    pair = state * log.n_actions + action
    weight = visits[state] * probs[state, action] / np.bincount(pair)[pair]
    residual = log.reward[rows] + gamma * V[log.next_state[rows]] * ~log.terminated[rows] - V[state]
    firsts = np.append(0, log.lengths[held].cumsum()[:-1])
    scores = V[state[firsts]] + held.sum() * np.add.reduceat(weight * residual, firsts)
    return scores - log.returns(gamma)[held]


def scipy_fit(log, gamma, seed=0):
    whole, rng = Model(log, np.arange(log.n_episodes), gamma), np.random.default_rng(seed)
    halves = [
        Model(log, half, gamma) for half in np.array_split(rng.permutation(log.n_episodes), 2)
    ]
    scores = [
        [held.score(p) for p in train.lcb_path(CB_GRID)] for train, held in (halves, halves[::-1])
    ]
    list(whole.lcb_path([CB_GRID[np.mean(scores, axis=0).argmax()]]))
    folds = [rng.permutation(log.n_episodes) % 3 for _ in range(3)]
    gains = np.concatenate([held_out_gains(log, gamma, f == k) for f in folds for k in range(3)])
    error = gains.std() / np.sqrt(log.n_episodes)
    return Answer(whole.shrinkage(), gains.mean(), gains.mean() - 1.96 * error)
