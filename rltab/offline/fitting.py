"""The procedure behind `fit`: choose a policy on the whole log, and judge that choice on halves."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from rltab.core.errors import InfiniteValueError
from rltab.core.estimated import EstimatedMDP
from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.core.progress import Progress
from rltab.core.result import counted
from rltab.core.solution import Solution
from rltab.core.threads import Runner, in_turn, together
from rltab.offline.candidates import CLONING, LCB, SHRINKAGE, SPIBB, Menu
from rltab.offline.result import Fit, StateTable
from rltab.offline.selection import Contest
from rltab.offline.validation import Fold, Part
from rltab.offline.verdict import Appraisal, appraise, held_out_doubly_robust, verdict_of
from rltab.ope.estimand import Estimand, over_logged_steps
from rltab.ope.evaluate import is_weighted_bandit
from rltab.planning.solvers.exact import solve
from rltab.planning.solvers.pessimistic import lcb_path

THREADED_ROWS = 20_000  # with fewer the work is mostly Python's, which threads only take turns at
PRECISION = 1e-6  # of the largest reward
NEARLY_ONE = 0.999

Plan = TypeVar("Plan")


def fit_log(log: Log, estimand: Estimand, seed: int, part: type[Part] = Part) -> Fit:
    def path(model: EstimatedMDP, cbs: Sequence[float]) -> list[Solution]:
        return planned(partial(lcb_path, model, cbs, delta=estimand.delta), estimand)

    menu = Menu(estimand, path, others=(SHRINKAGE, SPIBB, CLONING), weighs=True)
    whole, rng = part(log, menu), np.random.default_rng(seed)
    run = together if len(log) >= THREADED_ROWS else in_turn
    with Progress("fitting", 4, "stages") as progress:
        naive, halves = run(
            lambda: planned(partial(solve, whole.model), estimand), partial(whole.split, 2, rng)
        )
        run(*(partial(getattr, fold.held, "model") for fold in halves))
        progress.advance()
        streams = zip(halves, rng.spawn(len(halves)), strict=True)
        learned = run(*(partial(_learn, fold, stream, progress) for fold, stream in streams))
        contest = Contest(menu, halves)
        name = menu.names[contest.winner]
        cb = menu.cbs[contest.winner if name == LCB else contest.best_cb]
        (pessimistic,), other = run(
            partial(path, whole.model, [cb]),
            lambda: None if name == LCB else menu.other(name, whole.model),
        )
        policy = other or pessimistic.policy
        progress.advance()

    whole.course(policy).check_finite()
    found = appraise(policy, whole, halves, learned, run)
    had_choice = bool((whole.model.available.sum(axis=1) > 1).any())
    verdict, reason = verdict_of(found.gain, estimand, had_choice)
    over_log = _over_log(policy, whole, halves, learned, run)
    return Fit(
        policy=policy,
        value=found.value,
        baseline=found.baseline,
        gain=found.gain,
        verdict=verdict,
        reason=reason,
        method=name,
        cb=cb,
        curve=contest.curve(contest.winner, "model"),
        naive_policy=naive.policy,
        naive_value=naive.start_value,
        pessimistic_value=pessimistic.start_value,
        doubly_robust=held_out_doubly_robust(halves, learned),
        value_over_log=over_log.value if over_log else None,
        baseline_over_log=over_log.baseline if over_log else None,
        states=_state_table(whole, policy),
        n_transitions=len(log),
        n_episodes=log.n_episodes,
        n_pairs=int(np.count_nonzero(whole.model.available)),
        seed=seed,
        notes=log.notes + _notes(whole, halves, naive) + estimand.notes,
    )


def planned(planner: Callable[..., Plan], estimand: Estimand) -> Plan:
    """Plan; with a slight discount, if gamma = 1 meets a loop whose end the log may have missed."""
    tol = PRECISION * (max(map(abs, estimand.ending)) or 1.0)
    try:
        return planner(gamma=estimand.gamma, horizon=estimand.horizon, tol=tol)
    except InfiniteValueError:
        if not estimand.seen_to_end:
            raise
        return planner(gamma=NEARLY_ONE, tol=tol)


def _learn(half: Fold, rng: np.random.Generator, progress: Progress) -> Policy:
    """Repeat the whole choice, cross-validation included, within a half."""
    train = half.train
    policy = train.policies[Contest(train.menu, train.split(2, rng)).winner]
    half.scores()  # which the other half keeps, so that this too is done on the thread
    progress.advance()
    return policy


def _over_log(
    policy: Policy, whole: Part, halves: list[Fold], learned: list[Policy], run: Runner
) -> Appraisal | None:
    if (estimand := over_logged_steps(whole.log, whole.menu.estimand)) is None:
        return None
    halves = [Fold(fold.train, fold.held.asked(estimand)) for fold in halves]
    return appraise(policy, whole.asked(estimand), halves, learned, run)


def _state_table(whole: Part, policy: Policy) -> StateTable:
    """Set each action against the usual one, with the policy followed afterwards in both cases."""
    model = whole.model
    (Q,) = whole.course(policy).Q_by_step(1)
    states, usual = np.arange(model.n_states), model.behaviour_policy.argmax(axis=1)
    advantage = np.einsum("sa,sa->s", policy.probs, Q) - Q[states, usual]
    return StateTable(
        visits=np.array(model.state_counts),
        counts=model.counts[states, policy.actions],
        usual=usual.astype(np.int32),
        advantage=np.where(model.unvisited | model.terminal, np.nan, advantage),
    )


def _notes(whole: Part, halves: list[Fold], naive: Solution) -> tuple[str, ...]:
    log, notes = whole.log, []
    if silent := int(whole.model.unvisited.sum()):
        notes.append(
            f"The log says nothing of {counted(silent, 'state')}; there the policy follows logged "
            "practice, and takes the usual action."
        )
    if log.given_start is None and halves and halves[0].held.log.given_start is not None:
        notes.append(
            "The log has too few episodes to split, so it was split into blocks of steps. Values "
            "are those from the very states in which its episodes began."
        )
    if naive.gamma != whole.menu.estimand.gamma:
        notes.append(
            "In the counted model some policy never ends, so naive value iteration has no finite "
            f"answer at gamma 1. Both in-sample figures are at gamma {NEARLY_ONE}."
        )
    if is_weighted_bandit(log):
        notes.append("Each episode is one decision, so the logged propensities weight the rewards.")
    return tuple(notes)
