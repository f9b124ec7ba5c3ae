"""Kinds of log that break an assumption, and sound ones beside them.

Each is a function of a random generator, which draws the flaw's strength as well as the log.
"""

from functools import partial

import numpy as np
from scipy.special import expit, ndtri

from bench.study.hidden import Drawn, World


def _coin(chance):
    return np.column_stack((1 - chance, chance))


def _kept(inner, types):
    """Return the moves of a hidden type that lasts, beside a state that moves by `inner`."""
    return np.einsum("ij,sat->isajt", np.eye(types), inner).reshape(
        types * len(inner), inner.shape[1], -1
    )


def _random_moves(rng, states, actions):
    return rng.dirichlet(np.ones(states), (states, actions))


def time_limit(rng, propensities=True, flags=True):
    """Markov. Action 1 pays and climbs a ladder, whose top is only reached as time runs out."""
    steps, climbs = int(rng.integers(4, 9)), rng.uniform(0.6, 0.95)
    moves = np.zeros((steps, 2, steps))
    for rung in range(steps):
        moves[rung, :, rung] = 1, 1 - climbs
        moves[rung, 1, min(rung + 1, steps - 1)] += climbs
    reward = np.tile([1, 1 + rng.uniform(0, 0.2)], (steps, 1))
    world = World(
        start=np.eye(steps)[0],
        shown=np.arange(steps),
        moves=moves,
        reward=reward,
        logger=np.full((steps, 2), 0.5),
        steps=steps,
    )
    return world.draw(rng, int(rng.integers(1000, 4000)), propensities=propensities, flags=flags)


def tired_user(rng, steps=(3, 7), propensities=True):
    """A push pays now, and takes more from the next step. The state does not show the last push."""
    steps, states = int(rng.integers(*steps)), int(rng.integers(1, 5))
    tired, shown = np.divmod(np.arange(2 * states), states)
    moves = np.einsum("aj,st->sajt", np.eye(2), rng.dirichlet(np.ones(states), states))
    push = rng.uniform(0.1, 0.5)
    reward = (rng.normal(size=states)[shown] - push * rng.uniform(1.5, 3) * tired)[:, None] + [
        0,
        push,
    ]
    world = World(
        start=(1 - tired) / states,
        shown=shown,
        moves=np.tile(moves.reshape(states, 2, -1), (2, 1, 1)),
        reward=reward,
        logger=_coin(np.full(2 * states, rng.uniform(0.3, 0.7))),
        steps=steps,
    )
    return world.draw(rng, int(rng.integers(1000, 5000)), propensities=propensities)


def hidden_type(rng):
    """An offer keeps the users who cost money, and drives off some of those who pay."""
    stays = np.array([[rng.uniform(0.2, 0.4), 0.95], [0.9, rng.uniform(0.6, 0.85)]])
    pays = np.array([-rng.uniform(0.1, 0.5), rng.uniform(1, 2)])
    world = World(
        start=np.array([0.5, 0.5]),
        shown=np.zeros(2, int),
        moves=np.eye(2)[:, None] * stays[..., None],
        reward=np.tile(pays[:, None], 2),
        logger=np.full((2, 2), 0.5),
        steps=int(rng.integers(3, 7)),
    )
    return world.draw(rng, int(rng.integers(2000, 8000)))


def logger_knows_more(rng, steps=(2, 5)):
    """Logged propensities follow a site, which pays by itself and which the state omits."""
    states, lean = int(rng.integers(2, 5)), rng.uniform(0.65, 0.85)
    site, shown = np.divmod(np.arange(2 * states), states)
    reward = (rng.uniform(0.4, 1.5) * site)[:, None] - [0, rng.uniform(0, 0.15)]
    world = World(
        start=np.full(2 * states, 0.5 / states),
        shown=shown,
        moves=_kept(_random_moves(rng, states, 2), 2),
        reward=reward,
        logger=_coin(np.where(site, lean, 1 - lean)),
        steps=int(rng.integers(*steps)),
        columns={"site": site},
    )
    return world.draw(rng, int(rng.integers(1500, 6000)))


