"""From ordered rows to transitions: where episodes stop, and in which state."""

import numpy as np

from rltab.core.arrays import Codes
from rltab.core.errors import InputError
from rltab.core.result import counted
from rltab.io.episodes.chains import follow_chain, refuse_breaks
from rltab.io.episodes.draft import Draft, Transitions
from rltab.io.episodes.endings import endings, refuse_flags_inside, set_aside
from rltab.io.episodes.ordering import Order
from rltab.io.formats.table import Source
from rltab.io.schema.options import option
from rltab.io.schema.roles import sounds_earlier


def assemble(draft: Draft, order: Order) -> Transitions:
    rows = draft.rows
    draft.notes += order.notes
    if order.rows is not None:
        rows.keep(order.rows)
    draft.bounded = order.last is not None
    rows.last = np.zeros(len(rows.state), bool) if order.last is None else order.last.copy()
    rows.last[-1] = True
    if _is_one_step(draft):
        return _one_step(draft)
    if not draft.bounded:
        _split_at_flags(draft)
    _undo_lag(draft)
    has_arrivals = rows.next_state is not None
    if rows.next_state is not None and rows.ended is None and rows.next_state.max() < 0:
        problem = f"the column is empty; to use the next row, say {option('next_state', '')}"
        raise draft.error("next_state", 0, problem)
    if rows.next_state is None:
        rows.next_state = rows.following_states()
        draft.notes.append("The next state is the state of the episode's next row.")
    _fold_bare_rows(draft, rows.next_state, has_arrivals)  # replaces the arrays
    loose = has_arrivals and follow_chain(draft, rows.next_state)
    refuse_flags_inside(draft)
    rows.ended = endings(draft, rows.next_state, loose=loose)
    unfinished = set_aside(draft, (rows.next_state < 0) & ~rows.ended)
    kind = "loose" if loose else "episodes"
    return Transitions(rows, draft.notes, kind, unfinished, draft.cutoffs_marked)


def _is_one_step(draft: Draft) -> bool:
    rows, options = draft.rows, draft.options
    if options.one_step is not None:
        return options.one_step
    if any(given is not None for given in (rows.next_state, rows.ended, rows.cut)):
        return False
    if draft.bounded:
        return bool(rows.last.all())
    if rows.bare.any() or options.step or options.lagged or options.lagged_reward:
        return False
    if options.propensity or "propensity" in draft.columns or "state" not in draft.columns:
        return True
    raise unlinked(draft.source)


def unlinked(source: Source) -> InputError:
    return source.error(
        "nothing says how the rows follow one another. If each row is a decision on its own, "
        f"say {option('one_step', True)}; if they are one long episode, "
        f"{option('one_step', False)}. Otherwise name a column with {option('episode')}, "
        f"{option('next_state')} or {option('terminated')}"
    )


def _one_step(draft: Draft) -> Transitions:
    rows = draft.rows
    rows.last = rows.ended = np.ones(len(rows.state), bool)
    if rows.next_state is None:
        rows.next_state = np.full(len(rows.state), -1, np.int32)
    draft.notes.append("Each row is taken as a whole episode of one step.")
    return Transitions(rows, draft.notes, "one step")


def _split_at_flags(draft: Draft) -> None:
    if (flagged := draft.rows.flagged()).any():
        draft.rows.last |= flagged
        draft.notes.append("An episode stops at each flag.")


def _undo_lag(draft: Draft) -> None:
    """Move an action or reward that is logged on arrival back to the row it came from."""
    rows, lagged = draft.rows, _is_lagged(draft)
    if not (lagged or draft.options.lagged_reward):
        return
    if lagged and not draft.bounded:
        rows.last[:-1] |= rows.bare[1:]
    rows.reward_place = np.roll(rows.places(), -1)
    if lagged:
        rows.action_place, rows.bare = rows.reward_place, rows.last.copy()
    rows.reward = np.where(rows.last | rows.bare, np.nan, np.roll(rows.reward, -1))
    what = "action and reward are" if lagged else "reward is"
    draft.notes.append(
        f"A row's {what} taken to belong to the move into it, so an episode's first row "
        "gives no reward."
    )


def _is_lagged(draft: Draft) -> bool:
    rows, options = draft.rows, draft.options
    if rows.next_state is not None and (options.lagged or options.lagged_reward):
        raise draft.source.error(
            f"a lagged log takes its next state from the next row; add {option('next_state', '')}"
        )
    if options.lagged is not None or options.lagged_reward or rows.next_state is not None:
        return bool(options.lagged)
    first, name = np.roll(rows.last, 1), draft.columns["action"].name
    if not sounds_earlier(name) and not (rows.bare[first].all() and not rows.bare[-1]):
        return False
    if (paid := first & (np.nan_to_num(rows.reward) != 0)).any():
        raise draft.error(
            "reward",
            int(paid.argmax()),
            f"{name!r} seems to be the action that led into its row, yet an episode's first "
            f"row has a reward. Say {option('lagged', True)} to leave that reward out, or "
            f"{option('lagged', False)} if the action was taken in the row's own state",
        )
    return True


def _fold_bare_rows(draft: Draft, arrival: Codes, has_arrivals: bool) -> None:
    """A row with only a state tells where, and perhaps how, the row before it ended."""
    rows = draft.rows
    if not rows.bare.any():
        return
    if (paid := rows.bare & (np.nan_to_num(rows.reward) != 0)).any():
        raise draft.error(
            "action",
            int(paid.argmax()),
            "the action is empty, but the row has a reward. Fill it in, or say "
            f"{option('lagged_reward', True)} if rewards are logged on arrival",
        )
    if draft.bounded:
        follows = ~np.roll(rows.last, 1)
        stray = rows.bare & ~rows.last
    else:
        follows = ~np.roll(rows.bare, 1) & (np.arange(len(arrival)) > 0)
        follows &= rows.action_place is None or ~np.roll(rows.last, 1)
        stray = rows.bare & (arrival >= 0) & has_arrivals
    if stray.any():
        problem = "the action is empty, though its episode goes on; fill it in"
        raise draft.error("action", int(stray.argmax()), problem)
    final = np.flatnonzero(rows.bare & follows)
    if has_arrivals:
        refuse_breaks(draft, final[(arrival[final - 1] != rows.state[final])] - 1, arrival)
    arrival[final - 1], rows.last[final - 1] = rows.state[final], True
    for flag in (rows.ended, rows.cut):
        if flag is not None:
            flag[final - 1] |= flag[final]
    draft.notes.append(f"{counted(len(final), 'row')} gave only an episode's final state.")
    if alone := np.count_nonzero(rows.bare) - len(final):
        draft.notes.append(f"Set aside {counted(alone, 'episode')} of one state and no move.")
    draft.drop(rows.bare)
