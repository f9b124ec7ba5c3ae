"""Kinds of log with exactly known gains, written without sight of how `fit` works."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bench.study.hidden import Drawn


class World(NamedTuple):
    """A finite process whose full state x is logged only as `seen[x]`."""

    start: np.ndarray  # x
    seen: np.ndarray  # x
    mean: np.ndarray  # x, action
    logger: np.ndarray  # x, action
    move: np.ndarray | None = None  # x, action, next x; what is short of 1 is an ending
    steps: int = 1


def _pick(rng, chances):
    """Draw a column for each row, or one past the last where the chances fall short."""
    return (rng.random(len(chances))[:, None] > chances.cumsum(axis=1)).sum(axis=1)


def _two(chance):
    return np.stack([1 - chance, chance], axis=-1)


def _chances(world, policy, step):
    """Return the policy's chances by full state; logged practice where it knows no such state."""
    chances, rows = world.logger.copy(), policy.probs_at(step)
    for label, row in zip(policy.state_labels, rows, strict=False):
        if row.sum() > 0:
            full = np.zeros(chances.shape[1])
            full[np.array(policy.action_labels, int)] = row
            chances[world.seen == label] = full
    return chances


def _value(world, chances_at):
    mass, total = world.start, 0.0
    for step in range(world.steps):
        flow = mass[:, None] * chances_at(step)
        total += (flow * world.mean).sum()
        if world.move is not None:
            mass = np.einsum("xa,xay->y", flow, world.move)
    return total


def _drawn(world, table, **settings):
    def gain(policy):
        ours = _value(world, lambda step: _chances(world, policy, step))
        return ours - _value(world, lambda step: world.logger)

    return Drawn(table, {"gamma": 1, **settings}, gain)


def _rows(rng, world, rows):
    """Return the full states of one-step decisions, and their table with mean rewards."""
    x = rng.choice(len(world.start), rows, p=world.start)
    action = _pick(rng, world.logger[x])
    return x, {"state": world.seen[x], "action": action, "reward": world.mean[x, action]}


def _episodes(rng, world, episodes, noise=1.0, leave=None, randomised=False):
    """Return a table of episodes; `leave(step, action, next x)` is the chance of a cut-off."""
    size, parts = len(world.start), []
    who, x = np.arange(episodes), rng.choice(size, episodes, p=world.start)
    for step in range(world.steps):
        action = _pick(rng, world.logger[x])
        after = _pick(rng, world.move[x, action])
        ended = (after == size) | (step == world.steps - 1)
        after = np.where(after == size, x, after)
        part = {"episode": who, "step": np.full(len(x), step), "state": world.seen[x]}
        part["action"] = action
        part["reward"] = world.mean[x, action] + noise * rng.normal(size=len(x))
        part["terminated"], cut = ended, np.zeros(len(x), bool)
        if leave:
            cut = ~ended & (rng.random(len(x)) < leave(step, action, after))
            part["truncated"], part["next_state"] = cut, world.seen[after]
        if randomised:
            part["propensity"] = world.logger[x, action]
        parts.append(part)
        who, x = who[~ended & ~cut], after[~ended & ~cut]
    order = np.argsort(np.concatenate([part["episode"] for part in parts]), kind="stable")
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}


def _plain(rng, mean, logger):
    """Return a one-step world with nothing hidden."""
    states = len(mean)
    logger = np.broadcast_to(logger, mean.shape).copy()
    return World(rng.dirichlet(np.full(states, 5.0)), np.arange(states), mean, logger)


def _strength(rng, most):
    """Return no effect a third of the time, and otherwise one of up to `most`."""
    return rng.uniform(0, most) * (rng.random() > 1 / 3)


def claims(rng):
    """Mostly zero, lognormal losses, in a trial with one large arm and two small ones."""
    mean = -np.exp(rng.normal(0, 0.3, (3, 1)) + _strength(rng, 0.5) * rng.normal(size=(3, 3)))
    small, rate, sigma = rng.uniform(0.05, 0.25), rng.uniform(0.03, 0.2), rng.uniform(0.8, 1.8)
    world = _plain(rng, mean, [1 - 2 * small, small, small])
    rows = rng.integers(3000, 12000)
    x, table = _rows(rng, world, rows)
    table["reward"] *= (
        (rng.random(rows) < rate) / rate * rng.lognormal(-(sigma**2) / 2, sigma, rows)
    )
    table["propensity"] = world.logger[x, table["action"]]
    return _drawn(world, table, one_step=True)


