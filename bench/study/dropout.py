"""Logs whose drop-out the columns explain: python -m bench.study.dropout"""

import argparse
import zlib
from functools import partial

import numpy as np

import rltab
from bench.study.hidden import Drawn, World
from bench.study.trial import holds


def frail(rng, *, by_action, in_state=False, randomised=True, episodes=3000):
    """Treatment helps the sturdy and harms the frail, who leave the log sooner."""
    is_frail, ward = np.divmod(np.arange(4), 2)
    stay = np.where(is_frail[:, None] == is_frail, 0.5, 0.0)
    world = World(
        start=np.full(4, 0.25),
        shown=np.arange(4) if in_state else ward,
        moves=np.stack([0.9 * stay] * 2, axis=1),
        reward=np.outer(0.5 + 0.2 * ward - is_frail, [0, 1]) - is_frail[:, None],
        logger=np.full((4, 2), 0.5),
        steps=3,
        dropout=0.03 + np.outer(is_frail, [0.1, 0.5] if by_action else [0.4, 0.4]),
        columns={} if in_state else {"frail": is_frail},
    )
    settings = {} if in_state else {"adjust_for": "frail"}
    return world.draw(rng, episodes, propensities=randomised, **settings)


def relapses(rng, *, lost=(0.02, 0.15), episodes=3000):
    """Up to thirty steps. Treatment keeps the ill alive, and the ill leave with no next state."""
    moves = np.array([[[0.7, 0.25], [0.7, 0.25]], [[0.2, 0.4], [0.3, 0.5]]])
    world = World(
        start=np.full(2, 0.5),
        shown=np.arange(2),
        moves=moves,
        reward=np.array([[1, 0.5], [1, 0.5]]),
        logger=np.full((2, 2), 0.5),
        steps=30,
        dropout=np.array(lost)[:, None],
    )
    return world.draw(rng, episodes, horizon=30)


def unanswered(rng, *, by_action=False, randomised=True, discrete=False, rows=4000):
    """One decision. It helps the old most, and their outcomes are most often missing."""
    age = rng.integers(-1, 2, rows) if discrete else rng.normal(size=rows)
    chance = np.full(rows, 0.5) if randomised else 1 / (1 + np.exp(-0.5 * age))
    action, effect = 1 * (rng.random(rows) < chance), 0.2 + 0.8 * age
    reward = age + action * effect + rng.normal(size=rows)
    lost = rng.random(rows) < 1 / (1 + np.exp(1.5 - age - by_action * action))
    table = {"action": action, "reward": np.where(lost, np.nan, reward)}
    settings = {"one_step": True, "missing": "drop"} | ({"propensity": 0.5} if randomised else {})
    if by_action:
        table, settings = table | {"age": age}, settings | {"state": "", "adjust_for": "age"}
    else:
        table["state"] = age

    def gain(policy):
        chosen = policy.actions[0] if by_action else policy.apply({"state": age})["action"]
        return float(((np.asarray(chosen) - chance) * effect).mean())

    return Drawn(table, settings, gain)


KINDS = {
    "three steps, by a state": partial(frail, by_action=False, in_state=True),
    "three steps, by a column": partial(frail, by_action=False),
    "three steps, by a column and the action": partial(frail, by_action=True),
    "three steps, by both, observational": partial(frail, by_action=True, randomised=False),
    "thirty steps, by a state": relapses,
    "thirty steps, at random": partial(relapses, lost=(0.1, 0.1)),
    "missing outcomes, by a state": partial(unanswered, discrete=True),
    "missing outcomes, by a measurement": unanswered,
    "missing outcomes, by a column and the action": partial(unanswered, by_action=True),
    "missing outcomes, by both, observational": partial(
        unanswered, by_action=True, randomised=False
    ),
}


def run_kind(name, logs):
    """Return, for each log, if it was withheld, if the gain's interval held, and its error."""
    rows = []
    for number in range(logs):
        table, settings, gain = KINDS[name](
            np.random.default_rng([zlib.crc32(name.encode()), number])
        )
        fit = rltab.fit(table, **settings)
        truth, withheld = gain(fit.policy), any(check.withholds for check in fit.checks)
        rows.append((withheld, holds(fit.gain, truth), fit.gain.value - truth, truth))
    return np.array(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.study.dropout", description=__doc__)
    parser.add_argument("--logs", type=int, default=60)
    logs = parser.parse_args().logs
    print("| Drop-out | Withheld | Gain covered | Mean error | True gain |\n|---|--:|--:|--:|--:|")
    for name in KINDS:
        withheld, covered, error, truth = run_kind(name, logs).mean(axis=0)
        print(
            f"| {name} | {withheld:.0%} | {covered:.0%} | {error:+.3f} | {truth:.3f} |",
            flush=True,
        )
