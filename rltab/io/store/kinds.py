"""How logs, models, policies and solutions are stored: see docs/reference/stored-formats.md."""

from dataclasses import replace
from typing import Any

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Counts
from rltab.core.columns import Clusters, RawColumn
from rltab.core.errors import InputError
from rltab.core.estimated import EstimatedMDP
from rltab.core.hooks import delegate
from rltab.core.limits import check_pairs, check_rows
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.core.outcomes import Outcomes
from rltab.core.policy import Policy
from rltab.core.solution import AverageSolution, ConstrainedSolution, Solution
from rltab.io.store.folder import POLICY_TABLE, Writer, reading
from rltab.io.store.layout import (
    Codec,
    Kind,
    Layout,
    Part,
    array,
    ids,
    labels,
    nested,
    require,
    setting,
    unstored,
)
from rltab.io.store.publish import PathLike
from rltab.io.store.rules import chances, codes, each, finite, not_negative
from rltab.io.store.typed import typed

_LABELS = {"state_labels": labels("states", "S"), "action_labels": labels("actions", "A")}

# A log


def _read_offsets(part: Part, *_: Any) -> Counts:
    lengths, rows = part.array("episode_length", np.int64, "E"), part.sizes["N"]
    whole = (lengths > 0) & (lengths <= rows) & (lengths.sum() == rows)
    require(len(lengths) and whole, "the episodes' lengths do not add up to the rows")
    return np.append(0, np.cumsum(lengths))


def _write_columns(part: Part, name: str, columns: dict[str, RawColumn]) -> None:
    part.settings[name] = [[own, column.role] for own, column in columns.items()]
    for number, (values, _, levels) in enumerate(columns.values()):
        if levels is not None and not len(levels):  # it holds nothing but gaps
            values, levels = np.full(len(values), np.nan), None
        dtype = np.float64 if levels is None else np.int32
        part.folder.array(part.file(f"column{number}"), values.astype(dtype, copy=False))
        ids(f"levels{number}", "").write(part, name, levels)


def _read_columns(part: Part, name: str, _: Any) -> dict[str, RawColumn]:
    columns, role = {}, RawColumn.__annotations__["role"]
    for number, entry in enumerate(part.settings.get(name, ())):
        own, kind = typed(name, tuple[str, role], entry)  # type: ignore[valid-type]
        file, size = f"column{number}", f"levels{number}"
        if part.folder.has(part.file(size)):
            levels = ids(size, size).read(part, name, None)
            columns[own] = RawColumn(part.array(file, np.int32, "N", codes(size, -1)), kind, levels)
        else:
            columns[own] = RawColumn(part.array(file, np.float64, "N"), kind)
    return columns


def _check_episodes(log: Log) -> None:
    """Each row must start where the last arrived, and only a last row may be an ending."""
    check_pairs(log.n_states, log.n_actions)
    checks.arrivals(log.next_state, log.terminated, log.n_states)
    goes_on = ~log.terminated[:-1] & (log.next_state[:-1] == log.state[1:])
    goes_on[log.offsets[1:-1] - 1] = True
    require(goes_on, "an episode's rows do not follow each other")
    if log.table_rows is not None:
        require(log.table_rows < (log.table_size or 0), "a row lies past the end of its table")


