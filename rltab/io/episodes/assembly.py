"""From ordered rows to transitions: where episodes stop, and in which state."""

from typing import Literal

import numpy as np

from rltab.core.arrays import Codes
from rltab.core.errors import InputError
from rltab.core.labels import GAP
from rltab.io.episodes.chains import follow_chain, refuse_breaks
from rltab.io.episodes.endings import endings, refuse_flags_inside, set_aside
from rltab.io.episodes.ordering import Order
from rltab.io.episodes.rows import Assembly, Transitions
from rltab.io.formats.table import Source
from rltab.io.schema.names import sounds_earlier
from rltab.io.schema.options import FILL_OR_DROP, NO_ACTION, option


def assemble(work: Assembly, order: Order, *, overlaps: bool = False) -> Transitions:
    """Turn coded rows into transitions, grouped into episodes. There may be none left.

    `overlaps` is for a block of a long episode. Its last row is the next block's first, and is
    there only to show what follows.
    """
    rows, size = work.rows, len(work.rows.state)
    work.notes.update(order.notes)
    if order.rows is not None:
        rows.keep(order.rows)
    work.bounded = order.last is not None
    rows.last = np.zeros(size, bool) if order.last is None else order.last.copy()
    rows.last[-1] = True
    if _is_one_step(work):
        return _one_step(work)
    if not work.bounded:
        _split_at_flags(work)
    _undo_lag(work)
    _mark_incomplete(work)
    has_arrivals = rows.next_state is not None
    if rows.next_state is None:
        rows.next_state = rows.following_states()
        rows.next_place = np.roll(rows.places(), -1) if work.roles.is_raw else None
        work.notes.add("The next state is the state of the episode's next row.")
    else:
        _arrive_in_gaps(work, rows.next_state)
    _fold_final_states(work, rows.next_state, has_arrivals)  # replaces the arrays
    loose = has_arrivals and len(rows.state) > 0 and follow_chain(work, rows.next_state)
    refuse_flags_inside(work)
    goes_on = overlaps and _drop_overlap(work, size - 1)
    rows.terminated = endings(work, rows.next_state, loose=loose)
    unfinished = set_aside(work, (rows.next_state < 0) & ~rows.terminated)
    rows.last[-1:] = True
    kind: Literal["loose", "episodes"] = "loose" if loose else "episodes"
    return Transitions(rows, unfinished, kind, work.cutoffs_marked, goes_on, work.notes)


def _drop_overlap(work: Assembly, place: int) -> bool:
    """Take out the row at `place`, which must come last. Does it continue an episode?"""
    rows = work.rows
    if rows.places()[-1] != place or (rows.incomplete is not None and rows.incomplete.any()):
        raise work.origin.error(
            "action",
            place,
            "an episode that is too long for one piece must be in order, with no gaps; sort the "
            f"log, or read it into memory with {option('partitioned', False)}",
        )
    rows.keep(slice(-1))
    return not rows.last[-1]


def _is_one_step(work: Assembly) -> bool:
    rows, options = work.rows, work.options
    if options.one_step is not None:
        return options.one_step
    if any(given is not None for given in (rows.next_state, rows.terminated, rows.truncated)):
        return False
    if work.bounded:
        return bool(rows.last.all())
    has_final_states = rows.no_action.any() and not options.missing
    if has_final_states or options.step or options.lagged or options.lagged_reward:
        return False
    if options.propensity or "propensity" in work.roles or "state" not in work.roles:
        return True
    raise unlinked(work.roles.source)


def unlinked(source: Source) -> InputError:
    return source.error(
        "nothing says how the rows follow one another. If each row is a decision on its own, "
        f"say {option('one_step', True)}; if they are one long episode, "
        f"{option('one_step', False)}. Otherwise name a column with {option('episode')}, "
        f"{option('next_state')} or {option('terminated')}"
    )


def _one_step(work: Assembly) -> Transitions:
    rows = work.rows
    rows.last = rows.terminated = np.ones(len(rows.state), bool)
    if rows.next_state is None:
        rows.next_state = np.full(len(rows.state), -1, np.int32)
    work.notes.add("Each row is taken as a whole episode of one step.")
    _mark_incomplete(work, one_step=True)
    unfinished = set_aside(work, np.zeros(len(rows.state), bool))
    return Transitions(rows, unfinished, "one step", True, False, work.notes)


def _mark_incomplete(work: Assembly, *, one_step: bool = False) -> None:
    """With missing="drop", find the decisions that lack an action or a reward."""
    rows = work.rows
    if not work.options.missing:
        return
    # An unpaid row with no action is otherwise a final state, if an episode can stop there.
    is_decision = ~rows.no_action | (np.nan_to_num(rows.reward) != 0) | one_step
    if work.bounded or rows.terminated is not None:
        is_decision |= ~rows.last & (work.bounded | ~rows.first)
    rows.incomplete = is_decision & (rows.no_action | np.isnan(rows.reward))
    rows.no_action = ~is_decision


