"""Policies as the command line names them."""

import os
from dataclasses import fields
from typing import Any

from rltab.core.errors import InputError

FORMS = (
    "a policy.csv or saved folder; uniform; always:ACTION; or column:NAME, for a column of the log "
    "that holds actions, or a pattern such as column:p_* for each action's chance"
)


def named(word: str) -> tuple[str, str]:
    """Split NAME=POLICY. Without a name, the policy's own words serve."""
    name, equals, rest = word.partition("=")
    if equals and rest and ":" not in name and not os.path.exists(word):
        return name, rest
    return word.replace(":", " ", 1) if word.startswith("always:") else word.removeprefix(
        "column:"
    ), word


def policy_from(word: str, file: str, reading: dict[str, Any], *, leaves: bool = True) -> Any:
    """Return the policy that a word stands for, and amend the settings for `reading` the log.

    The log is read into the policy's bins, and with `leaves` into a tree's leaves too.
    """
    kind, colon, rest = word.partition(":")
    if word == "uniform":
        return word
    if colon and kind == "always":
        return rest
    if colon and kind == "column":
        return _columns(rest, file, reading)
    from rltab.io.policy_table import read_policy

    policy = read_policy(word)
    labels = policy.state_labels
    if reading["bins"] is None and (labels.edges or (labels.rules and leaves)):
        reading["bins"] = policy
    return policy


def costs_from(words: list[str] | None) -> dict[str, float] | None:
    """Read ACTION=AMOUNT words."""
    costs = {}
    for word in words or ():
        action, _, amount = word.rpartition("=")
        try:
            costs[action] = float(amount if action else "")
        except ValueError:
            raise InputError(
                f"--action-cost takes ACTION=AMOUNT, as in call=2.5; got {word!r}"
            ) from None
    return costs or None


def _columns(name: str, file: str, reading: dict[str, Any]) -> Any:
    import pandas as pd

    from rltab.io.formats.sources import open_source
    from rltab.io.formats.table import Column
    from rltab.io.schema.names import expected_keys, listed
    from rltab.io.schema.names import named as places_of
    from rltab.io.schema.options import Options
    from rltab.io.schema.values import numbers

    if file == "-":
        raise InputError("a policy in a column needs the log in a file, not on standard input")
    options = Options(**{each.name: reading[each.name] for each in fields(Options)})
    source = open_source(file, expected_keys(options), options.encoding, options.sheet)
    places = places_of(source, "policy", name)
    if not places:
        raise InputError(f"column: needs a name; a policy is {FORMS}")
    columns = [
        Column(source, *each) for each in zip(places, source.load(places, (), False), strict=True)
    ]
    reading["ignore"] = [*listed(reading["ignore"]), *(column.name for column in columns)]
    rows = pd.RangeIndex(source.first_row, source.first_row + len(columns[0]))
    if len(columns) == 1:
        return pd.Series(columns[0].cells.to_pandas().to_numpy(), rows, name=columns[0].name)
    return pd.DataFrame({column.name: numbers(column, options.decimal) for column in columns}, rows)
