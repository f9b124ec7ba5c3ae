"""Trials of the `jordan2020` suite beside the published figures, as Markdown tables.

python -m bench.ranking TRIALS PUBLISHED.csv

The CSV has the paper's mean for each cell, in the columns env, algorithm and mean.
"""

import argparse

import numpy as np
import pandas as pd

import rltab

PUBLISHED_TRIALS = 10_000
PUBLISHED_SCORES = {
    "sarsa-parl2": 0.4623, "q-parl2": 0.4523, "ac-parl2": 0.1578, "sarsa-scaled": 0.0930,
    "ac-scaled": 0.0851, "sarsa-normal": 0.0831, "ac-normal": 0.0785, "qlambda-scaled": 0.0689,
    "qlambda-normal": 0.0640, "nactd": 0.0516, "ppo": 0.0508,
}  # fmt: skip


def cells_beside(trials, path):
    """The paper's standard error is taken from our spread, since it gives none."""
    published = pd.read_csv(path).rename(columns={"env": "environment", "mean": "published"})
    cells = trials.means().merge(published[["algorithm", "environment", "published"]])
    combined = cells.standard_error * np.sqrt(1 + cells.trials / PUBLISHED_TRIALS)
    gap = cells.score - cells.published
    return cells.assign(errors=gap / combined, agrees=gap.abs() <= 4 * combined + 0.05)


def print_table(header, rows):
    for row in (header, ["---", *["--:"] * (len(header) - 1)], *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()


def print_means(cells):
    half = 1.96 * cells.standard_error
    digits = np.where(half >= 5, 0, np.where(half >= 0.3, 1, 2))
    texts = [
        f"{mean:,.{places}f} ± {width:,.{places}f}"
        for mean, width, places in zip(cells.score, half, digits, strict=True)
    ]
    table = cells.assign(text=texts).pivot(index="algorithm", columns="environment", values="text")
    table = table.loc[list(PUBLISHED_SCORES), cells.environment.unique()]
    print_table(["Algorithm", *table.columns], table.itertuples())
    print(
        f"{cells.trials.min():,} to {cells.trials.max():,} trials a cell, {cells.steps.sum():,} "
        f"steps. {cells.agrees.sum()} of {len(cells)} agree; root mean square gap "
        f"{np.sqrt((cells.errors**2).mean()):.2f} standard errors. The largest:"
    )
    print(cells.loc[cells.errors.abs().nlargest(6).index].round(2).to_string(index=False), "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials")
    parser.add_argument("published")
    arguments = parser.parse_args()
    trials = rltab.load(arguments.trials)
    cells = cells_beside(trials, arguments.published)
    for _, kind in cells.groupby(cells.environment.str.match("chain|gw")):
        print_means(kind)
    ranks = {name: rank for rank, name in enumerate(PUBLISHED_SCORES, 1)}
    rows = [
        (
            row.algorithm,
            f"{row.score:.3f} ({row.low:.3f} to {row.high:.3f})",
            f"{row.rank} ({row.worst_rank}, {row.best_rank})",
            f"{PUBLISHED_SCORES[row.algorithm]:.3f}",
            ranks[row.algorithm],
        )
        for row in rltab.compare(trials).to_frame().itertuples()
    ]
    print_table(["Algorithm", "Score", "Rank (worst, best)", "Paper's score", "Its rank"], rows)


if __name__ == "__main__":
    main()
