"""A comparison's folder: every table and plot, beside what `rltab.load` needs."""

import re
from pathlib import Path
from typing import Any

from rltab.core.progress import Progress
from rltab.experiments.compare.result import Comparison
from rltab.io.spreadsheet import safe_cell

TABLES = ("aggregate", "iqm", "improvement", "means")


def write_report(comparison: Comparison, folder: Path) -> None:
    """Write every table and plot into a folder that is being staged."""
    _write_tables(comparison, folder)
    _write_plots(comparison, folder)


def _write_tables(comparison: Comparison, folder: Path) -> None:
    import pandas as pd

    rankings = [comparison.to_frame(name).assign(interval=name) for name in comparison.intervals]
    frames = {
        "aggregate": pd.concat(rankings),
        "iqm": comparison.iqm(),
        "improvement": comparison.improvement(),
        "means": comparison.means(),
        "percentiles": comparison.percentiles(),
    }
    for name, frame in frames.items():  # with a byte-order mark, or Excel garbles accents
        frame.map(safe_cell).to_csv(folder / f"{name}.csv", index=False, encoding="utf-8-sig")
    texts = {
        "summary.txt": comparison.summary(full=True) + "\n",
        "tables.md": "\n".join(map(comparison.to_markdown, TABLES)),
        "tables.tex": "\n".join(map(comparison.to_latex, TABLES)),
    }
    for name, text in texts.items():
        (folder / name).write_text(text, "utf-8")


def _write_plots(comparison: Comparison, folder: Path) -> None:
    plots: list[tuple[str, str, dict[str, Any]]] = [
        (kind, kind, {}) for kind in ("aggregate", "iqm", "improvement", "bands", "percentiles")
    ]
    (folder / "environments").mkdir()
    for place, name in enumerate(comparison.environments, 1):
        # Numbered, since names that differ may not differ as file names.
        stem = "-".join([f"environments/{place}", *re.findall(r"\w+", name[:40])])
        plots += [(f"{stem}-{kind}", kind, {"environment": name}) for kind in ("quantiles", "cdf")]
    with Progress("drawing", len(plots), "plots") as progress:
        for name, kind, choices in plots:
            comparison.plot(kind, **choices).savefig(folder / f"{name}.png", bbox_inches="tight")
            progress.advance()
