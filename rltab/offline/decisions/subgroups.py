"""The gain within each value of a column, with intervals that allow for looking at several."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from rltab.core.arrays import Codes, Counts
from rltab.core.columns import RawColumn, spelling
from rltab.core.errors import InputError
from rltab.core.features import as_column, state_features
from rltab.core.labels import GAP
from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.offline.decisions.judges import Judge
from rltab.offline.decisions.results import OUTCOME, Subgroup
from rltab.ope.assumptions.markov import COMMON
from rltab.ope.crossfit.folds import needs_blocks, units_of
from rltab.ope.estimate import figure
from rltab.ope.log_summary import Source

MOST_GROUPS = 20  # of a column; its rarer values are pooled
FEW_VALUES, QUANTILES = 8, 4  # a number with more values than the first is cut at its quartiles
LEAST_EPISODES, LEAST_UNITS = 30, 6  # for each fold to have something to judge by
PLAIN = 4.0  # standard errors, which hundreds of groups and actions seldom pass by chance
OTHERS = "(others)"


def check_subgroups(source: Source, columns: str | Sequence[str] | None) -> tuple[str, ...]:
    """Return the log's own names of some columns, or refuse what cannot be split by them."""
    names = [columns] if isinstance(columns, str) else list(columns or ())
    if not names:
        return ()
    if not isinstance(source, Log):
        raise InputError(
            "subgroups need the log in memory; say partitioned=False (--no-partitioned)"
        )
    sizes = len(source), source.n_episodes, int(source.lengths.max())
    if source.given_start is not None or needs_blocks(*sizes):
        raise InputError(
            "subgroups are groups of episodes, and this log has too few; leave them out"
        )
    known = {name.casefold(): name for name in _first_values(source)}
    for name in names:
        if str(name).casefold() not in known:
            raise InputError(
                f"subgroups= (--subgroups) names {name!r}, but the log keeps only the columns "
                f"{', '.join(map(repr, known.values())) or 'of its roles'}"
            )
    return tuple(dict.fromkeys(known[str(name).casefold()] for name in names))


def subgroup_gains(
    judge: Judge,
    columns: Sequence[str],
    delta: float,
    policy: Policy,
    policies: list[Policy] | None,
) -> tuple[Subgroup, ...]:
    """Judge a policy on each group's episodes alone, at Bonferroni's level delta / groups.

    An episode's group is its value at its first decision, since later ones may be outcomes.
    """
    if not columns:
        return ()
    log = replace(judge.log, episode_numbers=judge.log.numbers)  # so that each keeps its fold
    values, units = _first_values(log), units_of(log)
    groups = [(name, *group) for name in columns for group in _groups(name, values[name], units)]
    found = []
    for name, value, episodes in groups:
        gain = (
            judge.within(log.select(episodes), delta / len(groups)).appraise(policy, policies).gain
        )
        doubts = gain.warnings
        if values[name].role == "unused" and _follows_the_action(log, episodes):
            doubts += (f"{name!r} {OUTCOME}",)
        gain = replace(gain, delta=delta, notes=(), warnings=doubts)
        found.append(Subgroup(name, value, len(episodes), gain))
    return tuple(found)


def _follows_the_action(log: Log, episodes: Counts) -> bool:
    """Test if a group's first actions are other than their logged chances would make them.

    For each action, [taken] / propensity has the same mean in any group that was fixed beforehand.
    """
    if log.propensity is None:
        return False
    first, unit = log.offsets[:-1], units_of(log)
    member = np.bincount(episodes, minlength=len(first)) - len(episodes) / len(first)
    action, weight = log.action[first], 1 / log.propensity[first]
    for common in np.argsort(-np.bincount(action), kind="stable")[:COMMON]:
        taken = weight * (action == common)
        sums = np.bincount(unit, member * (taken - taken.mean()))
        if abs(sums.sum()) > PLAIN * np.sqrt(np.square(sums).sum()) > 0:
            return True
    return False


def _first_values(log: Log) -> dict[str, RawColumn]:
    """Return each column's value at the start of each episode."""
    columns = {name: each for name, each in log.columns.items() if each.role != "next"}
    found = {
        name: column._replace(values=column.values[log.offsets[:-1]])
        for name, column in (columns | state_features(log)).items()
    }
    if log.clusters is not None:
        found.setdefault(log.clusters.name, as_column(log.clusters.labels[log.clusters.codes]))
    return found


def _groups(name: str, column: RawColumn, units: Codes) -> Iterator[tuple[str, Counts]]:
    """Yield each value that has episodes enough, and then the others together."""
    codes, labels = _coded(column)
    sizes = np.bincount(codes, minlength=len(labels))

    def is_enough(episodes: Counts) -> bool:
        return len(episodes) >= LEAST_EPISODES and len(np.unique(units[episodes])) >= LEAST_UNITS

    left = np.ones(len(codes), bool)
    for code in np.sort(np.argsort(-sizes, kind="stable")[:MOST_GROUPS]).tolist():
        if is_enough(episodes := np.flatnonzero(codes == code)):
            left[episodes] = False
            yield labels[code], episodes
    if left.all():
        raise InputError(
            f"no value of {name!r} has {LEAST_EPISODES} episodes in {LEAST_UNITS} independent "
            "units, which a subgroup needs; give a column with fewer values"
        )
    if is_enough(episodes := np.flatnonzero(left)):
        yield OTHERS, episodes


def _coded(column: RawColumn) -> tuple[Counts, list[str]]:
    """Return a code for each value, and the codes' labels. The last is for a gap."""
    if column.levels is not None:
        labels, codes = [*map(str, column.levels)], column.values
    elif len(distinct := np.unique(column.values[~column.gaps])) <= FEW_VALUES:
        labels, codes = [*map(spelling, distinct.tolist())], distinct.searchsorted(column.values)
    else:
        levels = np.arange(1, QUANTILES) / QUANTILES
        cuts = np.quantile(column.values[~column.gaps], levels, method="lower")
        edges = np.unique([float(f"{cut:.3g}") for cut in cuts])
        edges = edges if len(edges) == len(set(cuts)) else np.unique(cuts)
        codes, ends = edges.searchsorted(column.values), [*map(figure, edges)]
        between = [f"over {low}, up to {high}" for low, high in pairwise(ends)]
        labels = [f"up to {ends[0]}", *between, f"over {ends[-1]}"]
    return np.where(column.gaps, len(labels), codes), [*labels, GAP]
