"""JSON: an object a line, a list of objects, the layouts of pandas, and RLlib's batches.

Not Arrow's reader, which turns text that looks like a date into one, and refuses a column that
mixes numbers with text.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from rltab.core.errors import InputError
from rltab.io.formats.files import File, Hints, decoded
from rltab.io.formats.frames import Columns, from_columns, record_columns
from rltab.io.formats.table import Source


def open_json(file: File, hints: Hints) -> Source:
    """Open one JSON document, or one on each line."""
    text, encoding = decoded(file.read(), file.name, hints.encoding)
    name, note = file.name, f"Read as {encoding} JSON."
    try:
        first, stop = json.JSONDecoder().raw_decode(text, len(text) - len(text.lstrip()))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not JSON: {error}") from None
    is_whole = not text[stop:].strip()
    if is_whole and not _is_batch(first) and (columns := _document_columns(first, name)):
        return from_columns(name, columns, note)
    lines = [text] if is_whole else text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    lines = lines if lines[-1] else lines[:-1]
    if _is_batch(first):
        steps = list(_rllib_steps(_objects(lines, name), name))
        note = "Read as RLlib's batches; rows count their steps from 0."
        return from_columns(name, record_columns(steps, len(steps)), note)
    columns = record_columns(_objects(lines, name), len(lines))
    return replace(from_columns(name, columns, note), first_row=1)


def _objects(lines: list[str], name: str) -> Iterator[dict[str, Any]]:
    for row, line in enumerate(lines, 1):
        try:
            record = json.loads(line) if line.strip() else {}
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(f"{name}, row {row}: each line must be one JSON object")
        yield record


def _document_columns(document: Any, name: str) -> Columns | None:
    """Return the table in any layout of pandas' `to_json`, or None for a lone record."""
    match document:
        case {"columns": list(names), "data": list(rows)} if _all(list, rows):
            if any(len(row) != len(names) for row in rows):
                raise InputError(f"{name}: each row of 'data' needs a cell for each of 'columns'")
            records = [dict(zip(map(str, names), row, strict=True)) for row in rows]
        case {"schema": dict(), "data": list(records)} | list(records) if _all(dict, records):
            pass
        case dict() if _all(dict, document.values()) and all(map(str.isdecimal, document)):
            records = list(document.values())
        case dict() if _all(dict, document.values()):  # the default: {column: {index: cell}}
            by_index: dict[str, dict[str, Any]] = {}
            for column, cells in document.items():
                for index, cell in cells.items():
                    by_index.setdefault(index, {})[column] = cell
            records = list(by_index.values())
        case dict() if _all(list, document.values()):
            lists = [([{name: cell} for cell in cells]) for name, cells in document.items()]
            return [column for each in lists for column in record_columns(each, len(each))]
        case dict():
            return None
        case _:
            raise InputError(f"{name} is not a list of JSON objects, nor an object of columns")
    return record_columns(records, len(records))


def _all(kind: Any, values: Iterable[Any]) -> bool:
    return all(isinstance(value, kind) for value in values)


def _is_batch(record: Any) -> bool:
    return isinstance(record, dict) and record.get("type") in ("SampleBatch", "MultiAgentBatch")


def _rllib_steps(batches: Iterable[dict[str, Any]], name: str) -> Iterator[dict[str, Any]]:
    """Yield a record for each step. A batch holds a list for each column."""
    for row, batch in enumerate(batches, 1):
        if isinstance(policies := batch.get("policy_batches"), dict):
            if list(policies) != ["default_policy"] or not _all(dict, policies.values()):
                raise InputError(f"{name}, row {row}: it logs several agents; write one's batches")
            batch = policies["default_policy"]
        if isinstance(batch.get("obs"), str):
            raise InputError(
                f"{name}: RLlib packed its observations as a pickle, which can run code and so is "
                "never read; write the batches again with output_compress_columns=[]"
            )
        columns = {title: cells for title, cells in batch.items() if isinstance(cells, list)}
        columns.pop("seq_lens", None)  # it has an entry for each sequence, not each step
        if (logs := columns.get("action_logp")) and _all(int | float, logs):
            columns.setdefault("action_prob", np.exp(np.array(logs, float)).tolist())
        if len(set(map(len, columns.values()))) > 1:
            raise InputError(f"{name}, row {row}: a batch's lists must be equally long")
        for cells in zip(*columns.values(), strict=True):
            yield dict(zip(columns, cells, strict=True))
