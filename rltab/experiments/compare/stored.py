"""A comparison in a stored folder: its scores, its settings and all that was slow to work out."""

from dataclasses import asdict

import numpy as np

from rltab.core.limits import check_game
from rltab.experiments.compare.analysis import Analysis, Settings
from rltab.experiments.compare.comparing import check_settings
from rltab.experiments.compare.gathering import LARGEST
from rltab.experiments.compare.result import Comparison
from rltab.experiments.compare.scores import Scores
from rltab.io.store.folder import Reader, Writer

KIND = "comparison"


def put_comparison(writer: Writer, comparison: Comparison) -> None:
    scores, settings = comparison.scores, comparison.settings
    writer.meta.update(
        algorithms=scores.algorithms, environments=scores.environments,
        settings=asdict(settings), notes=comparison.notes,
    )  # fmt: skip
    arrays = {"scores": scores.values, "sizes": scores.sizes, "bounds": scores.known}
    arrays |= {name: comparison.analysis.part(name) for name in _shapes(settings, 0)}
    for name, array in arrays.items():
        writer.array(name, array)


def get_comparison(reader: Reader) -> Comparison:
    with reader.checking():
        scores, stored = _get_scores(reader), dict(reader.meta["settings"])
        normalise = bool(stored.pop("normalise"))
        settings = Settings(**check_settings(**stored), normalise=normalise)
        shapes = _shapes(settings, len(scores.algorithms))
        found = {name: reader.array(name, np.float64, shape) for name, shape in shapes.items()}
        return Comparison(Analysis(scores, settings, found), _texts(reader, "notes"))


def _texts(reader: Reader, name: str) -> tuple[str, ...]:
    # JSON can spell half a character, which fails here rather than when it is shown.
    return tuple(str(text).encode().decode() for text in reader.meta[name])


def _shapes(settings: Settings, n: int) -> dict[str, tuple[int, ...]]:
    return {**dict.fromkeys(settings.intervals, (n, 2)), "iqm": (n, 3), "improvement": (n, n, 3)}


def _get_scores(reader: Reader) -> Scores:
    own, tasks = _texts(reader, "algorithms"), _texts(reader, "environments")
    check_game(len(own), len(tasks))
    sizes = reader.array("sizes", np.int64, (len(own), len(tasks)))
    if len(own) < 2 or sizes.min() < 1 or len({*own}) + len({*tasks}) < len(own) + len(tasks):
        raise ValueError("algorithms, environments or trials are missing or repeated")
    scores = Scores(
        algorithms=own,
        environments=tasks,
        sizes=sizes,
        values=reader.array("scores", np.float64, (sum(sizes.ravel().tolist()),)),
        known=reader.array("bounds", np.float64, (len(tasks), 2)),
    )
    for (_, environment), cell in scores.cells():
        low, high = scores.known[environment].clip(-LARGEST, LARGEST)
        if not (low <= cell[0] and (cell[:-1] <= cell[1:]).all() and cell[-1] <= high):
            raise ValueError("scores.npy is out of order, or outside bounds.npy")
    return scores
