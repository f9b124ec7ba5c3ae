"""Paired comparisons, subgroups, tailoring and budgets: python -m bench.study.decisions"""

import argparse
import time
import zlib

import numpy as np
import pandas as pd

import rltab
from rltab.envs import models

ARMS = np.array(["none", "mail", "call"])
COSTS = {"mail": 1.0, "call": 3.0}
SPEND = np.array([0.0, 1.0, 3.0])


class Customers:
    """One decision. Effects vary with two numbers and a region, and are drawn for each problem."""

    def __init__(self, rng, *, raw, observed=False, rare=False, clustered=False, flat=False):
        self.rng, self.raw, self.observed = rng, raw, observed
        self.rare, self.clustered = rare, clustered
        self.main = np.append(0, rng.uniform(0.0, 0.4, 2))
        self.slopes = np.vstack((np.zeros(3), rng.normal(0, 0.35, (2, 3)))) * (not flat)
        self.reading = {"state": ["x", "y", "region"], "action": "arm", "reward": "outcome"}
        self.reading |= {"one_step": True} | ({"cluster": "shop"} if clustered else {})
        every = {"x": [-1, 1] * 4, "y": [-1, -1, 1, 1] * 2, "region": ["east"] * 4 + ["west"] * 4}
        self.fresh = self.people(100_000) if raw else pd.DataFrame(every)

    def people(self, n):
        x, y = self.rng.normal(size=(2, n))
        if not self.raw:
            x, y = np.sign(x).astype(int), np.sign(y).astype(int)
        return pd.DataFrame({"x": x, "y": y, "region": self.rng.choice(["east", "west"], n)})

    def means(self, rows):
        features = np.column_stack((rows.x, rows.y, np.where(rows.region == "east", 1, -1)))
        means = 0.5 * features[:, :1] + self.main + features @ self.slopes.T
        return 1 / (1 + np.exp(3.5 - means)) if self.rare else means

    def logger(self, rows):
        odds = np.exp(np.outer(rows.x, [0, 0.5, -0.4]) * self.observed + [0.5, 0, 0])
        return odds / odds.sum(axis=1, keepdims=True)

    def table(self, n):
        rows, rng, place = self.people(n), self.rng, np.arange(n)
        chances = self.logger(rows)
        arm = (rng.random((n, 1)) > chances.cumsum(axis=1)).sum(axis=1)
        mean = self.means(rows)[place, arm]
        rows["arm"] = ARMS[arm]
        rows["outcome"] = 1.0 * (rng.random(n) < mean) if self.rare else rng.normal(mean)
        if self.clustered:  # each shop responds in its own way
            rows["shop"] = rng.integers(40, size=n)
            rows["outcome"] += rng.normal(0, 0.3, (40, 3))[rows.shop, arm]
        if not self.observed:
            rows["propensity"] = chances[place, arm]
        return rows

    def chances(self, policy):
        """Return a policy's chances on the fresh rows."""
        if policy is None:
            return self.logger(self.fresh)
        if isinstance(policy, str):
            return np.tile(policy == ARMS, (len(self.fresh), 1))
        if not isinstance(policy, rltab.Policy):
            return policy(self.fresh).to_numpy()
        by_state = rltab.Policy.from_array(
            np.arange(policy.n_states), state_labels=policy.state_labels
        )
        state = by_state.apply(self.fresh)["action"].to_numpy()
        return policy.probs[state][:, [policy.action_labels.code(arm) for arm in ARMS]]

    def values(self, policy):
        return (self.chances(policy) * self.means(self.fresh)).sum(axis=1)


def soft_model(rows):
    odds = np.exp(np.column_stack((0 * rows.x, 2 * rows.y, 2 * rows.x)))
    return pd.DataFrame(odds / odds.sum(axis=1, keepdims=True), columns=ARMS)


def holds(estimate, truth):
    return estimate.low - 1e-9 <= truth <= estimate.high + 1e-9


def one_decision(rng, rows, parts, **kind):
    problem, found = Customers(rng, **kind), {}
    table, east = problem.table(rows), (problem.fresh.region == "east").to_numpy()
    log, values = rltab.read_log(table, **problem.reading), problem.values
    if "compare" in parts:
        given = {"mail": "mail"} | (
            {"model": soft_model(table)} if kind["raw"] else {"call": "call"}
        )
        compared = rltab.compare_policies(log, given, baseline="none")
        true = {name: soft_model if name == "model" else name for name in given}
        gains = {name: (values(each) - values("none")).mean() for name, each in true.items()}
        found["pairs"] = all(holds(compared[name].gain, gains[name]) for name in given)
        fit = rltab.fit(log, baseline="mail", subgroups="region")
        gain = values(fit.policy) - values("mail")
        found["baseline"] = holds(fit.gain, gain.mean())
        found["subgroups"] = all(
            holds(group.gain, gain[east == (group.value == "east")].mean())
            for group in fit.subgroups
        )
        best = max(values(str(arm)).mean() for arm in ARMS)
        is_claimed = fit.tailoring is not None and fit.tailoring.low > 0
        found["tailoring claimed"] = is_claimed
        found["tailoring wrongly"] = is_claimed and values(fit.policy).mean() <= best
    if "budget" in parts:
        cap = rng.uniform(0.15, 0.6)
        fit = rltab.fit(log, action_cost=COSTS, budget=cap, baseline="none")
        spent = (problem.chances(fit.policy) @ SPEND).mean()
        means, gain = problem.means(problem.fresh), (values(fit.policy) - values("none")).mean()
        dual = min(
            (means - price * SPEND).max(axis=1).mean() + price * cap
            for price in np.append(0, np.geomspace(1e-4, 3, 80))
        )
        found |= _budgeted(fit, cap, spent, gain, dual - means[:, 0].mean())
    return found


