"""Whether an episode that stops has ended, or was cut off."""

from copy import copy

import numpy as np

from rltab.core.arrays import Codes, Counts, Mask
from rltab.io.episodes.rows import Assembly, Rows
from rltab.io.schema.options import option
from rltab.io.schema.unused_columns import likely_flag


def refuse_flags_inside(work: Assembly) -> None:
    """Name the first row that has a flag but does not close its episode."""
    rows = work.rows
    for role, flag in (("terminated", rows.terminated), ("truncated", rows.truncated)):
        if flag is not None and (inside := flag & ~rows.last).any():
            raise work.error(
                role if role in work.roles else "done",
                int(inside.argmax()),
                f"the flag is set, but the episode has later rows. Order them with "
                f"{option('step')}, or say {option('episode', '')} to split at the flags",
            )


def endings(work: Assembly, arrival: Codes, *, loose: bool) -> Mask:
    """Return the rows that end their episode, as opposed to cutting it off."""
    rows, ends = work.rows, work.options.ends
    ended = np.zeros(len(arrival), bool) if rows.terminated is None else rows.terminated
    stops = np.flatnonzero(rows.last & ~rows.flagged())
    if not len(stops):
        return ended
    why = ""
    if ends is not None or rows.terminated is not None:
        ended[stops] = ends == "terminated"
    elif rows.truncated is not None and work.bounded:
        ended[stops], why = True, ", since cut-offs have a flag"
    elif (arrival[stops] < 0).all() and "next_state" not in work.roles:
        _refuse_unexplained_stops(work, stops)
    else:
        ended[stops], why = _dead_ends(work, stops, arrival[stops])
    count = np.count_nonzero(ended[stops])
    cut_off = "cut off"
    if count < len(stops) and ends is None and not loose:
        work.cutoffs_marked, cut_off = False, "cut off, and valued over the logged length"
    for number, reading in ((count, f"ended{why}"), (len(stops) - count, cut_off)):
        work.notes.count(f"With no flag, {{}} taken as {reading}.", number, "episode")
    return ended


def _dead_ends(work: Assembly, stops: Counts, arrived: Codes) -> tuple[Mask, str]:
    acted_in = np.zeros(len(work.labels) + 1, bool)  # the last entry is for no state
    acted_in[work.rows.state] = True
    dead = arrived < 0 if work.roles.is_raw else ~acted_in[arrived]  # no raw state comes again
    if "next_state" not in work.roles:
        dead &= arrived >= 0
    lengths = np.diff(stops, prepend=-1)
    if len(stops) > 1 and lengths.min() == lengths.max() > 1 and dead.mean() < 0.5:
        dead &= arrived < 0  # a time limit, which happened to fall in a few rare states
    states = np.unique(arrived[dead & (arrived >= 0)])
    if not len(states):
        return dead, ", having no next state"
    names = ", ".join(repr(work.labels[state]) for state in states[:4])
    more = f" and {len(states) - 4:,} more" if len(states) > 4 else ""
    return dead, f" in a terminal state, one that is never left: {names}{more}"


def _refuse_unexplained_stops(work: Assembly, stops: Counts) -> None:
    """Episodes of one length ran into a limit, unless their last rewards stand out."""
    rows, lengths = work.rows, np.diff(stops, prepend=-1)
    earlier, final = rows.reward[~rows.last], rows.reward[stops]
    unpaid = np.isnan(final).all()
    pays_at_end = (
        work.options.one_step is None
        and len(earlier)
        and np.ptp(earlier) == 0
        and (final != earlier[0]).any()
    )
    if unpaid or rows.truncated is not None or (np.ptp(lengths) == 0 and not pays_at_end):
        return
    flag = likely_flag(work.roles, rows)
    hint = f"If {flag!r} marks the endings, say {option('terminated', flag)}; if not,"
    raise work.roles.source.error(
        f"an episode stops at row {work.row_number(stops[0])}, and nothing "
        "says whether it ended or was cut off. "
        + (hint if flag else f"Name the flag with {option('terminated')}, or")
        + f" say {option('ends', 'terminated')} to count each last row as an ending, or "
        f"{option('ends', 'truncated')} to set it aside for want of a next state"
    )


def set_aside(work: Assembly, unfinished: Mask) -> Rows | None:
    """Take out the decisions after which nothing is known, and return them.

    They are the `unfinished` rows, and the first incomplete row of an episode, which cuts it off.
    """
    rows, notes = work.rows, work.notes
    incomplete = np.zeros(len(unfinished), bool) if rows.incomplete is None else rows.incomplete
    if not (unfinished.any() or incomplete.any()):
        return None
    rows.episode = np.cumsum(rows.last) - rows.last
    later = np.zeros(len(unfinished), bool)
    if incomplete.any():
        before = np.cumsum(incomplete) - incomplete
        later = before > before[rows.first][rows.episode]
    closing = (unfinished | incomplete) & ~later
    notes.count(
        "Set aside {} after which an episode was cut off with no next state. At a horizon, their "
        "rewards still count.", np.count_nonzero(closing & ~incomplete), "row",
    )  # fmt: skip
    for reason, marked in (
        ("with no action or no reward", closing & incomplete),
        ("of episodes that were cut off at such a row", later),
    ):
        notes.count(f"Set aside {{}} {reason}.", np.count_nonzero(marked), "row")
    aside = copy(rows)
    aside.keep(np.flatnonzero(closing))
    aside.last, aside.terminated = np.ones(len(aside.last), bool), np.zeros(len(aside.last), bool)
    aside.next_state = np.full(len(aside.last), -1, np.int32)
    rows.last[:-1] |= closing[1:]
    rows.keep(~(closing | later))
    return aside
