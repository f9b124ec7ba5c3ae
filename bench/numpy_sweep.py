"""A sweep's cell in plain NumPy: dense arrays, with all the cbs solved at once.

The draws and the last few lines that pick cb from scores and errors are rltab's own.
"""

from types import SimpleNamespace

import numpy as np

from rltab.experiments.sweep.cells import draw
from rltab.offline.learners.pessimistic import TWO_ERRORS, best_cb, error_of_lead, mild_limit
from rltab.ope.crossfit.folds import deal
from rltab.ope.intervals.analytic import ErrorTerms, student_factor

DELTA, TOL = 0.05, 1e-6


def thin_loops(steps, leaks, weight, rows):
    """Mark the closed classes that rest on at most four rows."""
    reach = (steps | np.eye(len(weight), dtype=bool)).astype(float)
    for _ in range(2):
        reach = np.minimum(reach @ reach, 1)
    closed = (reach @ (leaks | (weight == 0)) == 0) & (reach <= reach.T).all(axis=1)
    return closed & (reach @ weight <= min(4, (rows - 1) // 2))


class Model:
    """Outcome t < S goes on in state t, and outcome S + t ends there."""

    def __init__(self, data, episodes):
        S, A, self.gamma = data.log.n_states, data.log.n_actions, data.gamma
        chosen = np.zeros(data.log.n_episodes, bool)
        chosen[episodes] = True
        rows = chosen[data.episode]
        N = np.bincount(data.key[rows], minlength=2 * S * S * A).reshape(S, A, 2 * S)
        self.S, self.N, self.n, self.r, self.starts = S, N, N.sum(2), data.reward, len(episodes)
        self.rows, self.endings = int(N.sum()), int(N[..., S:].sum())
        self.P, self.seen = N / np.maximum(self.n, 1)[..., None], self.n > 0
        self.start = np.bincount(data.first[episodes], minlength=S) / len(episodes)
        returns = data.returns[rows]
        self.returns = returns.min(), returns.mean(), returns.max()
        visits, arrived = self.n.sum(1), N.any((0, 1))
        self.terminal = arrived[S:] & ~arrived[:S] & (visits == 0)
        traps = thin_loops(N[..., :S].any(1), N[..., S:].any((1, 2)), visits, self.rows)
        self.silent = ((visits == 0) & ~self.terminal) | traps
        self.live = ~(self.silent | self.terminal)
        going_on = self.gamma * (1 - self.endings / self.rows)
        self.mean_value = (N * self.r).sum() / self.rows / (1 - going_on)
        self.shares = self.n / np.maximum(visits, 1)[:, None]

    def targets(self, V):
        return self.r + self.gamma * np.append(V, np.zeros(self.S))

    def iterate(self, V, cbs, low, span, silent_value):
        """Return greedy actions and values, a row for each cb. With no cbs there is no penalty."""
        S, P, Pr = self.S, self.P.reshape(-1, 2 * self.S), (self.P * self.r).reshape(-1, 2 * self.S)
        P_on, Pr_on, R, R2 = (
            P[:, :S].T,
            Pr[:, :S].T,
            Pr.sum(1),
            (Pr * self.r.reshape(Pr.shape)).sum(1),
        )
        barred, fixed = np.where(self.seen.ravel(), R, -np.inf), self.silent * silent_value
        if cbs is not None:
            weight = np.outer(cbs, np.log(self.rows / DELTA) / np.maximum(self.n.ravel(), 1))
            least = 2 * weight * span
        while True:
            future = self.gamma * V
            onward = future @ P_on
            Q = barred + onward
            if cbs is not None:
                variance = R2 + 2 * future @ Pr_on + future**2 @ P_on - (R + onward) ** 2
                root = np.sqrt(weight * np.maximum(variance, 0))
                Q -= np.minimum(np.maximum(root, least), span)
            Q = Q.reshape(len(V), S, -1)
            V, before = np.where(self.live, np.maximum(Q.max(2), low), fixed), V
            if np.abs(V - before).max() * self.gamma <= TOL * (1 - self.gamma):
                break
        ties = (np.maximum(Q, low) >= V[..., None] - 1e-9) | ~self.live[:, None]
        actions = (ties * self.n).argmax(2)
        return np.where(self.seen.any(1), actions, self.n.sum(0).argmax()), V

    def plan(self, cbs):
        naive = self.iterate(np.zeros((1, self.S)), None, -np.inf, 0.0, self.mean_value)
        V = naive[1][0]
        ends = [*self.targets(V)[(self.N > 0) & ~self.silent[:, None, None]], *V[self.silent]]
        low, high = min(*ends, self.returns[0]), max(*ends, self.returns[2])
        return naive, self.iterate(np.tile(V, (len(cbs), 1)), cbs, low, high - low, low)

    def course(self, actions):
        """Return a policy's moves, values and visits. An unseen action goes on as logged."""
        S, own = self.S, np.eye(self.n.shape[1])[actions] * self.seen * self.live[:, None]
        used = self.N * (own + (self.live - own.sum(1))[:, None] > 0)[..., None]
        steps, leaks = used[..., :S].any(1), used[..., S:].any((1, 2))
        own[thin_loops(steps, leaks, used.sum((1, 2)), self.rows)] = 0
        rest = self.live - own.sum(1)
        flow = (own + rest[:, None] * self.shares)[..., None] * self.P
        inverse = np.linalg.inv(np.eye(S) - self.gamma * flow[..., :S].sum(1))
        V = inverse @ ((flow * self.r).sum((1, 2)) + self.silent * self.mean_value)
        return own, rest, V, self.start @ inverse


class NumpyFold:
    def __init__(self, whole, train, held, cbs):
        self.whole, self.held = whole, held
        self.courses = [held.course(actions) for actions in train.plan(cbs)[1][0]]

    def scores(self):
        return [self.held.start @ V for _, _, V, _ in self.courses]

    def influence(self, place):
        (own, rest, V, visits), held, whole = self.courses[place], self.held, self.whole
        y, paid, live = held.targets(V), whole.r[whole.N > 0], V[~held.terminal]
        going_on = whole.r[..., : held.S][whole.N[..., : held.S] > 0]
        low = min(going_on.min() + held.gamma * live.min(), paid.min())
        high = max(going_on.max() + held.gamma * live.max(), paid.max())
        Q = (held.P * y).sum(2)
        spread = (held.N * (y - Q[..., None]) ** 2).sum() + (high - low) ** 2 / 4
        chosen = visits[:, None] * own / np.maximum(held.n, 1)
        share = (visits * rest / np.maximum(held.n.sum(1), 1))[:, None] * held.seen
        unit, centre = chosen + share, chosen * Q + share * (held.shares * Q).sum(1)[:, None]
        terms = unit[..., None] * y - centre[..., None], unit, unit * low - centre
        return (*terms, unit * high - centre, V), spread / (held.rows - held.seen.sum() + 1)

    def error(self, first, second):
        (one, spread), (other, another) = self.influence(first), self.influence(second)
        by_outcome, unit, worst, best, V = (a - b for a, b in zip(one, other, strict=True))
        held, gaps = self.held, V - self.held.start @ V
        variance = (held.N * by_outcome**2).sum() + max(spread, another) * (unit**2).sum()
        starts = held.start @ gaps**2 / (held.starts - 1)
        variance += starts * student_factor(held.starts, TWO_ERRORS)
        jolts = np.concatenate([worst.ravel(), best.ravel(), gaps[held.start > 0] / held.starts])
        jolt = max(-jolts.min(), 0), max(jolts.max(), 0)
        return error_of_lead(ErrorTerms(0.0, variance, jolt, (0.0, 0.0), 0.0, 0.0))


def chosen_cb(folds, train, cbs, estimand):
    def error(first, second):
        return sum(fold.error(first, second) for fold in folds) / 2

    ending = train.endings / train.rows
    limit = mild_limit(train.rows, train.seen.sum(), ending, train.returns, estimand)
    scores = np.mean([fold.scores() for fold in folds], axis=0)
    return cbs[best_cb(scores, error, sum(cb <= limit for cb in cbs))]


def numpy_sweep(log, mdp, optimal_V, *, sizes, runs, cbs, gamma, seed):
    """Return the chosen cbs (runs, sizes), and the error of V and mean return of both methods."""
    S, A = log.n_states, log.n_actions
    key = (log.state * A + log.action) * 2 * S + log.next_state + S * log.terminated
    reward = np.zeros(2 * S * S * A)
    reward[key] = log.reward
    data = SimpleNamespace(
        log=log, gamma=gamma, key=key, reward=reward.reshape(S, A, -1), episode=log.episode,
        first=log.state[log.offsets[:-1]], returns=log.returns_to_go(gamma),
    )  # fmt: skip
    estimand = SimpleNamespace(gamma=gamma, horizon=None, delta=DELTA)
    P, states = mdp.P.toarray().reshape(S, A, S), np.arange(S)
    chosen, scores = np.empty((runs, len(sizes))), np.empty((runs, len(sizes), 2, 2))
    for run, place in np.ndindex(chosen.shape):
        episodes, fold_seed, _ = draw(log.n_episodes, sizes[place], run, seed)
        whole, dealt = (
            Model(data, episodes),
            deal(len(episodes), 2, np.random.default_rng(fold_seed)),
        )
        halves = [Model(data, episodes[half]) for half in dealt]
        folds = [NumpyFold(whole, *pair, cbs) for pair in (halves, halves[::-1])]
        chosen[run, place] = cb = chosen_cb(folds, halves[0], cbs, estimand)
        for method, ((actions,), (V,)) in enumerate(whole.plan([cb])):
            visits = np.linalg.solve(np.eye(S) - P[states, actions].T, mdp.start)
            error = np.abs(V - optimal_V)[~mdp.terminal].mean()
            scores[run, place, method] = error, visits @ mdp.R[states, actions]
    return chosen, scores
