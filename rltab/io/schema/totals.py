"""Rows of totals, which a spreadsheet adds below the decisions or below each group of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from rltab.core.arrays import Floats, Mask
from rltab.io.formats.table import Column, is_text, matches
from rltab.io.schema.notes import Notes
from rltab.io.schema.values import numbers

WORDS = r"(grand |sub-? ?)?totals?|sum|average|mean|summe|gesamt|totale|totaal|somme|suma"
LEAST_TERMS = 10  # with fewer rewards, the last may equal the sum of the others by chance
HEAD_ROWS = 1000


def less_totals(
    columns: Mapping[str, Sequence[Column]], decimal: str | None, notes: Notes
) -> dict[str, list[Column]]:
    """Return the columns of each role without the rows of totals.

    Such a row is labelled so, and either comes last or holds the sum of the rewards that it
    closes. A last row with an unusual action needs no label if it holds the sum of all.
    """
    action, reward = columns["action"][0], columns["reward"][0]
    labels = [
        c for role in ("action", "state", "episode", "step", "cluster") for c in columns[role]
    ]
    named, exact = (
        _labelled(labels, word)
        for word in (f"(.* )?({WORDS})[ :].*|.* total|{WORDS}", f"({WORDS}):?")
    )
    totals = np.zeros(len(action), bool)
    if named.any():
        totals[-1] = exact[-1] and np.count_nonzero(exact) == 1
        if _are_sums(named, numbers(reward, decimal)):
            totals = named
    elif (
        action.cell(len(action) - 1)
        not in action.cells[: min(HEAD_ROWS, len(action) - 1)].to_pylist()
    ):
        paid, last = numbers(reward, decimal), np.arange(len(action)) == len(action) - 1
        if np.count_nonzero(paid) > LEAST_TERMS and paid[-1] and _are_sums(last, paid):
            totals = last
    if not totals.any() or totals.all():
        return {role: list(found) for role, found in columns.items()}
    source = action.source
    first = source.row_number(int(totals.argmax()))
    notes.count(f"Skipped {{}} of totals, from row {first}.", totals.sum(), "row")
    source = replace(
        source, kept=np.flatnonzero(~totals) if source.kept is None else source.kept[~totals]
    )
    return {
        role: [
            Column(source, column.place, _decoded(column.cells.filter(~totals))) for column in found
        ]
        for role, found in columns.items()
    }


def _decoded(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A dictionary would still list the labels of the rows that are gone."""
    return cells.cast(getattr(cells.type, "value_type", cells.type))


def _labelled(columns: Sequence[Column], pattern: str) -> Mask:
    found = np.zeros(len(columns[0]), bool)
    for column in columns:
        kind = getattr(column.cells.type, "value_type", column.cells.type)
        if is_text(kind) and (words := matches(column.values, f"(?i){pattern}")).any():
            found |= column.spread(words)
    return found


def _are_sums(totals: Mask, reward: Floats) -> bool:
    """Does each marked row hold the sum of all other rewards, or of those since the last mark?"""
    running = np.cumsum(np.where(totals, 0, np.nan_to_num(reward)))
    given, groups = reward[totals], np.diff(running[totals], prepend=0)
    fits = np.isclose(given, groups, 1e-3, 0) | np.isclose(given, running[-1], 1e-3, 0)
    return bool(fits.all() and given.any())
