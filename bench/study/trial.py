"""One cell of the study: many logs of one problem, each scored against the truth."""

import zlib
from functools import cache

import numpy as np

import rltab
from bench.study.kinds import sepsis


class Truth:
    """A kind's model, with exact values and the policies that are logged and evaluated."""

    def __init__(self, kind):
        self.kind, self.mdp = kind, kind.build()
        self.settings = {"gamma": kind.gamma, "horizon": kind.horizon}
        best = rltab.solve(self.mdp, **self.settings)
        self.optimal, each = best.start_value, np.eye(self.mdp.n_actions)
        self.best, self.worst = each[best.policy.actions], each[best.Q.argmin(axis=1)]
        self.uniform = np.full(self.best.shape, 1 / self.mdp.n_actions)
        self.unit = self.optimal - self.value(self.uniform)

    def value(self, policy):
        return float(self.mdp.start @ rltab.evaluate_policy(self.mdp, policy, **self.settings))

    def logger(self, logger):
        if logger == "clinicians":
            return sepsis()[1].probs
        leaning = self.best if logger > 0 else self.worst
        return abs(logger) * leaning + (1 - abs(logger)) * self.uniform


truth_of = cache(Truth)


def run_cell(kind, cell, logs=None, *, give_range=True):
    """Return, for each measure, an array with an entry for each log.

    The given policy is the optimal one on even logs, and on odd logs an even mix of that and the
    logging policy.
    """
    truth = truth_of(kind)
    logger = truth.logger(cell.logger)
    given = [(policy, truth.value(policy)) for policy in (truth.best, (truth.best + logger) / 2)]
    settings = truth.settings | {"reward_range": kind.reward_range if give_range else None}
    baseline, rows = truth.value(logger), []
    for number in range(logs or cell.logs):
        seed = zlib.crc32(f"{kind.name} {cell.logger} {cell.episodes} {number}".encode())
        log = rltab.simulate(
            truth.mdp, logger, episodes=cell.episodes, max_steps=kind.max_steps, seed=seed
        )
        rows.append(
            _given(log, *given[number % 2], settings) | _fitted(log, truth, baseline, settings)
        )
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def holds(estimate, value):
    return estimate.low - 1e-9 <= value <= estimate.high + 1e-9


def interval_score(estimate, truth):
    """Gneiting and Raftery's (2007) score: the width, plus 2 / delta times any miss."""
    miss = max(estimate.low - truth, truth - estimate.high, 0)
    return estimate.high - estimate.low + 2 / estimate.delta * miss


def is_withheld(fit):
    return any(check.withholds for check in getattr(fit, "checks", ()))  # 0.1.0 made no checks


def _given(log, policy, value, settings):
    estimate = rltab.evaluate(log, policy, **settings)
    return {
        "given_covered": holds(estimate, value),
        "given_width": estimate.high - estimate.low,
        "error": estimate.value - value,
        "dr_error": rltab.doubly_robust(log, policy, **settings).value - value,
    }


def _fitted(log, truth, baseline, settings):
    fit = rltab.fit(log, **settings)
    value = truth.value(fit.policy)
    return {
        "fit_covered": holds(fit.value, value),
        "gain_covered": holds(fit.gain, value - baseline),
        "baseline_covered": holds(fit.baseline, baseline),
        "gain_score": interval_score(fit.gain, value - baseline),
        "reliable": fit.gain.reliable,
        "withheld": is_withheld(fit),
        "fit_width": fit.value.high - fit.value.low,
        "better": fit.verdict == "better",
        "wrongly_better": fit.verdict == "better" and value <= baseline + 1e-9,
        "gain": value - baseline,
        "gap": truth.optimal - baseline,
        "regret": truth.optimal - value,
        "naive_regret": truth.optimal - truth.value(fit.naive_policy),
        "spibb_regret": truth.optimal - truth.value(rltab.spibb(log, **truth.settings).policy),
    }
