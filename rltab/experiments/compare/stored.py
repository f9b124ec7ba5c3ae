"""How a comparison is stored: its scores, its settings and all that was slow to work out."""

from dataclasses import asdict

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.hooks import delegate
from rltab.core.limits import check_game
from rltab.experiments.compare.analysis import Analysis, Settings
from rltab.experiments.compare.assembly import LARGEST
from rltab.experiments.compare.comparing import check_settings
from rltab.experiments.compare.result import Comparison
from rltab.experiments.compare.scores import Scores
from rltab.io.store.folder import Writer
from rltab.io.store.layout import Kind, Layout, Part, array, nested, require, setting, unstored


def _check_scores(scores: Scores) -> None:
    check_game(*scores.shape)
    distinct, sizes = (len({*scores.algorithms}), len({*scores.environments})), scores.sizes
    require(
        scores.shape == distinct == sizes.shape and distinct[0] > 1 and sizes.min() > 0,
        "algorithms, environments or trials are missing or repeated",
    )
    require(sum(sizes.ravel().tolist()) == len(scores.values), "sizes.npy does not fit scores.npy")
    for (_, environment), cell in scores.cells():
        low, high = scores.known[environment].clip(-LARGEST, LARGEST)
        in_order = low <= cell[0] and (cell[:-1] <= cell[1:]).all() and cell[-1] <= high
        require(in_order, "scores.npy is out of order, or outside bounds.npy")


def _check_settings(settings: Settings) -> None:
    checked = {name: value for name, value in asdict(settings).items() if name != "normalise"}
    require(check_settings(**checked) == checked, "an interval is repeated")


def _slow_parts(intervals: tuple[str, ...]) -> dict[str, str]:
    return {**dict.fromkeys(intervals, "n 2"), "iqm": "n 3", "improvement": "n n 3"}


def _read_slow_parts(part: Part) -> dict[str, Floats]:
    shapes = _slow_parts(part.settings["settings"]["intervals"])
    return {name: part.array(name, np.float64, shape) for name, shape in shapes.items()}


def _write_results(comparison: Comparison, writer: Writer) -> None:
    for name in _slow_parts(comparison.settings.intervals):
        writer.array(name, comparison.analysis.part(name))
    delegate("write_report", comparison, writer.path)


_SCORES = {
    "sizes": array("n m"),
    "values": array("trials", file="scores"),
    "known": array("m 2", file="bounds"),
}
_ANALYSIS = {
    "scores": nested(Layout(Scores, _SCORES, _check_scores), ""),
    "settings": setting(_check_settings),
    "found": unstored(_read_slow_parts),
}
_COMPARISON = Layout(Comparison, {"analysis": nested(Layout(Analysis, _ANALYSIS), "")})
COMPARISON = Kind("comparison", _COMPARISON, _write_results, part="")
