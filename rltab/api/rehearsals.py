"""Small uses of the package that between them call every kernel, with every signature.

A kernel is compiled for its arguments' types, which only a real call is sure to give. A name's
first word is its part in `rltab compile`. The longest come first, so that cores finish together.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import gymnasium
import numpy as np

from rltab import envs, online
from rltab.api.fit import fit
from rltab.api.lcb import lcb_vi
from rltab.api.partitioned import estimate_model
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.envs import models
from rltab.envs.subscribers import STATE, demo_table
from rltab.envs.tabular.simulator import simulate
from rltab.experiments.compare.comparing import compare
from rltab.experiments.sweep.sweeping import sweep
from rltab.experiments.trials.running import trials
from rltab.io.read import read_log
from rltab.offline.diagnostics.inspection import inspect
from rltab.online.catalogue import LEARNERS
from rltab.ope.evaluate import METHODS, evaluate
from rltab.planning.bellman import bellman
from rltab.planning.evaluation import evaluate_policy, occupancy
from rltab.planning.long_run import stationary_distribution
from rltab.planning.solvers import exact
from rltab.planning.solvers.average import solve_average
from rltab.planning.solvers.constrained import solve_constrained
from rltab.planning.solvers.logit import solve_soft
from rltab.planning.solvers.robust import solve_robust
from rltab.planning.solvers.spibb import behaviour_cloning, spibb


def _models() -> Iterator[MDP]:
    """One for each route of the solvers: tiny, scattered, banded, laid out in space, shuffled."""
    yield models.lake()
    yield models.random_mdp(3000, ending=0.05)
    yield models.queue(400, 40)
    yield (field := models.grid((60, 60)))
    order = np.random.default_rng(0).permutation(field.n_states)
    pairs = (order[:, None] * field.n_actions + np.arange(field.n_actions)).ravel()
    yield MDP(field.P.tocsr()[pairs][:, order], field.R[order], terminal=field.terminal[order])


def _logs() -> Iterator[tuple[Log, dict[str, Any]]]:
    """Logs with and without propensities, endings and a horizon, and the settings for each."""
    for mdp, steps, settings in (
        (models.lake(), None, {}),
        (models.lake(), None, {"gamma": 1.0}),
        (models.random_mdp(8), 1, {}),
        (models.random_mdp(8), 4, {}),
        (models.queue(80), 100, {"horizon": np.inf}),
        (models.random_mdp(600, ending=0.2), None, {}),
        (models.lake((20, 20)), 50, {"horizon": np.inf}),
    ):
        log = simulate(mdp, episodes=1500, max_steps=steps, seed=0)
        yield log, settings
        yield read_log(log.to_frame().drop(columns="propensity")), settings
    # The state hides the first action, which decides the last reward, so episodes are weighted.
    action = np.random.default_rng(0).integers(0, 2, (1000, 2))
    episode, step = np.indices(action.shape).reshape(2, -1)
    reward = (action - 3 * action[:, :1] * [0, 1]).ravel()
    table = {"episode": episode, "state": step, "action": action.ravel(), "reward": reward}
    for propensity in 0.5, None:
        yield read_log(table | {"terminated": step}, propensity=propensity), {}


def _fit_tables() -> None:
    for log, settings in _logs():
        fit(log, method="table", **settings).to_dict()
        inspect(log)


def _evaluate() -> None:
    for log, settings in _logs():
        gamma = settings.get("gamma", 0.99)
        policy = lcb_vi(log, gamma=gamma).policy
        for method, horizon in product(METHODS, (None, 3)):
            evaluate(log, policy, method=method, gamma=gamma, horizon=horizon)
        evaluate(log, policy, gamma=gamma, method="dr", interval="bootstrap", resamples=200)
    log = simulate(lake := models.lake(), episodes=100, seed=0)
    for horizon, method in product((None, 3), ("is", "pdis", "dr", "wdr")):
        best = exact.solve(lake, horizon=horizon)
        given: Any = {"q": exact.solve(lake).Q} if method.endswith("dr") else {}
        evaluate(log, best.policy, method=method, horizon=horizon, **given)


def _fit_trees() -> None:
    table = demo_table(1000)
    found = fit(table, state=STATE, action="offer", reward="profit", one_step=True, method="tree")
    found.policy.apply(table)
    frame = simulate(models.queue(30), episodes=100, max_steps=10, seed=0).to_frame()
    for each in frame, frame.drop(columns="propensity"):
        fit(each, method="tree")


def _solve() -> None:
    for mdp in _models():
        for solver in (
            exact.value_iteration,
            exact.policy_iteration,
            exact.modified_policy_iteration,
        ):
            solver(mdp, gamma=0.9)
        for settings in {}, {"gamma": 0.9999}, {"horizon": 3}:
            solution = exact.solve(mdp, **settings)
            evaluate_policy(mdp, solution.policy, **settings)
            occupancy(mdp, solution.policy, **settings)
            bellman(mdp, solution.Q.max(axis=1).clip(0), policy=exact.solve(mdp).policy)
    for mdp in models.grid(), models.grid((30, 30)), models.random_mdp(1000, ending=0.05):
        evaluate_policy(mdp, exact.solve(mdp, gamma=1).policy, gamma=1)


def _build_models() -> None:
    rng = np.random.default_rng(0)
    P, R = rng.dirichlet(np.ones(200), (200, 40)), rng.random((200, 40))
    for dense in P, P[:9, :, :9] / P[:9, :, :9].sum(axis=2, keepdims=True):
        rewards = R[: len(dense)]
        exact.solve(MDP(dense, rewards))
        exact.solve(MDP(dense, rewards[:, :, None] + dense))
        exact.solve(MDP.from_actions(dense.transpose(1, 0, 2).copy(), rewards))
    for mdp in models.queue(100), models.random_mdp(500):
        state, action = np.indices(mdp.R.shape).reshape(2, -1)
        for kind in np.int32, np.int64:
            P = mdp.P.tocsr().copy()
            P.indices, P.indptr = P.indices.astype(kind), P.indptr.astype(kind)
            MDP(P, mdp.R)
            MDP.from_pairs(state.astype(kind), action.astype(kind), P, mdp.R.ravel())
        stationary_distribution(mdp, solve_average(mdp).policy)
        solve_constrained(mdp, cost=rng.random(mdp.R.shape), budget=50)
    size = np.arange(300.0)  # savings: each action leads to its own state
    state, action = np.nonzero(size[:, None] + 9 > size)
    exact.solve(
        MDP.from_outcomes(state, action, action, 1.0 + 0 * state, np.log(state + 9 - action))
    )


def _solve_by(solver: Callable[..., Any], **settings: Any) -> None:
    for mdp in _models():
        solver(mdp, **settings).Q  # noqa: B018


def _solve_logs() -> None:
    for mdp in _models():
        model = estimate_model(simulate(mdp, episodes=1000, max_steps=100, seed=0))
        for solver in exact.solve, partial(lcb_vi, cb=1e-4), spibb, behaviour_cloning:
            solver(model).Q  # noqa: B018
            solver(model, horizon=3)
    sweep(envs.FrozenLake(), runs=2, episodes=(5, 10), rollouts=2)


def _learn_tables() -> None:
    lake = envs.FrozenLake()
    for name in LEARNERS:
        online.learn(lake, name, episodes=2, seed=0)
    envs.from_gymnasium(gymnasium.make("FrozenLake-v1"))
    many = envs.VectorEnv(lake, 2)
    many.reset(seed=0)
    many.step(np.zeros(2, int))


def _learn_on_stepped_tables() -> None:
    # The wrapper hides the lake's model, so that it is stepped in Python.
    env: Any = gymnasium.wrappers.TransformReward(gymnasium.make("FrozenLake-v1"), float)
    for name in (*LEARNERS, *online.definitions()):
        online.learn(env, name, episodes=1, seed=0, unsafe=[5])


def _learn_on_stepped_numbers() -> None:
    for name in online.definitions():
        online.learn(gymnasium.make("CartPole-v1"), name, episodes=1, seed=0)


def _step_tasks() -> None:
    for name in "cartpole_d", "mntcar_d", "acrobot_d", "pbempt":
        policy = online.learn(name, "sarsa", episodes=1, max_steps=5, seed=0).policy
        env = envs.make(name)
        env.step(policy(env.reset(seed=0)[0]))


def _compare() -> None:
    rng = np.random.default_rng(0)
    for algorithms, runs in (3, 10), (12, 300):
        scores = {f"a{k}": rng.normal(k, 1, (runs, 2)) for k in range(algorithms)}
        compare(scores, interval="all", resamples=1000).iqm()


REHEARSALS: dict[str, Callable[[], Any]] = {
    "learn on features": partial(trials, "all", ["cartpole_d"], trials=1, episodes=2),
    "learn on tables": partial(trials, "all", ["gw5s"], trials=1, episodes=2),
    "learn from Gymnasium's tables": _learn_on_stepped_tables,
    "learn from Gymnasium's numbers": _learn_on_stepped_numbers,
    "fit tables": _fit_tables,
    "learn by the textbook": _learn_tables,
    "solve exactly": _solve,
    "solve softly": partial(_solve_by, solve_soft),
    "solve robustly": partial(_solve_by, solve_robust, radius=0.1),
    "solve logs": _solve_logs,
    "solve arrays": _build_models,
    "fit and evaluate": _evaluate,
    "fit trees": _fit_trees,
    "learn in each task": _step_tasks,
    "compare": _compare,
}
