"""`rltab.compare`."""

from collections.abc import Sequence
from typing import Any

from rltab.core import checks
from rltab.core.errors import InputError
from rltab.core.limits import check_dense
from rltab.experiments.compare.analysis import INTERVALS, Analysis, Settings
from rltab.experiments.compare.assembly import gather
from rltab.experiments.compare.distribution_bounds import TIE_SHARES
from rltab.experiments.compare.notes import scale_notes
from rltab.experiments.compare.reading import ScoreRows, TableOptions, read_rows
from rltab.experiments.compare.result import Comparison
from rltab.io.schema.names import listed, sounds_costly
from rltab.io.schema.options import option

RESAMPLES, TAIL_RESAMPLES, LEAST_RESAMPLES = 2_000, 10_000, 100
NANS = ("refuse", "drop", "worst")


def compare(
    table: Any,
    *,
    interval: str | Sequence[str] = "adjusted",
    delta: float = 0.05,
    bounds: Any = None,
    normalise: bool | None = None,
    lower_is_better: bool | None = None,
    nan: str = "refuse",
    exclude: str | Sequence[str] | None = None,
    ties: str = "half",
    narrow_t: bool = False,
    resamples: int | None = None,
    seed: int = 0,
    algorithm: str | None = None,
    environment: str | Sequence[str] | None = None,
    score: str | None = None,
    trial: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Comparison:
    """Rank algorithms across environments by the method of Jordan and others (ICML 2020).

    `table` has the columns algorithm, environment and score, and a row for each trial; a higher
    score is better. It is a table, a file, what `rltab.trials` gave or wrote, a list of those, or
    a dict with an array (runs, environments), or a flat list of scores, for each algorithm.

    interval: "adjusted", "bootstrap", "pbp-t" or "pbp"; a list of them; or "all". The first is
        the one shown. The intervals of all the algorithms are meant to hold together, with chance
        1 − `delta`. Only PBP guarantees that.
    bounds: the least and most that a score can be: a pair, or a dict of pairs by environment.
        "observed" takes the extremes of the data for known bounds, as the paper does.
    normalise: whether the interquartile mean scales each environment's bounds to 0 and 1. By
        default it does if all are known and they differ.
    lower_is_better: whether scores are costs. They are then negated, and shown so. It must be
        given if the column's name sounds like a cost, as `loss` and `regret` do.
    nan: what to do with a missing score: "refuse", "drop", or count it (and -inf) as the "worst".
    exclude: algorithms or environments to leave out.
    ties: a tie is "half" a win, or as in the paper a "full" one.
    narrow_t: PBP-t as in the paper, which is narrower than it should be.
    resamples: 2,000, or 10,000 if "bootstrap" is asked for, since it reads the far tails.
    algorithm, environment, score, trial: column names, if they are not usual ones. For arrays,
        `environment` lists the names of their columns.
    decimal, encoding, sheet: as for `read_log`.

    `table` may also be {algorithm: {environment: scores}}, with cells of any size. These are
    refused:

    - a cell with no trials, unless it is excluded, and the same trials in two sources;
    - two rows of a cell with one seed, or with no seed and one `run` or `trial`. A `trial` column
      may tell a seed's rows apart, and a `run` does so only with `trial="run"`. `trial=""` allows
      any repeats;
    - a `step`, `epoch`, `episode` or the like that varies within a cell, unless each row has its
      own seed or `trial` is given. `steps` is taken for a trial's total, unless rows have no id and
      all cells share its values;
    - a column for each algorithm or seed. The error gives the call of `melt` that reshapes it.

    Trials that a column `diverged` marks still count, and a note says how many they are. Give the
    `bounds` of costs as costs; None leaves an end unknown. Without bounds, the extremes of the data
    stand in for the means' intervals, which are then not guaranteed. PBP needs none.

    With n algorithms and m environments, n²·m is at most 250,000. A resample takes time in
    proportion to n × (scores + n²·m), and PBP to about n³·m. Each thread needs up to 32 bytes a
    score and 2 KB for each of the n²·m percentiles. The result does not depend on the order of the
    rows.
    """
    asked = list(INTERVALS) if isinstance(interval, str) and interval == "all" else listed(interval)
    if resamples is None:
        resamples = TAIL_RESAMPLES if "bootstrap" in asked else RESAMPLES
    settings = check_settings(asked, delta, ties, narrow_t, resamples, seed)
    checks.check_choice("nan", nan, NANS)
    if decimal is not None:
        checks.check_choice("decimal", decimal, (".", ","))
    how = TableOptions(
        algorithm=algorithm, environment=environment, score=score, trial=trial,
        decimal=decimal, encoding=encoding, sheet=sheet,
    )  # fmt: skip
    sources = read_rows(table, how)
    if lower_is_better is None:
        _ask_about_costs(sources)
    sign = -1 if lower_is_better else 1
    scores, notes = gather(sources, listed(exclude), nan, bounds, sign)
    check_dense(resamples * scores.shape[0] ** 2, "the bootstrap", "use fewer resamples")
    observed = isinstance(bounds, str)
    if normalise is None:
        normalise = not (
            observed or scores.unbounded.any() or (scores.known == scores.known[0]).all()
        )
    analysis = Analysis(scores, Settings(**settings, normalise=bool(normalise)))
    notes += scale_notes(scores, analysis.settings, observed)
    for name in analysis.settings.intervals:
        analysis.part(name)
    return Comparison(analysis, tuple(notes))


def _ask_about_costs(sources: Sequence[ScoreRows]) -> None:
    """Refuse to guess, since a wrong guess turns the ranking upside down."""
    for rows in sources:
        if rows.column is not None and sounds_costly(rows.column.name):
            raise rows.column.source.error(
                f"higher scores rank first, but {rows.column.name!r} sounds like something to "
                f"lower. If it is, add {option('lower_is_better', True)}; if more is better, add "
                f"{option('lower_is_better', False)}"
            )


def check_settings(
    intervals: Sequence[str], delta: Any, ties: Any, narrow_t: Any, resamples: Any, seed: Any
) -> dict[str, Any]:
    """Check the statistical keywords of `compare`, and return them by name."""
    if not intervals:
        raise InputError(f"interval must name at least one of {', '.join(INTERVALS)}")
    named = (checks.check_choice("interval", name, tuple(INTERVALS)) for name in intervals)
    return {
        "intervals": tuple(dict.fromkeys(named)),
        "delta": checks.check_delta(delta),
        "ties": checks.check_choice("ties", ties, tuple(TIE_SHARES)),
        "narrow_t": bool(narrow_t),
        "resamples": checks.whole_number("resamples", resamples, least=LEAST_RESAMPLES),
        "seed": checks.whole_number("seed", seed),
    }
