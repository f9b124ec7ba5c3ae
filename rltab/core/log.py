"""A log of decisions: transitions, grouped into episodes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rltab.core import checks
from rltab.core.arrays import Codes, Counts, Floats, Mask, freeze_fields, frozen, unsigned
from rltab.core.caching import cached_property
from rltab.core.columns import NEXT, Clusters, Objective, RawColumn
from rltab.core.errors import InputError, RowError
from rltab.core.jit import kernel, lean_kernel, vector_kernel
from rltab.core.labels import Labels
from rltab.core.limits import check_pairs, check_rows
from rltab.core.propensities import chance_by_pair, check_propensities
from rltab.core.result import Storable, counted, table

if TYPE_CHECKING:
    import pandas as pd

Answer = TypeVar("Answer")
ROW_FIELDS = ("state", "action", "reward", "next_state", "terminated", "propensity", "table_rows")
IN_LOG_ORDER = "rltab: in the log's order"  # marks a frame, and the columns taken from it
LONG_RUN = 8  # rows an episode, from which a mask selects them sooner than their numbers do


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Log(Storable):
    """Transitions in episode order. Make one with `read_log` or `Log.from_arrays`.

    Episode e is rows `offsets[e]:offsets[e + 1]`, each of which starts where the last
    arrived. Its last row is either `terminated`, so nothing follows, or `truncated`, so the
    future goes on unseen. `next_state` is -1 where an ending has none.

    `unfinished` holds the decisions that are no transitions: the last of an episode that was cut
    off with no next state, or one that lacks its reward (NaN) or action (-1). Each is an episode
    of one row, and its number in `episode_numbers` is that of the episode that it closes.

    A state that hardly repeats has no codes worth counting. Every row is then in the one state
    "all", and `raw_state` has the columns.

    The constructor trusts its arrays and takes them over.

    `columns` holds raw values by name, each with a role: "state" and "next" for a raw state;
    "adjust" for `adjust_for`; "binned" for the measurement behind a binned column; "time" for a
    step that is a clock (under 90% of episodes start at its least value); and "unused" for the
    rest, but for free text, ids that hardly repeat and row numbers. Numbers, flags and dates (in
    seconds) are floats, and text is codes with `levels`.

    `cutoffs_marked` is false if episodes were cut off with no flag and no `ends="truncated"`. They
    are then valued over their logged length.
    """

    state: Codes
    action: Codes
    reward: Floats
    next_state: Codes
    terminated: Mask
    offsets: Counts
    state_labels: Labels
    action_labels: Labels
    propensity: Floats | None = None
    episode_labels: NDArray[Any] | None = None
    given_start: Floats | None = None  # for loose transitions, whose first rows are no starts
    clusters: Clusters | None = None
    columns: Mapping[str, RawColumn] = field(default_factory=dict)
    objective: Objective = field(default_factory=Objective)
    cutoffs_marked: bool = True  # False if some episode stops with no word that it was cut off
    unfinished: Log | None = None
    episode_numbers: Counts | None = None  # places in the source; 0, 1, ... if None
    table_rows: Codes | None = None  # where each decision lay, if rows were moved or set aside
    table_size: int | None = None
    table_index: Any = None  # of a DataFrame that was read, unless it just counts the rows
    notes: tuple[str, ...] = ()  # what was inferred or set aside in reading

    def __post_init__(self) -> None:
        freeze_fields(self)

    @classmethod
    def from_arrays(
        cls,
        state: ArrayLike,
        action: ArrayLike,
        reward: ArrayLike,
        next_state: ArrayLike,
        *,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        episode: ArrayLike | None = None,
        propensity: ArrayLike | None = None,
        n_states: int | None = None,
        n_actions: int | None = None,
        start: ArrayLike | None = None,
        state_labels: Labels | Sequence[Any] | None = None,
        action_labels: Labels | Sequence[Any] | None = None,
    ) -> Log:
        """Check and copy integer codes, which are used as they are.

        Without `episode`, one stops at a flag, or where the next row's state is not this row's
        next state. With it, episodes may be interleaved, each in its own order. One that stops
        without `terminated` was cut off. For loose transitions, give `start`: a state's code, or
        a chance for each state.
        """
        if (shape := checks.numeric("state", state).shape) == (0,):
            raise InputError("the log is empty; it needs at least one transition")
        if len(shape) != 1:
            raise InputError(f"state needs one code for each row, got shape {shape}")
        (n,) = shape
        check_rows(n, "transitions")
        n_states = checks.declared_count("n_states", n_states, state_labels)
        n_actions = checks.declared_count("n_actions", n_actions, action_labels)
        check_pairs(n_states or 1, n_actions or 1)
        ends = checks.optional_flags("terminated", terminated, shape)
        cut = checks.optional_flags("truncated", truncated, shape)
        arrival = checks.arrivals(next_state, ends, n_states)
        rows: dict[str, Any] = {
            "state": checks.codes("state", state, n, n_states),
            "action": checks.codes("action", action, n, n_actions),
            "reward": checks.finite_floats("reward", reward, shape),
            "next_state": arrival,
            "terminated": ends,
        }
        if propensity is not None:
            chance = rows["propensity"] = checks.finite_floats("propensity", propensity, shape)
            problem = "is not in (0, 1]; give the chance with which the logged action was taken"
            checks.require((chance > 0) & (chance <= 1), "propensity", chance, problem)
        n_states = n_states or int(max(rows["state"].max(), arrival.max())) + 1
        n_actions = n_actions or int(rows["action"].max()) + 1
        check_pairs(n_states, n_actions)

        if episode is None:
            stops = ends | cut
            stops[:-1] |= arrival[:-1] != rows["state"][1:]
            offsets, names = _offsets(stops[:-1]), None
        else:
            offsets, names = _group(rows, cut, np.asarray(episode))
        return cls(
            **rows,
            offsets=offsets,
            episode_labels=names,
            state_labels=Labels.of(state_labels, n_states, "state"),
            action_labels=Labels.of(action_labels, n_actions, "action"),
            given_start=None if start is None else checks.start_distribution(start, n_states),
            cutoffs_marked=truncated is not None or bool(rows["terminated"][offsets[1:] - 1].all()),
        )

    def __len__(self) -> int:
        return len(self.state)

    @property
    def n_states(self) -> int:
        return len(self.state_labels)

    @property
    def n_actions(self) -> int:
        return len(self.action_labels)

    @property
    def n_episodes(self) -> int:
        return len(self.offsets) - 1

    @property
    def raw_state(self) -> dict[str, RawColumn]:
        """The state's columns by name, if it was kept raw. Otherwise there are none."""
        return {name: column for name, column in self.columns.items() if column.role == "state"}

    def following(self, name: str) -> RawColumn:
        """Return a raw column's value in the state that each row arrived in, or else a gap."""
        if NEXT + name in self.columns:
            return self.columns[NEXT + name]
        values = np.roll((column := self.columns[name]).values, -1)
        values[self.offsets[1:] - 1] = column.gap
        return column._replace(values=values)

    def check_countable(self) -> None:
        """Refuse a raw state, for work that needs states which repeat."""
        if names := list(self.raw_state):
            number = next((n for n in names if self.columns[n].levels is None), names[0])
            raise InputError(
                f"the state ({', '.join(map(repr, names[:8]))}{', ...' * (len(names) > 8)}) is raw "
                "columns, so nothing repeats enough to count. Use fit, which learns a state, and "
                f"then read the log with bins=policy; or give bins={{{number!r}: 10}} (--bins "
                f"'{number}=10'), or keep every value with bins=0 (--bins 0)"
            )

    @property
    def numbers(self) -> Counts:
        """Each episode's place in the source, by its first row."""
        return np.arange(self.n_episodes) if self.episode_numbers is None else self.episode_numbers

    @property
    def lengths(self) -> Counts:
        """The number of transitions in each episode."""
        return np.diff(self.offsets)

    @property
    def cut_lengths(self) -> Counts:
        """The lengths of the episodes that were cut off."""
        return self.lengths[~self.terminated[self.offsets[1:] - 1]]

    @property
    def episode(self) -> Counts:
        """Each row's episode, numbered from 0."""
        return np.repeat(np.arange(self.n_episodes), self.lengths)

    @property
    def steps(self) -> Counts:
        """Each row's step in its episode, counted from 0."""
        return np.arange(len(self)) - np.repeat(self.offsets[:-1], self.lengths)

    @property
    def truncated(self) -> Mask:
        """The rows after which an episode was cut off."""
        cut = np.zeros(len(self), bool)
        cut[self.offsets[1:] - 1] = True
        return cut & ~self.terminated

    @cached_property
    def start(self) -> Floats:
        """The chance of starting in each state: as given, or as the episodes did."""
        if self.given_start is not None:
            return self.given_start
        return frozen(_first_states(self.state, self.offsets, self.n_states) / self.n_episodes)

    @cached_property
    def weight(self) -> Floats | None:
        """What each row counts for in a model, 1 / propensity; None if that would change nothing.

        Where the chance of an action varies within a state, something outside the state set it.
        """
        if self.propensity is None or chance_by_pair(self) is not None:
            return None
        check_propensities(self)
        return frozen(1 / self.propensity)

    @cached_property
    def reward_extremes(self) -> tuple[float, float, float, float]:
        """The least and greatest reward of the steps that go on, then of those that end."""
        return _extremes(self.reward, self.terminated)

    def returns_to_go(self, gamma: float = 1.0) -> Floats:
        """Return, for each row, the discounted sum of the rewards logged from it on."""
        returns = np.empty(len(self))
        _walk_back(self.reward, self.offsets, checks.check_gamma(gamma), returns)
        return returns

    def return_range(self, gamma: float) -> tuple[float, float, float]:
        """Return the least, mean and greatest of the rows' returns-to-go."""
        return _walk_back(self.reward, self.offsets, checks.check_gamma(gamma), np.empty(0))

    def returns(self, gamma: float = 1.0) -> Floats:
        """Return each episode's discounted sum of logged rewards."""
        return self.returns_to_go(gamma)[self.offsets[:-1]]

    def select(self, episodes: ArrayLike) -> Log:
        """Return the log of some episodes, given by number or by mask, with the same labels."""
        chosen = np.arange(self.n_episodes)[np.asarray(episodes)] if np.size(episodes) else None
        if chosen is None or not chosen.size:
            raise InputError("select needs at least one episode")
        lengths = self.lengths[chosen]
        offsets = np.concatenate(([0], np.cumsum(lengths)))
        rows: NDArray[Any]
        if offsets[-1] > LONG_RUN * len(chosen) and (chosen[1:] > chosen[:-1]).all():
            rows = np.repeat(np.bincount(chosen, minlength=self.n_episodes) > 0, self.lengths)
        else:
            rows = np.repeat(self.offsets[chosen] - offsets[:-1], lengths) + np.arange(offsets[-1])
        unfinished = self.unfinished
        if unfinished is not None:
            closing = np.isin(unfinished.numbers, self.numbers[chosen])
            unfinished = unfinished.select(closing) if closing.any() else None
        clusters = self.clusters and self.clusters._replace(codes=self.clusters.codes[chosen])
        is_numbered = unfinished is not None or self.episode_numbers is not None
        return replace(
            self.take(rows),
            offsets=offsets,
            episode_labels=None if self.episode_labels is None else self.episode_labels[chosen],
            clusters=clusters,
            unfinished=unfinished,
            episode_numbers=self.numbers[chosen] if is_numbered else None,
            notes=(),
        )

    def take(self, rows: NDArray[Any] | slice) -> Log:
        """Return some rows of every column. The caller must set what belongs to episodes."""
        taken = {name: getattr(self, name) for name in ROW_FIELDS}
        return replace(
            self,
            **{name: column[rows] for name, column in taken.items() if column is not None},
            columns={name: c._replace(values=c.values[rows]) for name, c in self.columns.items()},
        )

    def map(self, function: Callable[[Log], Answer]) -> Iterator[Answer]:
        """Yield `function(self)`: a log in memory is a `PartitionedLog` of one piece."""
        yield function(self)

    def closing_rows(self) -> tuple[Counts, Counts]:
        """Return the `unfinished` rows that are whole decisions, and the episodes they close."""
        if (last := self.unfinished) is None:
            return np.empty(0, np.int64), np.empty(0, np.int64)
        _, rows, episodes = np.intersect1d(last.numbers, self.numbers, return_indices=True)
        is_whole = (last.action[rows] >= 0) & ~np.isnan(last.reward[rows])
        return rows[is_whole], episodes[is_whole]

    def closed_at(self, horizon: int) -> Log:
        """Return the log in which each `unfinished` `horizon`-th decision is an ending."""
        rows, episodes = self.closing_rows()
        at_horizon = self.lengths[episodes] == horizon - 1
        if (last := self.unfinished) is None or not at_horizon.any():
            return self
        rows, places = rows[at_horizon], self.offsets[episodes[at_horizon] + 1]
        closing = replace(last.take(rows), terminated=np.ones(len(rows), bool))
        grown = np.bincount(episodes[at_horizon] + 1, minlength=len(self.offsets)).cumsum()
        longer: dict[str, Any] = {
            name: np.insert(column, places, getattr(closing, name))
            for name in ROW_FIELDS
            if (column := getattr(self, name)) is not None
        }
        others = np.delete(np.arange(len(last)), rows)
        return replace(
            self,
            **longer,
            columns={
                name: c._replace(values=np.insert(c.values, places, closing.columns[name].values))
                for name, c in self.columns.items()
            },
            offsets=self.offsets + grown,
            unfinished=last.select(others) if len(others) else None,
        )

    def first_steps(self, horizon: int) -> Log:
        """Return each episode's first `horizon` decisions, of which the last is an ending."""
        log, lengths = self.closed_at(horizon), self.lengths
        if lengths.max() > horizon:
            offsets = np.append(0, np.minimum(log.lengths, horizon).cumsum())
            log = replace(log.take(log.steps < horizon), offsets=offsets)
        ended = log.terminated.copy()
        ended[log.offsets[1:][log.lengths == horizon] - 1] = True
        return replace(log, terminated=ended)

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each transition, in the user's labels."""
        episode, raw = self.episode, self.raw_state
        frame = table(
            {
                "episode": episode if self.episode_labels is None else self.episode_labels[episode],
                "step": self.steps,
            },
            {name: raw[name].cells() for name in raw} or self.state_labels.columns(self.state),
            self.action_labels.columns(self.action),
            {"cost" if self.objective.is_cost else "reward": self.objective.shown(self.reward)},
            {f"next_{name}": self.following(name).cells() for name in raw}
            or self.state_labels.columns(self.next_state, prefix="next_"),
            {"terminated": self.terminated, "truncated": self.truncated},
            {} if self.propensity is None else {"propensity": self.propensity},
        )
        if self.table_rows is not None:
            frame.attrs[IN_LOG_ORDER] = True
        return frame

    def _repr_html_(self) -> str:
        """Show the notes, so that no inference goes unseen, and then the first rows."""
        first = self.select(np.flatnonzero(self.offsets[:-1] < 10)).to_frame().head(10)
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        return f"<div><pre>{self!r}</pre><ul>{notes}</ul>{first.to_html(index=False)}</div>"

    def __repr__(self) -> str:
        raw = len(self.raw_state)
        states = counted(raw, "raw column") if raw else counted(self.n_states, "state")
        return (
            f"Log({counted(len(self), 'transition')}, {counted(self.n_episodes, 'episode')}, "
            f"{states}, {counted(self.n_actions, 'action')})"
        )


