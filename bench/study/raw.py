"""The study of raw columns: python -m bench.study.raw

With --peers it also runs EconML's policy tree and forest on single decisions, and boosted fitted Q
iteration on the rest, on the first few logs of each cell.
"""

import argparse
import time

import numpy as np
import pandas as pd

import rltab
from bench.study.raw_kinds import GAMMA, HELD_OUT, SETTLING

HEADER = (
    '| Kind | Episodes | Logs | "better" | wrongly | Covered | Lower end holds | Width | Gain '
    "| Regret | Single action's | Leaves |"
)


def numeric(state, like):
    """Return the columns as the peers need them: indicators for categories and for gaps."""
    frame = pd.get_dummies(pd.DataFrame(state), dtype=float)
    gaps = frame.isna().add_suffix(" gap")
    frame = pd.concat([frame.fillna(0), gaps.loc[:, gaps.any()]], axis=1)
    return frame if like is None else frame.reindex(columns=like.columns, fill_value=0)


def econml(name, x, action, reward, seed):
    """Fit DRPolicyTree or DRPolicyForest with scikit-learn's histogram boosting."""
    from econml import policy
    from sklearn import ensemble

    return getattr(policy, name)(
        model_regression=ensemble.HistGradientBoostingRegressor(random_state=seed),
        model_propensity=ensemble.HistGradientBoostingClassifier(random_state=seed),
        min_propensity=0.05, random_state=seed, **({"max_depth": 3} if "Tree" in name else {}),
    ).fit(reward, action, X=x)  # fmt: skip


def econml_value(kind, name, table, columns, seed):
    x = numeric(table[columns], None)
    fitted = econml(name, x.to_numpy(float), table.action.to_numpy(), table.reward.to_numpy(), seed)
    return kind.value(kind.acting(lambda s, *_: fitted.predict(numeric(s, x).to_numpy(float))))


def fitted_q_value(kind, table, columns):
    """Fitted Q iteration with boosted trees, on the columns, the step and the action."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    x, action = table[[*columns, "step"]].to_numpy(float), table.action.to_numpy()
    offered = pd.crosstab(table.step, table.action).to_numpy() > 0

    def values(x):
        each = [np.column_stack((x, np.full(len(x), a))) for a in range(offered.shape[1])]
        Q = np.column_stack([model.predict(rows) for rows in each])
        return np.where(offered[x[:, -1].astype(int)], Q, -np.inf)

    target = reward = table.reward.to_numpy()
    for _ in range(min(kind.steps, 15)):
        model = HistGradientBoostingRegressor(early_stopping=True, random_state=0)
        model.fit(np.column_stack((x, action)), target)
        target = reward + GAMMA * np.roll(values(x).max(axis=1), -1) * ~table.done.to_numpy()
    return kind.value(
        kind.acting(lambda s, t, _: values(pd.DataFrame(s).assign(t=t).to_numpy(float)).argmax(1))
    )


def run_cell(kind, episodes, logs, peers, first_seed):
    practice, rows = kind.value(kind.logged), []
    best = single = np.nan
    if kind.steps == 1:
        best = kind.value(kind.acting(lambda s, t, _: kind.means(s, t).argmax(axis=1)))
        single = kind.value(kind.acting(lambda s, t, _: kind.means(s, t).mean(0).argmax()))
    for seed in range(first_seed, first_seed + logs):
        table, reading = kind.table(episodes, seed)
        fit = rltab.fit(table, gamma=GAMMA, seed=seed, **reading)
        value = kind.value(kind.following(fit.policy))
        gain, better = value - practice, fit.verdict == "better"
        row = {
            "better": better, "wrongly": better and gain <= 1e-9, "holds": fit.gain.low <= gain,
            "covered": fit.gain.low <= gain <= fit.gain.high, "width": fit.gain.high - fit.gain.low,
            "gain": gain, "regret": best - value, "single": best - single,
            "leaves": fit.policy.n_states,
        }  # fmt: skip
        if seed - first_seed < peers and kind.steps > 1:
            row |= {"ours": gain, "fqi": fitted_q_value(kind, table, reading["state"]) - practice}
        elif seed - first_seed < peers and best > practice + 1e-9:
            row["ours"] = best - value
            for name in ("DRPolicyTree", "DRPolicyForest"):
                row[name] = best - econml_value(kind, name, table, reading["state"], seed)
        rows.append(row)
    return pd.DataFrame(rows).mean()


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.study.raw", description=__doc__)
    parser.add_argument(
        "kinds", nargs="*", help="run only the kinds with these words in their names"
    )
    parser.add_argument("--half", choices=("settling", "held-out"))
    parser.add_argument("--logs", type=int, default=100, help="in each cell")
    parser.add_argument("--peers", type=int, default=0, metavar="LOGS", help="race on so many")
    parser.add_argument("--seed", type=int, default=0, help="of the first log")
    parser.add_argument("--small", action="store_true", help="run each kind's smaller size only")
    args, started = parser.parse_args(), time.process_time()
    for half, kinds in (("held-out", HELD_OUT), ("settling", SETTLING)):
        if args.half not in (None, half):
            continue
        print(f"\n### {half.capitalize()} kinds\n\n{HEADER}\n|---|{'--:|' * 11}")
        cells = {}
        for kind in (k for k in kinds if any(word in k.name for word in args.kinds or [""])):
            for episodes in kind.sizes[: 1 if args.small else None]:
                found = run_cell(kind, episodes, args.logs, args.peers, args.seed)
                shares = (f"{found[k]:.0%}" for k in ("better", "wrongly", "covered", "holds"))
                sizes = (f"{found[k]:.3f}" for k in ("width", "gain", "regret", "single"))
                line = kind.name, f"{episodes:,}", args.logs, *shares, *sizes, f"{found.leaves:.1f}"
                print(f"| {' | '.join(map(str, line))} |".replace(" nan ", " "), flush=True)
                cells[f"{kind.name}, {episodes:,}"] = found
        table = pd.DataFrame(cells).T
        for peers in (["DRPolicyTree", "DRPolicyForest"], ["fqi"]):
            if peers[0] in table:
                raced = table[["ours", *peers]].dropna()
                ratios = (raced.ours.mean() / raced[peers].mean()).round(2).to_dict()
                print(f"\n{raced.round(4).to_string()}\nours over theirs, of the means: {ratios}")
    print(f"\n{time.process_time() - started:.0f} s of processor time")


if __name__ == "__main__":
    main()
