"""From rows to `Scores`: gaps are named, and each environment gets its bounds."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Counts, Floats
from rltab.core.errors import InputError
from rltab.core.limits import check_game, check_rows
from rltab.core.result import counted
from rltab.experiments.compare.reading import CodedLabels, ScoreRows
from rltab.experiments.compare.scores import Scores
from rltab.io.formats.files import natural
from rltab.io.schema.names import shown
from rltab.io.schema.options import option, split_commas

LARGEST = 1e150  # so that sums of squares stay finite
ROUNDING = 1e-9  # of the bounds' size: a mean of returns that are all at a bound may just pass it
NAMED = 6


def gather(
    sources: Sequence[ScoreRows], exclude: Sequence[str], nan: str, bounds: Any, sign: int
) -> tuple[Scores, list[str]]:
    """Return the scores times `sign`, and notes on whatever was done to them."""
    every = {name for rows in sources for name in rows.algorithm.labels + rows.environment.labels}
    exclude = split_commas(exclude, every)
    own, algorithms = _merged([rows.algorithm for rows in sources], exclude)
    task, environments = _merged([rows.environment for rows in sources], exclude)
    _check_names(every, algorithms, environments, exclude)
    names = _Cells(algorithms, environments)
    cell = np.where((own < 0) | (task < 0), -1, task * len(algorithms) + own)
    values = np.concatenate([rows.score for rows in sources])
    check_rows(len(values), "scores")
    _refuse_copies(sources, cell, values, names)
    if nan == "worst":
        values[values == -sign * math.inf] = np.nan
    lost = _lost_scores(sources, cell, values, nan, names)
    kept = (cell >= 0) & ~np.isnan(values)
    sizes = names.count(cell[kept])
    _refuse_gaps(sizes + lost * (nan == "worst"), sizes, names)
    ordered = values[kept][np.argsort(cell[kept], kind="stable")]
    pools = np.split(ordered, sizes.sum(axis=0).cumsum()[:-1])
    observed = np.array([(pool.min(), pool.max()) for pool in pools])
    known, notes = _known_bounds(sources, bounds, environments, observed)
    notes[:0] = dict.fromkeys(note for rows in sources for note in rows.notes)
    if sign < 0:
        ordered, known, observed = 0 - ordered, 0 - known[:, ::-1], 0 - observed[:, ::-1]
        notes.append("Lower is better, so every score is shown negated.")
    notes += _diverged(sources, np.where(kept | (nan == "worst"), cell, -1), names)
    if lost.any():
        done = "left out" if nan == "drop" else "counted as the least possible, or else least seen"
        notes.append(f"{counted(lost.sum(), 'missing score')} {done}: {names.counts(lost)}.")
    if nan == "worst":
        worst = np.where(np.isfinite(known[:, 0]), known[:, 0], observed[:, 0])
        places = np.repeat(sizes.T.cumsum(), lost.T.ravel())
        ordered, sizes = (
            np.insert(ordered, places, np.repeat(worst, lost.sum(axis=0))),
            sizes + lost,
        )
    for part in np.split(ordered, sizes.T.cumsum()[:-1]):
        part.sort()
    if (sizes == 1).any():
        notes.append(f"One trial says nothing of its spread: {names.listed(sizes == 1)}.")
    notes += [*_near_twins(algorithms), *_near_twins(environments)]
    scores = Scores(
        algorithms=algorithms, environments=environments, sizes=sizes, values=ordered, known=known
    )
    return replace(scores, known=observed) if _is_observed(bounds) else scores, notes


class _Cells:
    """Counts and names the cells, which are numbered environment by environment."""

    def __init__(self, algorithms: Sequence[str], environments: Sequence[str]) -> None:
        self.algorithms, self.environments = algorithms, environments

    def count(self, cells: Counts) -> Counts:
        n, m = len(self.algorithms), len(self.environments)
        return np.ascontiguousarray(np.bincount(cells, minlength=n * m).reshape(m, n).T)

    def listed(self, marked: Any, counts: Counts | None = None) -> str:
        places = np.argwhere(marked)
        named = (
            f"{self.algorithms[i]!r} on {self.environments[j]!r}"
            + ("" if counts is None else f" ({counts[i, j]:,})")
            for i, j in places[:NAMED]
        )
        return ", ".join(named) + f" and {len(places) - NAMED:,} more" * (len(places) > NAMED)

    def counts(self, counts: Counts) -> str:
        return self.listed(counts > 0, counts)


def _merged(parts: Sequence[CodedLabels], exclude: Sequence[str]) -> tuple[Counts, tuple[str, ...]]:
    """Return codes into all the parts' labels, with -1 for those excluded."""
    distinct = {label for part in parts for label in part.labels} - set(exclude)
    labels = tuple(sorted(distinct, key=lambda label: (natural(label), label)))
    code = {label: place for place, label in enumerate(labels)}
    codes = [np.array([code.get(label, -1) for label in part.labels])[part.codes] for part in parts]
    return np.concatenate(codes), labels


def _check_names(
    every: set[str], algorithms: Sequence[str], tasks: Sequence[str], exclude: Sequence[str]
) -> None:
    if unknown := [name for name in exclude if name not in every]:
        raise InputError(
            f"{option('exclude')} names {unknown[0]!r}, not one of {shown(sorted(every))}"
        )
    if len(algorithms) < 2 or not tasks:
        raise InputError(
            "a comparison needs at least two algorithms and one environment, but there are "
            f"{shown(algorithms) or 'none'} on {shown(tasks) or 'none'}"
        )
    check_game(len(algorithms), len(tasks))


