"""Rows of scores, from files, tables, the output of `rltab trials`, or an array per algorithm."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rltab.core import checks
from rltab.core.arrays import Codes, Floats, Mask
from rltab.core.errors import InputError
from rltab.core.result import Tabular
from rltab.experiments.compare import repeated_runs
from rltab.experiments.compare.notes import COLUMNS
from rltab.experiments.runner.journal import refuse_unfinished
from rltab.io.formats.sources import open_source
from rltab.io.formats.table import Column, Source, is_text, load_columns, matches
from rltab.io.schema import names
from rltab.io.schema.labels import Coded
from rltab.io.schema.options import option
from rltab.io.schema.roles import missing
from rltab.io.schema.values import flags_if_any, numbers
from rltab.io.store.folder import reading
from rltab.io.store.publish import MANIFEST, as_path

USUAL = {
    "algorithm": "algorithm algorithms algo alg algoname agent method learner model policy",
    "environment": "environment environments env envid envname task game problem domain dataset",
    "score": "score scores return returns episodicreturn meanreturn reward performance life result",
    "trial": "trial trialid seed run runid",
}
TRIALS_TABLE = "trials.csv"
RETURNS = ("score", "final")  # the columns of a table of trials that its bounds are about
ONLY_ENVIRONMENT = "all"


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """The keywords of `compare` that say how to read a table."""

    algorithm: str | None = None
    environment: str | Sequence[str] | None = None
    score: str | None = None
    trial: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None


class CodedLabels(NamedTuple):
    """A column as each row's code, and each code's label."""

    codes: Codes
    labels: list[str]


@dataclass(frozen=True)
class ScoreRows:
    """One source's trials. A score may be NaN or infinite."""

    name: str
    algorithm: CodedLabels
    environment: CodedLabels
    score: Floats
    column: Column | None = None
    bounds: Mapping[str, Any] = field(default_factory=dict)
    diverged: Mask | None = None
    notes: tuple[str, ...] = ()

    def place(self, row: int) -> str:
        """Say where a row is, and whose it is."""
        own, task = (part.labels[part.codes[row]] for part in (self.algorithm, self.environment))
        where = f", row {self.column.source.row_number(row)}" if self.column is not None else ""
        return f"{self.name}{where} ({own!r} on {task!r})"


def read_rows(given: Any, how: TableOptions) -> list[ScoreRows]:
    """Read one source, or a list of them."""
    if not isinstance(given, list | tuple):
        return [_read(given, how)]
    if not given:
        raise InputError("there are no scores to compare; give a table or a file")
    if isinstance(given[0], Mapping) and all(
        np.isscalar(x) or x is None for x in given[0].values()
    ):
        return [_read(list(given), how)]  # records
    return [_read(source, how) for source in given]


def _read(given: Any, how: TableOptions) -> ScoreRows:
    if isinstance(given, Mapping) and given and all(map(_holds_cells, given.values())):
        return _from_arrays(given, how.environment)
    if isinstance(given, Mapping) and given and how.algorithm is None and _are_samples(given):
        only = (names.listed(how.environment) or [""])[0] or ONLY_ENVIRONMENT
        return _from_arrays({name: {only: scores} for name, scores in given.items()}, None)
    if isinstance(given, str | os.PathLike):
        given, bounds = _table_and_bounds(given)
    else:
        given = given.to_frame() if isinstance(given, Tabular) else given
        bounds = getattr(given, "attrs", {}).get("bounds")
    expected = {name: role for role, usual in USUAL.items() for name in usual.split()}
    for role in USUAL:
        expected |= {names.key(name): role for name in names.listed(getattr(how, role)) if name}
    source = open_source(given, expected, how.encoding, how.sheet)
    places = _places(source, how)
    wanted = [place for found in places.values() for place in found]
    if len(set(wanted)) < len(wanted):
        raise source.error(f"one column cannot play two of the parts {', '.join(USUAL)}")
    spare = {place: name for place, name in enumerate(source.header) if place not in wanted}
    telling = [
        p for p, name in spare.items() if how.trial is None and repeated_runs.may_identify_run(name)
    ]
    flags = [place for place, name in spare.items() if names.key(name) == "diverged"][:1]
    columns, _ = load_columns(source, wanted + telling + flags, places["score"], "table of scores")
    score = columns[places["score"][0]]
    own, task = (
        _labelled(columns[places[role][0]], role)
        if places[role]
        else CodedLabels(np.zeros(len(score), np.int32), [ONLY_ENVIRONMENT])
        for role in ("algorithm", "environment")
    )
    has_bounds = isinstance(bounds, Mapping) and names.key(score.name) in RETURNS
    rows = ScoreRows(
        source.name, own, task, _scores(score, how.decimal), score, bounds if has_bounds else {}
    )
    cell = [Coded([codes], np.array(labels)) for codes, labels in (own, task)]
    used = {role: [columns[place] for place in found] for role, found in places.items()}
    used["trial"] += repeated_runs.trial_ids(cell, [columns[place] for place in telling])
    if repeat := repeated_runs.first_repeat(cell, used["trial"]):
        raise InputError(f"{rows.place(repeat[0])} {repeat[1]}")
    parts = (f"{role} {names.shown(c.name for c in used[role]) or 'none'}" for role in USUAL)
    diverged = flags_if_any(columns[flags[0]]) if flags else None
    return replace(rows, diverged=diverged, notes=(f"{COLUMNS} {'; '.join(parts)}.",))


