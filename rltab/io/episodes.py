"""From ordered rows to transitions: where episodes stop, why, and in which state."""

import re
from dataclasses import dataclass, field, fields
from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Counts, Floats, Mask
from rltab.core.errors import InputError
from rltab.core.labels import Labels
from rltab.core.result import counted
from rltab.io.names import BEFORE, key
from rltab.io.options import Options, option
from rltab.io.ordering import Order
from rltab.io.table import Column

LEAST_BREAKS = 3  # fewer say nothing about whether the rows are in order


@dataclass
class Rows:
    """What the file says of each row. A flag that it has no column for is None."""

    state: Codes
    next_state: Codes | None
    reward: Floats
    bare: Mask  # the row has no action
    ended: Mask | None
    cut: Mask | None
    last: Mask = field(init=False)  # the row closes its episode
    # Where in the file each row, its action and its reward lie, once that is not plain.
    place: Counts | None = None
    action_place: Counts | None = None
    reward_place: Counts | None = None

    def places(self) -> Counts:
        return np.arange(len(self.state)) if self.place is None else self.place

    def keep(self, rows: Counts | Mask) -> None:
        self.place = self.places()
        for name in (entry.name for entry in fields(self)):
            if (array := getattr(self, name, None)) is not None:
                setattr(self, name, array[rows])

    def flagged(self) -> Mask:
        flagged = np.zeros(len(self.state), bool)
        for flag in (self.ended, self.cut):
            if flag is not None:
                flagged |= flag
        return flagged


class Transitions(NamedTuple):
    rows: Rows  # with `next_state` and `ended` filled in
    notes: list[str]
    kind: str  # "episodes", "one step" or "loose"


