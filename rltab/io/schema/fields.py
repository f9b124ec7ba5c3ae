"""Reading and checking each of a log's fields but the state."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rltab.core import checks
from rltab.core.arrays import Codes, Counts, Floats, Mask
from rltab.core.errors import InputError
from rltab.core.labels import Labels
from rltab.io.episodes.draft import Transitions
from rltab.io.formats.table import Column
from rltab.io.schema.labels import code_columns, combine, doubtful_labels
from rltab.io.schema.options import Options, option
from rltab.io.schema.roles import Roles
from rltab.io.schema.states import less_placeholders
from rltab.io.schema.values import flags, spells_nothing


def read_ids(
    columns: list[Column], options: Options, role: str = "episode"
) -> tuple[Codes, NDArray[Any]] | tuple[None, None]:
    """Return each row's code for its episode or cluster, and the ids that the codes stand for."""
    if not columns:
        return None, None
    for column in columns:
        if (empty := less_placeholders(column, column).empty()).any():
            raise column.error(int(empty.argmax()), f"the {role} id is missing; give every row one")
    parts = [code_columns([column], options) for column in columns]
    doubtful_labels(parts[0].labels, columns[0], options, are_ids=True)
    (ids,), labels = combine(parts, [column.name for column in columns])
    return ids, _single(labels)


def _single(labels: Labels) -> NDArray[Any]:
    """Return labels as one column, joining the parts of those that have several."""
    if len(labels.names) == 1:
        return labels.columns()[labels.names[0]]
    return np.array([str(label) for label in labels], object)


def has_no_action(action: Column, reward: Floats) -> Mask:
    """An action called NA or None is an action, unless the reward is missing too."""
    bare, words = action.empty(), spells_nothing(action)
    return bare | (action.spread(words) & np.isnan(reward)) if words.any() else bare


def read_flags(
    columns: dict[str, list[Column]], bare: Mask
) -> tuple[Mask | None, Mask | None, list[str]]:
    ended, cut, done = (
        flags(columns[role][0], bare) if columns[role] else None
        for role in ("terminated", "truncated", "done")
    )
    if done is None:
        return ended, cut, []
    name = columns["done"][0].name
    if ended is not None:
        cut = done if cut is None else done | cut
        return ended, cut, [f"{name!r} stops an episode, but only the terminated flag ends it."]
    if cut is not None:
        return done & ~cut, cut, [f"{name!r} is taken as an ending, except at a cut-off."]
    return done, None, [f"{name!r} is taken as an ending, after which nothing follows."]


def read_actions(
    columns: list[Column], places: Counts | None, roles: Roles, options: Options
) -> tuple[Codes, Labels, list[str]]:
    if places is not None and len(places) < len(columns[0]):
        columns = [column.only(places) for column in columns]
    parts = [code_columns([column], options) for column in columns]
    (codes,), labels = combine(parts, roles.label_names("action"))
    if (taken := codes if places is None else codes[places]).min() < 0:
        row = taken.argmin() if places is None else places[taken.argmin()]
        raise columns[0].error(row, "the action is empty; fill it in or remove the row")
    if len(parts) > 1:
        labels = Labels({"action": _single(labels)})
    if len(labels) > max(100, 0.9 * len(taken)):
        raise columns[0].source.error(
            f"column {columns[0].name!r} has {len(labels):,} actions in {len(taken):,} rows; "
            f"group them into a few choices, or name another column with {option('action')}"
        )
    return codes, labels, doubtful_labels(parts[0].labels, columns[0], options)


def read_start(given: Any, labels: Labels, found: Transitions) -> tuple[Floats | None, list[str]]:
    if given is None:
        if found.kind != "loose":
            return None, []
        visits = np.bincount(found.rows.state, minlength=len(labels))
        return visits / visits.sum(), ["Episodes are taken to begin in any logged row's state."]
    return given_start(given, labels), []


def given_start(given: Any, labels: Labels) -> Floats:
    """Return the start distribution that a state, a list of states or their weights stand for."""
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
