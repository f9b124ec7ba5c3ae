"""How the verdict fares on flawed logs and on sound ones, and on plain A/B/n tests."""

import zlib

import numpy as np
from scipy import optimize, stats

import rltab
from bench.study.trial import holds, is_withheld

HEADER = (
    '| Kind | Logs | Wrongly "better" | "better" | Withheld | Reliable | Covered, of those '
    "| Policy gains | Mean gain |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|"
)


def run_kind(name, draw, logs):
    """Return, for each measure, an array with an entry for each log."""
    rows = []
    for number in range(logs):
        table, settings, true_gain = draw(
            np.random.default_rng(zlib.crc32(f"{name} {number}".encode()))
        )
        fit = rltab.fit(table, **settings)
        gain, better = true_gain(fit.policy), fit.verdict == "better"
        rows.append(
            {
                "wrongly_better": better and gain <= 1e-9,
                "better": better,
                "withheld": is_withheld(fit),
                "reliable": fit.gain.reliable,
                "covered": holds(fit.gain, gain),
                "gains": gain > 1e-9,
                "gain": gain,
            }
        )
    return {measure: np.array([row[measure] for row in rows]) for measure in rows[0]}


def line(name, found):
    covered = found["covered"][found["reliable"]]
    shares = (
        f"{found[each].mean():.1%}" for each in ("wrongly_better", "better", "withheld", "reliable")
    )
    return (
        f"| {name} | {len(found['gain'])} | {' | '.join(shares)} "
        f"| {f'{covered.mean():.1%}' if len(covered) else ''} | {found['gains'].mean():.0%} "
        f"| {found['gain'].mean():.3f} |"
    )


def _experiment(rng, arms, rows, lift, binary):
    action = rng.integers(arms, size=rows)
    mean = lift * (action == 0)
    reward = rng.random(rows) < 0.1 + 0.3 * mean if binary else mean + rng.normal(size=rows)
    ends = np.ones(rows, bool)
    return rltab.Log.from_arrays(
        0 * action,
        action,
        1.0 * reward,
        -1 * ends,
        terminated=ends,
        propensity=np.full(rows, 1 / arms),
    )


def _simultaneous_t(log):
    """Return the greatest t statistic of an arm's mean less the mean of all."""
    arms = [log.reward[log.action == arm] for arm in range(log.n_actions)]
    share, means, variances = np.array(
        [(len(x) / len(log), x.mean(), x.var(ddof=1) / len(x)) for x in arms]
    ).T
    contrasts = np.eye(len(arms)) - share
    return (contrasts @ means / np.sqrt(contrasts**2 @ variances)).max()


def rows_ratio(arms, binary, logs, rows=3000):
    """Return the rows that `fit` needs for 80% power, over those of a simultaneous 95% t test.

    Both see the same logs, near that power. Each one's power is turned into rows by the normal law.
    """
    z = np.random.default_rng(0).normal(size=(200_000, arms))
    z = (z - z.mean(axis=1, keepdims=True)) / np.sqrt(1 - 1 / arms)
    critical = np.quantile(np.abs(z).max(axis=1), 0.95)
    needed = critical + stats.norm.ppf(0.8)
    lift, rng = needed * arms / np.sqrt(rows * (arms - 1)), np.random.default_rng(arms)
    drawn = [_experiment(rng, arms, rows, lift, binary) for _ in range(logs)]
    t = np.array([_simultaneous_t(log) for log in drawn])
    power = np.mean([rltab.fit(log).verdict == "better" for log in drawn])
    # The critical value at which the t test would have had the power of `fit`.
    ours = optimize.brentq(lambda c: (t > c).mean() - power + 1e-9, 0, 10)
    return ((ours + stats.norm.ppf(0.8)) / needed) ** 2


def seed_agreement(states, seeds, rows=3000):
    """Return the share of seeds with the commonest verdict, where the gain is four standard errors.

    Each state has its own best of three arms, and the log is moved to show that gain exactly.
    """
    rng = np.random.default_rng(states)
    state, action, reward = (
        rng.integers(states, size=rows),
        rng.integers(3, size=rows),
        rng.normal(size=rows),
    )
    best = action == state % 3
    reward += (
        best * (4 * np.sqrt(2 / rows) - (reward[best].mean() - reward.mean())) / (1 - best.mean())
    )
    table = {"state": state, "action": action, "reward": reward}
    log = rltab.read_log(table, one_step=True, propensity="uniform")
    verdicts = [rltab.fit(log, seed=seed).verdict for seed in range(seeds)]
    return max(map(verdicts.count, verdicts)) / seeds, max(verdicts, key=verdicts.count)
