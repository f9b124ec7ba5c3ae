"""A staged trial that is kept one row a patient, laid out as one row a decision.

In a column's name, `{}` stands for the stage's number: action="arm{}" finds arm1, arm2, ...
"response{2}" is the column `response`, which is known only from stage 2.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rltab.core.arrays import Counts, Floats
from rltab.io.formats.stacking import joined
from rltab.io.formats.table import Column, Source, array_of, load_columns
from rltab.io.schema.names import SEVERAL, USUAL, find, key, listed, named, shown
from rltab.io.schema.options import Options, option
from rltab.io.schema.values import numbers

STAGE = "{}"
MARK = re.compile(r"\{(\d{0,6})\}")
ADDED = ("episode", "stage", "previous_action", "terminated")
DERIVED = ("episode", "step", "next_state", "terminated", "truncated", "done", "one_step", "lagged")


@dataclass(frozen=True, kw_only=True)
class _Staged(Source):
    """Its messages name a row of the wide table."""

    wide: Source
    patient: Counts

    def locate(self, row: int) -> tuple[str, int]:
        return self.wide.locate(self.patient[row if self.kept is None else self.kept[row]])


def is_staged(options: Options) -> bool:
    """Does the action's name have a place for a stage's number?"""
    return any(STAGE in name for name in listed(options.action))


def by_stage(source: Source, options: Options) -> tuple[Source, Options]:
    """Return the table with a row for each stage that has an action, and the options that read it.

    A name without `{}` holds for every stage, but a reward is then paid at the last. So are the
    rewards of stages after it. The stage and the previous action join the state.
    """
    if given := [name for name in DERIVED if getattr(options, name) is not None]:
        raise source.error(f"each row is one episode of stages, so leave out {option(given[0])}")
    paid = "cost" if options.cost else "reward"
    names = {
        role: _names(source, options, role)
        for role in ("action", "state", paid, "propensity", "cluster", "adjust_for")
    }
    if len(names["action"]) != 1 or len(names[paid]) != 1 or options.state is None:
        raise source.error(
            f"stages need one name each in {option('action')} and {option(paid)}, and a "
            f"{option('state')}, which may be ''"
        )
    stages = _stage_numbers(source, names["action"][0])
    places = {name: _places(source, name, stages, role) for role in names for name in names[role]}
    wanted = list(dict.fromkeys(p for each in places.values() for p in each if p is not None))
    loaded, _ = load_columns(source, wanted)
    columns = {
        name: [None if p is None else loaded[p] for p in each] for name, each in places.items()
    }
    wide, size = loaded[wanted[0]].source, len(loaded[wanted[0]])

    actions = [
        _cells(column, size, less_words=stage > 0)
        for stage, column in enumerate(columns[names["action"][0]])
    ]
    taken = np.column_stack([array_of(cells.is_valid()) for cells in actions])
    taken[:, 0] = True  # so that a missing first action is reported as any other is
    reached = len(stages) - taken[:, ::-1].argmax(axis=1)
    patient, stage = np.nonzero(np.arange(len(stages)) < reached[:, None])
    last, cell = stage == reached[patient] - 1, stage * size + patient
    table = {
        "episode": patient,
        "stage": np.array(stages)[stage],
        "previous_action": joined(actions).take(pa.array(cell - size, mask=stage == 0)),
        "terminated": last,
    }
    for name, each in columns.items():
        table[_title(name)] = joined([_cells(column, size) for column in each]).take(cell)
    table[_title(names["action"][0])] = joined(actions).take(cell)
    rewards = _rewards(columns[names[paid][0]], STAGE in names[paid][0], reached, options.decimal)
    table[_title(names[paid][0])] = pa.array(rewards[patient, stage], from_pandas=True)
    if len(table) < len(ADDED) + len(columns):
        raise source.error(f"stages add the columns {shown(ADDED)}; rename any that you name too")
    arrays = [
        cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
        for cells in table.values()
    ]
    note = f"Each row is an episode of up to {len(stages)} stages, which ends at its last action."
    staged = _Staged(
        name=source.name, header=list(table), typed=source.typed, separator=source.separator,
        load=lambda places, *_: [arrays[place] for place in places], notes=(*source.notes, note),
        parts=source.parts, wide=wide, patient=patient,
    )  # fmt: skip
    titles: dict[str, Any] = {
        role: list(map(_title, found)) for role, found in names.items() if found
    }
    titles["state"] = ["stage", "previous_action", *titles.get("state", [])]
    bins = options.bins
    bins = {_title(str(name)): bins[name] for name in bins} if isinstance(bins, dict) else bins
    return staged, replace(
        options, **titles, step="stage", next_state="", ignore=None, bins=bins, lagged=False
    )


def _title(name: str) -> str:
    return MARK.sub("", name).strip(" _.-") if MARK.search(name) else name


def _names(source: Source, options: Options, role: str) -> list[str]:
    """Return the columns given for a role: names with `{}` as they are, and others as found."""
    given = listed(getattr(options, role))
    if role in SEVERAL:
        given = [
            p.strip()
            for name in given
            for p in ([name] if name in source.header else name.split(","))
        ]
    if not given and role in USUAL:
        given = [name for name in source.header if key(name) in USUAL[role] and role != "state"][:1]
    if role == "propensity":  # which may be a number
        given = [name for name in given if STAGE in name or name in source.header]
    return [
        found
        for name in given
        for found in (
            [name] if MARK.search(name) else (source.header[p] for p in named(source, role, name))
        )
    ]


def _stage_numbers(source: Source, name: str) -> list[int]:
    pattern = r"(\d{1,6})".join(map(re.escape, name.split(STAGE, 1)))
    found = (re.fullmatch(pattern, column, re.IGNORECASE) for column in source.header)
    return sorted({int(match[1]) for match in found if match})


def _places(source: Source, name: str, stages: Sequence[int], role: str) -> list[int | None]:
    mark = MARK.search(name)
    first = int(mark[1] or 0) if mark else 0
    titles = (MARK.sub("", name.replace(STAGE, str(n))) if n >= first else None for n in stages)
    places = [next(iter(find(source, title)), None) if title else None for title in titles]
    if all(place is None for place in places):
        raise source.error(
            f"{option(role)} names {name!r}, but no column has that name with a stage's number; "
            f"they are {shown(source.header)}"
        )
    return places


def _cells(column: Column | None, size: int, *, less_words: bool = False) -> pa.Array:
    """Return a column's tidied cells. `less_words` empties NA, as R writes for no second action."""
    if column is None:
        return pa.nulls(size)
    if less_words and pa.types.is_string(column.values.type):
        column = column.without(array_of(pc.is_in(column.values, pa.array(["NA", "."]))))
    return column.values.take(column.spread(np.arange(len(column.values))))


def _rewards(
    columns: Sequence[Column | None], is_staged: bool, reached: Counts, decimal: str | None
) -> Floats:
    """Return each patient's reward at each stage, with later ones added to the last reached."""
    rewards, patients = np.zeros((len(reached), len(columns))), np.arange(len(reached))
    for stage, column in enumerate(columns):
        if column is not None and (is_staged or stage == len(columns) - 1):
            paid = numbers(column, decimal)
            is_optional = (stage >= reached) & is_staged & any(columns[:stage])
            rewards[patients, np.minimum(stage, reached - 1)] += np.where(
                is_optional & np.isnan(paid), 0, paid
            )
    return rewards
