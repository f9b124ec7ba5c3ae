"""How many steps back the weights of a long episode must reach.

Weighting whole episodes is exact and, past a few steps, hopelessly noisy. Weighting a window of
recent steps misses how earlier actions move the state. To first order that move is

    E[x(sₜ) · Σ (ρⱼ − 1)],    over the steps j before the window,

for any feature x. It needs no product of weights, so the log measures it well.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.policy import Policy
from rltab.ope.assumptions.check import Check
from rltab.ope.crossfit.modelled_log import ModelledLog
from rltab.ope.estimators.row_scores import Followed, follow
from rltab.ope.intervals.analytic import dot
from rltab.ope.intervals.raw_estimate import SMALL_ESS

WINDOWS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
MOST_DRIFT = 0.25  # standard deviations of any feature
NOISE = 3.0  # standard errors of a drift, which are forgiven
WHOLE_PRICE = 4.0  # whole episodes are weighted if that multiplies the variance by no more
BATCHES = 200
ASSUMPTION = "the state forgets actions that lie further back than the weights reach"


class Window(NamedTuple):
    """The steps that are weighted, how far earlier ones could move the gain, and the check."""

    steps: int
    bias: float = 0.0
    checks: tuple[Check, ...] = ()


def choose_window(modelled: ModelledLog, policies: list[Policy]) -> Window:
    """Return the shortest window beyond which the state hardly drifts, if the log affords one."""
    whole, rows = modelled.steps, modelled.sample
    if not modelled.is_long:
        return Window(whole)
    found, episodes = next(follow(policies, whole, rows)), len(rows.firsts)
    if _kept(found) * WHOLE_PRICE >= _kept(replace(found, window=1)) > 0:
        return Window(whole)
    lengths = [1] + [
        k
        for k in WINDOWS[1:]
        if k < whole - 1 and _kept(replace(found, window=k)) * episodes >= SMALL_ESS
    ]
    drifts, names = _drifts(modelled, found, lengths)
    place = min([*np.flatnonzero(drifts <= MOST_DRIFT), len(lengths) - 1])
    if drifts[place] > MOST_DRIFT and _kept(found) * episodes >= SMALL_ESS:
        return Window(whole)
    check = Check.of(
        "memory", ASSUMPTION, float(drifts[place] <= MOST_DRIFT),
        f"The policy's actions move {names[place]} for longer than the {lengths[place] + 1} steps "
        "that this log can weight, so it leads where the log says little.",
        "Try the policy on a small scale, or log shorter episodes.",
    )  # fmt: skip
    decisions = rows.presence.sum() / episodes
    spread = float(found.advantage.std())
    bias = float(drifts[place] * spread * decisions) if check.passed else np.inf
    return Window(lengths[place], bias, (check,))


def _kept(found: Followed) -> float:
    """Return the share of the rows that their weights are worth: 0 if they hardly follow at all."""
    late = found.rows.step >= min(found.window, np.median(found.rows.step))
    weight = (found.before * found.ratio)[late]
    return min(weight.mean(), 1.0) ** 2 / max(dot(weight, weight) / len(weight), 1.0)


def _drifts(modelled: ModelledLog, found: Followed, lengths: list[int]) -> tuple[Floats, list[str]]:
    """Return, for each window, the largest drift beyond noise, and whose it is."""
    rows, design = found.rows, modelled.design
    so_far = np.append(0.0, np.cumsum(found.ratio - 1))
    place = np.arange(len(rows.step))
    older = [so_far[place - np.minimum(k, rows.step)] - so_far[place - rows.step] for k in lengths]
    batch, weight = rows.unit % BATCHES, rows.presence / rows.presence.sum()
    older, by_step = [each * weight for each in older], np.bincount(rows.step)

    def drift(values: Floats) -> Floats:
        values = values - (np.bincount(rows.step, values) / by_step)[rows.step]
        if (spread := values.std()) < 1e-9:
            return np.zeros(len(lengths))
        sums = np.array([np.bincount(batch, each * values / spread) for each in older])
        errors = sums.std(axis=1) * np.sqrt(sums.shape[1])
        return np.maximum(np.abs(sums.sum(axis=1)) - NOISE * errors, 0.0)

    terms, codes = (
        zip(design.term_columns, design.term_values, strict=True),
        rows.episodes.rows.codes,
    )
    drifts = [drift(values[codes[column]]) for column, values in terms]
    names = [repr(design.codings[column].name.strip()) for column in design.term_columns]
    for name, values in (("the reward", rows.log.reward), ("what it gains", found.advantage)):
        drifts.append(drift(values / (values.std() or 1.0)))
        names.append(name)
    return np.max(drifts, axis=0), [names[each] for each in np.argmax(drifts, axis=0)]
