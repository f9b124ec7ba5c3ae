"""One piece of a partitioned log: its counts, and the loose ends of its episodes."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rltab.core.arrays import Codes, Counts, Floats, Mask
from rltab.core.counting import estimate_model
from rltab.core.labels import Labels
from rltab.core.limits import check_pairs
from rltab.core.log import Log
from rltab.core.tally import Tally
from rltab.io.episodes.building import _check_rewards as check_rewards
from rltab.io.episodes.building import at
from rltab.io.episodes.chains import follow_chain, refuse_breaks
from rltab.io.episodes.draft import Draft, Rows, Transitions
from rltab.io.episodes.endings import refuse_flags_inside
from rltab.io.episodes.ordering import order_rows
from rltab.io.formats.table import Column, Source
from rltab.io.read import load_roles, states_of
from rltab.io.schema.fields import has_no_action, read_actions, read_flags, read_ids
from rltab.io.schema.options import Options, option
from rltab.io.schema.roles import Roles
from rltab.io.schema.times import step_keys
from rltab.io.schema.values import numbers

BLOCK_STEPS = 1000  # a longer episode is dealt to the groups in blocks
IN_MEMORY = f"read the log into memory with {option('partitioned', False)}"
Table = dict[str, NDArray[Any]]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How every piece is read. `columns` names each role's columns."""

    columns: dict[str, list[str]]
    options: Options
    step_is_a_hunch: bool
    groups: int
    gamma: float | None  # for the range of returns, if that is wanted
    seed: int

    def restarts(self, before: NDArray[Any], after: NDArray[Any]) -> Mask:
        """With no ids, say where a step starts again. A clock may stand still."""
        return after < before if self.step_is_a_hunch else after <= before


class Piece(NamedTuple):
    """`stretches` has a row for each episode's part in this piece. If that stops with no flag,
    it may go on in a later piece, so its last row is not counted but waits in `tails`."""

    name: str
    states: Labels
    actions: Labels
    tallies: list[Tally]
    stretches: Table
    tails: Table
    extremes: Floats
    returns: tuple[float, float, float]  # least, total, greatest
    rows: int
    notes: list[str]


def count_piece(source: Source, recipe: Recipe, number: tuple[int, int]) -> Piece:
    """Count a piece. Its `number` seeds the groups of a log that has no episode ids."""
    places = {role: list(map(source.header.index, c)) for role, c in recipe.columns.items()}
    roles = Roles(source, places)
    found, ids, steps, states, actions, action = arrange(roles, recipe)
    rows, options = found.rows, recipe.options
    assert rows.next_state is not None
    assert rows.ended is not None
    lasts = np.flatnonzero(rows.last)
    offsets = np.append(0, lasts + 1)
    firsts, lengths, waits = offsets[:-1], np.diff(offsets), ~rows.flagged()[lasts]
    unflagged = lasts[waits]
    if ids is None:
        waits[: None if options.loose else -1] = False
        ids = np.random.default_rng([recipe.seed, *number]).integers(0, 2**62, len(lasts))
    waiting = lasts[waits]
    rows.ended[unflagged] = options.ends == "terminated"
    counted = rows.ended | (rows.next_state >= 0)
    counted[waiting] = False

    group = _groups(ids, offsets, recipe)
    log = Log(
        state=rows.state, action=action, reward=rows.reward, next_state=rows.next_state,
        terminated=rows.ended, offsets=offsets, state_labels=states, action_labels=actions,
    )  # fmt: skip
    returns = np.zeros(1) if recipe.gamma is None else log.returns_to_go(recipe.gamma)
    stretches = {
        "id": ids,
        "first_state": rows.state[firsts],
        "first_group": group[firsts],
        "length": lengths - ~counted[lasts],
        "ended": rows.ended[lasts],
        "waits": waits,
    }
    tails = {name: getattr(log, name)[waiting] for name in ("state", "action", "reward")}
    tails |= {"next_state": rows.next_state[waiting], "group": group[waiting]}
    if steps is not None:
        stretches["first_step"], tails["step"] = steps[firsts], steps[waiting]
    return Piece(
        source.name, states, actions,
        [_tally(log, counted & (group == each)) for each in range(recipe.groups)],
        stretches, tails, extremes_of(rows.reward[counted], rows.ended[counted]),
        (returns.min(), returns.sum(), returns.max()), len(log), found.notes,
    )  # fmt: skip


def extremes_of(reward: Floats, ended: Mask) -> Floats:
    """Return (least, -greatest) of the rewards that go on, then of those that end."""
    sides = reward[~ended], reward[ended]
    return np.array([(side.min(initial=np.inf), -side.max(initial=-np.inf)) for side in sides])


