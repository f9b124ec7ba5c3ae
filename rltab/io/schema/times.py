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

# Those that pandas does not guess.
FORMATS = (
    *("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y", "%d/%m/%y %H:%M", "%m/%d/%y %H:%M"),
    *("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p"),
    *("%m/%d/%Y %I:%M %p", "%m/%d/%Y %I:%M:%S %p", "%d/%m/%Y %I:%M %p", "%d/%m/%Y %I:%M:%S %p"),
)


def combined_keys(keys: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Return a number for each row that orders it by the first keys, then by the next."""
    combined = keys[0]
    for key in keys[1:]:
        combined = _ranks(combined) * len(key) + _ranks(key)
    return combined


def time_keys(column: Column, options: Options) -> NDArray[Any]:
    """Return each row's step, exactly: a number, or the time since 1970 or since midnight."""
    cells = column.cells
    if not cells.null_count and pa.types.is_integer(cells.type):
        return array_of(cells.combine_chunks().cast(pa.int64(), safe=False))
    if not cells.null_count and is_time(cells.type):
        return _elapsed(cells.combine_chunks())
    unknown = spells_nothing(column)
    if (rows := column.rows_with(unknown)).any():
        raise column.error(int(rows.argmax()), f"the step is missing; fill it in{_escape(column)}")
    keys = _value_keys(column.without(unknown), unknown, options)
    if keys.dtype.kind == "f" and len(np.unique(keys)) < len(keys):  # as nanoseconds may merge
        with suppress(pa.ArrowException):
            exact = column.values.cast(pa.decimal128(38, 9)).view(pa.decimal128(38, 0))
            keys = array_of(exact.cast(pa.int64()).fill_null(0)).view("m8[ns]")
    return column.spread(keys)


def as_floats(keys: NDArray[Any]) -> Floats:
    """Return steps as float64, with times in seconds."""
    return keys / np.timedelta64(1, "s") if keys.dtype.kind == "m" else keys.astype(np.float64)


def clock_values(column: Column, options: Options) -> Floats:
    """Return `as_floats` of each row's date or time, or NaN where it has none."""
    unknown = spells_nothing(column)
    keys = _value_keys(column.without(unknown), unknown, options)
    return column.spread(np.where(unknown, np.nan, as_floats(keys)))


def _value_keys(column: Column, unknown: Mask, options: Options) -> NDArray[Any]:
    values = column.values
    if is_time(values.type):
        return _elapsed(values)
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
        # Periods, as pandas prints them: a quarter is 2024Q1, and a week its first day/last day.
        if (matches(values, r"\d{4}[- ]?Q[1-4]") | unknown).all():
            digits = pc.replace_substring_regex(values, r"\D", "").cast(pa.int64())
            year, quarter = np.divmod(array_of(digits.fill_null(0)), 10)
            return 4 * year + quarter
        week = r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$"
        column = column.with_values(pc.replace_substring_regex(values, week, r"\1"))
    return _dates(column, options.date_format)


def is_time(kind: pa.DataType) -> bool:
    """Is it a date, a time or a duration?"""
    return pa.types.is_temporal(kind) and not pa.types.is_interval(kind)


def _elapsed(times: pa.Array) -> NDArray[Any]:
    unit = "D" if times.type == pa.date32() else getattr(times.type, "unit", "ms")
    ticks = times.view(pa.int32() if times.type.bit_width == 32 else pa.int64())
    return array_of(ticks.cast(pa.int64()).fill_null(0)).view(f"m8[{unit}]")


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
    return elapsed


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