def _arrive_in_gaps(work: Assembly, arrival: Codes) -> None:
    """An empty next state is none, unless the episode goes on in a row with an empty state."""
    rows, names = work.rows, work.labels.names
    if arrival.min() >= 0:
        return
    if rows.terminated is None and arrival.max() < 0:
        problem = f"the column is empty; to use the next row, say {option('next_state', '')}"
        raise work.error("next_state", 0, problem)
    if work.roles.is_raw:  # a row of nothing but gaps shows no break
        goes_on = (arrival < 0) & ~rows.last & work.bounded
        arrival[goes_on] = rows.following_states()[goes_on]
    elif (
        not work.options.loose
        and (gap := work.labels.find(GAP if len(names) == 1 else (GAP,) * len(names))) >= 0
    ):
        arrival[(arrival < 0) & (rows.following_states() == gap)] = gap


def _split_at_flags(work: Assembly) -> None:
    if (flagged := work.rows.flagged()).any():
        work.rows.last |= flagged
        work.notes.add("An episode stops at each flag.")


def _undo_lag(work: Assembly) -> None:
    """Move an action or reward that is logged on arrival back to the row it came from."""
    rows, lagged = work.rows, _is_lagged(work)
    if not (lagged or work.options.lagged_reward):
        return
    if lagged and not work.bounded:
        rows.last[:-1] |= rows.no_action[1:]
    rows.reward_place = np.roll(rows.places(), -1)
    if lagged:
        rows.action_place = rows.reward_place
        lacking = np.roll(rows.no_action, -1) & bool(work.options.missing)
        rows.no_action = rows.last | lacking
    rows.reward = np.where(rows.last | rows.no_action, np.nan, np.roll(rows.reward, -1))
    what = "action and reward are" if lagged else "reward is"
    work.notes.add(
        f"A row's {what} taken to belong to the move into it, so an episode's first row "
        "gives no reward."
    )


def _is_lagged(work: Assembly) -> bool:
    rows, options = work.rows, work.options
    if rows.next_state is not None and (options.lagged or options.lagged_reward):
        raise work.roles.source.error(
            f"a lagged log takes its next state from the next row; add {option('next_state', '')}"
        )
    if options.lagged is not None or options.lagged_reward or rows.next_state is not None:
        return bool(options.lagged)
    first, name = rows.first, work.roles.names("action")[0]
    if not sounds_earlier(name) and not (rows.no_action[first].all() and not rows.no_action[-1]):
        return False
    if (paid := first & (np.nan_to_num(rows.reward) != 0)).any():
        raise work.error(
            "reward",
            int(paid.argmax()),
            f"{name!r} seems to be the action that led into its row, yet an episode's first "
            f"row has a reward. Say {option('lagged', True)} to leave that reward out, or "
            f"{option('lagged', False)} if the action was taken in the row's own state",
        )
    return True


def _fold_final_states(work: Assembly, arrival: Codes, has_arrivals: bool) -> None:
    """A row with only a state tells where, and perhaps how, the row before it ended."""
    rows = work.rows
    if not rows.no_action.any():
        return
    if (paid := rows.no_action & (np.nan_to_num(rows.reward) != 0)).any():
        raise work.error(
            "action",
            int(paid.argmax()),
            f"the action is empty, but the row has a reward; {NO_ACTION}. If rewards are "
            f"logged on arrival, say {option('lagged_reward', True)}",
        )
    if work.bounded:
        follows = ~rows.first
        stray = rows.no_action & ~rows.last
    else:
        follows = ~np.roll(rows.no_action, 1) & (np.arange(len(arrival)) > 0)
        follows &= rows.action_place is None or ~rows.first
        stray = rows.no_action & (arrival >= 0) & has_arrivals
    if stray.any():
        problem = f"the action is empty, though its episode goes on; {FILL_OR_DROP}"
        raise work.error("action", int(stray.argmax()), problem)
    final = np.flatnonzero(rows.no_action & follows)
    if has_arrivals:
        refuse_breaks(work, final[(arrival[final - 1] != rows.state[final])] - 1, arrival)
    arrival[final - 1], rows.last[final - 1] = rows.state[final], True
    for flag in (rows.terminated, rows.truncated):
        if flag is not None:
            flag[final - 1] |= flag[final]
    work.notes.count("{} gave only an episode's final state.", len(final), "row")
    alone = np.count_nonzero(rows.no_action) - len(final)
    work.notes.count("Set aside {} of one state and no move.", alone, "episode")
    rows.keep(~rows.no_action)
