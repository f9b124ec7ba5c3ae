"""A row for each step of a run would pass for many runs, and narrow every interval."""

import re
from collections.abc import Sequence

import numpy as np

from rltab.core.arrays import Codes
from rltab.io.formats.table import Column
from rltab.io.schema.labels import Coded, code_columns, combine
from rltab.io.schema.names import key, shown
from rltab.io.schema.options import Options, option

_SEED, _TRIAL, _RUN = (re.compile(name) for name in (".*seed", "trial(id)?", "run(id)?"))
_CLOCK = re.compile(
    "(global|trainer|training|train|env|eval|time|total|update|metrics)*"
    "(step|epoch|episode|iteration|iter|frame|checkpoint)(s|id|idx|index|no|num|number)?"
)
_REMEDY = (
    "Keep one row for each trial, such as its last or its mean. If the rows are independent, name "
    f"what tells them apart with {option('trial')}, or say {option('trial', '')}"
)


def may_identify_run(name: str) -> bool:
    """Whether a column may say which run, or which of its steps, a row is."""
    return any(kind.fullmatch(key(name)) for kind in (_SEED, _TRIAL, _RUN, _CLOCK))


def as_text(column: Column) -> Coded:
    """Code a column by its values read as text."""
    return code_columns([column], Options(labels="text"))


def trial_ids(cell: Sequence[Coded], telling: Sequence[Column]) -> list[Column]:
    """Choose the columns that must tell a cell's rows apart, or refuse a curve that has none."""
    seeds, trials, runs, clocks = (
        [c for c in telling if kind.fullmatch(key(c.name)) and not c.empty().all()]
        for kind in (_SEED, _TRIAL, _RUN, _CLOCK)
    )
    seeds = [column for column in seeds if key(column.name) == "seed"] or seeds
    ticking = [clock for clock in clocks if _ticks(cell, clock, bool(seeds or trials or runs))]
    if ticking and not seeds:
        raise ticking[0].source.error(
            f"{ticking[0].name!r} varies within a cell and there is no seed column, so the rows "
            f"look like learning curves. {_REMEDY}"
        )
    # Loggers give each row a run id of its own, so beside a seed it proves nothing.
    return seeds + trials * (not ticking) if seeds else trials + runs


def first_repeat(cell: Sequence[Coded], ids: Sequence[Column]) -> tuple[int, str] | None:
    """Return a row whose ids its cell has had before, and what to say of it."""
    codes = _joint(cell, ids)
    repeated = (np.bincount(codes + 1)[codes + 1] > 1) & (codes >= 0)
    if not (ids and repeated.any()):
        return None
    first, second = np.flatnonzero(codes == codes[repeated.argmax()])[:2]
    same = shown(column.name for column in ids)
    return second, f"has the same {same} as row {ids[0].source.row_number(first)}. {_REMEDY}"


def _joint(cell: Sequence[Coded], columns: Sequence[Column]) -> Codes:
    parts = [*cell, *map(as_text, columns)]
    (codes,), _ = combine(parts, list(map(str, range(len(parts)))))
    return codes


def _ticks(cell: Sequence[Coded], clock: Column, has_ids: bool) -> bool:
    """Does it move within a cell? `steps` is a trial's total, unless all cells share a grid."""
    cells, pairs = (np.count_nonzero(np.bincount(_joint(cell, c) + 1)[1:]) for c in ([], [clock]))
    if not key(clock.name).endswith("s"):
        return bool(pairs > cells)
    values = len(as_text(clock).labels)
    return bool(not has_ids and cells > 1 and values > 2 and pairs == cells * values)