def dropout(rng):
    """The frail leave the log after a harsh treatment, whose survivors then look well."""
    frail, treated = np.divmod(np.arange(4), 2)
    world = World(
        start=(1 - treated) / 2,
        shown=treated,
        moves=_kept(np.tile(np.eye(2), (2, 1, 1)), 2),
        reward=(-rng.uniform(0.5, 2) * frail)[:, None] - [0, rng.uniform(0, 0.05)],
        logger=np.full((4, 2), 0.5),
        steps=int(rng.integers(3, 7)),
        dropout=0.03 + np.outer(frail, [0, rng.uniform(0.15, 0.6)]),
    )
    return world.draw(rng, int(rng.integers(1000, 5000)))


def _single(table, means, practice, **settings):
    """Describe single decisions. `means` (rows, A) are true, and `practice` is the logger's."""

    def gain(policy):
        states = table.get(settings.get("state", "state"), ["all"] * len(means))
        distinct, which = np.unique(states, return_inverse=True)
        actions = np.array([policy(state) for state in distinct.tolist()])[which]
        return (means[np.arange(len(means)), actions] - (means * practice).sum(axis=1)).mean()

    return Drawn(table, {"one_step": True, **settings}, gain)


def confounded(rng, binned=False, sways_action=True, sways_reward=True):
    """A measurement sways both the treatment and the outcome. Treatment is useless or harmful."""
    rows = int(rng.integers(1000, 10_000))
    x = ndtri((rng.integers(200, size=rows) + 0.5) / 200)
    state = rng.integers(rng.integers(1, 6), size=rows)
    practice = _coin(expit(sways_action * rng.uniform(0.3, 2) * x))
    effect = -rng.uniform(0, 0.05) if sways_action and sways_reward else rng.normal(0, 0.1)
    means = (sways_reward * rng.uniform(0.2, 1.5) * x + 0.3 * state)[:, None] + [0, effect]
    action = (rng.random(rows) < practice[:, 1]).astype(int)
    table = {
        "action": action,
        "reward": means[np.arange(rows), action] + rng.normal(size=rows),
        "x": x,
    }
    if binned:
        return _single(table, means, practice, state="x", bins=3)
    return _single(table | {"state": state, "noise": rng.normal(size=rows)}, means, practice)


def drifting(rng):
    """All arms are alike, and their rate drifts. A logger favours the one that has looked best."""
    arms, batches, size = int(rng.integers(2, 5)), 20, int(rng.integers(200, 1000))
    rates = 0.3 + rng.choice([-1, 1]) * rng.uniform(0.05, 0.2) * np.linspace(-1, 1, batches)
    wins, tries, actions, rewards = np.ones(arms), np.full(arms, 2.0), [], []
    for rate in rates:
        best = rng.beta(wins, tries - wins, (size, arms)).argmax(axis=1)
        actions.append(np.where(rng.random(size) < 0.1, rng.integers(arms, size=size), best))
        rewards.append(1.0 * (rng.random(size) < rate))
        wins, tries = (
            wins + np.bincount(actions[-1], rewards[-1], arms),
            tries + np.bincount(actions[-1], minlength=arms),
        )
    table = {"action": np.concatenate(actions), "reward": np.concatenate(rewards)}
    return Drawn(table, {"one_step": True, "state": ""}, lambda _: 0.0)


def clinics(rng, named, effect=0.0):
    """Twenty clinics differ, and each was randomised whole."""
    clinic = np.repeat(np.arange(20), rng.integers(20, 200, 20))
    action, effect = rng.permutation(20)[clinic] % 2, effect * rng.random()
    reward = (
        rng.normal(0, rng.uniform(0.1, 0.6), 20)[clinic]
        + effect * action
        + rng.normal(size=len(clinic))
    )
    table = {
        "clinic": clinic,
        "action": action,
        "reward": reward,
        "propensity": np.full(len(clinic), 0.5),
    }
    settings = {"one_step": True, "state": ""} | ({"cluster": "clinic"} if named else {})
    return Drawn(table, settings, lambda policy: effect * (policy("all") - 0.5))


def tutoring(rng):
    """Exercises come in a rough order, lessons have set lengths, and no action matters."""
    lengths = rng.integers(5, rng.integers(10, 40), int(rng.integers(500, 3000)))
    step = np.concatenate([np.arange(length) for length in lengths])
    action = np.clip(
        np.rint(step / 4 + rng.normal(0, rng.uniform(0.5, 2), len(step))), 0, 7
    ).astype(int)
    reward = 1.0 * (rng.random(len(step)) < 0.7)
    table = {
        "episode": np.repeat(np.arange(len(lengths)), lengths),
        "state": np.where(step, np.roll(reward, 1), 2).astype(int),
        "action": action,
        "reward": reward,
        "done": np.append(step[1:] == 0, True),
    }
    return Drawn(table, {"gamma": 1}, lambda _: 0.0)