class Arranged(NamedTuple):
    """A piece's rows in episode order. `ids` has a number for each stretch."""

    found: Transitions
    ids: Counts | None
    steps: NDArray[Any] | None
    states: Labels
    actions: Labels
    action: Codes


def arrange(roles: Roles, recipe: Recipe) -> Arranged:
    options = recipe.options
    columns, _ = load_roles(roles, options)
    first = {role: found[0] for role, found in columns.items() if found}
    reward = numbers(first["reward"], options.decimal) * (-1 if options.cost else 1)
    if (bare := has_no_action(first["action"], reward)).any():
        problem = f"the action is empty; fill it in, or {IN_MEMORY}"
        raise first["action"].error(int(bare.argmax()), problem)
    # One piece is too little to judge whether states repeat.
    states = states_of(columns, roles, replace(options, bins=options.bins or 0))
    ended, cut, notes = read_flags(columns, bare)
    ended = np.full(len(reward), bool(options.one_step)) | (False if ended is None else ended)
    rows = Rows(states.state, states.next_state, reward, bare, ended, cut)
    draft = Draft(rows, first, states.labels, options)
    steps = step_keys(columns["step"], options) if columns["step"] else None
    codes, labels = read_ids(columns["episode"], options)
    ids = None
    if codes is None or labels is None:
        rows.last = _stops(rows, steps, first.get("step"), recipe)
        if rows.next_state is not None:
            follow_chain(draft, rows.next_state)
    else:
        order = order_rows(codes, columns["step"], options, hunch=False)
        assert order.last is not None
        if order.rows is not None:
            rows.keep(order.rows)
            codes, steps = codes[order.rows], None if steps is None else steps[order.rows]
        rows.last, ids = order.last, _id_numbers(labels)[codes[order.last]]
        refuse_flags_inside(draft)
        if (arrival := rows.next_state) is not None:
            refuse_breaks(draft, rows.breaks(arrival), arrival)
    if rows.next_state is None:
        rows.next_state = rows.following_states()
    check_rewards(rows, first["reward"])
    action, actions, twins = read_actions(columns["action"], rows.place, roles, options)
    check_pairs(len(states.labels), len(actions))
    found = Transitions(rows, [*notes, *twins], "episodes")
    return Arranged(found, ids, steps, states.labels, actions, at(action, rows.place))


def _stops(rows: Rows, steps: NDArray[Any] | None, column: Column | None, recipe: Recipe) -> Mask:
    """With no ids, an episode stops at a flag, or where its step starts again."""
    last = rows.flagged() | bool(recipe.options.loose)
    last[-1] = True
    if steps is not None and column is not None:
        restarts = recipe.restarts(steps[:-1], steps[1:])
        if (stray := restarts & (steps[1:] != steps.min())).any():
            raise column.error(
                int(stray.argmax()) + 1,
                f"the step goes back, and no column says which episode a row is in. Name it with "
                f"{option('episode')}, or keep the order with {option('ignore', column.name)}",
            )
        last[:-1] |= restarts
    return last


def _id_numbers(labels: NDArray[Any]) -> Counts:
    """Return a number for each id that is the same in every piece."""
    if labels.dtype.kind in "iub":
        return labels.astype(np.int64)
    from pandas.util import hash_array

    return hash_array(labels, categorize=False).view(np.int64)


def _groups(ids: Counts, offsets: Counts, recipe: Recipe) -> NDArray[np.uint8]:
    """Deal each row to a group by its episode's id, so that an episode's parts stay together."""
    if recipe.groups == 1:
        return np.zeros(offsets[-1], np.uint8)
    from pandas.util import hash_array

    salt = np.random.default_rng(recipe.seed).integers(2**62)
    mixed, lengths = hash_array(ids ^ salt), np.diff(offsets)
    group = np.repeat((mixed % recipe.groups).astype(np.uint8), lengths)
    if lengths.max() > BLOCK_STEPS:
        block = (np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)) // BLOCK_STEPS
        group = ((group + block) % recipe.groups).astype(np.uint8)
    return group


def _tally(log: Log, rows: Mask) -> Tally:
    names = ("state", "action", "reward", "next_state", "terminated")
    chosen = np.flatnonzero(rows)
    columns = {name: getattr(log, name)[chosen] for name in names}
    if not len(chosen):
        return Tally.of_rows(*columns.values())
    return Tally.of_model(
        estimate_model(replace(log, **columns, offsets=np.array([0, len(chosen)])))
    )
