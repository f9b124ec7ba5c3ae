"""Whether each row starts in the state that the row before it arrived in."""

import numpy as np

from rltab.core.arrays import Codes, Counts
from rltab.core.result import counted
from rltab.io.episodes.rows import Assembly
from rltab.io.schema.options import option

ROWS_TO_JUDGE = 1_000_000
LEAST_BREAKS = 3  # fewer say nothing about whether the rows are in order
# Of the breaks that a random order would give. Episodes cut off after two steps give a half.
SHUFFLED_SHARE = 0.55


def follow_chain(work: Assembly, arrival: Codes) -> bool:
    """Check that each row starts where the last arrived. Return whether they are loose."""
    rows, options = work.rows, work.options
    if not options.loose:
        breaks = rows.breaks(arrival)
        if work.bounded:
            refuse_breaks(work, breaks, arrival)
        if not len(breaks):
            return False
        if options.loose is False or not _is_shuffled(work, breaks, arrival):
            rows.last[breaks] = True
            note = "An episode starts wherever a row's state is not the last row's next state ({})."
            work.notes.count(note, len(breaks), "place")
            return False
        if options.start is None:
            raise work.error(
                "next_state",
                breaks[0],
                f"broken chain: in {counted(len(breaks), 'place')}, from here on, the "
                "next row starts somewhere else, so the rows may be out of order. Name "
                f"{option('episode')} and {option('step')} if there are such columns. For "
                f"loose transitions, give the state that episodes begin in with "
                f"{option('start')}, or say {option('loose', True)} to begin anywhere in the "
                f"log. If each break does start an episode, say {option('loose', False)}"
                + _if_guessed(work),
            )
    rows.last[:] = True
    work.notes.add("Rows are loose transitions, so the log shows no episode's return.")
    return True


def _is_shuffled(work: Assembly, breaks: Counts, arrival: Codes) -> bool:
    """Do rows follow on hardly more often than they would in a random order?"""
    if work.rows.terminated is not None and work.rows.truncated is not None:
        return True  # every stop should have had a flag
    head = slice(ROWS_TO_JUDGE)
    state, last, arrival = work.rows.state[head], work.rows.last[head], arrival[head]
    share = np.append(np.bincount(state, minlength=len(work.labels)) / len(state), 0)
    surprises = np.count_nonzero(share[arrival[breaks[breaks < len(state)]]])  # not dead ends
    if surprises < LEAST_BREAKS:
        return False
    if 1 < np.count_nonzero(state[1:] != state[:-1]) + 1 == np.count_nonzero(share):
        return True  # sorted by state, so a row that stays put only seems to follow on
    chance = share[arrival[~last]]
    return bool(surprises > SHUFFLED_SHARE * (1 - chance[chance > 0]).sum())


def refuse_breaks(work: Assembly, breaks: Counts, arrival: Codes) -> None:
    """Name the first row whose episode goes on from a state that it did not arrive in."""
    if not len(breaks):
        return
    rows, row = work.rows, breaks[0]
    given = repr(work.labels[arrival[row]]) if arrival[row] >= 0 else "empty"
    found = repr(work.labels[rows.state[row + 1]])
    if work.roles.is_raw:
        given, found = "given" if arrival[row] >= 0 else "empty", "other values"
    raise work.error(
        "next_state",
        row,
        f"broken chain: the next state is {given}, but the episode goes on in row "
        f"{work.row_number(row + 1)} from {found}. Correct it, order the rows with "
        f"{option('step')}, or take them as loose transitions with {option('loose', True)}"
        + _if_guessed(work),
    )


def _if_guessed(work: Assembly) -> str:
    if "next_state" not in work.roles.guessed:
        return ""
    name = work.roles.names("next_state")[0]
    return f". If {name!r} is not the state arrived in, say {option('next_state', '')}"