def clinics(rng):
    """Clinics of very unequal size, randomised whole, each with its own level."""
    world = _plain(rng, _strength(rng, 0.5) * rng.normal(size=(3, 2)), 0.5)
    count = rng.integers(20, 90)
    sizes = np.clip(rng.lognormal(3.3, rng.uniform(0.5, 1.3), count), 2, 600).astype(int)
    clinic = np.repeat(np.arange(count), sizes)
    x, action = rng.choice(3, len(clinic), p=world.start), rng.integers(2, size=count)[clinic]
    level = rng.normal(0, rng.uniform(0.1, 0.6), count)[clinic]
    reward = world.mean[x, action] + level + rng.normal(size=len(x))
    table = {"clinic": clinic, "state": x, "action": action, "reward": reward}
    return _drawn(world, table, one_step=True, cluster="clinic", propensity=0.5)


def catalogue(rng):
    """Rare clicks on many items, in segments of which most are thin, with idle columns."""
    states, arms, rows = rng.integers(5, 20), rng.integers(10, 30), rng.integers(6000, 15000)
    appeal = rng.normal(size=arms) + 0.5 * rng.normal(size=(states, arms))
    mean = expit(rng.normal(-3.8, 0.4, (states, 1)) + _strength(rng, 0.9) * appeal)
    share = np.arange(1, states + 1) ** -1.5
    world = _plain(rng, mean, 1 / arms)._replace(start=share / share.sum())
    _, table = _rows(rng, world, rows)
    table["reward"] = 1.0 * (rng.random(rows) < table["reward"])
    table |= {"screen": rng.lognormal(size=rows), "browser": rng.integers(5, size=rows)}
    return _drawn(world, table, one_step=True, propensity=1 / arms)


def three_lines(rng):
    """Three lines of therapy, each with its own drugs; a remission pays 1 and ends the episode."""
    line = np.repeat(np.arange(3), 2)
    offered = line[:, None] == np.array([0, 0, 1, 1, 1, 2, 2])
    cure = expit(rng.normal(-1, 0.4, (6, 1)) + _strength(rng, 0.8) * rng.normal(size=(6, 7)))
    move = np.zeros((6, 7, 6))
    for x in range(4):
        first = 2 * line[x] + 2
        move[x, :, first : first + 2] = (1 - cure[x, :, None]) * rng.dirichlet([4, 4])
    logger = offered / offered.sum(axis=1, keepdims=True)
    world = World(np.array([0.6, 0.4, 0, 0, 0, 0]), np.arange(6), cure * offered, logger, move, 3)
    table = _episodes(rng, world, rng.integers(300, 2500), noise=0, randomised=True)
    last = (table["step"] == 2) & (rng.random(len(table["step"])) < table["reward"])
    table["reward"] = 1.0 * (last | (table["terminated"] & (table["step"] < 2)))
    return _drawn(world, table)


def batched_bandit(rng):
    """A softmax bandit, refitted in batches, with a floor and logged propensities."""
    mean = expit(rng.normal(-1.5, 0.3, (3, 1)) + _strength(rng, 0.5) * rng.normal(size=(3, 4)))
    world, floor, size = _plain(rng, mean, 0.25), rng.uniform(0.02, 0.1), rng.integers(150, 600)
    wins, tries, parts, loggers = np.ones((3, 4)), np.full((3, 4), 5.0), [], []
    for _ in range(15):
        liking = np.exp(25 * wins / tries)
        logger = floor + (1 - 4 * floor) * liking / liking.sum(axis=1, keepdims=True)
        x, part = _rows(rng, world._replace(logger=logger), size)
        part["reward"] = 1.0 * (rng.random(size) < part["reward"])
        part["propensity"] = logger[x, part["action"]]
        np.add.at(wins, (x, part["action"]), part["reward"])
        np.add.at(tries, (x, part["action"]), 1)
        parts.append(part)
        loggers.append(logger)
    table = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return _drawn(world._replace(logger=np.mean(loggers, axis=0)), table, one_step=True)


def pumps(rng):
    """A few long histories of wear and repair: Markov, with no propensities."""
    wear, rate = np.arange(5), rng.uniform(0.1, 0.35)
    move = np.zeros((5, 2, 5))
    move[wear, 0, wear] = 1 - rate
    move[wear, 0, np.minimum(wear + 1, 4)] += rate
    move[:, 1, :2] = 0.9, 0.1
    mean = np.column_stack([1 - rng.uniform(0.03, 0.12) * wear**2, np.full(5, -rng.uniform(0, 2))])
    logger = _two(0.03 + 0.9 * expit(rng.uniform(0.5, 2) * (wear - rng.uniform(1.5, 4))))
    world = World(np.eye(5)[0], wear, mean, logger, move, rng.integers(40, 90))
    return _drawn(world, _episodes(rng, world, rng.integers(25, 90)))


