"""QuantEcon's and mdpsolver's methods, each timed in a child process that can be stopped.

Only solving is timed: a peer's model is built beforehand, as rltab's is.
"""

import multiprocessing
import time
from functools import partial

import mdpsolver
import numpy as np
import scipy.sparse as sp
from quantecon.markov import DiscreteDP

TOL = 1e-6
DENSE_STATES = 1_000
HUGE_STATES = 200_000


def closed(mdp):
    """Return P and R with one more state, which absorbs the endings: the peers have none."""
    P, R = mdp.P, mdp.R
    ending = mdp.outcomes.pair_ending
    if not ending.any():
        return sp.csr_matrix(P.copy()), R.copy()
    loop = sp.csr_array(np.ones((mdp.n_actions, 1)))
    P = sp.block_array([[P, sp.csr_array(ending[:, None])], [None, loop]], format="csr")
    return sp.csr_matrix(P), np.vstack((R, np.zeros(mdp.n_actions)))


def quantecon_methods(P, R, gamma):
    """Yield (name, prepare). `prepare()` gives `solve` and `read`, which gets V from its result."""
    state, action = np.divmod(np.arange(R.size), R.shape[1])
    forms = {"": DiscreteDP(R.ravel(), P, gamma, state, action)}
    if len(R) <= DENSE_STATES:
        forms[" dense"] = DiscreteDP(R, P.toarray().reshape(*R.shape, -1), gamma)

    def prepare(ddp, method):
        # Its values are within epsilon / 2 of the optimum.
        return partial(ddp.solve, method, epsilon=2 * TOL, max_iter=10**9), lambda result: result.v

    for method in ("mpi", "pi", "vi"):
        for form, ddp in forms.items():
            yield f"QuantEcon {method}{form}", partial(prepare, ddp, method)


def mdpsolver_methods(P, R, gamma):
    def nested(values):
        values, ptr, width = values.tolist(), P.indptr.tolist(), R.shape[1]
        rows = [values[ptr[row] : ptr[row + 1]] for row in range(R.size)]
        return [rows[first : first + width] for first in range(0, R.size, width)]

    lists = {"rewards": R.tolist(), "tranMatProbs": nested(P.data)}
    lists["tranMatColumns"] = nested(P.indices)

    def load():
        model = mdpsolver.model()
        model.mdp(discount=gamma, **lists)
        return model

    # A model starts from its last answer, so each run needs a new one. A huge one is slow to
    # load, so each child inherits it unsolved and runs once.
    unsolved = [load()] if len(R) > HUGE_STATES else []

    def prepare(**settings):
        model = unsolved.pop() if unsolved else load()
        solve = partial(model.solve, tolerance=TOL, makeFinalCheck=False, **settings)
        return solve, lambda _: np.array(model.getValueVector())

    for algorithm in ("mpi", "pi", "vi"):
        name = f"mdpsolver {algorithm}"
        yield name, partial(prepare, algorithm=algorithm)
        yield f"{name} gs", partial(prepare, algorithm=algorithm, update="gs")
        if len(R) <= 20_000:  # where starting threads may cost more than it saves
            yield f"{name} serial", partial(prepare, algorithm=algorithm, parallel=False)


def _child(prepare, pipe):
    until = time.perf_counter() + 0.3
    while True:
        solve, read = prepare()
        pipe.send(None)
        started = time.perf_counter()
        result = solve()
        seconds = time.perf_counter() - started
        pipe.send((seconds, read(result), seconds > 0.2 or time.perf_counter() > until))


def timed(prepare, limit):
    """Return a method's best time and its V, or None if one run passes `limit` seconds."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=_child, args=(prepare, theirs))
    child.start()
    theirs.close()
    runs = []
    try:
        while ours.recv() is None and ours.poll(limit):
            seconds, V, is_enough = ours.recv()
            runs.append(seconds)
            if is_enough and (len(runs) > 1 or seconds > 1 or len(V) > HUGE_STATES):
                break
    finally:
        child.kill()
        child.join()
    return (min(runs), V) if runs else None


def warm_up():
    """Compile QuantEcon's kernels, so that its children inherit them."""
    P, R = sp.csr_matrix(np.full((4, 2), 0.5)), np.eye(2)
    for _, prepare in quantecon_methods(P, R, 0.5):
        prepare()[0]()
