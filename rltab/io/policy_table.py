"""policy.csv: a table that people open, edit and hand back."""

import csv
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from rltab.core.arrays import Codes, Floats, Mask
from rltab.core.errors import InputError
from rltab.core.labels import Labels
from rltab.core.limits import check_table
from rltab.core.policy import FALLBACK_NOTE, TERMINAL_NOTE, Policy
from rltab.core.rules import FORMS, RULE, parse_rule
from rltab.io.formats.sources import open_source
from rltab.io.formats.table import Column, Source, array_of, is_text, load_columns, matches, tidy
from rltab.io.schema.labels import Coded, code_columns, combine, doubtful_labels
from rltab.io.schema.names import (
    POLICY_DETAILS,
    USUAL,
    expected_keys,
    find,
    is_nameless,
    key,
    named,
    own_name,
    table_names,
)
from rltab.io.schema.options import Columns, Options, option
from rltab.io.schema.roles import missing
from rltab.io.schema.values import numbers
from rltab.io.spreadsheet import INNER_MARK, safe_cell
from rltab.io.store.folder import POLICY_TABLE, reading, was_edited
from rltab.io.store.kinds import POLICY
from rltab.io.store.publish import PathLike, as_path, publish_file

_LATER = "action at step "
ROUNDING = 0.005  # what a row of chances may miss 1 by, for each action, once a person has typed it


