"""Steps, dates and times, as numbers that sort in the same order."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rltab.core.arrays import Floats, Mask
from rltab.io.formats.table import Column, array_of, is_number, is_text, matches
from rltab.io.schema.options import Options, option
from rltab.io.schema.values import spells_nothing, value_numbers

PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
# Those that pandas does not guess.
FORMATS = (
    *("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y", "%d/%m/%y %H:%M", "%m/%d/%y %H:%M"),
    *("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p"),
    *("%m/%d/%Y %I:%M %p", "%m/%d/%Y %I:%M:%S %p", "%d/%m/%Y %I:%M %p", "%d/%m/%Y %I:%M:%S %p"),
)


def step_keys(columns: Sequence[Column], options: Options) -> NDArray[Any]:
    """Return a number for each row that orders it by the first column, then by the next."""
    keys = [_keys(column, options) for column in columns]
    combined = keys[0]
    for key in keys[1:]:
        combined = _ranks(combined) * len(key) + _ranks(key)
    return combined


def clock_values(column: Column, options: Options) -> Floats:
    """Return each row's step or date as a number, or NaN. Times count seconds from 1970."""
    if is_time(column.values.type):
        kind = column.values.type
        per_second = 1 / 86_400 if kind == pa.date32() else PER_SECOND[getattr(kind, "unit", "ms")]
        return column.spread(array_of(_ticks(column.values)) / per_second)
    column = column.without(unknown := spells_nothing(column))
    keys = _value_keys(column, unknown, options)
    values = keys / np.timedelta64(1, "s") if keys.dtype.kind == "m" else keys
    return column.spread(np.where(unknown, np.nan, values))


def _keys(column: Column, options: Options) -> NDArray[Any]:
    cells = column.cells
    if not cells.null_count and (pa.types.is_integer(cells.type) or is_time(cells.type)):
        return array_of(_ticks(cells.combine_chunks()))
    unknown = spells_nothing(column)
    if (rows := column.rows_with(unknown)).any():
        raise column.error(int(rows.argmax()), f"the step is missing; fill it in{_escape(column)}")
    keys = _value_keys(column.without(unknown), unknown, options)
    return column.spread(keys.view(np.int64) if keys.dtype.kind == "m" else keys)


def _value_keys(column: Column, unknown: Mask, options: Options) -> NDArray[Any]:
    values = column.values
    if is_time(values.type):
        return array_of(_ticks(values).fill_null(0))
    if is_number(values.type):
        with suppress(pa.ArrowException):  # whole numbers stay exact, however long
            return array_of(values.cast(pa.int64()).fill_null(0))
        return value_numbers(column, None)
    if not is_text(values.type):
        column.refuse(~unknown, f"is not a number, date or time{_escape(column)}")
    if options.date_format is None:
        # One word before every number, as in "week 9" and "week 10", says nothing of order.
        word = re.match(r"[^\W\d]*[ _]?", "".join(values.drop_null()[:1].to_pylist()))
        prefix = word[0] if word else ""
        if (matches(values, re.escape(prefix) + r"-?\d{1,19}") | unknown).all():
            with suppress(pa.ArrowInvalid):  # too long for 64 bits
                digits = pc.utf8_slice_codeunits(values, len(prefix)).cast(pa.int64())
                return array_of(digits.fill_null(0))
        if (matches(values, r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?") | unknown).all():
            return value_numbers(column, options.decimal)
    return _dates(column, options.date_format)


def is_time(kind: pa.DataType) -> bool:
    return pa.types.is_temporal(kind) and not pa.types.is_interval(kind)


def _ticks(cells: pa.Array) -> pa.Array:
    if is_time(cells.type):
        cells = cells.view(pa.int32() if cells.type.bit_width == 32 else pa.int64())
    return cells.cast(pa.int64(), safe=False)


def _escape(column: Column) -> str:
    return f". If the rows are in order already, say {option('ignore', column.name)}"


def _dates(column: Column, date_format: str | None) -> NDArray[Any]:
    import pandas as pd

    text, present = column.values.to_pandas(), array_of(column.values.is_valid())
    readings: dict[str, NDArray[Any]] = {}
    fewest = present
    for form in [date_format] if date_format else _formats(text[present].iloc[0]):
        try:
            times = pd.to_datetime(text, format=form, utc=True, errors="coerce")
        except (ValueError, re.error) as error:
            raise column.source.error(f"{option('date_format')} is not usable: {error}") from None
        failed = times.isna().to_numpy() & present
        fewest = min(fewest, failed, key=np.count_nonzero)
        if not failed.any():
            readings[form] = times.dt.tz_localize(None).to_numpy() - np.datetime64(0, "s")
            if form == "ISO8601":
                break
    column.refuse(
        fewest,
        "is not a number, date or time like the others; correct it, or describe it with "
        f"{option('date_format')}{_escape(column)}",
    )
    (form, elapsed), *others = readings.items()
    for other, other_elapsed in others:
        column.refuse(
            _ranks(elapsed) != _ranks(other_elapsed),
            "may have the day or the month first, and the order of the rows depends on it; say "
            f"{option('date_format', form)} or {option('date_format', other)}",
        )
    is_fine = np.datetime_data(elapsed.dtype)[0] == "ns"
    return elapsed if is_fine else elapsed.astype("m8[us]")


def _ranks(keys: NDArray[Any]) -> NDArray[Any]:
    return np.unique(keys, return_inverse=True)[1]


def _formats(example: str) -> list[str]:
    from pandas.tseries.api import guess_datetime_format

    with warnings.catch_warnings(action="ignore"):
        guesses = [guess_datetime_format(example, dayfirst=first) for first in (True, False)]
    # Nobody writes the day between the year and the month, or the month first with points.
    likely = [form for form in guesses if form and not re.match(r"%Y.?%d|%m\.%d", form)]
    either_month = [form.replace("%B", "%b") for form in likely]  # May is long and short
    return list(dict.fromkeys(["ISO8601", *likely, *either_month, *FORMATS]))
