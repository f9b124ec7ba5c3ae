"""From assembled transitions to a `Log`, with the fields that play no part in the assembly."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rltab.core.arrays import Codes, Counts, Floats, Mask
from rltab.core.columns import NEXT, Clusters, RawColumn
from rltab.core.errors import InputError
from rltab.core.labels import Labels
from rltab.core.log import Log
from rltab.io.episodes.rows import Origin, Rows, Transitions
from rltab.io.schema.options import FILL_OR_DROP, NO_ACTION, option
from rltab.io.schema.propensities import strata
from rltab.io.schema.raw_state import logged_labels
from rltab.io.schema.roles import Roles


class Fields(NamedTuple):
    """A value for each row of the table, in the table's order."""

    action: Codes
    propensity: Floats | None
    cluster: Codes | None
    columns: Mapping[str, RawColumn]


class LogLabels(NamedTuple):
    """What a whole log's codes stand for."""

    states: Labels
    actions: Labels
    clusters: NDArray[Any] | None


def build_log(found: Transitions, fields: Fields, labels: LogLabels, origin: Origin) -> Log:
    """Check each transition's action, reward, propensity and cluster, and return the log."""
    log = _log_of(found.rows, fields, labels, origin.roles)
    _check_actions(log.action, found.rows, origin)
    _check_rewards(found.rows, origin)
    if log.propensity is not None:
        _check_propensities(log.propensity, found.rows, origin)
    if fields.cluster is not None and labels.clusters is not None:
        _check_clusters(fields.cluster, labels.clusters, found, origin)
    if found.unfinished is None:
        return replace(log, cutoffs_marked=found.cutoffs_marked)
    unfinished = _log_of(found.unfinished, fields, labels, origin.roles)
    reward, chance = unfinished.reward, unfinished.propensity
    unfinished = replace(
        unfinished,
        reward=np.where(np.isfinite(reward), reward, np.nan),
        propensity=None if chance is None else np.where(_is_chance(chance), chance, np.nan),
    )
    return replace(log, cutoffs_marked=found.cutoffs_marked, unfinished=unfinished)


def empty_log(roles: Roles) -> InputError:
    """Return the error for a table that gave no transition."""
    return roles.source.error(
        "no row has an action, a reward and either a next state or an ending, so the log is empty. "
        f"If each row is a decision on its own, say {option('one_step', True)}"
    )


def with_propensities(log: Log, by_state: Floats) -> Log:
    """Return the log with a propensity that depends on the state alone."""
    rows, closing = strata(log)
    unfinished = log.unfinished and replace(log.unfinished, propensity=by_state[closing])
    return replace(log, propensity=by_state[rows], unfinished=unfinished)


def with_table_rows(log: Log, found: Transitions, kept: Counts | None, size: int) -> Log:
    """Note where each decision lay in a table of `size` rows, if rows were moved or set aside."""
    if found.rows.decided is None and kept is None:
        return log

    def placed(part: Log, rows: Rows) -> Log:
        places = rows.places() if rows.decided is None else rows.decided
        places = places if kept is None else kept[places]
        return replace(part, table_rows=places.astype(np.int32), table_size=size)

    if log.unfinished is not None and found.unfinished is not None:
        log = replace(log, unfinished=placed(log.unfinished, found.unfinished))
    return placed(log, found.rows)


def at(values: NDArray[Any], places: Counts | None) -> NDArray[Any]:
    """Return the values at some places in the table, or all if the places are None."""
    return values if places is None else values[places]


