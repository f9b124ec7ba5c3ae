"""The learners in plain NumPy, straight from their formulas, with dense traces."""

import itertools

import numpy as np

from rltab import online


class Table:
    size = 1

    def __init__(self, n_states):
        self.n_states = n_states

    def zeros(self, outputs):
        return np.zeros((self.n_states, outputs))

    def encode(self, state):
        return state

    def values(self, weights, x):
        return weights[x]

    def add(self, weights, x, amounts):
        weights[x] += amounts

    def add_one(self, weights, x, output):
        weights[x, output] += 1

    def gradient(self, weights, xs, amounts):
        total = np.zeros_like(weights)
        np.add.at(total, xs, amounts)
        return total


class Cosines:
    """Weights are (features, outputs), laid out by output, which is the quicker way."""

    def __init__(self, basis, low, high):
        axes = np.eye(len(low))
        single = [j * axis for axis in axes for j in range(basis.order + 1, basis.axis_order + 1)]
        coupled = itertools.product(range(basis.order + 1), repeat=len(low))
        self.vectors = np.asfortranarray(np.pi * np.array([*coupled, *single]))
        self.low, self.width, self.sines = low, high - low, basis.sines
        self.size = len(self.vectors) * (1 + basis.sines)

    def zeros(self, outputs):
        return np.zeros((outputs, self.size)).T

    def encode(self, state):
        angles = self.vectors @ ((state - self.low) / self.width)
        return np.concatenate([np.cos(angles), np.sin(angles)]) if self.sines else np.cos(angles)

    def values(self, weights, x):
        return x @ weights

    def add(self, weights, x, amounts):
        weights += (amounts[:, None] * x).T

    def add_one(self, weights, x, output):
        weights[:, output] += x

    def gradient(self, weights, xs, amounts):
        return (amounts.T @ xs).T


def softmax(scores):
    grown = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return grown / grown.sum(axis=-1, keepdims=True)


def step_size(given, space, usual=0.1):
    return 1.0 if given == "parl2" else given or usual / space.size


class Control:
    def __init__(self, settings, space, n_actions):
        self.settings, self.space, self.n_actions = settings, space, n_actions
        self.weights, self.trace = space.zeros(n_actions), space.zeros(n_actions)
        self.alpha = step_size(settings.alpha, space)
        self.is_q = isinstance(settings, online.QLambda)
        self.is_expected = isinstance(settings, online.ExpectedSarsa)

    def chances(self, x):
        q, epsilon = self.space.values(self.weights, x), self.settings.epsilon
        best = q == q.max()
        if self.settings.ties == "first":
            best = np.arange(len(q)) == q.argmax()
        return epsilon / len(q) + (1 - epsilon) * best / best.sum()

    def act(self, x, rng):
        if rng.random() < self.settings.epsilon:
            return int(rng.random() * self.n_actions)
        q = self.space.values(self.weights, x)
        best = (q == q.max()).nonzero()[0]
        return best[int(rng.random() * len(best))]

    def begin(self):
        self.trace[:] = 0

    def update(self, x, action, reward, y, ended, over, following):
        settings, values = self.settings, self.space.values
        self.space.add_one(self.trace, x, action)
        ahead, overlap, cut = 0.0, 0.0, False
        if not ended:
            q = values(self.weights, y)
            target = q.argmax() if self.is_q else following
            ahead = self.chances(y) @ q if self.is_expected else q[target]
            cut = self.is_q and settings.after_exploring == "cut" and q[following] < ahead
        if settings.alpha == "parl2":
            overlap = 0.0 if ended else settings.gamma * values(self.trace, y)[target]
            if (change := overlap - values(self.trace, x)[action]) < 0:
                self.alpha = min(self.alpha, -1 / change)
        error = reward + settings.gamma * ahead - values(self.weights, x)[action]
        self.weights += self.alpha * error * self.trace
        self.trace *= 0.0 if cut else settings.gamma * settings.lam


class Soft:
    def __init__(self, settings, space, n_actions):
        self.settings, self.space, self.n_actions = settings, space, n_actions
        self.weights, self.critic = space.zeros(n_actions), space.zeros(1)
        self.one_hot = np.eye(n_actions)

    def chances(self, x):
        scores, limit = self.space.values(self.weights, x), self.settings.logit_limit
        self.latest = softmax(scores.clip(-limit, limit) if limit else scores)
        return self.latest

    def act(self, x, rng):
        return min(self.chances(x).cumsum().searchsorted(rng.random()), self.n_actions - 1)

    def error(self, x, reward, y, ended):
        ahead = 0.0 if ended else self.settings.gamma * self.space.values(self.critic, y)[0]
        return reward + ahead - self.space.values(self.critic, x)[0]

    def begin(self):
        pass


