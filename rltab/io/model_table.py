"""A model kept as a table, with a row for each outcome."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rltab.core.arrays import Codes, Floats
from rltab.core.errors import RowError
from rltab.core.labels import Labels
from rltab.core.mdp import MDP
from rltab.io.formats.sources import open_source
from rltab.io.formats.table import Column, Source, load_columns
from rltab.io.schema.labels import code_columns, combine
from rltab.io.schema.names import USUAL, key, named, shown, stem
from rltab.io.schema.options import Columns, Options, option
from rltab.io.schema.values import flags, numbers

NAMES = {
    "state": (*USUAL["state"], "from", "fromstate", "statefrom", "idstatefrom"),
    "action": (*USUAL["action"], "idaction"),
    "next_state": (*USUAL["next_state"], "to", "stateto", "idstateto"),
    "probability": ("probability", "prob", "p", "chance", "transitionprobability"),
    "reward": USUAL["reward"],
    "cost": ("cost", "costs"),
    "terminated": (*USUAL["terminated"], *USUAL["done"]),
}
KEYS = {name: role for role, names in NAMES.items() for name in names}


def read_model(
    source: Any,
    *,
    state: Columns = None,
    action: Columns = None,
    next_state: Columns = None,
    probability: str | None = None,
    reward: str | None = None,
    cost: str | None = None,
    terminated: str | None = None,
    start: Any = None,
    short_rows: str | None = None,
    labels: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> MDP:
    """Read a model from a file or table with a row for each outcome, as `MDP.from_outcomes` takes.

    Columns with the usual names are found by themselves. `cost` names a column to minimise in place
    of `reward`. `start` and `short_rows` are as for `MDP`, and the rest as for `read_log`.
    """
    options = Options(reward=reward, cost=cost, labels=labels, decimal=decimal)
    given = {
        "state": state, "action": action, "next_state": next_state, "probability": probability,
        "reward": reward, "cost": cost, "terminated": terminated,
    }  # fmt: skip
    own = {key(name): role for role, name in given.items() if isinstance(name, str)}
    table = open_source(source, KEYS | own, encoding, sheet)
    places = {role: named(table, role, name) for role, name in given.items() if name}
    paid = "cost" if cost or not (reward or _usual(table, "reward")) else "reward"
    taken = {place for found in places.values() for place in found}
    for role in ("state", "action", "next_state", "probability", paid, "terminated"):
        places.setdefault(role, [place for place in _usual(table, role) if place not in taken])
        if not places[role] and role != "terminated":
            wanted = "reward" if role == "cost" else role
            raise table.error(
                f"no column holds each outcome's {wanted.replace('_', ' ')}; name it with "
                f"{option(wanted)}. The columns are {shown(table.header)}"
            )
    if len(places["state"]) != len(places["next_state"]):
        raise table.error("the state and the next state must have as many columns")
    loaded, _ = load_columns(table, sorted(set().union(*places.values())), noun="model")
    columns = {role: [loaded[place] for place in found] for role, found in places.items()}
    (origin, target), states = _coded("state", options, columns["state"], columns["next_state"])
    (chosen,), actions = _coded("action", options, columns["action"])
    ends = flags(columns["terminated"][0]) if columns["terminated"] else np.zeros(len(target), bool)
    if (lost := (target < 0) & ~ends).any():
        problem = "the next state is empty, which only a terminated row's may be"
        raise columns["next_state"][0].error(int(lost.argmax()), problem)
    try:
        return MDP.from_outcomes(
            origin, chosen, target, _numbers(columns["probability"][0], decimal),
            _numbers(columns[paid][0], decimal), minimise=paid == "cost", start=start,
            terminated=ends, state_labels=states, action_labels=actions, short_rows=short_rows,
        )  # fmt: skip
    except RowError as error:
        column = columns.get(error.column, columns[paid])[0]
        raise column.error(error.row, error.problem) from None


def read_values(source: Any, states: Labels) -> Floats:
    """Read a table of states and their `value`. A state that it leaves out is worth 0."""
    table = open_source(source, KEYS | {"value": "value"})
    values = [place for place, name in enumerate(table.header) if key(name) == "value"]
    if not values or len(table.header) <= len(states.names):
        raise table.error("it needs the state in its first columns, and a column called value")
    places = list(range(len(states.names)))
    columns, _ = load_columns(table, [*places, values[0]], noun="table")
    (codes,), given = _coded("state", Options(), [columns[place] for place in places])
    found = states.codes_of(given)[codes]
    if (found < 0).any() or len(given) < len(codes):
        row = int(((found < 0) | (np.bincount(codes)[codes] > 1)).argmax())
        raise columns[0].error(row, "the state is not the model's, or is in the table twice")
    worth = np.zeros(len(states))
    worth[found] = _numbers(columns[values[0]], None)
    return worth


def _usual(table: Source, role: str) -> list[int]:
    """Return the column with one of a role's names, or the parts `state_0`, `state_1`, ..."""
    names = [stem(name) for name in table.header]
    for usual in NAMES[role]:
        if found := [place for place, name in enumerate(names) if key(name) == usual]:
            return found
    has_parts = role in ("state", "action", "next_state")
    return [place for place, name in enumerate(names) if has_parts and name.startswith(f"{role}_")]


def _coded(role: str, options: Options, *groups: Sequence[Column]) -> tuple[list[Codes], Labels]:
    """Code groups of columns that share their labels. The first group may have no gap."""
    parts = [code_columns(alike, options) for alike in zip(*groups, strict=True)]
    codes, labels = combine(parts, [c.name for c in groups[0]] if len(parts) > 1 else [role])
    if codes[0].min() < 0:
        raise groups[0][0].error(int(codes[0].argmin()), f"the {role} is empty; fill it in")
    return codes, labels


def _numbers(column: Column, decimal: str | None) -> Floats:
    if np.isnan(values := numbers(column, decimal)).any():
        row = int(np.isnan(values).argmax())
        raise column.error(row, f"{column.cell(row)!r} is not a number; fill it in")
    return values
