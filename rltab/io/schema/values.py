"""Cells as numbers and as flags."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rltab.core.arrays import Floats, Mask
from rltab.core.errors import InputError
from rltab.io.formats.table import Column, array_of, is_number, is_text, matches
from rltab.io.schema.options import option

NOTHING = r"(?i)na|n/a|#n/a|<na>|nan|null|none|nil|\\n|-|–|—|\."
UNKNOWN = r"(?i)u|unk|unknown|\?"  # beside yes and no
YES = r"(?i)true|t|yes|y|x|1([.,]0+)?|wahr|ja|vrai|oui|verdadero|s[ií]"
NO = r"(?i)false|f|no|n|0([.,]0+)?|falsch|nein|faux|non|falso"
CURRENCIES = "$€£¥₹"


def spells_nothing(column: Column) -> Mask:
    """Mark the values that are empty, or are a word for that, such as NA."""
    empty = array_of(column.values.is_null())
    return empty | matches(column.values, NOTHING) if is_text(column.values.type) else empty


def numbers(column: Column, decimal: str | None) -> Floats:
    """Return each row's number, or NaN where it has none."""
    kind = column.cells.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind):
        return np.concatenate([array_of(chunk) for chunk in column.cells.chunks], dtype=np.float64)
    return column.spread(value_numbers(column, decimal))


def value_numbers(column: Column, decimal: str | None) -> Floats:
    """Return the number for each of the column's values, or NaN."""
    values = column.values
    if pa.types.is_boolean(values.type) or is_number(values.type):
        return array_of(values.cast(pa.float64(), safe=False))
    if not is_text(values.type):
        column.refuse(array_of(values.is_valid()), "is not a number; correct it")
        return np.full(len(values), np.nan)
    empty = spells_nothing(column)
    answers = matches(values, "(?i)true|false|yes|no|y|n|t|f")
    if (answers | empty | matches(values, UNKNOWN)).all() and (answers.any() or empty.all()):
        return np.where(answers, matches(values, YES), np.nan)
    text, percent = _bare(pc.if_else(empty, None, values))
    mark = decimal or _decimal_mark(column, text)
    problem = f"is not a number with {mark!r} as its decimal mark" if decimal else "is not a number"
    column.refuse(~empty & ~_fits(text, mark), f"{problem}; correct it or remove the row")
    text = pc.replace_substring(pc.replace_substring(text, _other(mark), ""), mark, ".")
    return array_of(text.cast(pa.float64())) / np.where(percent, 100, 1)


def shows_decimal_comma(column: Column) -> bool:
    """Does some cell have a comma that cannot mark thousands?"""
    if not pa.types.is_dictionary(column.cells.type) or not is_text(column.values.type):
        return False
    return bool(matches(column.values, r"[-+−]?\d+,(\d\d?|\d{4,})").any())


def _bare(text: pa.Array) -> tuple[pa.Array, Mask]:
    """Strip what spreadsheets and accountants add to a number. Also mark the percentages."""
    percent = matches(text, ".*%")
    used = [sign for sign in CURRENCIES if pc.any(pc.match_substring(text, sign)).as_py()]
    for pattern, replacement in (
        (rf" ?[{used[0]}] ?" if len(used) == 1 else "^$", ""),  # two currencies do not add up
        (r"^'| ?%$", ""),
        (r"[−–]", "-"),
        (r"^\(([\d.,' ]+)\)$|^([\d.,' ]+)-$", r"-\1\2"),
        (r"[ '’](\d{3})\b", r"\1"),
        (r"^\+", ""),
    ):
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text, percent


def _other(mark: str) -> str:
    return "," if mark == "." else "."


def _fits(text: pa.Array, mark: str) -> Mask:
    whole = rf"(\d+|[1-9]\d?\d?([{_other(mark)}]\d\d\d)+)"
    return matches(text, rf"-?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?")


def _decimal_mark(column: Column, text: pa.Array) -> str:
    """Return the mark that the column's own values allow."""
    point, comma = _fits(text, "."), _fits(text, ",")
    needs_point, needs_comma = point & ~comma, comma & ~point
    if needs_point.any() and needs_comma.any():
        other = column.values[int(needs_point.argmax())].as_py()
        column.refuse(needs_comma, f"has a decimal comma, but {other!r} has a point; use one")
    if needs_point.any() or needs_comma.any():
        return "." if needs_point.any() else ","
    doubtful = ".*[.,].*" if column.source.separator == ";" else ".*,.*"
    column.refuse(
        point & matches(text, doubtful),
        f"may hold a decimal mark or a thousands mark; say {option('decimal', ',')} or "
        f"{option('decimal', '.')}",
    )
    return "."


def flags(column: Column, excused: Mask | None = None) -> Mask:
    """Return each row's flag. An empty cell is false if the column never spells false out.

    Otherwise it is refused, except in `excused` rows.
    """
    kind = column.cells.type
    if (kind == pa.bool_() or pa.types.is_integer(kind)) and not column.cells.null_count:
        plain = column.cells.to_numpy()
        if kind == pa.bool_() or np.bitwise_or.reduce(plain) in (0, 1):
            return plain.astype(bool)
    values, empty = column.values, spells_nothing(column)
    if is_text(values.type):
        yes, no = matches(values, YES), matches(values, NO)
    else:
        number = value_numbers(column, None)
        yes, no = number == 1, number == 0
    column.refuse(
        ~(yes | no | empty),
        "is not a flag; write true or false, yes or no, or 1 or 0. If the column is something "
        f"else, say {option('ignore', column.name)}",
    )
    if no.any() and empty.any():
        unknown = column.spread(empty) & (True if excused is None else ~excused)
        if unknown.any():
            raise column.error(int(unknown.argmax()), "the flag is missing; write true or false")
    return column.spread(yes)


def flags_if_any(column: Column) -> Mask | None:
    """Return each row's flag, or None if the column is not one of flags."""
    try:
        return flags(column, np.ones(len(column), bool))
    except InputError:
        return None
