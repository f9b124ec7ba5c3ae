"""Policies as users hand them over for a log: by state, as one action for all, or row by row."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Codes, Counts, Floats
from rltab.core.columns import RawColumn, has_role, spelling
from rltab.core.errors import InputError
from rltab.core.features import PREVIOUS_ACTION, STEPS_TAKEN, leaves_of, policy_features
from rltab.core.labels import Labels
from rltab.core.log import IN_LOG_ORDER, Log
from rltab.core.partitioned import PartitionedLog
from rltab.core.policy import Policy, as_policy
from rltab.core.rules import columns_of

FINGERPRINT_EPISODES = 4096
ROUNDED = 0.011  # by which chances that were saved to a few decimals may miss a sum of 1
IN_SAMPLE = (
    "This policy was learned from this very log, which flatters it. For an honest figure take its "
    "fit's own, with fit(baseline=) to set it against another policy."
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RowPolicy(Policy):
    """A policy that was given row by row. Its states are its actions, or else its given rows."""

    given_row: Counts  # for each of the table's rows, or -1
    given_state: Codes  # for each given row

    def states(self, log: Log) -> Codes:
        """Return the state of each row of a log that `for_log` gave, or of any part of it."""
        return self.given_state[self.given_rows(log)]

    def given_rows(self, log: Log) -> Counts:
        """Return where each of those rows lay in what the user gave."""
        assert log.table_rows is not None
        if (rows := self.given_row[log.table_rows]).min() < 0:
            raise InputError(
                "the policy has no action for the last decisions, which have no next state; give "
                "it a row for each row of the table that was read"
            )
        return rows

    def as_table(self, log: Log, *, by_row: bool) -> tuple[Log, Policy]:
        """Return the log whose states are ours, or are its rows, with the policy on those."""
        own = self.states(log)
        state = np.arange(len(log), dtype=np.int32) if by_row else own
        following = np.roll(state, -1)
        following[log.offsets[1:] - 1] = np.where(log.terminated, -1, state)[log.offsets[1:] - 1]
        plain = Policy.from_array(
            self.probs[own] if by_row else self.probs, action_labels=self.action_labels
        )
        return replace(
            log, state=state, next_state=following, state_labels=plain.state_labels, columns={},
            unfinished=None, given_start=None,
        ), plain  # fmt: skip


def for_log(given: Any, log: Any, by_models: bool) -> tuple[Any, Policy]:
    """Return a policy in a log's codes, and the log, which may now number its rows for it.

    Besides all that `as_policy` takes, it may be one action's label, a pandas Series or DataFrame
    with a row for each row, or on raw columns a function of a row. If it is to be judged
    `by_models`, a tree keeps its own states.
    """
    if is_by_row(given, log):
        return _by_row(given, _in_memory(log))
    given = getattr(given, "policy", given)
    if isinstance(given, np.ndarray) and given.dtype.kind == "U":
        raise InputError("for an action in each row, give a pandas Series: pd.Series(actions)")
    if _acts_on_rows(given, log):
        return _by_row(_called(given, _in_memory(log)), _numbered(log))
    if isinstance(given, Policy) and given.state_labels.rules and by_models:
        return log, as_policy(given, _with_states(log, given.state_labels))
    if np.isscalar(given) and (given != "uniform" or log.action_labels.find(given) >= 0):
        given = np.full(log.n_states, log.action_labels.code(given))
    if not isinstance(log, Log) or (log.raw_state and isinstance(given, str | np.ndarray)):
        return log, as_policy(given, _with_states(log, log.state_labels))
    return log, as_policy(given, log)


def is_modelled(given: Any, log: Any) -> bool:
    """Say if a policy looks at more than a log's table of states, so that models must judge it."""
    if is_by_row(given, log) or _acts_on_rows(given := getattr(given, "policy", given), log):
        return True
    if isinstance(given, Policy) and (rules := given.state_labels.rules):
        has_history = {STEPS_TAKEN, PREVIOUS_ACTION} & set(columns_of(rules))
        if has_role(log.columns, "binned") or (has_history and not log.state_labels.rules):
            return True
    return has_role(log.columns, "state", "adjust")


