"""Cells as labels, and labels as codes. Codes follow the labels' order, not the rows'."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rltab.core.arrays import Codes
from rltab.core.labels import GAP, Labels
from rltab.io.formats.table import Column, array_of, is_number, is_text, matches, tidy
from rltab.io.schema.options import Options, option
from rltab.io.schema.values import NOTHING

WHOLE = r"0|-?[1-9]\d{0,18}"
PLAIN = r"-?(0|[1-9]\d{0,14})(\.\d+)?|-?\d(\.\d+)?[eE][-+]?\d\d?"  # as programs print numbers
ANY_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"

_DAMAGE = {
    r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)": "is a spreadsheet's error",
    r"\d[.,]\d{1,5}E\+[1-9]\d": "is a long id that a spreadsheet has rounded",
}


class Coded(NamedTuple):
    """The codes of each of several columns that share labels; -1 for an empty cell."""

    codes: list[Codes]
    labels: NDArray[Any]


def code_columns(columns: Sequence[Column], options: Options) -> Coded:
    """Code columns that share their labels, such as a state and a next state."""
    values = _one_type(columns, options)
    distinct = values.dictionary_encode()
    order = array_of(pc.array_sort_indices(distinct.dictionary))
    rank = np.full(len(order) + 1, -1, np.int32)
    rank[order] = np.arange(len(order))
    per_value = rank[array_of(distinct.indices.fill_null(-1))]
    shares = np.split(per_value, np.cumsum([len(column.values) for column in columns])[:-1])
    codes = [column.spread(share) for column, share in zip(columns, shares, strict=True)]
    return Coded(codes, array_of(distinct.dictionary.take(order)))


def with_gaps(parts: Sequence[Coded]) -> list[Coded]:
    """Make an empty cell a value of its own, in each of a state's columns.

    A next state that is empty in all its columns stays so, since there may be none.
    """
    if all(codes.min(initial=0) >= 0 for part in parts for codes in part.codes[: len(parts)]):
        return list(parts)
    absent = [
        np.all([p.codes[n] < 0 for p in parts], 0) & (n > 0) for n in range(len(parts[0].codes))
    ]
    filled = []
    for codes, labels in parts:
        gaps = [(each < 0) & ~none for each, none in zip(codes, absent, strict=True)]
        if any(gap.any() for gap in gaps):
            codes = [
                np.where(gap, np.int32(len(labels)), c) for gap, c in zip(gaps, codes, strict=True)
            ]
            labels = np.append(labels.astype(object), GAP)
        filled.append(Coded(codes, labels))
    return filled


def combine(parts: Sequence[Coded], names: Sequence[str]) -> tuple[list[Codes], Labels]:
    """Give a code to each combination that occurs. A row with an empty part has -1."""
    codes, columns = parts[0].codes, [parts[0].labels]
    for part in parts[1:]:
        width = len(part.labels)
        keys = np.concatenate(codes).astype(np.int64)
        more = np.concatenate(part.codes)
        joint = pa.array(keys * width + more, mask=(keys < 0) | (more < 0)).dictionary_encode()
        found = array_of(joint.dictionary)
        rank = np.append(np.argsort(np.argsort(found)), -1).astype(np.int32)
        codes = np.split(rank[array_of(joint.indices.fill_null(-1))], len(codes))
        earlier, latest = np.divmod(np.sort(found), max(width, 1))
        columns = [*(column[earlier] for column in columns), part.labels[latest]]
    return codes, Labels(dict(zip(names, columns, strict=True)))


def _one_type(columns: Sequence[Column], options: Options) -> pa.Array:
    """Return all the columns' values, as whole numbers, as decimals or as text."""
    arrays = [_simple(column, options) for column in columns]
    kinds = {array.type for array in arrays if array.null_count < len(array)}
    if options.labels != "text" and kinds <= {pa.int64(), pa.float64(), pa.bool_()}:
        kind = kinds.pop() if len(kinds) == 1 else pa.float64()
        return _narrowed(pa.concat_arrays([array.cast(kind, safe=False) for array in arrays]))
    text = pa.concat_arrays([array.cast(pa.string()) for array in arrays])
    is_given_as_text = columns[0].source.typed and kinds == {pa.string()}
    if options.labels == "text" or (is_given_as_text and options.labels is None):
        return text
    return _numbers_in(text, columns[0], options)


def _simple(column: Column, options: Options) -> pa.Array:
    values = column.values
    if is_text(values.type) and options.labels != "text":
        for pattern, problem in _DAMAGE.items():
            remedy = f"restore it, or say {option('labels', 'text')} if it is a label"
            column.refuse(matches(values, pattern), f"{problem}; {remedy}")
    if is_text(values.type) or pa.types.is_boolean(values.type):
        return values
    try:
        if pa.types.is_integer(values.type):
            fits = (pc.max(values).as_py() or 0) < 2**63
            return values.cast(pa.int64() if fits else pa.string())
        if pa.types.is_decimal(values.type):
            return _exact(values)
        if is_number(values.type):  # through text, so that a float32 0.1 stays 0.1
            narrow = values.type != pa.float64()
            return _narrowed((values.cast(pa.string()) if narrow else values).cast(pa.float64()))
        return tidy(values.cast(pa.string()))
    except pa.ArrowException:
        problem = f"column {column.name!r} holds {values.type}, which cannot be a label"
        raise column.source.error(problem) from None