_CLUSTERS = Layout(Clusters, {"labels": ids("labels", "C"), "codes": array("E", codes("C"))})
_ROWS = {
    **_LABELS,
    "state": array("N", codes("S")),
    "action": array("N", codes("A")),
    "reward": array("N", finite),
    "next_state": array("N", codes("S", -1)),
    "terminated": array("N"),
    "propensity": array("N", each(lambda p: (p > 0) & (p <= 1), "is not in (0, 1]")),
    "table_rows": array("N", not_negative),
    "table_index": unstored(lambda _: None),
    "offsets": Codec(
        lambda part, _, offsets: part.folder.array(part.file("episode_length"), np.diff(offsets)),
        _read_offsets,
    ),
    "episode_labels": ids("episodes", "E", "episode"),
    "episode_numbers": array("E", not_negative),
    "given_start": array("S", chances, file="start"),
    "clusters": nested(_CLUSTERS),
    "columns": Codec(_write_columns, _read_columns),
}
_UNFINISHED = Layout(
    Log,
    {
        **_ROWS,
        "action": array("N", codes("A", -1)),
        "reward": array("N", each(lambda reward: ~np.isinf(reward), "is infinite")),
        "propensity": array("N", each(lambda p: ~((p < 0) | (p > 1)), "is not a chance")),
        "unfinished": unstored(lambda _: None),
    },
    check=lambda log: require(log.lengths == 1, "an unfinished decision has several rows"),
)
LOG = Kind(
    "log",
    Layout(
        Log,
        {**_ROWS, "unfinished": nested(_UNFINISHED, shares="S A")},
        check=_check_episodes,
        needs_version_2=lambda log: (
            log.clusters is not None
            or any(column.role in ("state", "next", "adjust") for column in log.columns.values())
        ),
    ),
)


def load_log(folder: PathLike) -> Log:
    """Return the log that was saved in a folder, and refuse any other kind."""
    if (reader := reading(folder)).kind != LOG.name:
        raise InputError(f"{folder} holds a saved {reader.kind}, not a log")
    return LOG(reader)


# A model

_SUMS = ("mean_reward", "ending_probability", "reward_noise")  # of each pair


def _write_outcomes(mdp: MDP, writer: Writer) -> None:
    outcomes, shape = mdp.outcomes, mdp.available.shape
    next_state, ends = mdp.outcome_arrivals()
    sums = outcomes.pair_reward, outcomes.pair_ending, outcomes.pair_noise
    for name, values in (
        ("outcome_count", np.diff(outcomes.indptr).astype(np.int32).reshape(shape)),
        ("next_state", next_state.astype(np.int32, copy=False)),
        ("terminated", ends),
        ("probability", outcomes.prob),
        ("reward", outcomes.reward),
        *((name, values.reshape(shape)) for name, values in zip(_SUMS, sums, strict=True)),
    ):
        writer.array(f"model.{name}", values)


def _outcome_counts(part: Part) -> Any:
    return part.array("outcome_count", np.int32, "S A", not_negative)


def _read_outcomes(part: Part) -> Outcomes:
    sizes, n_states = _outcome_counts(part).ravel(), part.sizes["S"]
    part.sizes["K"] = int(sizes.sum(dtype=np.int64))
    check_rows(part.sizes["K"], "outcomes")
    ends = part.array("terminated", bool, "K")
    target = checks.arrivals(part.array("next_state", np.int32, "K"), ends, n_states)
    target[ends] += n_states + 1
    prob = part.array("probability", np.float64, "K", not_negative)
    reward = part.array("reward", np.float64, "K", finite)
    mean, ending, noise = (part.array(name, np.float64, "S A", finite).ravel() for name in _SUMS)
    require(noise >= 0, "a variance is negative")
    pair = np.repeat(np.arange(sizes.size), sizes)
    for weights, stated, what in (
        (prob, sizes > 0, "probabilities do not sum to 1"),
        (prob * ends, ending, "chance of ending does not fit its outcomes"),
        (prob * reward, mean, "mean reward does not fit its outcomes"),
    ):
        gap = np.abs(np.bincount(pair, weights, sizes.size) - stated)
        slack = 1e-8 * np.bincount(pair, np.abs(weights), sizes.size) + 1e-12
        require(gap <= slack, f"a pair's {what}")
    indptr = np.append(0, np.cumsum(sizes)).astype(np.uint32)
    return Outcomes(indptr, target.view(np.uint32), prob, reward, mean, ending, noise).freeze()


def _check_actions(mdp: MDP) -> None:
    require(mdp.terminal | mdp.available.any(axis=1), "a state has no action and is not terminal")