class Assembler:
    """Applies the rules in turn, and notes each inference."""

    def __init__(
        self, rows: Rows, columns: dict[str, Column], labels: Labels, options: Options
    ) -> None:
        self.rows, self.columns, self.labels, self.options = rows, columns, labels, options
        self.source = columns["action"].source
        self.notes: list[str] = []

    def assemble(self, order: Order) -> Transitions:
        rows, options = self.rows, self.options
        self.notes += order.notes
        if order.rows is not None:
            rows.keep(order.rows)
        self.bounded = order.last is not None
        rows.last = np.zeros(len(rows.state), bool) if order.last is None else order.last.copy()
        rows.last[-1] = True
        if self._is_one_step():
            return self._one_step()
        if not self.bounded:
            self._split_at_flags()
        self._undo_lag()
        has_arrivals = rows.next_state is not None
        if rows.next_state is None:
            if options.loose:
                raise self.source.error(f"loose transitions need {option('next_state')}")
            rows.next_state = np.roll(rows.state, -1)
            rows.next_state[rows.last] = -1
            self.notes.append("The next state is the state of the episode's next row.")
        self._fold_bare_rows(rows.next_state, has_arrivals)  # replaces the arrays
        loose = has_arrivals and self._follow_chain(rows.next_state)
        self._refuse_flags_inside()
        rows.ended = self._endings(rows.next_state)
        self._set_aside((rows.next_state < 0) & ~rows.ended)
        return Transitions(rows, self.notes, "loose" if loose else "episodes")

    def _error(self, role: str, row: int, problem: str) -> InputError:
        return self.columns[role].error(self.rows.places()[row], problem)

    def _is_one_step(self) -> bool:
        rows, options = self.rows, self.options
        if options.one_step is not None:
            return options.one_step
        if any(given is not None for given in (rows.next_state, rows.ended, rows.cut)):
            return False
        if self.bounded:
            return bool(rows.last.all())
        if rows.bare.any() or options.step or options.lagged or options.lagged_reward:
            return False
        if "propensity" in self.columns or "state" not in self.columns:
            return True
        raise self.source.error(
            "nothing says how the rows follow one another. If each row is a decision on its own, "
            f"say {option('one_step', True)}; if they are one long episode, "
            f"{option('one_step', False)}. Otherwise name a column with {option('episode')}, "
            f"{option('next_state')} or {option('terminated')}"
        )

    def _one_step(self) -> Transitions:
        rows = self.rows
        rows.last = rows.ended = np.ones(len(rows.state), bool)
        if rows.next_state is None:
            rows.next_state = np.full(len(rows.state), -1, np.int32)
        self.notes.append("Each row is taken as a whole episode of one step.")
        return Transitions(rows, self.notes, "one step")

    def _split_at_flags(self) -> None:
        if (flagged := self.rows.flagged()).any():
            self.rows.last |= flagged
            self.notes.append("An episode stops at each flag.")

    def _undo_lag(self) -> None:
        """Move an action or reward that is logged on arrival back to the row it came from."""
        rows, lagged = self.rows, self._is_lagged()
        if not (lagged or self.options.lagged_reward):
            return
        if lagged and not self.bounded:
            rows.last[:-1] |= rows.bare[1:]
        rows.reward_place = np.roll(rows.places(), -1)
        if lagged:
            rows.action_place, rows.bare = rows.reward_place, rows.last.copy()
        rows.reward = np.where(rows.last | rows.bare, np.nan, np.roll(rows.reward, -1))
        what = "action and reward are" if lagged else "reward is"
        self.notes.append(
            f"A row's {what} taken to belong to the move into it, so an episode's first row "
            "gives no reward."
        )

    def _is_lagged(self) -> bool:
        rows, options = self.rows, self.options
        if rows.next_state is not None and (options.lagged or options.lagged_reward):
            raise self.source.error(
                f"a lagged log takes its next state from the next row; add "
                f"{option('next_state', '')}"
            )
        if options.lagged is not None or options.lagged_reward or rows.next_state is not None:
            return bool(options.lagged)
        first, name = np.roll(rows.last, 1), self.columns["action"].name
        by_name = re.match(f"{BEFORE}.", key(name))
        if not by_name and not (rows.bare[first].all() and not rows.bare[-1]):
            return False
        if (paid := first & (np.nan_to_num(rows.reward) != 0)).any():
            raise self._error(
                "reward",
                int(paid.argmax()),
                f"{name!r} seems to be the action that led into its row, yet an episode's first "
                f"row has a reward. Say {option('lagged', True)} to leave that reward out, or "
                f"{option('lagged', False)} if the action was taken in the row's own state",
            )
        return True

    def _fold_bare_rows(self, arrival: Codes, has_arrivals: bool) -> None:
        """A row with only a state tells where, and perhaps how, the row before it ended."""
        rows = self.rows
        if not rows.bare.any():
            return
        if (paid := rows.bare & (np.nan_to_num(rows.reward) != 0)).any():
            raise self._error(
                "action",
                int(paid.argmax()),
                "the action is empty, but the row has a reward. Fill it in, or say "
                f"{option('lagged_reward', True)} if rewards are logged on arrival",
            )
        if self.bounded:
            follows = ~np.roll(rows.last, 1)
            stray = rows.bare & ~rows.last
        else:
            follows = ~np.roll(rows.bare, 1) & (np.arange(len(arrival)) > 0)
            follows &= rows.action_place is None or ~np.roll(rows.last, 1)
            stray = rows.bare & (arrival >= 0) & has_arrivals
        if stray.any():
            problem = "the action is empty, though its episode goes on; fill it in"
            raise self._error("action", int(stray.argmax()), problem)
        final = np.flatnonzero(rows.bare & follows)
        if has_arrivals:
            self._refuse_breaks(final[(arrival[final - 1] != rows.state[final])] - 1, arrival)
        arrival[final - 1], rows.last[final - 1] = rows.state[final], True
        for flag in (rows.ended, rows.cut):
            if flag is not None:
                flag[final - 1] |= flag[final]
        self.notes.append(f"{counted(len(final), 'row')} gave only an episode's final state.")
        if alone := np.count_nonzero(rows.bare) - len(final):
            self.notes.append(f"Set aside {counted(alone, 'episode')} of one state and no move.")
        self._drop(rows.bare)

    def _follow_chain(self, arrival: Codes) -> bool:
        """Check that each row starts where the last arrived. Return whether they are loose."""
        rows, options = self.rows, self.options
        if not options.loose:
            breaks = np.flatnonzero((arrival[:-1] != rows.state[1:]) & ~rows.last[:-1])
            if self.bounded:
                self._refuse_breaks(breaks, arrival)
            if not len(breaks):
                return False
            if options.loose is False or not self._is_shuffled(breaks, arrival):
                rows.last[breaks] = True
                self.notes.append(
                    "An episode starts wherever a row's state is not the last row's next state "
                    f"({counted(len(breaks), 'place')})."
                )
                return False
            if options.start is None:
                raise self._error(
                    "next_state",
                    breaks[0],
                    f"broken chain: here and in {counted(len(breaks) - 1, 'other place')} the "
                    "next row starts somewhere else, so the rows may be out of order. Name "
                    f"{option('episode')} and {option('step')} if there are such columns. For "
                    f"loose transitions, give the state that episodes begin in with "
                    f"{option('start')}, or say {option('loose', True)} to begin anywhere in the "
                    f"log. If each break does start an episode, say {option('loose', False)}",
                )
        rows.last[:] = True
        self.notes.append("Rows are loose transitions, so the log shows no episode's return.")
        return True

    def _is_shuffled(self, breaks: Counts, arrival: Codes) -> bool:
        """Do rows follow on hardly more often than they would in a random order?"""
        rows, size = self.rows, len(self.labels)
        if rows.ended is not None and rows.cut is not None:
            return True  # every stop should have had a flag
        share = np.append(np.bincount(rows.state, minlength=size) / len(arrival), 0)
        surprises = np.count_nonzero(share[arrival[breaks]])  # a dead end is no surprise
        if surprises < LEAST_BREAKS:
            return False
        chance = share[arrival[~rows.last]]
        return bool(surprises > 0.55 * (1 - chance[chance > 0]).sum())

    def _refuse_breaks(self, breaks: Counts, arrival: Codes) -> None:
        if not len(breaks):
            return
        rows, row = self.rows, breaks[0]
        given = repr(self.labels[arrival[row]]) if arrival[row] >= 0 else "empty"
        raise self._error(
            "next_state",
            row,
            f"broken chain: the next state is {given}, but the episode goes on in row "
            f"{self.source.row_number(rows.places()[row + 1])} from "
            f"{self.labels[rows.state[row + 1]]!r}. Correct it, order the rows with "
            f"{option('step')}, or take them as loose transitions with {option('loose', True)}",
        )

    def _refuse_flags_inside(self) -> None:
        rows = self.rows
        for role, flag in (("terminated", rows.ended), ("truncated", rows.cut)):
            if flag is not None and (inside := flag & ~rows.last).any():
                raise self._error(
                    role if role in self.columns else "done",
                    int(inside.argmax()),
                    f"the flag is set, but the episode has later rows. Order them with "
                    f"{option('step')}, or say {option('episode', '')} to split at the flags",
                )

    def _endings(self, arrival: Codes) -> Mask:
        """Return the rows that end their episode, as opposed to cutting it off."""
        rows, ends = self.rows, self.options.ends
        ended = np.zeros(len(arrival), bool) if rows.ended is None else rows.ended
        stops = np.flatnonzero(rows.last & ~rows.flagged())
        if not len(stops):
            return ended
        why = ""
        if ends is not None or rows.ended is not None:
            ended[stops] = ends == "terminated"
        elif rows.cut is not None and self.bounded:
            ended[stops], why = True, ", since cut-offs have a flag"
        elif (arrival[stops] < 0).all() and "next_state" not in self.columns:
            self._refuse_unexplained_stops(stops)
        else:
            ended[stops], why = self._dead_ends(stops, arrival[stops])
        count = np.count_nonzero(ended[stops])
        for number, reading in ((count, f"ended{why}"), (len(stops) - count, "cut off")):
            if number:
                self.notes.append(f"With no flag, {counted(number, 'episode')} taken as {reading}.")
        return ended

    def _dead_ends(self, stops: Counts, arrived: Codes) -> tuple[Mask, str]:
        acted_in = np.zeros(len(self.labels) + 1, bool)  # the last entry is for no state
        acted_in[self.rows.state] = True
        dead = ~acted_in[arrived]
        if "next_state" not in self.columns:
            dead &= arrived >= 0
        lengths = np.diff(stops, prepend=-1)
        if len(stops) > 1 and lengths.min() == lengths.max() > 1 and dead.mean() < 0.5:
            dead &= arrived < 0  # a time limit, which happened to fall in a few rare states
        states = np.unique(arrived[dead & (arrived >= 0)])
        if not len(states):
            return dead, ", having no next state"
        names = ", ".join(repr(self.labels[state]) for state in states[:4])
        more = f" and {len(states) - 4:,} more" if len(states) > 4 else ""
        return dead, f" in a terminal state, one that is never left: {names}{more}"

    def _refuse_unexplained_stops(self, stops: Counts) -> None:
        """Episodes of one length ran into a limit, unless their last rewards stand out."""
        rows, lengths = self.rows, np.diff(stops, prepend=-1)
        earlier, final = rows.reward[~rows.last], rows.reward[stops]
        unpaid = np.isnan(final).all()
        pays_at_end = len(earlier) and np.ptp(earlier) == 0 and (final != earlier[0]).any()
        if unpaid or rows.cut is not None or (np.ptp(lengths) == 0 and not pays_at_end):
            return
        raise self._error(
            "reward",
            stops[0],
            "an episode stops here, and nothing says whether it ended or was cut off. Name the "
            f"flag with {option('terminated')}, or say {option('ends', 'terminated')} to count "
            f"each last row as an ending, or {option('ends', 'truncated')} to set it aside for "
            "want of a next state",
        )

    def _set_aside(self, unfinished: Mask) -> None:
        if count := np.count_nonzero(unfinished):
            self.notes.append(
                f"Set aside {counted(count, 'row')} after which an episode was cut off with no "
                "next state."
            )
            self.rows.last[:-1] |= unfinished[1:]
            self._drop(unfinished)

    def _drop(self, unwanted: Mask) -> None:
        if unwanted.all():
            raise self.source.error(
                "no row has an action and either a next state or an ending, so the log is empty. "
                f"If each row is a decision on its own, say {option('one_step', True)}"
            )
        self.rows.keep(~unwanted)
