"""Reading each of a log's fields but the state and the step."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rltab.core import checks
from rltab.core.arrays import Codes, Counts, Floats, Mask
from rltab.core.errors import InputError
from rltab.core.labels import Labels
from rltab.io.formats.table import Column
from rltab.io.schema.labels import code_columns, combine, doubtful_labels
from rltab.io.schema.notes import Notes
from rltab.io.schema.options import Options, option
from rltab.io.schema.roles import Roles
from rltab.io.schema.states import less_placeholders
from rltab.io.schema.values import flags, spells_nothing


def read_ids(
    columns: Sequence[Column], options: Options, role: str = "episode"
) -> tuple[Codes, Labels] | tuple[None, None]:
    """Return each row's code for its episode or cluster, and the ids that the codes stand for."""
    if not columns:
        return None, None
    for column in columns:
        if (empty := less_placeholders(column, column).empty()).any():
            raise column.error(int(empty.argmax()), f"the {role} id is missing; give every row one")
    parts = [code_columns([column], options) for column in columns]
    doubtful_labels(parts[0].labels, columns[0], options, are_ids=True)
    (ids,), labels = combine(parts, [column.name for column in columns])
    return ids, labels


def one_column(labels: Labels) -> NDArray[Any]:
    """Return labels as one column. Those with several parts are spelled as tuples."""
    if len(labels.names) == 1:
        return labels.columns()[labels.names[0]]
    return np.array([str(label) for label in labels], object)


def has_no_action(columns: Sequence[Column], reward: Floats) -> Mask:
    """Mark rows that lack some part of the action. NA or None is one, unless the reward is too."""
    lacking = np.zeros(len(reward), bool)
    for column in columns:
        lacking |= column.empty()
        if (words := spells_nothing(column)).any():
            lacking |= column.spread(words) & np.isnan(reward)
    return lacking


def read_flags(
    columns: Mapping[str, Sequence[Column]], no_action: Mask, notes: Notes
) -> tuple[Mask | None, Mask | None]:
    """Return the terminated and truncated flags, with any `done` column shared between them."""
    ended, cut, done = (
        flags(columns[role][0], no_action) if columns[role] else None
        for role in ("terminated", "truncated", "done")
    )
    if done is None:
        return ended, cut
    name = columns["done"][0].name
    if ended is not None:
        notes.add(f"{name!r} stops an episode, but only the terminated flag ends it.")
        return ended, done if cut is None else done | cut
    if cut is not None:
        notes.add(f"{name!r} is taken as an ending, except at a cut-off.")
        return done & ~cut, cut
    notes.add(f"{name!r} is taken as an ending, after which nothing follows.")
    return done, None


def read_actions(
    columns: Sequence[Column], decided: Counts | None, roles: Roles, options: Options, notes: Notes
) -> tuple[Codes, Labels]:
    """Return each row's action, or -1, and the labels of those that the `decided` rows hold."""
    if decided is not None:
        columns = [column.only(decided) for column in columns]
    parts = [code_columns([column], options) for column in columns]
    for part, column in zip(parts, columns, strict=True):
        notes.add(*doubtful_labels(part.labels, column, options))
    (codes,), labels = combine(parts, roles.label_names("action"))
    return codes, labels


def action_labels(labels: Labels, rows: int, roles: Roles) -> Labels:
    """Return the whole log's actions as one column, unless nearly every row has its own."""
    if len(labels) > max(100, 0.9 * rows):
        raise roles.source.error(
            f"column {roles.names('action')[0]!r} has {len(labels):,} actions in {rows:,} rows; "
            f"group them into a few choices, or name another column with {option('action')}"
        )
    return labels if len(labels.names) == 1 else Labels({"action": one_column(labels)})


def start_distribution(given: Any, labels: Labels, visits: Floats, notes: Notes) -> Floats:
    """Return the chances that a state, a list of states or their weights stand for.

    With none given they follow `visits`, the share of loose transitions in each state.
    """
    if given is None:
        notes.add("Episodes are taken to begin in any logged row's state.")
        return visits
    if not isinstance(given, Mapping):
        given = given.tolist() if isinstance(given, np.ndarray) else given
        weighted = [(state, 1) for state in (given if isinstance(given, list) else [given])]
    else:
        weighted = list(given.items())
    weights = np.zeros(len(labels))
    for label, weight in weighted:
        is_joined = isinstance(label, str) and len(labels.names) > 1
        if (code := labels.find(tuple(label.split(",")) if is_joined else label)) < 0:
            raise InputError(f"{option('start')} names {label!r}, but the states are {labels}")
        weights[code] += checks.number("each weight in start", weight, 0)
    return weights / checks.positive("the sum of the weights in start", float(weights.sum()))
