"""The lake study's findings in figures: python -m bench.findings (true60, 20 runs)."""

import numpy as np

import rltab
from rltab.experiments.sweep.result import TITLES

BANDS = ((5, 19), (21, 99), (101, 299), (301, 999), (1001, 1999))

if __name__ == "__main__":
    dataset = "custom_frozenlake/4x4_true60-v1"
    found = rltab.sweep(dataset, episodes=range(5, 2001, 2), runs=20, seed=123)
    print("naive / pessimistic (± the standard error of their difference over runs)")
    print("| episodes |", " | ".join(TITLES[name] for name in found.panels), "| spread of length |")
    for low, high in BANDS:
        inside, cells = (low <= found.episodes) & (found.episodes <= high), []
        for name in found.panels:
            naive, wary = (
                side[name][:, inside].mean(axis=1) for side in (found.naive, found.pessimistic)
            )
            error = (wary - naive).std(ddof=1) / np.sqrt(found.runs)
            cells.append(f"{naive.mean():.3f} / {wary.mean():.3f} (±{error:.3f})")
        spreads = (
            found.spread(side, "episode_length")[inside] for side in ("naive", "pessimistic")
        )
        cells.append(" / ".join(f"{spread.mean():.2f}" for spread in spreads))
        print(f"| {low:,} to {high:,} |", " | ".join(cells), "|")
    print("| optimal |", " | ".join(f"{found.optimal[name]:.3f}" for name in found.panels), "| |")
