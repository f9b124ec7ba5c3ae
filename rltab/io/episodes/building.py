"""From assembled transitions to a `Log`, with the fields that play no part in the assembly."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rltab.core.arrays import Codes, Counts, Floats
from rltab.core.columns import Clusters, RawColumn
from rltab.core.labels import Labels
from rltab.core.log import Log
from rltab.io.episodes.draft import Rows, Transitions
from rltab.io.formats.table import Column
from rltab.io.schema.options import option


class Fields(NamedTuple):
    """A value for each row of the table, in the table's order."""

    action: Codes
    propensity: Floats | None
    clusters: Clusters | None
    columns: Mapping[str, RawColumn]


def build_log(
    found: Transitions,
    fields: Fields,
    states: Labels,
    actions: Labels,
    origin: Mapping[str, Column],
) -> Log:
    """Check the rewards, propensities and clusters, and return the log.

    `origin` holds each role's column, by which a fault is named.
    """
    log = _log_of(found.rows, fields, states, actions)
    _check_rewards(found.rows, origin["reward"])
    if log.propensity is not None:
        _check_propensities(log.propensity, found.rows, origin["propensity"])
    if fields.clusters is not None:
        _check_clusters(fields.clusters, found, origin["cluster"])
    if found.unfinished is None:
        return replace(log, cutoffs_marked=found.cutoffs_marked)
    unfinished = _log_of(found.unfinished, fields, states, actions)
    reward, chance = unfinished.reward, unfinished.propensity
    unfinished = replace(
        unfinished,
        reward=np.where(np.isfinite(reward), reward, np.nan),
        propensity=None if chance is None else np.where(_is_chance(chance), chance, np.nan),
    )
    return replace(log, cutoffs_marked=found.cutoffs_marked, unfinished=unfinished)


def with_propensities(log: Log, by_state: Floats) -> Log:
    """Return the log with a propensity that depends on the state alone."""
    unfinished = log.unfinished and with_propensities(log.unfinished, by_state)
    return replace(log, propensity=by_state[log.state], unfinished=unfinished)


def at(values: NDArray[Any], places: Counts | None) -> NDArray[Any]:
    """Return the values at some places in the table, or all if the places are None."""
    return values if places is None else values[places]


def _log_of(rows: Rows, fields: Fields, states: Labels, actions: Labels) -> Log:
    assert rows.next_state is not None
    assert rows.ended is not None
    offsets = np.append(0, np.flatnonzero(rows.last) + 1)
    clusters, chance = fields.clusters, fields.propensity
    return Log(
        state=rows.state,
        action=at(fields.action, rows.decided),
        reward=rows.reward,
        next_state=rows.next_state,
        terminated=rows.ended,
        offsets=offsets,
        state_labels=states,
        action_labels=actions,
        propensity=None if chance is None else at(chance, rows.decided),
        clusters=clusters and clusters._replace(codes=clusters.codes[rows.first_places()]),
        columns={
            name: column._replace(values=at(column.values, rows.place))
            for name, column in fields.columns.items()
        },
        episode_numbers=None if rows.episode is None else rows.episode[rows.last],
    )


def _check_rewards(rows: Rows, column: Column) -> None:
    if (finite := np.isfinite(rows.reward)).all():
        return
    row = int(finite.argmin())
    place = (rows.places() if rows.reward_place is None else rows.reward_place)[row]
    if np.isinf(rows.reward[row]):
        raise column.error(place, "the reward is infinite; give a finite number")
    remedy = ""
    if rows.reward_place is None and np.isnan(rows.reward[np.roll(rows.last, 1)]).all():
        remedy = f". If rewards are logged on arrival, say {option('lagged_reward', True)}"
    raise column.error(place, f"the reward is missing; fill it in{remedy}")


def _is_chance(values: Floats) -> NDArray[np.bool_]:
    return (values > 0) & (values <= 1)


def _check_propensities(chance: Floats, rows: Rows, column: Column) -> None:
    if not (good := _is_chance(chance)).all():
        row = int(good.argmin())
        problem = "is missing" if np.isnan(chance[row]) else f"{chance[row]:g} is not in (0, 1]"
        raise column.error(
            row if rows.decided is None else rows.decided[row],
            f"the propensity {problem}; give the chance with which the logged action was taken, "
            f"or do without by saying {option('ignore', column.name)}",
        )


def _check_clusters(clusters: Clusters, found: Transitions, column: Column) -> None:
    rows, aside = found.rows, found.unfinished
    places, last = rows.places(), rows.last
    if aside is not None and rows.episode is not None and aside.episode is not None:
        order = np.argsort(episode := np.append(rows.episode, aside.episode), kind="stable")
        places, last = np.append(places, aside.places())[order], np.diff(episode[order]) != 0
    codes = clusters.codes[places]
    if (moves := (codes[1:] != codes[:-1]) & ~last[: len(codes) - 1]).any():
        row = int(moves.argmax())
        before, after = clusters.labels[codes[row : row + 2]].tolist()
        raise column.error(
            places[row + 1],
            f"the episode moves from cluster {before!r} to {after!r}; give {option('cluster')} a "
            f"column that holds whole episodes, or add this one to {option('episode')}",
        )