def _exact(decimals: pa.Array) -> pa.Array:
    """Return decimals as whole numbers or floats if those keep every digit, or else as text."""
    with suppress(pa.ArrowInvalid):
        return decimals.cast(pa.int64())
    text = pc.replace_substring_regex(decimals.cast(pa.string()), r"(\.\d*[1-9])0+$|\.0+$", r"\1")
    return text if matches(text, r"-?[0.]*[1-9](\.?\d){15,}").any() else text.cast(pa.float64())


def _narrowed(numbers: pa.Array) -> pa.Array:
    """Return decimals that are all whole as whole numbers, so that 1.0 is 1."""
    try:
        return numbers.cast(pa.int64()) if numbers.type == pa.float64() else numbers
    except pa.ArrowInvalid:
        return pc.add(numbers, 0.0)  # -0.0 is 0.0


def _numbers_in(text: pa.Array, column: Column, options: Options) -> pa.Array:
    """Read labels as numbers if no two that differ as text could be meant to differ."""
    empty = array_of(text.is_null())
    try:
        whole = text.cast(pa.int64())
        if options.labels == "numbers" or whole.cast(pa.string()).equals(text):
            return whole
    except pa.ArrowInvalid:
        pass
    spelled = pc.replace_substring(text, "−", "-")
    if options.decimal == ",":
        spelled = pc.replace_substring(spelled, ",", ".")
    spelled = pc.replace_substring_regex(spelled, r"^(0|-?[1-9]\d*)\.0+$", r"\1")
    if options.labels == "numbers":
        numeric = matches(spelled, ANY_NUMBER)
        if not (numeric | empty).all():
            return _respelled(spelled, text, numeric)
    elif not (matches(spelled, f"{WHOLE}|{PLAIN}") | empty).all():
        # Among words, 1.0 is still the 1 that stands beside it.
        return pc.if_else(pc.is_in(spelled, text.drop_null()), spelled, text)
    if (matches(spelled, WHOLE) | empty).all():
        try:
            return spelled.cast(pa.int64())
        except pa.ArrowInvalid:  # too long for 64 bits
            return spelled
    numbers = spelled.cast(pa.float64())
    if options.labels is None:
        _refuse_two_spellings(spelled, numbers, column)
    return _narrowed(numbers)


def _respelled(spelled: pa.Array, text: pa.Array, numeric: NDArray[Any]) -> pa.Array:
    numbers = pc.if_else(numeric, spelled, None).cast(pa.float64())
    return pc.coalesce(numbers.cast(pa.string()), text)


def _refuse_two_spellings(spelled: pa.Array, numbers: pa.Array, column: Column) -> None:
    if len(spelled.unique()) == len(numbers.unique()):
        return
    seen: dict[float, str] = {}
    for label in spelled.filter(~matches(spelled, ".*[eE].*")).unique().drop_null().to_pylist():
        if (other := seen.setdefault(float(label), label)) != label:
            raise column.source.error(
                f"column {column.name!r} has both {other!r} and {label!r}. If they are one label, "
                f"say {option('labels', 'numbers')}; if two, {option('labels', 'text')}"
            )


def doubtful_labels(
    labels: NDArray[Any], column: Column, options: Options, *, are_ids: bool = False
) -> list[str]:
    """Warn of an NA among numbers, or of labels that differ only in case, spacing or a stop."""
    if labels.dtype != object or options.labels == "text" or not len(labels):
        return []
    text = pa.array(labels, pa.string())
    words = ~matches(text, ANY_NUMBER)
    gaps = words if are_ids and words.sum() == 1 else matches(text, NOTHING)  # a state may be "end"
    if gaps.any() and not gaps.all() and (gaps == words).all():
        doubt = f"{labels[gaps.argmax()]!r} among numbers, which was kept as a label"
        return _warn(column, f"{doubt}. If it is a gap or a slip, correct it")
    folded = pc.utf8_lower(text)
    if not pc.all(pc.utf8_is_alnum(text)).as_py():
        folded = pc.replace_substring_regex(folded, r"\s+", " ")
        folded = pc.replace_substring_regex(folded, r"^([^.]*\pL)[.,;!]$", r"\1")
    groups = array_of(folded.dictionary_encode().indices)
    if (sizes := np.bincount(groups)).max() == 1:
        return []
    one, other = labels[groups == sizes.argmax()][:2]
    doubt = f"both {one!r} and {other!r}, which were kept as two labels"
    return _warn(column, f"{doubt}. If they are one, spell them alike")


def _warn(column: Column, doubt: str) -> list[str]:
    silencer = option("labels", "text")
    note = f"Column {column.name!r} has {doubt}; if not, {silencer} stops this warning."
    warnings.warn(f"{column.source.name}: {note}", stacklevel=6)
    return [note]
