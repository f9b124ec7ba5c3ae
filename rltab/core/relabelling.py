"""Bringing logs that were read apart into one set of codes."""

from dataclasses import replace

import numpy as np

from rltab.core.errors import InputError
from rltab.core.labels import Labels
from rltab.core.limits import check_pairs
from rltab.core.log import Log


def extended(labels: Labels, more: Labels) -> Labels:
    """Return the labels, followed by those of `more` that they lack."""
    if len(labels.names) != len(more.names):
        raise InputError(f"the columns {labels.names} and {more.names} must be the same")
    new = np.flatnonzero(labels.codes_of(more) < 0)
    if not len(new):
        return labels
    added = more.columns(new)
    names = labels.names if set(added) == set(labels.names) else more.names
    parts = zip(labels.columns().items(), names, strict=True)
    return Labels.from_lists({k: own.tolist() + added[name].tolist() for (k, own), name in parts})


def relabelled(log: Log, states: Labels, actions: Labels) -> Log:
    """Return the log in the codes of labels that include its own."""
    if states is log.state_labels and actions is log.action_labels:
        return log
    check_pairs(len(states), len(actions))
    state, action = states.codes_of(log.state_labels), actions.codes_of(log.action_labels)
    for what, codes, ours, theirs in (
        ("state", state, log.state_labels, states),
        ("action", action, log.action_labels, actions),
    ):
        if (codes < 0).any():
            raise InputError(
                f"the log has {what} {ours[int(codes.argmin())]!r}, which is not among {theirs}"
            )
    start = log.given_start
    return replace(
        log,
        state=state[log.state],
        action=action[log.action],
        next_state=np.append(state, np.int32(-1))[log.next_state],
        state_labels=states,
        action_labels=actions,
        given_start=None if start is None else np.bincount(state, start, len(states)).astype(float),
    )