def write_policy(
    policy: Policy,
    path: PathLike,
    *,
    extra: Mapping[str, ArrayLike] | None = None,
    overwrite: bool = False,
) -> None:
    """Write a row for each state: its labels, the action, then any `extra` columns."""
    states = policy.state_labels
    actions = np.fromiter(policy.action_labels, object, policy.n_actions)
    later = [] if policy.schedule is None else list(enumerate(policy.schedule))[1:]
    columns = [
        *zip(table_names(states.names), states.columns().values(), strict=True),
        ("action", actions[policy.actions]),
        *((f"{_LATER}{step}", actions[codes]) for step, codes in later),
        *{**policy.details(), **(extra or {})}.items(),
    ]
    cells = [map(safe_cell, np.asarray(column).tolist()) for _, column in columns]
    # With a byte-order mark, or Excel garbles accents.
    with (
        publish_file(path, overwrite=overwrite) as staged,
        staged.open("w", encoding="utf-8-sig", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(safe_cell(name) for name, _ in columns)
        writer.writerows(zip(*cells, strict=True))


def read_policy(
    source: Any,
    *,
    state: Columns = None,
    action: str | None = None,
    labels: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Policy:
    """Read a policy from a table or file with a row for each state, or from a saved folder.

    The state is the column of that name, or else every column before `action`. Columns called
    `p(...)` give a random policy's chances. In a folder, an edited policy.csv wins over what was
    saved. The keywords are those of `read_log`.
    """
    if isinstance(source, str | Path) and (folder := as_path(source)).is_dir():
        if not was_edited(folder, POLICY_TABLE):
            return _saved_policy(folder)
        source = folder / POLICY_TABLE
    options = Options(state=state, action=action, labels=labels, decimal=decimal)
    table = open_source(source, expected_keys(options), encoding, sheet)
    header = [normalize("NFKC", name).removeprefix("'") for name in table.header]
    header = [re.sub(INNER_MARK, r"\1\2", name) for name in header]
    table = replace(table, header=header)
    chances = _numbered(table, r"p ?\((.*)\)")
    later = {int(step): place for step, place in _numbered(table, rf"{_LATER}(\d+)").items()}
    if sorted(later) != list(range(1, len(later) + 1)):
        raise table.error(f"the columns '{_LATER}N' must run from 1 with none left out")
    chosen = _action_place(table, action, bool(chances))
    steps = [*chosen, *(later[step] for step in sorted(later))]
    states = _state_places(table, state, min([*chosen, *chances.values()]))
    note = [place for place in find(table, "note") if place not in states]
    columns, _ = load_columns(table, [*states, *steps, *chances.values(), *note])

    order, state_labels = _read_states([columns[place] for place in states], options)
    given = _coded([columns[place] for place in steps], options) if steps else None
    if chances:
        shares = {name: columns[place] for name, place in chances.items()}
        action_labels, mixture = _read_mixture(shares, given, columns, chosen, options)
        mixture, schedule = mixture[order], mixture.argmax(axis=1).astype(np.int32)[None, order]
    else:
        assert given is not None
        for place, codes in zip(steps, given.codes, strict=True):
            _refuse_empty(columns[place], codes, "action")
        doubtful_labels(given.labels, columns[steps[0]], options)
        action_labels = Labels({"action": given.labels})
        mixture, schedule = None, np.array([codes[order] for codes in given.codes])
    check_table(len(state_labels), len(action_labels))
    return Policy(
        actions=np.ascontiguousarray(schedule[0]),
        state_labels=state_labels,
        action_labels=action_labels,
        mixture=mixture,
        schedule=schedule if len(schedule) > 1 else None,
        fallback=_noted(columns[note[0]], FALLBACK_NOTE, order) if note else None,
        terminal=_noted(columns[note[0]], TERMINAL_NOTE, order) if note else None,
        learned_from=_origin(source),
    )


def _origin(source: Any) -> str:
    """The table in a fit's folder comes from the fit's log, even once it is edited."""
    if isinstance(source, str | Path) and (path := as_path(source)).name == POLICY_TABLE:
        with suppress(InputError):
            if (reader := reading(path.parent, ignore_edits=True)).has("policy.action"):
                return str(POLICY._replace(part="policy")(reader).learned_from)
    return ""


def _saved_policy(folder: Path) -> Policy:
    reader = reading(folder)
    for name in ("policy", "solution.policy"):
        if reader.has(f"{name}.action"):
            return POLICY._replace(part=name)(reader)
    if reader.has(POLICY_TABLE):
        return read_policy(folder / POLICY_TABLE)
    raise InputError(f"{folder} holds a saved {reader.kind}, which has no policy")


def _numbered(table: Source, pattern: str) -> dict[str, int]:
    """Return the place of each column whose name fits, by the part that the pattern captures."""
    found = (re.fullmatch(pattern, name, re.IGNORECASE | re.DOTALL) for name in table.header)
    return {match[1]: place for place, match in enumerate(found) if match}


def _action_place(table: Source, given: str | None, optional: bool) -> list[int]:
    if given is not None:
        return named(table, "action", given)
    for name in (*USUAL["action"], "policy"):
        if places := find(table, name):
            return places
    places = [place for place, name in enumerate(table.header) if not is_nameless(name)]
    if optional:
        return []
    if len(places) == 2 and key(table.header[places[0]]) in USUAL["state"]:
        return places[1:]
    raise missing(table, ["action"], ", or head it 'action'")


def _state_places(table: Source, given: Columns, stop: int) -> list[int]:
    if given is not None:
        places = named(table, "state", given)
    else:
        before = [place for place in range(stop) if not is_nameless(table.header[place])]
        places = find(table, "state") or before or find(table, RULE)
        if any(key(table.header[place]) in POLICY_DETAILS for place in places):
            places = []  # the columns were reordered, so their places say nothing
    if not places:
        raise missing(table, ["state"], ", or put only its columns before the action")
    return places


def _coded(columns: Sequence[Column], options: Options) -> Coded:
    """Code labels less their apostrophes. One on anything but a long number means text."""
    bare = []
    for column in columns:
        if is_text(column.values.type):
            if (matches(column.values, "(?s)'.*") & ~matches(column.values, r"'-?\d{12,}")).any():
                options = replace(options, labels=options.labels or "text")
            text = pc.replace_substring_regex(column.values, INNER_MARK, r"\1\2")
            column = column.with_values(tidy(pc.replace_substring_regex(text, "^'", "")))
        bare.append(column)
    return code_columns(bare, options)


def _refuse_empty(column: Column, codes: Codes, what: str) -> None:
    if codes.min() < 0:
        raise column.error(int(codes.argmin()), f"the {what} is empty; fill it or remove the row")


def _read_states(columns: Sequence[Column], options: Options) -> tuple[NDArray[Any], Labels]:
    """Return the row of each state's code, and the labels."""
    parts = [_coded([column], options) for column in columns]
    for column, part in zip(columns, parts, strict=True):
        _refuse_empty(column, part.codes[0], "state")
    names = [own_name(column.name) for column in columns]
    keys = list(map(key, names))
    (codes,), labels = combine(parts, keys if keys in (["state"], [RULE]) else names)
    order = np.argsort(codes, kind="stable")
    if labels.names == (RULE,) and not labels.rules:
        _refuse_bad_rule(columns[0], [str(labels[code]) for code in codes.tolist()])
    if len(labels) < len(codes):
        first, second = order[np.argmax(np.diff(codes[order]) == 0) :][:2]
        raise columns[0].error(
            second,
            f"state {labels[codes[second]]!r} is in row {columns[0].source.row_number(first)} too; "
            f"keep one row for each state, or name all its columns with {option('state')}",
        )
    if labels.rules:  # a row gets the first that it meets, so they keep their order
        return np.arange(len(codes)), Labels.from_lists({RULE: [labels[c] for c in codes.tolist()]})
    return order, labels


def _refuse_bad_rule(column: Column, texts: list[str]) -> None:
    """A column that is only called "rule" may hold any labels, but not what looks like rules."""
    if any(re.search(r"[<>=]| is | in ", text) for text in texts):
        row = [parse_rule(text) for text in texts].index(None)
        raise column.error(
            row,
            f"{texts[row]!r} is not a rule. Write conditions such as {FORMS}; join them with "
            "'and', and put double quotes round a name that has spaces",
        )


def _read_mixture(
    shares: dict[str, Column],
    given: Coded | None,
    columns: dict[int, Column],
    chosen: list[int],
    options: Options,
) -> tuple[Labels, Floats]:
    """Return the chances. A row with none takes its action for certain."""
    names: list[Any] = list(shares)
    if given is not None and len({name.casefold() for name in names}) == len(names):
        spelled = {str(label).casefold(): str(label) for label in given.labels}
        names = [spelled.get(name.casefold(), name) for name in names]  # headers change case
    is_numeric = given is None or given.labels.dtype != object
    if is_numeric and all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in names):
        names = list(map(int, names))
    labels, first = Labels.from_lists({"action": names}), next(iter(shares.values()))
    mixture = np.stack([numbers(column, options.decimal) for column in shares.values()], axis=1)
    certain: Any = np.isnan(mixture).all(axis=1)
    mixture = np.nan_to_num(mixture)
    if given is not None:
        column, rows = columns[chosen[0]], np.flatnonzero(given.codes[0] >= 0)
        codes = labels.codes_of(Labels({"action": given.labels}))[given.codes[0][rows]]
        mixture[rows[certain[rows]], codes[certain[rows]]] = 1
        for wrong, problem in (
            (codes < 0, "has no p(...) column; add one"),
            (
                mixture[rows, codes] < mixture[rows].max(axis=1),
                "is not the row's likeliest action; change the chances too, or empty them",
            ),
        ):
            if wrong.any():
                row = rows[wrong.argmax()]
                raise column.error(row, f"{column.cell(row)!r} {problem}")
    total = mixture.sum(axis=1)
    slack = min(ROUNDING * len(names), 0.02) + 1e-9
    if (wrong := (mixture < 0).any(axis=1) | ~(np.abs(total - 1) <= slack)).any():
        row = int(wrong.argmax())
        problem = f"the chances sum to {total[row]:g}; they must sum to 1, with none below 0"
        raise first.error(row, problem)
    return labels, mixture / total[:, None]


def _noted(column: Column, note: str, order: NDArray[Any]) -> Mask | None:
    if not is_text(column.values.type):
        return None
    rows = column.rows_with(array_of(pc.equal(column.values, note).fill_null(False)))
    return rows[order] if rows.any() else None
