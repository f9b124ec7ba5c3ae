"""Logs of raw columns, from simulators in which any policy's value can be measured.

A state is a dict of columns. Truths are means over many fresh episodes, of the expected reward.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from rltab.core.features import PREVIOUS_ACTION, STEPS_TAKEN, as_column, leaves_of

GAMMA = 0.95


@dataclass(frozen=True)
class RawKind:
    """`means(state, step)` and `behaviour(state, step)` give a column for each action."""

    name: str
    start: Callable
    means: Callable
    behaviour: Callable
    sizes: tuple[int, ...]  # episodes
    randomised: bool = True
    steps: int = 1
    move: Callable | None = None  # (rng, state, action, step) -> the next state
    pay: Callable = lambda rng, mean: mean + rng.normal(size=len(mean))

    def walk(self, act, episodes, seed):
        """Yield each step's state, chances, actions and their mean rewards."""
        rng, draws = np.random.default_rng(seed).spawn(2)
        state, action = self.start(rng, episodes), None
        for step in range(self.steps):
            chances = act(state, step, action)
            action = (draws.random((episodes, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
            yield state, chances, action, self.means(state, step)
            state = self.move and self.move(rng, state, action, step)

    def logged(self, state, step, previous):
        return self.behaviour(state, step)

    def table(self, episodes, seed):
        """Return a log as a table, and the keywords that read it."""
        rng, every, parts = np.random.default_rng([seed, 1]), np.arange(episodes), []
        for step, found in enumerate(self.walk(self.logged, episodes, seed)):
            state, chances, action, means = found
            more = {"action": action, "reward": self.pay(rng, means[every, action])}
            more |= {"propensity": chances[every, action]} if self.randomised else {}
            more |= {"episode": every, "step": step, "done": step == self.steps - 1}
            parts.append(pd.DataFrame(state | more))
        return pd.concat(parts).sort_values(["episode", "step"]), {"state": list(state)}

    def value(self, act):
        episodes = 40_000 if self.steps == 1 else 100_000 // self.steps
        found = enumerate(self.walk(act, episodes, 2**31))
        return sum(GAMMA**t * (p * means).sum(axis=1).mean() for t, (_, p, _, means) in found)

    def acting(self, choose):
        """Turn a function that gives each row's action into one that gives chances."""

        def act(state, step, previous):
            width = self.means({name: cells[:2] for name, cells in state.items()}, step).shape[1]
            return np.eye(width)[choose(state, step, previous) + np.zeros(len(state["x0"]), int)]

        return act

    def following(self, policy):
        labels = np.array(list(policy.action_labels))
        used = {each.column for rule in policy.state_labels.rules or () for each in rule}

        def choose(state, step, previous):
            size = len(state["x0"])
            if not policy.state_labels.rules:
                return policy.apply(state, step=step).action.to_numpy(int)
            history = {STEPS_TAKEN: np.full(size, step)}
            history[PREVIOUS_ACTION] = np.full(size, np.nan) if previous is None else previous
            columns = {name: as_column((state | history)[name]) for name in used}
            return labels[policy.actions[leaves_of(policy.state_labels, columns, size)[0]]]

        return self.acting(choose)


def normal(columns, shared=0.0):
    def start(rng, n):
        x = np.sqrt(1 - shared) * rng.normal(size=(columns, n)) + np.sqrt(shared) * rng.normal(
            size=n
        )
        return {f"x{j}": x[j] for j in range(columns)}

    return start


def arms(base, *effects):
    return np.column_stack([base, *(base + effect for effect in effects)])


def coin(chance):
    return np.column_stack((1 - chance, chance))


def equal(actions):
    return lambda s, t: np.full((len(s["x0"]), actions), 1 / actions)


def _shop(rng, n):
    spend = rng.lognormal(3, 1, n).round(2)
    return {
        "x0": rng.integers(18, 80, n),
        "spend": np.where(rng.random(n) < 0.15, np.nan, spend),
        "region": np.array([f"r{k}" for k in range(30)], object)[rng.integers(0, 30, n)],
        "plan": rng.choice(["free", "basic", "pro"], n, p=[0.5, 0.3, 0.2]).astype(object),
        "visits": rng.poisson(3, n),
    }


def _shop_means(s, t):
    is_keen = np.isin(s["region"], [f"r{k}" for k in range(0, 30, 3)]) | np.isnan(s["spend"])
    base = 0.25 + 0.15 * (s["plan"] == "pro") + 0.003 * (s["x0"] - 50)
    return arms(base, np.where(is_keen, 0.25, -0.12))


def _smart_means(s, t):
    never = np.zeros(len(s["x0"]))
    if t == 0:
        return arms(0.5 * s["x2"], -0.2, never, never)
    return arms(s["x5"] + 0.3 * s["x2"], never, 0.6 * s["x1"], 0.4 * (s["x5"] < 0) - 0.2)


def _smart_move(rng, s, action, t):
    return s | {"x5": 0.8 * action * np.sign(s["x0"]) + 0.7 * rng.normal(size=len(action))}


def _smart_start(rng, n):
    return normal(5)(rng, n) | {"x5": np.full(n, np.nan)}


def drifting(keep, push):
    """Every column keeps some of its value, and the action pushes x0."""

    def move(rng, s, action, t):
        noise = np.sqrt(1 - keep**2) * rng.normal(size=(len(s), len(action)))
        moved = {name: keep * s[name] + noise[j] for j, name in enumerate(s)}
        return moved | {"x0": moved["x0"] + push * (action - 0.5)}

    return move


def _wear(rng, s, action, t):
    return drifting(0.3, 0)(rng, s, action, t) | {"x0": 0.9 * s["x0"] + action - 0.5}


def _stock(rng, s, action, t):
    level = np.clip(s["x0"] + 0.6 * (action - 1) + 0.3 * rng.normal(size=len(action)), -3, 3)
    return drifting(0.7, 0)(rng, s, action, t) | {"x0": level}


ONE, FEW, LONG = (2000, 10_000), (2000,), (600,)
SETTLING = [
    RawKind(
        "smooth, 10 columns", normal(10),
        lambda s, t: arms(s["x2"] + np.sin(2 * s["x3"]), 0.5 * s["x0"] - 0.4 * s["x1"] + 0.1),
        equal(2), ONE,
    ),
    RawKind(
        "stepped, 3 actions, 20 columns, confounded", normal(20),
        lambda s, t: arms(
            s["x0"] + 0.7 * s["x2"] + (s["x3"] > 0),
            np.where(s["x0"] > 0.3, 0.6, -0.4), np.where(s["x1"] < -0.5, 0.9, -0.3),
        ),
        lambda s, t: softmax(
            arms(0 * s["x0"], 0.5 * s["x2"], 0.6 * (s["x3"] > 0) - 0.4 * s["x0"]), axis=1
        ),
        ONE, randomised=False,
    ),
    RawKind(
        "no effect, 10 columns, confounded", normal(10, 0.2),
        lambda s, t: arms(s["x0"] + 0.5 * s["x1"] + np.abs(s["x2"]) + (s["x3"] > 0.5), 0.0),
        lambda s, t: coin(
            expit(0.6 * s["x0"] + 0.4 * np.abs(s["x2"]) + 0.8 * (s["x3"] > 0.5) - 0.6)
        ),
        ONE, randomised=False,
    ),
    RawKind(
        "no effect, confounded by a product and a wave", normal(10),
        lambda s, t: arms(s["x0"] * s["x1"] + np.sin(3 * s["x2"]), 0.0),
        lambda s, t: coin(expit(0.8 * s["x0"] * s["x1"] + np.sin(3 * s["x2"]))), ONE,
        randomised=False,
    ),
    RawKind(
        "one action suits all, 20 columns", normal(20),
        lambda s, t: arms(s["x0"] * s["x1"], 0.2 + 0.1 * np.tanh(s["x2"])), equal(2), ONE,
    ),
    RawKind(
        "two stages, other actions in each", _smart_start, _smart_means,
        lambda s, t: np.tile([0, 0, 0.5, 0.5] if t else [0.5, 0.5, 0, 0], (len(s["x0"]), 1)),
        FEW, steps=2, move=_smart_move,
    ),
    RawKind(
        "20 steps, quick to forget", normal(6),
        lambda s, t: arms(0.5 * s["x0"], 0.7 * s["x1"] - 0.4), equal(2), LONG, steps=20,
        move=drifting(0.4, 0.5),
    ),
    RawKind(
        "30 steps, wear that builds up", normal(5),
        lambda s, t: arms(-3 * np.maximum(s["x0"] - 2.5, 0), 0.5 + 0.2 * s["x1"]), equal(2), LONG,
        steps=30, move=_wear,
    ),
]  # fmt: skip
HELD_OUT = [
    RawKind(
        "interacting, 50 columns", normal(50),
        lambda s, t: arms(0.5 * s["x4"], 0.6 * np.sign(s["x7"]) * np.sign(s["x31"] - 0.2)),
        equal(2), ONE,
    ),
    RawKind(
        "curved, 100 columns, confounded", normal(100),
        lambda s, t: arms(
            s["x2"] + 0.5 * s["x3"] + 0.5 * np.maximum(s["x0"], 0),
            0.8 - 0.4 * s["x0"] ** 2 - 0.4 * s["x1"] ** 2,
        ),
        lambda s, t: coin(expit(0.6 * s["x2"] - 0.4 * s["x3"] + 0.3 * s["x0"])), ONE,
        randomised=False,
    ),
    RawKind(
        "categories and gaps, 5 columns, yes or no", _shop, _shop_means, equal(2), ONE,
        pay=lambda rng, mean: 1.0 * (rng.random(len(mean)) < mean),
    ),
    RawKind(
        "no effect, 30 columns, skewed, 85 to 15", normal(30),
        lambda s, t: arms(np.exp(0.5 * s["x0"]), 0.0), lambda s, t: coin(0.15 + 0 * s["x0"]), ONE,
        pay=lambda rng, mean: mean * rng.lognormal(-0.5, 1, len(mean)),
    ),
    RawKind(
        "good practice with poor overlap, 8 columns", normal(8),
        lambda s, t: arms(s["x0"] + s["x2"], 0.5 * (s["x0"] + s["x1"])),
        lambda s, t: coin(expit(3 * (s["x0"] + s["x1"]))), ONE, randomised=False,
    ),
    RawKind(
        "five steps, confounded", normal(8),
        lambda s, t: arms(0.6 * s["x0"] + 0.5 * s["x2"], np.where(s["x1"] > 0, 0.3, -0.9)),
        lambda s, t: coin(expit(0.5 * s["x2"] + 0.3 * s["x1"])), FEW, randomised=False, steps=5,
        move=drifting(0.6, 0.5),
    ),
    RawKind(
        "25 steps, a level to hold, 3 actions", normal(5),
        lambda s, t: arms(-0.5 * (s["x0"] - 0.5 * s["x1"]) ** 2, 0.1, 0.0), equal(3), LONG,
        steps=25, move=_stock,
    ),
    RawKind(
        "20 steps, no effect, confounded", normal(6),
        lambda s, t: arms(s["x0"] + np.abs(s["x1"]), 0.0), lambda s, t: coin(expit(0.7 * s["x0"])),
        LONG, randomised=False, steps=20, move=drifting(0.8, 0),
    ),
]  # fmt: skip