def _acts_on_rows(given: Any, log: Any) -> bool:
    is_function = callable(given) and not isinstance(given, Policy)
    return hasattr(given, "as_rules") or (is_function and has_role(log.columns, "state"))


def is_by_row(given: Any, log: Any) -> bool:
    """Say if a policy is pandas's. One with a row for each of the log's states is by state."""
    if not hasattr(given, "iloc"):
        return False
    return len(given) != log.n_states or len(given) in (len(log), getattr(log, "table_size", 0))


def fingerprint(source: Log | PartitionedLog) -> str:
    """Return a hash of a log's size and of its first episodes' last actions and rewards."""
    total = reduce(lambda one, other: (one + other) % 2**64, source.map(_hashed))
    return f"{source.n_episodes}-{total:x}"


def is_in_sample(given: Any, origin: str) -> bool:
    """Say if `fit` learned a policy from the log of this fingerprint."""
    policy = None if hasattr(given, "iloc") else getattr(given, "policy", given)
    return getattr(policy, "learned_from", "") == origin


def _hashed(log: Log) -> int:
    (episodes,) = np.nonzero(log.numbers < FINGERPRINT_EPISODES)
    last = log.offsets[episodes + 1] - 1
    bits = np.abs(log.reward[last]).astype(np.float32).view(np.uint32).astype(np.uint64)
    mixed = (bits + log.action[last].astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    mixed += log.numbers[episodes].astype(np.uint64) * np.uint64(0xBF58476D1CE4E5B9)
    return int(((mixed ^ (mixed >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)).sum())


def _in_memory(log: Any) -> Log:
    if not isinstance(log, Log):
        raise InputError("a policy given by row needs the log in memory; say partitioned=False")
    return log


def _with_states(log: Any, labels: Labels) -> Log:
    """Return a stand-in that acts in every one of some states, for `as_policy` to match."""
    state, size = np.arange(len(labels), dtype=np.int32), len(labels)
    return Log(
        state=state, action=0 * state, reward=np.zeros(size), next_state=state,
        terminated=np.ones(size, bool), offsets=np.arange(size + 1), state_labels=labels,
        action_labels=log.action_labels,
    )  # fmt: skip


def _called(rule: Any, log: Log) -> Any:
    """Return the action of a function or a network for each row of a numbered log's table."""
    import pandas as pd

    log, tree = _numbered(log), None
    if hasattr(rule, "as_rules"):  # a network, whose rules obey a column of its choices
        log, tree = rule.as_rules(log)
    actions = np.full(log.table_size or 0, None, object)
    for part in filter(None, (log, log.unfinished)):
        if tree is not None:
            leaf = leaves_of(tree.state_labels, policy_features(part), len(part))[0]
            actions[part.table_rows] = np.fromiter(tree.action_labels, object)[tree.actions[leaf]]
        else:
            cells = {name: column.cells().tolist() for name, column in part.raw_state.items()}
            rows = (dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True))
            actions[part.table_rows] = np.fromiter(map(rule, rows), object, len(part))
    return pd.Series(actions, dtype=object)


def _by_row(given: Any, log: Log) -> tuple[Log, RowPolicy]:
    _check_order(given, log)
    is_read, log = log.table_rows is not None, _numbered(log)
    assert log.table_rows is not None
    places, size = log.table_rows.astype(np.int64), log.table_size or 0
    if len(given) == size and is_read and not given.attrs.get(IN_LOG_ORDER):
        if (last := log.unfinished) is not None and last.table_rows is not None:
            places = np.append(places, last.table_rows[log.closing_rows()[0]])
        rows = places
    elif len(given) == len(log):
        rows = np.arange(len(log))
    else:
        sizes = f"{len(log):,}" + f", from a table of {size:,}" * (is_read and size != len(log))
        raise InputError(f"the policy has {len(given):,} rows, but the log has {sizes}")
    given_row, state, labels = np.full(size, -1), np.zeros(len(given), np.int32), log.action_labels
    given_row[places] = rows
    if given.ndim == 1 or (given.shape[1] == 1 and labels.find(given.columns[0]) < 0):
        state[rows] = _actions(given if given.ndim == 1 else given.iloc[:, 0], rows, labels)
        plain = Policy.from_array(np.arange(len(labels)), action_labels=labels)
    else:
        state[rows] = np.arange(len(rows))
        plain = Policy.from_array(_chances(given, rows, labels), action_labels=labels)
    policy = RowPolicy(
        actions=plain.actions, mixture=plain.mixture, action_labels=labels, given_row=given_row,
        given_state=state,        state_labels=Labels.range(plain.n_states, "row"),
    )  # fmt: skip
    if log.propensity is None and not has_role(log.columns, "state", "adjust", "binned"):
        # Its model may have seen what swayed the logged actions, so it is tested as a column is.
        advice = RawColumn(
            policy.actions[policy.states(log)], "unused", np.array([*labels], object)
        )
        name = str(getattr(given, "name", None) or "policy") if given.ndim == 1 else "policy"
        log = log if log.unfinished else replace(log, columns={name: advice, **log.columns})
    return log, policy


def counts_rows(index: Any) -> bool:
    """Say if a pandas index is just 0, 1, 2 and so on."""
    return bool(index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index))))