def _budgeted(fit, cap, spent, gain, possible):
    return {
        "budget held": spent <= cap * (1 + 1e-9), "spent / budget": spent / cap,
        "budget: gain covered": holds(fit.gain, gain), "gain / best": np.array([gain, possible]),
    }  # fmt: skip


def many_decisions(rng, episodes, parts, *, horizon=None, ending=0.0, logged=True):
    mdp, found = models.random_mdp(8, 3, ending=ending, reward_std=0.5, seed=rng), {}
    settings = {"gamma": 1.0, "horizon": horizon}
    logger = rng.dirichlet(np.full(3, 8.0), 8)
    log = rltab.simulate(mdp, logger, episodes=episodes, max_steps=horizon or 1000, seed=rng)
    if not logged:
        log = rltab.read_log(log.to_frame().drop(columns="propensity"))

    def values(policy, model=mdp):
        return rltab.evaluate_policy(model, policy, **settings)

    if "compare" in parts:
        first = rng.integers(3, size=8)
        given = {"near": np.where(rng.random(8) < 0.3, 0, first), "far": rng.dirichlet([1] * 3, 8)}
        compared = rltab.compare_policies(log, given, baseline=first, **settings)
        found["pairs"] = all(
            holds(compared[name].gain, mdp.start @ (values(each) - values(first)))
            for name, each in given.items()
        )
        fit = rltab.fit(log, baseline=first, subgroups="state", **settings)
        gain = values(fit.policy) - values(first)
        found["baseline"] = holds(fit.gain, mdp.start @ gain)
        found["subgroups"] = all(
            holds(group.gain, gain[int(group.value)])
            for group in fit.subgroups
            if group.value.isdigit()
        )
        best = max(mdp.start @ values(np.full(8, action)) for action in range(3))
        is_claimed = fit.tailoring is not None and fit.tailoring.low > 0
        found["tailoring claimed"] = is_claimed
        found["tailoring wrongly"] = is_claimed and mdp.start @ values(fit.policy) <= best
    if "budget" in parts:
        P, idle = mdp.P.toarray().reshape(8, 3, 8), np.zeros(8, int)
        paying = rltab.MDP(P, np.tile(SPEND, (8, 1)), start=mdp.start)
        cap = rng.uniform(0.15, 0.6) * (horizon or 1 / ending)
        fit = rltab.fit(log, action_cost={1: 1, 2: 3}, budget=cap, baseline=0, **settings)
        dual = min(
            rltab.solve(
                rltab.MDP(P, mdp.R - price * SPEND, start=mdp.start), **settings
            ).start_value
            + price * cap
            for price in np.append(0, np.geomspace(1e-3, 2, 40))
        )
        least, spent = mdp.start @ values(idle), mdp.start @ values(fit.policy, paying)
        found |= _budgeted(fit, cap, spent, mdp.start @ values(fit.policy) - least, dual - least)
    return found


CELLS = {
    "table, 600 rows": (one_decision, 600, {"raw": False}),
    "table, 6,000 rows": (one_decision, 6000, {"raw": False}),
    "table, no tailoring to find": (one_decision, 3000, {"raw": False, "flat": True}),
    "table, observational": (one_decision, 3000, {"raw": False, "observed": True}),
    "table, rare outcome": (one_decision, 6000, {"raw": False, "rare": True}),
    "table, 40 clusters": (one_decision, 3000, {"raw": False, "clustered": True}),
    "raw columns": (one_decision, 4000, {"raw": True}),
    "raw columns, observational": (one_decision, 4000, {"raw": True, "observed": True}),
    "3 steps": (many_decisions, 2000, {"horizon": 3}),
    "12 steps": (many_decisions, 500, {"horizon": 12}),
    "random endings, observational": (many_decisions, 1000, {"ending": 0.15, "logged": False}),
}


def run(name, logs, parts):
    """Return each measure's mean over some logs of a cell."""
    trial, size, kind = CELLS[name]
    seeds = (zlib.crc32(f"{name} {number}".encode()) for number in range(logs))
    rows = [trial(np.random.default_rng(seed), size, parts, **kind) for seed in seeds]
    means = {key: np.mean([row[key] for row in rows], axis=0) for key in rows[0]}
    if "budget" in parts:
        means["gain / best"] = np.divide(*means["gain / best"])
        means["most spent / budget"] = max(row["spent / budget"] for row in rows)
    return means


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cells", nargs="*", help="run only the cells with these words")
    parser.add_argument("--logs", type=int, default=100, help="of each cell (default 100)")
    parser.add_argument("--part", choices=("compare", "budget"), action="append")
    args, header = parser.parse_args(), None
    for name in (name for name in CELLS if any(word in name for word in args.cells or [""])):
        means = run(name, args.logs, args.part or ("compare", "budget"))
        if header is None:
            print(header := f"| Cell | {' | '.join(means)} |\n|---|{'--:|' * len(means)}")
        print(f"| {name} | {' | '.join(f'{each:.0%}' for each in means.values())} |", flush=True)
    print(f"\n{time.process_time():.0f} s of processor time")