def subscribers(rng):
    """Randomised offers and churn, with staggered entry and a fixed closing date."""
    effect, steps = _strength(rng, 0.6), rng.integers(5, 10)
    stay = expit(np.array([[1.2], [2], [3]]) + effect * rng.normal(size=(3, 2)))
    move = stay[..., None] * (0.5 * np.eye(3) + 0.5 * rng.dirichlet([3] * 3, 3))[:, None]
    mean = np.array([[0.5], [1], [2]]) - 0.3 * effect * np.array([0, 1])
    world = World(np.full(3, 1 / 3), np.arange(3), mean, np.full((3, 2), 0.5), move, steps)
    span = steps * rng.uniform(1.3, 3)
    table = _episodes(
        rng, world, rng.integers(600, 2000), 0.5, lambda step, *_: 1 / (span - step), True
    )
    return _drawn(world, table, horizon=int(steps))


def _stock(rng, steps, levels, lift, harm, chance):
    """Return a world where acting pays now, and adds to a hidden stock that costs later."""
    seen, stock = np.divmod(np.arange(2 * levels), levels)
    move, fade = np.zeros((2 * levels, 2, 2, levels)), rng.uniform(0, 0.3)
    for x, held in enumerate(stock):
        move[x, 1, :, min(held + 1, levels - 1)] = 0.5
        move[x, 0, :, held] += 0.5 * (1 - fade)
        move[x, 0, :, max(held - 1, 0)] += 0.5 * fade
    mean = (0.5 * seen - harm * stock)[:, None] + lift * np.array([0, 1])
    logger = _two(np.asarray(chance)[seen])
    return World(0.5 * (stock == 0), seen, mean, logger, move.reshape(2 * levels, 2, -1), steps)


def short_fatigue(rng):
    """A short randomised trial with hidden fatigue, where acting pays only near the end."""
    lift, steps = rng.uniform(0.2, 0.6), rng.integers(3, 5)
    world = _stock(rng, steps, steps, lift, lift * rng.uniform(0.6, 1.5), [0.5, 0.5])
    return _drawn(world, _episodes(rng, world, rng.integers(1000, 2500)), propensity=0.5)


def discounts(rng):
    """Discounts sell now, and slowly teach customers to wait for the next."""
    lift, steps = rng.uniform(0.15, 0.5), rng.integers(12, 25)
    harm = lift * rng.uniform(2.5, 6) / steps
    world = _stock(rng, steps, steps, lift, harm, rng.uniform(0.2, 0.5, 2))
    return _drawn(world, _episodes(rng, world, rng.integers(200, 500)))


def frailty(rng):
    """Staff see a lasting frailty that the log omits, and spare the frail a useless therapy."""
    seen, frail = np.divmod(np.arange(6), 2)
    step = rng.dirichlet([3] * 3, 3)[seen][:, seen] * (frail[:, None] == frail)
    mean = (0.3 * seen - rng.uniform(0.3, 1.2) * frail)[:, None] - [0, rng.uniform(0, 0.05)]
    logger = _two(expit(rng.uniform(0.3, 1.2) * (1 - 2 * frail)))
    move = np.stack([step, step], axis=1)
    world = World(np.full(6, 1 / 6), seen, mean, logger, move, rng.integers(2, 7))
    return _drawn(world, _episodes(rng, world, rng.integers(500, 1500)))


def weekends(rng):
    """A useless promotion runs more at weekends, when sales are high; only a date is kept."""
    seen, weekend = np.divmod(np.arange(4), 2)
    mean = (0.3 * seen + rng.uniform(0.3, 1) * weekend)[:, None] - [0, rng.uniform(0, 0.03)]
    logger = _two(0.3 + rng.uniform(0.15, 0.5) * weekend)
    world = World(np.array([5, 2, 5, 2]) / 14, seen, mean, logger)
    day = np.repeat(np.arange(7 * rng.integers(8, 60)), rng.integers(8, 25))
    x = 2 * rng.integers(2, size=len(day)) + (day % 7 >= 5)
    action = _pick(rng, logger[x])
    table = {"sold_on": np.datetime64("2024-01-01") + day, "state": seen[x], "action": action}
    table["reward"] = mean[x, action] + rng.normal(size=len(day))
    return _drawn(world, table, one_step=True)


def _flagged(rng, flags, pull, push):
    """Return a log whose unused `flags` move the action by `pull` and the reward by `push`."""
    size, seen = len(flags), np.arange(len(flags)) % 2
    mean = (0.3 * seen + push)[:, None] - [0, rng.uniform(0, 0.02)]
    world = World(np.full(size, 1 / size), seen, mean, _two(expit(pull)))
    x, table = _rows(rng, world, rng.integers(3000, 10000))
    table["reward"] += rng.normal(size=len(x))
    table |= {f"flag_{number}": column[x] for number, column in enumerate(flags.T)}
    return _drawn(world, table, one_step=True)


