"""Whether each row starts in the state that the row before it arrived in."""

import numpy as np

from rltab.core.arrays import Codes, Counts
from rltab.core.result import counted
from rltab.io.episodes.draft import Draft
from rltab.io.schema.options import option

ROWS_TO_JUDGE = 1_000_000
LEAST_BREAKS = 3  # fewer say nothing about whether the rows are in order
# Of the breaks that a random order would give. Episodes cut off after two steps give a half.
SHUFFLED_SHARE = 0.55


def follow_chain(draft: Draft, arrival: Codes) -> bool:
    """Check that each row starts where the last arrived. Return whether they are loose."""
    rows, options = draft.rows, draft.options
    if not options.loose:
        breaks = rows.breaks(arrival)
        if draft.bounded:
            refuse_breaks(draft, breaks, arrival)
        if not len(breaks):
            return False
        if options.loose is False or not _is_shuffled(draft, breaks, arrival):
            rows.last[breaks] = True
            draft.notes.append(
                "An episode starts wherever a row's state is not the last row's next state "
                f"({counted(len(breaks), 'place')})."
            )
            return False
        if options.start is None:
            raise draft.error(
                "next_state",
                breaks[0],
                f"broken chain: in {counted(len(breaks), 'place')}, from here on, the "
                "next row starts somewhere else, so the rows may be out of order. Name "
                f"{option('episode')} and {option('step')} if there are such columns. For "
                f"loose transitions, give the state that episodes begin in with "
                f"{option('start')}, or say {option('loose', True)} to begin anywhere in the "
                f"log. If each break does start an episode, say {option('loose', False)}",
            )
    rows.last[:] = True
    draft.notes.append("Rows are loose transitions, so the log shows no episode's return.")
    return True


def _is_shuffled(draft: Draft, breaks: Counts, arrival: Codes) -> bool:
    """Do rows follow on hardly more often than they would in a random order?"""
    if draft.rows.ended is not None and draft.rows.cut is not None:
        return True  # every stop should have had a flag
    head = slice(ROWS_TO_JUDGE)
    state, last, arrival = draft.rows.state[head], draft.rows.last[head], arrival[head]
    share = np.append(np.bincount(state, minlength=len(draft.labels)) / len(state), 0)
    surprises = np.count_nonzero(share[arrival[breaks[breaks < len(state)]]])  # not dead ends
    if surprises < LEAST_BREAKS:
        return False
    if 1 < np.count_nonzero(state[1:] != state[:-1]) + 1 == np.count_nonzero(share):
        return True  # sorted by state, so a row that stays put only seems to follow on
    chance = share[arrival[~last]]
    return bool(surprises > SHUFFLED_SHARE * (1 - chance[chance > 0]).sum())


def refuse_breaks(draft: Draft, breaks: Counts, arrival: Codes) -> None:
    if not len(breaks):
        return
    rows, row = draft.rows, breaks[0]
    given = repr(draft.labels[arrival[row]]) if arrival[row] >= 0 else "empty"
    raise draft.error(
        "next_state",
        row,
        f"broken chain: the next state is {given}, but the episode goes on in row "
        f"{draft.source.row_number(rows.places()[row + 1])} from "
        f"{draft.labels[rows.state[row + 1]]!r}. Correct it, order the rows with "
        f"{option('step')}, or take them as loose transitions with {option('loose', True)}",
    )