def _check_counts(mdp: EstimatedMDP) -> None:
    counts, sizes = mdp.counts.ravel(), np.diff(mdp.outcomes.indptr)
    fits = (counts >= 0) & ((counts > 0) == (sizes > 0)) & counts.any()
    require(fits, "the counts do not fit the outcomes")
    checks.check_range("reward_range", mdp.reward_range)


_MODEL = {
    **_LABELS,
    "outcomes": unstored(_read_outcomes),  # `_write_outcomes` needs the whole model
    "available": unstored(lambda part: _outcome_counts(part) > 0),
    "terminal": array("S"),
    "start": array("S", chances),
}
_COUNTED = {**_MODEL, "counts": array("S A"), "log": unstored(lambda _: None)}
MODEL = Kind("model", Layout(MDP, _MODEL, _check_actions, MDP.trusting), _write_outcomes)
COUNTED_MODEL = MODEL._replace(
    layout=Layout(EstimatedMDP, _COUNTED, _check_counts, EstimatedMDP.trusting)
)

# A policy, and a solution


def _check_policy(policy: Policy) -> None:
    if (mixture := policy.mixture) is not None:
        chosen = mixture[np.arange(policy.n_states), policy.actions]
        require(chosen >= mixture.max(axis=1) - 1e-9, "an action is not its state's likeliest")
    if (schedule := policy.schedule) is not None:
        require(
            len(schedule) and schedule[0] == policy.actions, "the schedule does not start right"
        )


def write_policy_table(policy: Policy, writer: Writer, extra: Any = None) -> None:
    """Add policy.csv, with any `extra` columns, to a folder that is being written."""
    delegate("to_csv", policy, writer.path / POLICY_TABLE, extra=extra)


_POLICY = {
    **_LABELS,
    "actions": array("S", codes("A"), file="action"),
    "mixture": array("S A", chances, file="probability"),
    "schedule": array("steps S", codes("A")),
    "fallback": array("S"),
    "terminal": array("S"),
}
POLICY = Kind("policy", Layout(Policy, _POLICY, _check_policy), write_policy_table)


def policy_part(name: str | None = None) -> Codec:
    """A policy inside a result. Two of them have the same states and actions, but not steps."""
    codec = nested(POLICY.layout, name)

    def read(part: Part, own: str, hint: Any) -> Any:
        part.sizes.pop("steps", None)
        return codec.read(part, own, hint)

    return codec._replace(read=read)


_is_action_value = each(lambda Q: np.inf > Q, "is neither a number nor -inf")
_SOLUTION = {
    "policy": policy_part(),
    "V": array("S", finite),
    "start": array("S", chances),
    "V_by_step": array("stages S"),
    "compute_Q": unstored(lambda part: part.array("Q", np.float64, "S A", _is_action_value).view),
    "gamma": setting(checks.check_gamma),
    "iterations": setting(lambda count: checks.whole_number("iterations", count)),
    "horizon": setting(checks.check_horizon),
    "value_range": setting(lambda bounds: checks.check_range("value_range", bounds)),
}


def _write_values(solution: Solution, writer: Writer) -> None:
    writer.array("solution.Q", solution.Q)
    write_policy_table(solution.policy, writer, solution.figures())


SOLUTION = Kind("solution", Layout(Solution, _SOLUTION), _write_values)


def solution_kind(cls: type[Solution]) -> Kind:
    """Return the kind of a subclass of `Solution`, whose further fields are stored by type."""
    return SOLUTION._replace(layout=replace(SOLUTION.layout, cls=cls))


CONSTRAINED_SOLUTION = solution_kind(ConstrainedSolution)
_BIAS = Codec(
    lambda part, _, make: part.folder.array(part.file("bias"), make()),
    lambda part, *_: part.array("bias", np.float64, "S", finite).view,
)
AVERAGE_SOLUTION = SOLUTION._replace(
    layout=Layout(
        AverageSolution, {**_SOLUTION, "compute_bias": _BIAS}, needs_version_2=lambda _: True
    )
)
