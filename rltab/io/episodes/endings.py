"""Whether an episode that stops has ended, or was cut off."""

from copy import copy

import numpy as np

from rltab.core.arrays import Codes, Counts, Mask
from rltab.core.result import counted
from rltab.io.episodes.draft import Draft, Rows
from rltab.io.schema.options import option
from rltab.io.schema.unused_columns import likely_flag


def refuse_flags_inside(draft: Draft) -> None:
    rows = draft.rows
    for role, flag in (("terminated", rows.ended), ("truncated", rows.cut)):
        if flag is not None and (inside := flag & ~rows.last).any():
            raise draft.error(
                role if role in draft.columns else "done",
                int(inside.argmax()),
                f"the flag is set, but the episode has later rows. Order them with "
                f"{option('step')}, or say {option('episode', '')} to split at the flags",
            )


def endings(draft: Draft, arrival: Codes, *, loose: bool) -> Mask:
    """Return the rows that end their episode, as opposed to cutting it off."""
    rows, ends = draft.rows, draft.options.ends
    ended = np.zeros(len(arrival), bool) if rows.ended is None else rows.ended
    stops = np.flatnonzero(rows.last & ~rows.flagged())
    if not len(stops):
        return ended
    why = ""
    if ends is not None or rows.ended is not None:
        ended[stops] = ends == "terminated"
    elif rows.cut is not None and draft.bounded:
        ended[stops], why = True, ", since cut-offs have a flag"
    elif (arrival[stops] < 0).all() and "next_state" not in draft.columns:
        _refuse_unexplained_stops(draft, stops)
    else:
        ended[stops], why = _dead_ends(draft, stops, arrival[stops])
    count = np.count_nonzero(ended[stops])
    cut_off = "cut off"
    if count < len(stops) and ends is None and not loose:
        draft.cutoffs_marked, cut_off = False, "cut off, and valued over the logged length"
    for number, reading in ((count, f"ended{why}"), (len(stops) - count, cut_off)):
        if number:
            draft.notes.append(f"With no flag, {counted(number, 'episode')} taken as {reading}.")
    return ended


def _dead_ends(draft: Draft, stops: Counts, arrived: Codes) -> tuple[Mask, str]:
    acted_in = np.zeros(len(draft.labels) + 1, bool)  # the last entry is for no state
    acted_in[draft.rows.state] = True
    dead = ~acted_in[arrived]
    if "next_state" not in draft.columns:
        dead &= arrived >= 0
    lengths = np.diff(stops, prepend=-1)
    if len(stops) > 1 and lengths.min() == lengths.max() > 1 and dead.mean() < 0.5:
        dead &= arrived < 0  # a time limit, which happened to fall in a few rare states
    states = np.unique(arrived[dead & (arrived >= 0)])
    if not len(states):
        return dead, ", having no next state"
    names = ", ".join(repr(draft.labels[state]) for state in states[:4])
    more = f" and {len(states) - 4:,} more" if len(states) > 4 else ""
    return dead, f" in a terminal state, one that is never left: {names}{more}"


def _refuse_unexplained_stops(draft: Draft, stops: Counts) -> None:
    """Episodes of one length ran into a limit, unless their last rewards stand out."""
    rows, lengths = draft.rows, np.diff(stops, prepend=-1)
    earlier, final = rows.reward[~rows.last], rows.reward[stops]
    unpaid = np.isnan(final).all()
    pays_at_end = (
        draft.options.one_step is None
        and len(earlier)
        and np.ptp(earlier) == 0
        and (final != earlier[0]).any()
    )
    if unpaid or rows.cut is not None or (np.ptp(lengths) == 0 and not pays_at_end):
        return
    flag = likely_flag(draft)
    hint = f"If {flag!r} marks the endings, say {option('terminated', flag)}; if not,"
    raise draft.source.error(
        f"an episode stops at row {draft.source.row_number(rows.places()[stops[0]])}, and nothing "
        "says whether it ended or was cut off. "
        + (hint if flag else f"Name the flag with {option('terminated')}, or")
        + f" say {option('ends', 'terminated')} to count each last row as an ending, or "
        f"{option('ends', 'truncated')} to set it aside for want of a next state"
    )


def set_aside(draft: Draft, unfinished: Mask) -> Rows | None:
    """Take out the decisions after which nothing is known, and return them."""
    if not (count := np.count_nonzero(unfinished)):
        return None
    draft.notes.append(
        f"Set aside {counted(count, 'row')} after which an episode was cut off with no next state."
    )
    rows = draft.rows
    rows.episode = np.cumsum(rows.last) - rows.last
    aside = copy(rows)
    aside.keep(np.flatnonzero(unfinished))
    rows.last[:-1] |= unfinished[1:]
    draft.drop(unfinished)
    return aside