def _log_of(rows: Rows, fields: Fields, labels: LogLabels, roles: Roles) -> Log:
    assert rows.next_state is not None
    assert rows.terminated is not None
    offsets = np.append(0, np.flatnonzero(rows.last) + 1)
    clusters, chance = None, fields.propensity
    if fields.cluster is not None and labels.clusters is not None:
        codes = fields.cluster[rows.first_places()]
        clusters = Clusters(", ".join(roles.names("cluster")), codes, labels.clusters)
    columns = {
        name: column._replace(values=at(column.values, rows.place))
        for name, column in fields.columns.items()
    }
    if rows.next_place is not None:
        columns |= _arrivals(fields.columns, rows.next_place, rows.next_state < 0)
    return Log(
        state=np.zeros_like(rows.state) if roles.is_raw else rows.state,
        action=at(fields.action, rows.decided),
        reward=rows.reward,
        next_state=np.minimum(rows.next_state, 0) if roles.is_raw else rows.next_state,
        terminated=rows.terminated,
        offsets=offsets,
        state_labels=logged_labels(labels.states),
        action_labels=labels.actions,
        objective=roles.objective,
        propensity=None if chance is None else at(chance, rows.decided),
        clusters=clusters,
        columns=columns,
        episode_numbers=None if rows.episode is None else rows.episode[rows.last],
    )


def _arrivals(columns: Mapping[str, RawColumn], places: Counts, none: Mask) -> dict[str, RawColumn]:
    """Return a raw state's values at some places in the table, with gaps where there is `none`."""
    arrivals = {}
    for name, column in columns.items():
        if column.role == "state":
            values = column.values[places]
            values[none] = column.gap
            arrivals[NEXT + name] = RawColumn(values, "next", column.levels)
    return arrivals


def _check_actions(action: Codes, rows: Rows, origin: Origin) -> None:
    if action.min(initial=0) < 0:
        place = int(action.argmin() if rows.decided is None else rows.decided[action.argmin()])
        raise origin.error("action", place, f"the action is empty; {NO_ACTION}")


def _check_rewards(rows: Rows, origin: Origin) -> None:
    if (finite := np.isfinite(rows.reward)).all():
        return
    row = int(finite.argmin())
    place = (rows.places() if rows.reward_place is None else rows.reward_place)[row]
    if np.isinf(rows.reward[row]):
        raise origin.error("reward", place, "the reward is infinite; give a finite number")
    remedy = ""
    if rows.reward_place is None and np.isnan(rows.reward[rows.first]).all():
        remedy = f". If rewards are logged on arrival, say {option('lagged_reward', True)}"
    raise origin.error("reward", place, f"the reward is missing; {FILL_OR_DROP}{remedy}")


def _is_chance(values: Floats) -> NDArray[np.bool_]:
    return (values > 0) & (values <= 1)


def _check_propensities(chance: Floats, rows: Rows, origin: Origin) -> None:
    if not (good := _is_chance(chance)).all():
        row = int(good.argmin())
        problem = "is missing" if np.isnan(chance[row]) else f"{chance[row]:g} is not in (0, 1]"
        raise origin.error(
            "propensity",
            row if rows.decided is None else rows.decided[row],
            f"the propensity {problem}; give the chance with which the logged action was taken, "
            f"or do without by saying {option('ignore', origin.roles.names('propensity')[0])}",
        )


def _check_clusters(
    cluster: Codes, labels: NDArray[Any], found: Transitions, origin: Origin
) -> None:
    rows, aside = found.rows, found.unfinished
    places, last = rows.places(), rows.last
    if aside is not None and rows.episode is not None and aside.episode is not None:
        order = np.argsort(episode := np.append(rows.episode, aside.episode), kind="stable")
        places, last = np.append(places, aside.places())[order], np.diff(episode[order]) != 0
    codes = cluster[places]
    if (moves := (codes[1:] != codes[:-1]) & ~last[: len(codes) - 1]).any():
        row = int(moves.argmax())
        before, after = labels[codes[row : row + 2]].tolist()
        raise origin.error(
            "cluster",
            places[row + 1],
            f"the episode moves from cluster {before!r} to {after!r}; give {option('cluster')} a "
            f"column that holds whole episodes, or add this one to {option('episode')}",
        )