def _check_order(given: Any, log: Log) -> None:
    """Rows are matched by position, so refuse an index that is the table's in another order."""
    index, own = given.index, log.table_index
    if counts_rows(index) or (own is not None and index.equals(own)):
        return
    own = np.arange(len(index)) if own is None else own
    if len(own) == len(index) and index.is_unique and index.isin(own).all():
        raise InputError(
            "the policy has the table's index in another order. Match them with "
            "policy.loc[table.index], or go by position with policy.reset_index(drop=True)"
        )


def _numbered(log: Log) -> Log:
    """Number the rows, unless the log knows their places in a table."""
    if log.table_rows is not None:
        return log
    last = log.unfinished
    places = np.arange(len(log) + len(last or ()), dtype=np.int32)
    last = last and replace(last, table_rows=places[len(log) :])
    return replace(log, table_rows=places[: len(log)], table_size=len(places), unfinished=last)


def _actions(column: Any, rows: Counts, labels: Labels) -> Codes:
    which, distinct = column.iloc[rows].factorize()
    codes = np.array([*map(labels.find, distinct), -1], np.int32)[which]
    if codes.min() < 0:
        row = rows[codes.argmin()]
        raise InputError(
            f"row {column.index[row]} of the policy is {column.iloc[row]!r}, which is not among "
            f"the logged actions: {labels}. For chances, give a column for each action"
        )
    return codes


def _chances(frame: Any, rows: Counts, labels: Labels) -> Floats:
    """Match columns to actions by name, or by a name's end, as in "p(treat)" and "prob_treat"."""
    codes = [labels.find(name) for name in frame.columns]
    if min(codes) < 0:
        codes = [_named_action(str(name), labels) for name in frame.columns]
    given = checks.numeric("the policy's chances", frame.to_numpy()[rows]).astype(np.float64)
    for name, code, column in zip(frame.columns, codes, given.T, strict=True):
        if (code < 0 and column.any()) or (code >= 0 and codes.count(code) > 1):
            raise InputError(
                f"the policy's column {name!r} must name one of the logged actions, once: {labels}"
            )
    is_good = (given >= 0).all(axis=1) & (np.abs(given.sum(axis=1) - 1) <= ROUNDED)
    if not is_good.all():
        row = int(is_good.argmin())
        raise InputError(
            f"row {frame.index[rows[row]]} of the policy is {given[row, :6].tolist()}; give each "
            "action a chance of 0 or more, so that they add up to 1"
        )
    chances = np.zeros((len(rows), len(labels) + 1))
    chances[:, codes] = given
    return chances[:, :-1] / given.sum(axis=1, keepdims=True)


def _named_action(name: str, labels: Labels) -> int:
    stem = name.removesuffix(")").removesuffix("]").casefold()
    endings = [
        (len(text), code)
        for code, text in enumerate(spelling(label).casefold() for label in labels)
        if stem.endswith(text) and not stem[: -len(text)][-1:].isalnum()
    ]
    return max(endings, default=(0, -1))[1]