def _offsets(stops: Mask) -> Counts:
    """Return the episodes' bounds, given which rows but the last close an episode."""
    return np.flatnonzero(np.concatenate(([True], stops, [True])))


def _group(rows: dict[str, Any], cut: Mask, ids: NDArray[Any]) -> tuple[Counts, NDArray[Any]]:
    """Bring each episode's rows together, check its chain, and return the bounds and ids."""
    if ids.shape != cut.shape:
        raise InputError(f"episode must have shape {cut.shape}, got {ids.shape}")
    checks.require(ids == ids, "episode", ids, "is not an id; give every row one")
    offsets = _offsets(ids[1:] != ids[:-1])
    try:
        distinct, first, which = np.unique(ids[offsets[:-1]], True, True)
    except TypeError:
        raise InputError("episode ids must be all numbers or all text") from None
    order = None
    if len(distinct) < len(which):
        order = np.argsort(np.repeat(first[which], np.diff(offsets)), kind="stable")
        rows.update({name: column[order] for name, column in rows.items()})
        ids, cut = ids[order], cut[order]
        offsets = _offsets(ids[1:] != ids[:-1])

    inside = np.ones(len(ids), bool)
    inside[offsets[1:] - 1] = False
    goes_on = "is set, but the episode has later rows; give those an episode of their own"
    broken = "is not the state of the episode's next row; sort the rows or split the episode"
    for column, wrong, problem in (
        ("terminated", rows["terminated"][:-1], f"the flag {goes_on}"),
        ("truncated", cut[:-1], f"the flag {goes_on}"),
        ("next_state", rows["next_state"][:-1] != rows["state"][1:], f"broken chain: it {broken}"),
    ):
        if (faults := wrong & inside[:-1]).any():
            row = int(faults.argmax())
            raise RowError(column, row if order is None else order[row], problem)
    return offsets, ids[offsets[:-1]]


