"""The procedure behind `fit`: choose a policy on the whole log, and judge the choosing on halves."""

from dataclasses import replace
from functools import partial

import numpy as np

from rltab.core.errors import InputError
from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.core.progress import Progress
from rltab.core.result import counted
from rltab.core.threads import Workers
from rltab.offline.candidates import CLONING, LCB, SHRINKAGE, SPIBB, Menu
from rltab.offline.result import Fit, StateTable
from rltab.offline.selection import Contest
from rltab.offline.validation import Fold, Part
from rltab.offline.verdict import (
    CORRELATION,
    Judgement,
    cross_fitted,
    judge,
    logged_value,
    verdict_of,
)
from rltab.ope.doubly_robust import stacked_Q
from rltab.ope.estimate import Estimate
from rltab.ope.evaluate import is_weighted_bandit
from rltab.ope.importance import weighted_finding
from rltab.ope.intervals import average
from rltab.ope.question import UNBOUNDED, Question
from rltab.ope.weights import Weighted
from rltab.planning.exact import solve
from rltab.planning.pessimistic import lcb_path

THREADED_ROWS = 20_000  # a smaller log's work is mostly Python's, which threads only slow down
PRECISION = 1e-6  # of the largest reward
MOST_STEPS = 1000
CUT_SHARE = 0.01


def fit_log(log: Log, question: Question, seed: int) -> Fit:
    gamma, horizon = question.gamma, question.horizon
    tol = PRECISION * (max(map(abs, question.ending)) or 1.0)
    path = partial(lcb_path, gamma=gamma, horizon=horizon, delta=question.delta, tol=tol)
    menu = Menu(question, path, others=(SHRINKAGE, SPIBB, CLONING), weighs=True)
    whole, (rng, *half_rngs) = Part(log, menu), np.random.default_rng(seed).spawn(3)
    naive = solve(whole.model, gamma=gamma, horizon=horizon, tol=tol)
    halves = whole.split(2, rng)

    with Workers() as workers, Progress("fitting", len(halves) + 1, "parts") as progress:

        def learn_and_judge(half: int) -> tuple[Policy, Judgement]:
            train, held = halves[half].train, halves[half].held
            policy = train.policies[Contest(menu, train.split(2, half_rngs[half])).winner]
            progress.advance()
            return policy, judge(policy, held, train.log)

        run = workers.map if len(log) >= THREADED_ROWS else map
        learned = list(run(learn_and_judge, range(len(halves))))
        contest = Contest(menu, halves)
        name = menu.names[contest.winner]
        cb = menu.cbs[contest.winner if name == LCB else contest.best_cb]
        (pessimistic,) = path(whole.model, [cb])
        policy = pessimistic.policy if name == LCB else menu.other(name, whole.model)

    baseline = logged_value(whole)
    judgements = [judgement for _, judgement in learned]
    value, gain = cross_fitted(judgements, judge(policy, whole, log), baseline, question)
    had_choice = bool((whole.model.available.sum(axis=1) > 1).any())
    verdict, reason = verdict_of(gain, question, had_choice)
    logged_value_, logged_baseline = _over_logged_steps(
        whole, halves, [p for p, _ in learned], policy
    )
    return Fit(
        policy=policy,
        value=value,
        baseline=baseline,
        gain=gain,
        verdict=verdict,
        reason=reason,
        method=name,
        cb=cb,
        curve=contest.curve(contest.winner, "model"),
        naive_policy=naive.policy,
        naive_value=naive.start_value,
        pessimistic_value=pessimistic.start_value,
        doubly_robust=_held_out_doubly_robust(halves, [policy for policy, _ in learned]),
        value_over_log=logged_value_,
        baseline_over_log=logged_baseline,
        states=_state_table(whole, policy),
        n_transitions=len(log),
        n_episodes=log.n_episodes,
        n_pairs=int(np.count_nonzero(whole.model.available)),
        seed=seed,
        notes=log.notes + _notes(whole, halves, policy) + question.notes,
    )


def _state_table(whole: Part, policy: Policy) -> StateTable:
    """Set each action against the usual one, with the policy followed afterwards in both cases."""
    model, course = whole.model, whole.course(policy)
    (Q,) = course.Q_by_step(1)
    states, usual = np.arange(model.n_states), model.logged_practice.argmax(axis=1)
    advantage = np.einsum("sa,sa->s", policy.probs, Q) - Q[states, usual]
    return StateTable(
        visits=np.array(model.state_counts),
        count=model.counts[states, policy.actions],
        usual=usual.astype(np.int32),
        advantage=np.where(model.silent | model.terminal, np.nan, advantage),
    )


def _held_out_doubly_robust(halves: list[Fold], policies: list[Policy]) -> Estimate | None:
    """Score each half's policy on the other half, with its own half's Q."""
    if not halves or halves[0].held.log.given_start is not None:
        return None  # blocks and loose transitions do not begin at the start
    question, walks = halves[0].held.menu.question, []
    try:
        for fold, policy in zip(halves, policies, strict=True):
            walks.append(walk := Weighted(fold.held.log, policy, question))
            walk.walk(stacked_Q(fold.train.course(policy), walk))
    except InputError:  # weights that overflow, or a plan too large to weight
        return None
    found = [weighted_finding("dr", walk, walk.terms, walk.faded, question) for walk in walks]
    evidence = average([finding.evidence for finding in found], CORRELATION)
    return replace(found[0], evidence=evidence, terms=None).estimate()


def _over_logged_steps(
    whole: Part, halves: list[Fold], policies: list[Policy], policy: Policy
) -> tuple[Estimate | None, Estimate | None]:
    """If episodes were cut off at one length, return the value and baseline over that length."""
    log, question = whole.log, whole.menu.question
    cut = log.lengths[~log.terminated[log.offsets[1:] - 1]]
    if question.horizon or log.given_start is not None or not len(cut):
        return None, None
    if (
        not 1 < (steps := int(cut.min())) == cut.max() <= MOST_STEPS
        or len(cut) < CUT_SHARE * log.n_episodes
        or question.gamma**steps < CUT_SHARE
    ):
        return None, None
    question = replace(
        question, horizon=steps, value_range=UNBOUNDED if question.unbounded else None
    )
    judgements = [
        judge(learned, fold.held.asked(question), fold.train.log)
        for fold, learned in zip(halves, policies, strict=True)
    ]
    baseline = logged_value(whole := whole.asked(question))
    return cross_fitted(judgements, judge(policy, whole, log), baseline, question)[0], baseline


def _notes(whole: Part, halves: list[Fold], policy: Policy) -> tuple[str, ...]:
    log, silent = whole.log, int(whole.model.silent.sum())
    in_blocks = (
        log.given_start is None and bool(halves) and halves[0].held.log.given_start is not None
    )
    notes = (
        (
            silent,
            f"In {counted(silent, 'state')} the log says nothing, so the policy takes the usual action.",
        ),
        (
            in_blocks,
            "The log has few episodes, so it was split into blocks of steps, and values are those from the states in which its episodes began.",
        ),
        (
            is_weighted_bandit(log),
            "Each episode is one decision, so rewards are weighted by the logged propensities.",
        ),
    )
    return tuple(note for applies, note in notes if applies)