class ActorCritic(Soft):
    def __init__(self, settings, space, n_actions):
        super().__init__(settings, space, n_actions)
        self.alpha = step_size(settings.alpha, space)
        self.critic_alpha = step_size(settings.critic_alpha, space)
        self.w = space.zeros(n_actions)

    def begin(self):
        self.trace, self.critic_trace = self.space.zeros(self.n_actions), self.space.zeros(1)

    def update(self, x, action, reward, y, ended, over, following):
        settings, space = self.settings, self.space
        error, slope = self.error(x, reward, y, ended), self.one_hot[action] - self.latest
        space.add_one(self.critic_trace, x, 0)
        if settings.critic_alpha == "parl2":
            ahead = 0.0 if ended else settings.gamma * space.values(self.critic_trace, y)[0]
            if (change := ahead - space.values(self.critic_trace, x)[0]) < 0:
                self.critic_alpha = min(self.critic_alpha, -1 / change)
        self.critic += self.critic_alpha * error * self.critic_trace
        space.add(self.trace, x, slope)
        if isinstance(settings, online.NaturalActorCritic):
            error -= slope @ space.values(self.w, x)
            self.w += step_size(settings.advantage_alpha, space) * error * self.trace
            if norm := np.linalg.norm(self.w):
                self.weights += self.alpha / norm * self.w
        else:
            self.weights += self.alpha * error * self.trace
        self.trace *= settings.gamma * settings.lam
        self.critic_trace *= settings.gamma * settings.lam


class PPO(Soft):
    def __init__(self, settings, space, n_actions):
        super().__init__(settings, space, n_actions)
        self.rollout, self.updates, self.rng = [], 0, np.random.default_rng(0)
        self.moments = [[space.zeros(n), space.zeros(n)] for n in (n_actions, 1)]

    def update(self, x, action, reward, y, ended, over, following):
        settings = self.settings
        self.rollout.append((x, action, self.latest[action], self.error(x, reward, y, ended), over))
        if len(self.rollout) < settings.rollout:
            return
        xs, actions, old, advantages, overs = map(np.array, zip(*self.rollout, strict=True))
        self.rollout = []
        for t in range(len(xs) - 2, -1, -1):
            advantages[t] += 0 if overs[t] else settings.gamma * settings.lam * advantages[t + 1]
        targets = advantages + self.space.values(self.critic, xs)[:, 0]
        for _ in range(settings.epochs):
            order = self.rng.permutation(len(xs))
            for first in range(0, len(xs), settings.batch):
                rows = order[first : first + settings.batch]
                self.improve(xs[rows], actions[rows], old[rows], advantages[rows], targets[rows])

    def improve(self, xs, actions, old, advantages, targets):
        settings, space = self.settings, self.space
        chances = softmax(space.values(self.weights, xs))
        ratio = chances[np.arange(len(xs)), actions] / old
        gain = ratio * advantages
        gain *= gain <= ratio.clip(1 - settings.clip, 1 + settings.clip) * advantages
        logs = np.log(chances)
        spread = -chances * (logs - (chances * logs).sum(axis=1, keepdims=True))
        slopes = gain[:, None] * (self.one_hot[actions] - chances) + settings.entropy * spread
        errors = targets[:, None] - space.values(self.critic, xs)
        self.updates += 1
        step = step_size(settings.alpha, space, 0.01)
        step *= (1 - 0.999**self.updates) ** 0.5 / (1 - 0.9**self.updates)
        parts = zip((self.weights, self.critic), (slopes, errors), self.moments, strict=True)
        for weights, amounts, (mean, square) in parts:
            gradient = space.gradient(weights, xs, amounts / len(xs))
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            weights += step * mean / (np.sqrt(square) + 1e-5)


def plain_learner(settings, instance):
    if dynamics := getattr(instance, "dynamics", None):
        space, n_actions = Cosines(settings.basis, dynamics.low, dynamics.high), dynamics.n_actions
    else:
        space, n_actions = Table(instance.model.n_states), instance.model.n_actions
    kind = ActorCritic if hasattr(settings, "critic_alpha") else PPO
    return (Control if hasattr(settings, "epsilon") else kind)(settings, space, n_actions)


def play(agent, env, steps, rng):
    """Learn in a Gymnasium environment for some steps, and return how many were taken."""
    encode, chooses_ahead, over = agent.space.encode, isinstance(agent, Control), True
    for _ in range(steps):
        if over:
            agent.begin()
            x = encode(env.reset()[0])
            action = agent.act(x, rng)
        state, reward, ended, cut_off, _ = env.step(int(action))
        y, over = encode(state), ended or cut_off
        following = agent.act(y, rng) if chooses_ahead and not ended else None
        agent.update(x, action, reward, y, ended, over, following)
        x, action = y, following if chooses_ahead or over else agent.act(y, rng)
    return steps


def replay(agent, record, lengths):
    """Learn from the steps that a compiled learner recorded. Return each action's chance."""
    chances, is_table = [], isinstance(agent.space, Table)
    time_outs_end = agent.settings.time_out == "end"
    for episode in np.split(record, np.cumsum(lengths, dtype=int)[:-1]):
        agent.begin()
        actions = [*episode[:, 0].astype(int), 0]
        for t, (_, _, reward, ended, *states) in enumerate(episode):
            x, y = map(int, states) if is_table else np.split(np.array(states), 2)
            x, y, over = agent.space.encode(x), agent.space.encode(y), t + 1 == len(episode)
            if t == 0 or not isinstance(agent, Control):
                chances.append(agent.chances(x)[actions[t]])
            if isinstance(agent, Control) and not over:  # chosen before this step's update
                chances.append(agent.chances(y)[actions[t + 1]])
            elif isinstance(agent, Control) and not ended:
                actions[-1] = agent.chances(y).argmax()
            ended = ended or (over and time_outs_end)
            agent.update(x, actions[t], reward, y, ended, over, actions[t + 1])
    return np.array(chances)