def _scores(column: Column, decimal: str | None) -> Floats:
    """Unlike a reward, a score may be spelt as an infinity, which is how a crash may show."""
    if not is_text(column.cells.type) and not pa.types.is_dictionary(column.cells.type):
        return numbers(column, decimal)
    text = column.values.cast(pa.string())
    low, high = (matches(text, f"(?i){sign}inf(inity)?") for sign in ("-", "[+]?"))
    scores = numbers(column.without(low | high), decimal)
    scores[column.rows_with(low)], scores[column.rows_with(high)] = -np.inf, np.inf
    return scores


def _table_and_bounds(given: str | os.PathLike[str]) -> tuple[Any, Any]:
    """A folder of trials, or the table in it, has its environments' bounds on record."""
    path = as_path(given)
    if not path.suffix or path.name == TRIALS_TABLE:
        refuse_unfinished(path.parent if path.suffix else path)
    if (path / MANIFEST).is_file():
        if (reader := reading(path)).kind != "trials":
            raise InputError(f"{given} holds a saved {reader.kind}, not trials")
        return path / TRIALS_TABLE, reader.meta.get("bounds")
    if path.name == TRIALS_TABLE:
        with suppress(InputError):  # a table that was edited or moved is a table like any other
            return given, reading(path.parent).meta.get("bounds")
    return given, None


def _places(source: Source, how: TableOptions) -> dict[str, list[int]]:
    places, given = {}, {role: getattr(how, role) for role in USUAL}
    for role, name in given.items():
        if name is not None:
            places[role] = names.named(source, role, name)
            if len(places[role]) > 1 and role != "trial":
                raise source.error(f"{option(role)} must name one column, not {name!r}")
    taken = {place for found in places.values() for place in found}
    keys = {
        place: names.key(name) for place, name in enumerate(source.header) if place not in taken
    }
    for role in (role for role, name in given.items() if name is None):
        usual = USUAL[role].split() if role != "trial" else []  # which `repeated_runs` chooses
        found = [place for place, key in keys.items() if key in usual]
        places[role] = [place for place in found if keys[place] == role] or found
        if len(places[role]) > 1:
            shown = names.shown(source.header[place] for place in places[role])
            raise source.error(f"the {role} could be any of {shown}; choose with {option(role)}")
    needed = ["algorithm", *["environment"] * (how.environment != ""), "score"]
    if absent := [role for role in needed if not places[role]]:
        remedy = f". For one environment, say {option('environment', '')}"
        remedy = remedy * ("environment" in absent) + _if_wide(source, places)
        raise missing(source, absent, remedy)
    return places


def _if_wide(source: Source, places: Mapping[str, list[int]]) -> str:
    """Say how to reshape a table whose scores may be spread over its columns."""
    each = "seed" if places["algorithm"] else "algorithm"
    kept = [source.header[place] for found in places.values() for place in found]
    kept += [
        name for name in source.header if name not in kept and repeated_runs.may_identify_run(name)
    ]
    if places["score"] or len(source.header) - len(kept) < 2:
        return ""
    return (
        f". If there is a column for each {each}, reshape the table to a row for each trial; in "
        f"pandas, table.melt(id_vars={kept}, var_name={each!r}, value_name='score')"
    )


def _labelled(column: Column, role: str) -> CodedLabels:
    (codes,), labels = repeated_runs.as_text(column)
    if codes.min() < 0:
        raise column.error(int(codes.argmin()), f"the {role} is empty; fill it or remove the row")
    mark = "" if column.source.typed else "'"  # which tells a spreadsheet that a cell is text
    return CodedLabels(codes, [label.removeprefix(mark) or label for label in labels])


def _are_samples(given: Mapping[Any, Any]) -> bool:
    """Is it a flat list of scores for each algorithm, and not a table's columns?"""
    usual = " ".join(USUAL.values()).split()
    return all(
        names.key(name) not in usual
        and not repeated_runs.may_identify_run(name)
        and (isinstance(scores, list | tuple) or getattr(scores, "ndim", 0) == 1)
        and not any(isinstance(score, str) for score in scores)
        for name, scores in given.items()
    )


def _holds_cells(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and isinstance(value[0], list | tuple | np.ndarray)
    return isinstance(value, Mapping) or getattr(value, "ndim", 0) > 1


def _from_arrays(given: Mapping[Any, Any], environments: Any) -> ScoreRows:
    """Each algorithm has an array (runs, environments), or its scores by environment."""
    cells = [
        (str(algorithm), str(environment), checks.numeric(f"the scores of {algorithm!r}", cell))
        for algorithm, runs in given.items()
        for environment, cell in _by_environment(algorithm, runs, environments)
    ]
    if not cells or any(cell.ndim != 1 for *_, cell in cells):
        raise InputError("each algorithm needs a flat list of scores for each environment")
    own, task, scores = zip(*cells, strict=True)
    sizes = [len(cell) for cell in scores]

    def labelled(labels: Sequence[str]) -> CodedLabels:
        distinct, codes = np.unique(labels, return_inverse=True)
        return CodedLabels(np.repeat(codes, sizes).astype(np.int32), distinct.tolist())

    return ScoreRows(
        "the scores", labelled(own), labelled(task), np.concatenate(scores, dtype=float)
    )


def _by_environment(algorithm: Any, runs: Any, environments: Any) -> Any:
    if hasattr(runs, "items"):
        return runs.items()
    runs = checks.numeric(f"the scores of {algorithm!r}", runs)
    if runs.ndim != 2:
        raise InputError(
            f"the scores of {algorithm!r} must be (runs, environments), not {runs.shape}"
        )
    labels = names.listed(environments) or range(runs.shape[1])
    if not len(set(labels)) == len(labels) == runs.shape[1]:
        raise InputError(f"environment= must name each of {algorithm!r}'s {runs.shape[1]} columns")
    return zip(labels, runs.T, strict=True)
