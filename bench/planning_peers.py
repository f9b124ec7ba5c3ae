"""QuantEcon's, mdpsolver's and Storm's methods, each timed in a child process that can be stopped.

A method is (name, build, solve, read). `build()` starts from the arrays or lists that the peer
takes, which are made beforehand. `read(model, result)` gives V, and is not timed. A `gamma` of None
asks for the average reward.
"""

import multiprocessing
import time
from functools import partial
from typing import NamedTuple

import mdpsolver
import numpy as np
import scipy.sparse as sp
import stormpy
from quantecon.markov import DiscreteDP
from stormpy import datastructures, environments
from stormpy import models as storm

TOL = 1e-6
DENSE_CELLS = 20_000_000


def quantecon_methods(arrays, gamma):
    if gamma is None:
        return
    state, action, P, R, dense = arrays
    shape = P.shape[1], action.max() + 1
    if dense is None and shape[0] <= 1000 and shape[0] ** 2 * shape[1] <= DENSE_CELLS:
        dense = np.zeros((*shape, shape[0])), np.full(shape, -np.inf)
        dense[0][state, action], dense[1][state, action] = P.toarray(), R
    forms = {"": partial(DiscreteDP, R, P, gamma, state, action)}
    if dense:
        forms[" dense"] = partial(DiscreteDP, dense[1], dense[0], gamma)
    for method in ("mpi", "pi", "vi"):
        # Its values are within epsilon / 2 of the optimum.
        solve = partial(DiscreteDP.solve, method=method, epsilon=2 * TOL, max_iter=10**9)
        for form, build in forms.items():
            yield f"QuantEcon {method}{form}", build, solve, lambda _, result: result.v


def mdpsolver_methods(arrays, gamma):
    state, _, P, R, _ = arrays
    first = np.searchsorted(state, np.arange(P.shape[1] + 1))

    def cut(values, bounds):
        return list(map(values.__getitem__, map(slice, bounds[:-1].tolist(), bounds[1:].tolist())))

    lists = {"rewards": cut(R.tolist(), first)}
    for name, values in (("tranMatProbs", P.data), ("tranMatColumns", P.indices)):
        lists[name] = cut(cut(values.tolist(), P.indptr), first)

    def build():
        model = mdpsolver.model()
        model.mdp(discount=gamma or 0.5, **lists)
        return model

    def read(model, _):
        V = np.array(model.getValueVector())
        if gamma is None:  # it gives relative values, and one backup of those gives the gain
            return np.maximum.reduceat(R + P @ V, first[:-1]) - V
        return V

    criterion = "discounted" if gamma else "average"
    solve = partial(mdpsolver.model.solve, tolerance=TOL, makeFinalCheck=False, criterion=criterion)
    for algorithm in ("mpi", "pi", "vi"):
        ways = {"": {}, " serial": {"parallel": False}} | (
            {" gs": {"update": "gs"}} if gamma else {}
        )
        for way, settings in ways.items():
            yield (
                f"mdpsolver {algorithm}{way}",
                build,
                partial(solve, algorithm=algorithm, **settings),
                read,
            )


def storm_methods(arrays, gamma):
    """The discount becomes a chance of stopping, and rewards are raised to be positive."""
    state, _, P, R, _ = arrays
    n, lift = P.shape[1], max(0.0, -R.min())
    first, rewards = (
        np.searchsorted(state, np.arange(n + bool(gamma))).tolist(),
        (R + lift).tolist(),
    )
    if gamma:
        stops = sp.csr_array(np.full((len(R), 1), 1 - gamma))
        P = sp.block_array([[gamma * P, stops], [None, sp.csr_array([[1.0]])]], format="csr")
        rewards.append(0.0)
    entries = P.sorted_indices().tocoo()
    triples = entries.row.tolist(), entries.col.tolist(), entries.data.tolist()
    question = stormpy.parse_property('Rmax=? [F "stop"]' if gamma else "Rmax=? [LRA]")

    def build():
        builder = datastructures.SparseMatrixBuilder[float](*P.shape, P.nnz, True, True, len(first))
        builder.add_next_values(*triples, first)
        labels = storm.StateLabeling(len(first))
        for name, place in (("init", 0), ("stop", len(first) - 1)):
            labels.add_label(name)
            labels.add_label_to_state(name, place)
        paid = {"": storm.SparseRewardModel[float](optional_state_action_reward_vector=rewards)}
        return storm.SparseMdp[float](
            storm.SparseModelComponents[float](builder.build(), labels, paid)
        )

    def solve(model, method):
        setting = stormpy.Environment()
        solver = setting.solver()
        solver.force_soundness, solver.min_max().method = False, method
        for part in (solver.min_max(), solver.native()):
            part.precision = stormpy.Rational(TOL * (1 - (gamma or 0.5)))
            part.relative_termination_criterion = False
        return stormpy.model_checking(model, question, environment=setting)

    def read(_, result):
        return np.array(result.get_finite_value_vector())[:n] - lift / (1 - (gamma or 0))

    kinds = environments.MinMaxMethod
    ways = {
        "pi": kinds.POLICY_ITERATION,
        "vi": kinds.VALUE_ITERATION,
        "topological": kinds.TOPOLOGICAL,
    }
    for name, method in ways.items() if gamma else [("lra", kinds.VALUE_ITERATION)]:
        yield f"Storm {name}", build, partial(solve, method=method), read


PEERS = quantecon_methods, mdpsolver_methods, storm_methods


class Timing(NamedTuple):
    """The best seconds for building and solving, and for solving. V is None if it was stopped."""

    total: float
    solving: float
    V: np.ndarray | None


def _child(build, solve, read, pipe):
    while True:
        started = time.perf_counter()
        model = build()
        pipe.send(time.perf_counter() - started)
        started = time.perf_counter()
        result = solve(model)
        seconds = time.perf_counter() - started
        pipe.send(seconds)
        pipe.send(read(model, result))
        del model, result
        if seconds < 0.005:  # messages would disturb so short a run, so the rest have none
            pipe.send(_quietly(build, solve))
        else:
            pipe.send(None)


def _quietly(build, solve):
    runs, until = [], time.perf_counter() + 0.03
    while not runs or time.perf_counter() < until:
        started = time.perf_counter()
        model = build()
        built = time.perf_counter()
        solve(model)
        runs.append((time.perf_counter() - started, time.perf_counter() - built))
    return np.min(runs, axis=0)


def timed(build, solve, read, limit, to_beat):
    """Time a method, and stop a solve that passes `limit` seconds.

    It runs again, for up to half a second and at least twice, while it is within twice `to_beat`.
    """
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=_child, args=(build, solve, read, theirs))
    child.start()
    theirs.close()
    runs, V, until = [], None, time.perf_counter() + 0.5
    try:
        while len(runs) < 2 or time.perf_counter() < until:
            building = ours.recv()
            if not ours.poll(limit):
                break
            seconds, V, more = ours.recv(), ours.recv(), ours.recv()
            runs += [(building + seconds, seconds), *([] if more is None else [more])]
            if min(run[1] for run in runs) > 2 * to_beat or len(runs) > 8 or seconds > 1:
                break
    except EOFError:  # it crashed, or gave up
        return None
    finally:
        child.kill()
        child.join()
    return Timing(*np.min(runs, axis=0), V) if runs else Timing(building + limit, limit, None)


def warm_up():
    """Compile QuantEcon's kernels, so that its children inherit them."""
    arrays = *np.divmod(np.arange(4), 2), sp.csr_matrix(np.full((4, 2), 0.5)), np.ones(4), None
    for _, build, solve, _ in quantecon_methods(arrays, 0.5):
        solve(build())