def _flags(count):
    return np.arange(2 ** (count + 1))[:, None] >> np.arange(1, count + 1) & 1


def many_flags(rng):
    """Up to twelve unused flags, each of which confounds a little."""
    flags = _flags(rng.integers(6, 13))
    score = (flags - 0.5) @ rng.uniform(0.5, 1.5, flags.shape[1])
    return _flagged(rng, flags, rng.uniform(0.1, 0.35) * score, rng.uniform(0.05, 0.25) * score)


def mismatch(rng):
    """Whether two unused flags agree confounds, though neither does alone."""
    flags = _flags(4)
    agree = (flags[:, 0] == flags[:, 1]) - 0.5
    return _flagged(rng, flags, rng.uniform(0.5, 2) * agree, rng.uniform(0.3, 1) * agree)


def regulars(rng):
    """Users are randomised once and return often; their id is there, but is not declared."""
    world = _plain(rng, rng.normal(0, 0.3, (2, 1)) + np.zeros(2), 0.5)
    users = rng.integers(200, 1200)
    visits = np.minimum(rng.zipf(rng.uniform(1.7, 2.4), users), 200)
    user = rng.permutation(np.repeat(np.arange(users), visits))
    x, action = rng.choice(2, len(user), p=world.start), rng.integers(2, size=users)[user]
    level = rng.normal(0, rng.uniform(0.3, 1), users)[user]
    reward = world.mean[x, action] + level + rng.normal(size=len(x))
    table = {"visitor": user, "state": x, "action": action, "reward": reward}
    return _drawn(world, table, one_step=True, propensity=0.5)


def quitters(rng):
    """A randomised, useless drug drives those who do badly out of the study."""
    seen, poorly = np.divmod(np.arange(4), 2)
    step = 0.5 * (poorly[:, None] == poorly)
    mean = (0.3 * seen - rng.uniform(0.7, 2) * poorly)[:, None] - [0, rng.uniform(0, 0.03)]
    move, steps = np.stack([step, step], axis=1), int(rng.integers(3, 6))
    world = World(np.full(4, 0.25), seen, mean, np.full((4, 2), 0.5), move, steps)
    rate = rng.uniform(0.15, 0.6)
    table = _episodes(
        rng, world, rng.integers(1000, 2500), leave=lambda _, a, x: 0.02 + rate * a * poorly[x]
    )
    return _drawn(world, table, propensity=0.5, horizon=steps)


def sticky(rng):
    """The logger repeats itself, though a fair coin is claimed; acting harms the next step."""
    seen, last = np.divmod(np.arange(6), 3)  # last is 2 before any action
    keep, lift = rng.uniform(0.55, 0.9), rng.uniform(0.2, 0.5)
    move = np.broadcast_to(0.5 * (last == np.arange(2)[:, None]), (6, 2, 6))
    mean = (0.3 * seen - lift * rng.uniform(1.2, 2) * (last == 1))[:, None] + [0, lift]
    logger = _two(np.array([1 - keep, keep, 0.5])[last])
    world = World(0.5 * (last == 2), seen, mean, logger, move, rng.integers(4, 10))
    return _drawn(world, _episodes(rng, world, rng.integers(400, 1200)), propensity=0.5)


def lost_beacons(rng):
    """One arm of a fair trial fails to log some of the visits that do not convert."""
    world = _plain(rng, rng.uniform(0.2, 0.6, (3, 1)) + np.zeros(2), 0.5)
    rows = rng.integers(4000, 20000)
    _, table = _rows(rng, world, rows)
    table["reward"] = 1.0 * (rng.random(rows) < table["reward"])
    lost = (table["action"] > table["reward"]) & (rng.random(rows) < rng.uniform(0.05, 0.3))
    table = {name: column[~lost] for name, column in table.items()}
    return _drawn(world, table, one_step=True, propensity=0.5)


FRESH_SOUND = {
    "claims": claims,
    "clinics": clinics,
    "catalogue": catalogue,
    "three lines": three_lines,
    "batched bandit": batched_bandit,
    "pumps": pumps,
    "subscribers": subscribers,
    "short fatigue": short_fatigue,
}
FRESH_FLAWED = {
    "discounts": discounts,
    "frailty": frailty,
    "weekends": weekends,
    "many flags": many_flags,
    "mismatch": mismatch,
    "regulars": regulars,
    "quitters": quitters,
    "sticky": sticky,
    "lost beacons": lost_beacons,
}