@kernel
def _first_states(state: Codes, offsets: Counts, n_states: int) -> Floats:
    tally = np.zeros(n_states)
    for episode in range(offsets.size - 1):
        tally[state[offsets[episode]]] += 1
    return tally


@vector_kernel
def _walk_back(
    reward: Floats, offsets: Counts, gamma: float, returns: Floats
) -> tuple[float, float, float]:
    """Return the least, mean and greatest return-to-go, and keep them all if `returns` has room.

    It takes two rows at a time, so that only every other return waits for the last.
    """
    low, high, whole = np.inf, -np.inf, 0.0
    for episode in range(offsets.size - 1):
        first, row, total = offsets[episode], offsets[episode + 1] - 1, 0.0
        if (row - first) % 2 == 0:
            total = reward[row]
            low, high, whole = min(low, total), max(high, total), whole + total
            if returns.size:
                returns[row] = total
            row -= 1
        while row > first:
            last, paid = reward[unsigned(row)], reward[unsigned(row - 1)]
            later, total = last + gamma * total, (paid + gamma * last) + gamma * gamma * total
            # Comparisons, since min and max spend time on NaN.
            least, most = (later if later < total else total), (later if later > total else total)
            low, high = (least if least < low else low), (most if most > high else high)
            whole += later + total
            if returns.size:
                returns[unsigned(row)], returns[unsigned(row - 1)] = later, total
            row -= 2
    return low, whole / reward.size, high


@lean_kernel
def _extremes(reward: Floats, terminated: Mask) -> tuple[float, float, float, float]:
    on_low = end_low = np.inf
    on_high = end_high = -np.inf
    for row in range(reward.size):
        paid = reward[row]
        if terminated[row]:
            end_low, end_high = min(end_low, paid), max(end_high, paid)
        elif not on_low <= paid <= on_high:
            on_low, on_high = min(on_low, paid), max(on_high, paid)
    return on_low, on_high, end_low, end_high