def _refuse_copies(
    sources: Sequence[ScoreRows], cell: Counts, values: Floats, names: _Cells
) -> None:
    """The same trials in two sources would narrow every interval.

    Scores that are all different show it; a few outcomes may well repeat by chance.
    """
    seen: dict[tuple[int, bytes], str] = {}
    stops = np.cumsum([len(rows.score) for rows in sources])[:-1]
    parts = zip(sources, np.split(cell, stops), np.split(values, stops), strict=True)
    for rows, cells, scores in parts if len(sources) > 1 else ():
        order = np.argsort(cells, kind="stable")
        for run in np.split(order, np.flatnonzero(np.diff(cells[order])) + 1):
            first = scores[run[:5]]
            if len(np.unique(first)) < 5 or cells[run[0]] < 0:
                continue
            if (key := (int(cells[run[0]]), first.tobytes())) in seen:
                problem = f"repeats the trials in {seen[key]}; give each trial once"
                raise InputError(f"{rows.place(run[0])} {problem}")
            seen[key] = rows.name


def _lost_scores(
    sources: Sequence[ScoreRows], cell: Counts, values: Floats, nan: str, names: _Cells
) -> Counts:
    """Return how many scores each cell lacks, if that is allowed."""

    def place(marked: Any) -> str:
        row = int(marked.argmax())
        for rows in sources:
            if row < len(rows.score):
                break
            row -= len(rows.score)
        return rows.place(row)

    if (huge := (np.abs(values) > LARGEST) & (cell >= 0)).any():
        problem = (
            f"is past ±{LARGEST:g}; correct it, or leave it empty and set {option('nan')}. "
            f"{option('nan', 'worst')} also takes an infinitely bad score"
        )
        raise InputError(f"{place(huge)}: the score {values[huge.argmax()]:g} {problem}")
    missing = np.isnan(values) & (cell >= 0)
    lost = names.count(cell[missing])
    if nan == "refuse" and lost.any():
        raise InputError(
            f"{place(missing)}: the score is empty or NaN. In all: {names.counts(lost)}. If those "
            f"trials failed, say {option('nan', 'worst')}; if they were lost by chance, "
            f"{option('nan', 'drop')}"
        )
    return lost


def _diverged(sources: Sequence[ScoreRows], cell: Counts, names: _Cells) -> list[str]:
    flags = [np.zeros(len(r.score), bool) if r.diverged is None else r.diverged for r in sources]
    counts = names.count(cell[np.concatenate(flags) & (cell >= 0)])
    note = f"The scores include {counted(counts.sum(), 'trial')} that diverged"
    return [f"{note}: {names.counts(counts)}."] if counts.any() else []


def _refuse_gaps(filled: Counts, scored: Counts, names: _Cells) -> None:
    gaps = (filled == 0) | (scored.sum(axis=0) == 0)
    if gaps.any():
        raise InputError(
            f"no scores for {names.listed(gaps)}. Every algorithm needs every environment: add "
            f"them, or leave out the algorithm or the environment with {option('exclude')}"
        )


def _is_observed(bounds: Any) -> bool:
    return isinstance(bounds, str) and bool(checks.check_choice("bounds", bounds, ("observed",)))


def _known_bounds(
    sources: Sequence[ScoreRows], given: Any, environments: Sequence[str], observed: Floats
) -> tuple[Floats, list[str]]:
    """Bounds that the user gives come before those on record."""
    known, stale = np.tile([-math.inf, math.inf], (len(environments), 1)), []
    if _is_observed(given):
        return known, []
    if not isinstance(given, Mapping):
        given = {} if given is None else dict.fromkeys(environments, given)
    given = {str(name): ends for name, ends in given.items()}
    if given and not set(given) & set(environments):
        raise InputError(f"the bounds are for {shown(given)}, not for any of {shown(environments)}")
    for place, name in enumerate(environments):
        recorded = [rows.bounds[name] for rows in sources if name in rows.bounds]
        if not (
            pairs := [_ends(name, ends) for ends in ([given[name]] if name in given else recorded)]
        ):
            continue
        (low, high), (least, most) = (np.min(pairs), np.max(pairs)), observed[place]
        slack = ROUNDING * max(abs(least), abs(most))
        if low - slack <= least and most <= high + slack:
            known[place] = min(low, least), max(high, most)
        elif name in given:
            raise InputError(
                f"the scores on {name!r} run from {least:g} to {most:g}, outside the bounds "
                f"{low:g} to {high:g}; correct one or the other"
            )
        else:
            stale.append(name)
    return known, [f"The scores pass the bounds on record for {shown(stale)}."] * bool(stale)


def _ends(environment: str, ends: Any) -> tuple[float, float]:
    """Return (low, high), where None or an infinity leaves that end unknown."""
    name = f"the bounds of {environment!r}"
    if isinstance(ends, str | Mapping) or not hasattr(ends, "__len__") or len(ends) != 2:
        raise InputError(f"{name} must be a pair (low, high), got {ends!r}")
    low, high = (
        far
        if end is None or end == far
        else checks.number(f"each of {name}", end, -LARGEST, LARGEST)
        for end, far in zip(ends, (-math.inf, math.inf), strict=True)
    )
    if low > high:
        raise InputError(f"{name} must be (low, high) in that order, got {ends!r}")
    return low, high


def _near_twins(labels: Iterable[str]) -> list[str]:
    seen: dict[str, str] = {}
    pairs = (
        (seen.setdefault("".join(name.casefold().split()).rstrip("."), name), name)
        for name in labels
    )
    return [
        f"{one!r} and {other!r} were kept apart; if they are one, spell them alike."
        for one, other in pairs
        if one != other
    ]