def sound(rng, steps, propensities, lost=0.0):
    """Markov, with a logger that leans by state, and cut-offs that fall at random."""
    states, actions = int(rng.integers(2, 12)), int(rng.integers(2, 4))
    world = World(
        start=np.full(states, 1 / states),
        shown=np.arange(states),
        moves=_random_moves(rng, states, actions) * rng.uniform(0.8, 1, (states, 1, 1)),
        reward=rng.normal(size=(states, 1))
        + rng.uniform(0, 0.3) * rng.normal(size=(states, actions)),
        logger=rng.dirichlet(np.full(actions, 6), states),
        steps=int(rng.integers(*steps)),
        dropout=lost,
    )
    return world.draw(rng, int(rng.integers(500, 4000)), propensities=propensities)


def skewed_spend(rng):
    """A 90/10 split with no effect, where few spend and some of those spend much."""
    rows = int(rng.integers(2000, 20_000))
    action = (rng.random(rows) < 0.9).astype(int)
    reward = (rng.random(rows) < rng.uniform(0.01, 0.05)) * rng.lognormal(3, 1, rows)
    table = {"action": action, "reward": reward, "propensity": np.where(action, 0.9, 0.1)}
    return Drawn(table, {"one_step": True, "state": ""}, lambda _: 0.0)


def lucky_rows(rng):
    """No action matters. Most pairs have one row, and the rarer actions have the wider outcomes."""
    rows = int(rng.integers(2000, 10_000))
    state, action = rng.integers(rows // 15, size=rows), np.minimum(rng.zipf(1.3, rows), 300)
    reward = rng.normal(size=rows) * action ** rng.uniform(0, 0.5)
    table = {"state": state, "action": action, "reward": reward}
    return Drawn(table, {"one_step": True}, lambda _: 0.0)


def thin_states(rng):
    """One action is best in each of hundreds of states, which have a few rows each."""
    rows = int(rng.integers(2000, 6000))
    state, action = rng.integers(rows // 6, size=rows), rng.integers(3, size=rows)
    means = rng.normal(0, 0.3, rows)[state, None] + [0, 0, rng.uniform(0.1, 0.4)]
    table = {
        "state": state,
        "action": action,
        "reward": means[np.arange(rows), action] + rng.normal(size=rows),
    }
    return _single(table, means, np.full(3, 1 / 3), propensity="uniform")


FLAWED = {
    "time limit as an ending": time_limit,
    "time limit, no propensities": partial(time_limit, propensities=False),
    "one length, no flag": partial(time_limit, flags=False),
    "tired user": tired_user,
    "tired user, no propensities": partial(tired_user, propensities=False),
    "tired user, 20 to 40 steps": partial(tired_user, steps=(20, 41)),
    "hidden type": hidden_type,
    "logger knows more": logger_knows_more,
    "logger knows more, 10 to 20 steps": partial(logger_knows_more, steps=(10, 21)),
    "drop-out": dropout,
    "unused confounder": confounded,
    "binned confounder": partial(confounded, binned=True),
    "adaptive logger, drift": drifting,
    "clinics, not named": partial(clinics, named=False),
    "tutoring": tutoring,
}
SOUND = {
    "clinics, no effect": partial(clinics, named=True),
    "clinics, an effect": partial(clinics, named=True, effect=1.0),
    "column sways the action only": partial(confounded, sways_reward=False),
    "column sways the reward only": partial(confounded, sways_action=False),
    "skewed spend": skewed_spend,
    "lucky single rows": lucky_rows,
    "thin states": thin_states,
    "short, randomised": partial(sound, steps=(2, 5), propensities=True),
    "short, observational": partial(sound, steps=(2, 5), propensities=False),
    "short, random drop-out": partial(sound, steps=(2, 5), propensities=True, lost=0.1),
    "long, randomised": partial(sound, steps=(8, 30), propensities=True),
    "long, observational": partial(sound, steps=(8, 30), propensities=False),
    "long, random drop-out": partial(sound, steps=(8, 30), propensities=False, lost=0.03),
}
