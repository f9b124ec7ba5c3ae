"""Logs, models, policies and solutions in a stored folder, as docs/stored-formats.md lays out.

A checksum shows only that a file is as written. Kernels check no bounds, so every `get_` also
checks what the file holds.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rltab.core import checks
from rltab.core.arrays import Codes, Floats, frozen
from rltab.core.errors import InputError
from rltab.core.estimated import EstimatedMDP
from rltab.core.labels import Labels
from rltab.core.limits import check_pairs, check_rows
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.core.outcomes import Outcomes
from rltab.core.policy import Policy
from rltab.core.solution import Solution
from rltab.io.store.folder import POLICY_TABLE, Reader, Writer, reading, storable_ids, writing
from rltab.io.store.publish import PathLike
from rltab.io.store.typed import typed


def save(thing: Any, folder: PathLike, *, overwrite: bool = False) -> Path:
    kind, put = next((kind, put) for kind, cls, put in _WRITERS if isinstance(thing, cls))
    with writing(folder, kind, overwrite=overwrite) as writer:
        put(writer, thing)
        if isinstance(thing, Policy | Solution):
            from rltab.io.policy_table import write_policy

            policy = thing if isinstance(thing, Policy) else thing.policy
            extra = None if isinstance(thing, Policy) else {"value": thing.V}
            write_policy(policy, writer.path / POLICY_TABLE, extra=extra)
    return Path(folder)


def load_log(folder: PathLike) -> Log:
    if (reader := reading(folder)).kind != "log":
        raise InputError(f"{folder} holds a saved {reader.kind}, not a log")
    return get_log(reader)


def _put_labels(writer: Writer, name: str, owner: Log | MDP | Policy) -> None:
    writer.labels(f"{name}.states", owner.state_labels)
    writer.labels(f"{name}.actions", owner.action_labels)


def _get_labels(reader: Reader, name: str) -> tuple[Labels, Labels]:
    states, actions = reader.labels(f"{name}.states"), reader.labels(f"{name}.actions")
    check_pairs(len(states), len(actions))
    return states, actions


def _get_codes(reader: Reader, name: str, shape: tuple[int | None, ...], count: int) -> Codes:
    codes = reader.array(name, np.int32, shape)
    checks.codes(name, codes.ravel(), codes.size, count)
    return codes


def _get_finite(reader: Reader, name: str, shape: tuple[int, ...]) -> Floats:
    return checks.finite_floats(name, reader.array(name, np.float64, shape), shape)


def _get_chances(reader: Reader, name: str, shape: tuple[int, ...]) -> Floats:
    chances = reader.array(name, np.float64, shape)
    checks.distribution(name, chances, shape)  # not its rescaled copy, so that no digit changes
    return chances


def _require(good: Any, problem: str) -> None:
    if not np.all(good):
        raise ValueError(problem)


def put_log(writer: Writer, log: Log) -> None:
    _put_labels(writer, "log", log)
    for column in ("state", "action", "reward", "next_state", "terminated", "propensity"):
        writer.array(f"log.{column}", getattr(log, column))
    writer.array("log.episode_length", log.lengths)
    writer.array("log.start", log.given_start)
    if log.episode_labels is not None:
        writer.labels("log.episodes", Labels({"episode": storable_ids(log.episode_labels)}))
    writer.meta["log"] = {"notes": log.notes}


def get_log(reader: Reader) -> Log:
    with reader.checking():
        states, actions = _get_labels(reader, "log")
        state = reader.array("log.state", np.int32, (None,))
        lengths = reader.array("log.episode_length", np.int64, (None,))
        whole = (lengths > 0) & (lengths <= len(state)) & (lengths.sum() == len(state))
        _require(len(lengths) and whole, "the episodes' lengths do not add up to the rows")
        log = Log.from_arrays(
            state,
            reader.array("log.action", np.int32, state.shape),
            reader.array("log.reward", np.float64, state.shape),
            reader.array("log.next_state", np.int32, state.shape),
            terminated=reader.array("log.terminated", bool, state.shape),
            propensity=reader.optional("log.propensity", np.float64, state.shape),
            episode=np.repeat(np.arange(len(lengths), dtype=np.int32), lengths),
            state_labels=states,
            action_labels=actions,
        )
        rest: dict[str, Any] = {"episode_labels": None}
        if reader.has("log.episodes"):
            ids = reader.labels("log.episodes", distinct=False).columns()["episode"]
            _require(len(ids) == len(lengths), "there is not one id for each episode")
            rest["episode_labels"] = ids
        if reader.has("log.start"):
            rest["given_start"] = _get_chances(reader, "log.start", (len(states),))
        return replace(log, **rest, notes=tuple(map(str, reader.meta["log"]["notes"])))


def put_model(writer: Writer, mdp: MDP) -> None:
    _put_labels(writer, "model", mdp)
    outcomes, shape = mdp.outcomes, mdp.available.shape
    next_state, ends = mdp.outcome_arrivals()
    arrays: dict[str, NDArray[Any]] = {
        "outcome_count": np.diff(outcomes.indptr).astype(np.int32).reshape(shape),
        "next_state": next_state.astype(np.int32, copy=False),
        "terminated": ends,
        "probability": outcomes.prob,
        "reward": outcomes.reward,
        "mean_reward": mdp.R,
        "ending_probability": outcomes.pair_ending.reshape(shape),
        "reward_noise": outcomes.pair_noise.reshape(shape),
        "terminal": mdp.terminal,
        "start": mdp.start,
    }
    writer.meta["model"] = {}
    if isinstance(mdp, EstimatedMDP):
        arrays["counts"] = mdp.counts
        writer.meta["model"]["reward_range"] = mdp.reward_range
    for column, array in arrays.items():
        writer.array(f"model.{column}", array)


def get_model(reader: Reader) -> MDP:
    with reader.checking():
        states, actions = _get_labels(reader, "model")
        shape = len(states), len(actions)
        sizes = reader.array("model.outcome_count", np.int32, shape)
        _require(sizes >= 0, "a number of outcomes is negative")
        terminal = reader.array("model.terminal", bool, shape[:1])
        fields = {
            "outcomes": _get_outcomes(reader, sizes),
            "available": sizes > 0,
            "terminal": terminal,
            "start": _get_chances(reader, "model.start", shape[:1]),
            "state_labels": states,
            "action_labels": actions,
        }
        if not reader.has("model.counts"):
            _require(terminal | sizes.any(axis=1), "a state has no action and is not terminal")
            return MDP.trusting(**fields)
        counts = reader.array("model.counts", np.int64, shape)
        fits = (counts >= sizes) & ((counts > 0) == (sizes > 0)) & counts.any()
        _require(fits, "the counts do not fit the outcomes")
        bounds = checks.check_range("reward_range", tuple(reader.meta["model"]["reward_range"]))
        return EstimatedMDP.trusting(**fields, counts=counts, reward_range=bounds, log=None)


def _get_outcomes(reader: Reader, sizes: Codes) -> Outcomes:
    n_states, total = len(sizes), int(sizes.sum(dtype=np.int64))
    check_rows(total, "outcomes")
    ends = reader.array("model.terminated", bool, (total,))
    target = checks.arrivals(reader.array("model.next_state", np.int32, (total,)), ends, n_states)
    target[ends] += n_states + 1
    prob, reward = (_get_finite(reader, f"model.{n}", (total,)) for n in ("probability", "reward"))
    mean, ending, noise = (
        _get_finite(reader, f"model.{column}", sizes.shape).ravel()
        for column in ("mean_reward", "ending_probability", "reward_noise")
    )
    _require((prob >= 0).all() and noise >= 0, "a probability or a variance is negative")
    pair = np.repeat(np.arange(sizes.size), sizes.ravel())
    for weights, stated, what in (
        (prob, sizes.ravel() > 0, "probabilities do not sum to 1"),
        (prob * ends, ending, "chance of ending does not fit its outcomes"),
        (prob * reward, mean, "mean reward does not fit its outcomes"),
    ):
        gap = np.abs(np.bincount(pair, weights, sizes.size) - stated)
        slack = 1e-8 * np.bincount(pair, np.abs(weights), sizes.size) + 1e-12
        _require(gap <= slack, f"a pair's {what}")
    indptr = np.append(0, np.cumsum(sizes)).astype(np.uint32)
    return Outcomes(indptr, target.view(np.uint32), prob, reward, mean, ending, noise).freeze()


def put_policy(writer: Writer, policy: Policy, name: str = "policy") -> None:
    _put_labels(writer, name, policy)
    writer.array(f"{name}.action", policy.actions.astype(np.int32, copy=False))
    writer.array(f"{name}.probability", policy.mixture)
    for column in ("schedule", "fallback", "terminal"):
        writer.array(f"{name}.{column}", getattr(policy, column))


def get_policy(reader: Reader, name: str = "policy") -> Policy:
    with reader.checking():
        states, actions = _get_labels(reader, name)
        size, width = len(states), len(actions)
        chosen, mixture, schedule = _get_codes(reader, f"{name}.action", (size,), width), None, None
        if reader.has(f"{name}.probability"):
            mixture = _get_chances(reader, f"{name}.probability", (size, width))
            likeliest = mixture[np.arange(size), chosen] >= mixture.max(axis=1) - 1e-9
            _require(likeliest, "an action is not its state's likeliest")
        if reader.has(f"{name}.schedule"):
            schedule = _get_codes(reader, f"{name}.schedule", (None, size), width)
            _require(len(schedule) and schedule[0] == chosen, "the schedule does not start right")
        return Policy(
            actions=chosen,
            state_labels=states,
            action_labels=actions,
            mixture=mixture,
            schedule=schedule,
            fallback=reader.optional(f"{name}.fallback", bool, (size,)),
            terminal=reader.optional(f"{name}.terminal", bool, (size,)),
        )


_SETTINGS = ("method", "gamma", "iterations", "error_bound", "history", "horizon", "cb")


def put_solution(writer: Writer, solution: Solution) -> None:
    put_policy(writer, solution.policy, "solution.policy")
    for column in ("V", "Q", "start", "V_by_step"):
        writer.array(f"solution.{column}", getattr(solution, column))
    writer.meta["solution"] = {key: getattr(solution, key) for key in (*_SETTINGS, "value_range")}
    if curve := getattr(solution, "curve", None):  # `rltab.load` restores it
        writer.meta["solution"]["curve"] = vars(curve)


def get_solution(reader: Reader) -> Solution:
    with reader.checking():
        policy, meta = get_policy(reader, "solution.policy"), reader.meta["solution"]
        size = policy.n_states
        Q = reader.array("solution.Q", np.float64, (size, policy.n_actions))
        by_step = reader.optional("solution.V_by_step", np.float64, (None, size))
        _require(~np.isnan(Q) & ~np.isposinf(Q), "an action value is neither a number nor -inf")
        return Solution(
            policy=policy,
            V=frozen(_get_finite(reader, "solution.V", (size,))),
            start=frozen(_get_chances(reader, "solution.start", (size,))),
            compute_Q=Q.view,
            V_by_step=None if by_step is None else frozen(by_step),
            method=typed("method", str, meta["method"]),
            gamma=checks.check_gamma(meta["gamma"]),
            iterations=checks.whole_number("iterations", meta["iterations"]),
            error_bound=float(meta["error_bound"]),
            history=tuple(map(float, meta["history"])),
            horizon=checks.check_horizon(meta["horizon"]),
            cb=None if meta["cb"] is None else float(meta["cb"]),
            value_range=checks.check_range("value_range", meta["value_range"]),
        )


_WRITERS: tuple[tuple[str, type, Any], ...] = (
    ("log", Log, put_log),
    ("model", MDP, put_model),
    ("policy", Policy, put_policy),
    ("solution", Solution, put_solution),
)
READERS = {"log": get_log, "model": get_model, "policy": get_policy, "solution": get_solution}
