"""The sentences about a fit, which its summary, page, notebook view and figure share."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from rltab.core.arrays import Counts
from rltab.core.result import counted
from rltab.offline.decisions.results import LOGGED_PRACTICE
from rltab.offline.fit.estimate_rows import (
    Group,
    Row,
    baseline_name,
    gain_word,
    is_single_step,
    measure,
    unit,
)
from rltab.offline.fit.policy_view import LOOKS_WORSE, THIN, PolicyView, share
from rltab.ope.assumptions.gaps import OPENING
from rltab.ope.estimate import figure
from rltab.ope.intervals.raw_estimate import NO_BOUNDS

if TYPE_CHECKING:
    from rltab.offline.fit.result import Fit

MARKOV = "the state holds all that matters for what happens next (it is Markov)"
UNCONFOUNDED = (
    "nothing outside the log swayed both the actions and the outcomes (no hidden confounding)"
)
FORGETFUL = "actions further back than the weights reach do not change what a decision gains"
RIGHT_CHANCES = "the propensities are the true chances of the logged actions"
ADEQUATE = (
    "the models fitted to the columns are adequate: that of the outcomes, or that of the logged "
    "actions, is close to the truth"
)
CASE_BY_CASE = "Choosing case by case"
ORIGINS = {
    "shrinkage": "each state's advantages, shrunk towards those of all states",
    "best single action": "taking the best single action wherever it is on offer",
    "lcb_vi": "pessimistic value iteration",
    "tree": "a search for a small tree of rules",
    "table": "each state's shrunken doubly robust scores",
}
JUDGES = {
    "model": "through a model of the log",
    "model by step": "through a model of each step",
    "weights": "by doubly robust weighting",
    "recent weights": "by doubly robust weighting of recent steps",
    "means": "by the mean outcome of each state and action",
}


class Fact(NamedTuple):
    """A line of the first screen."""

    label: str
    text: str


def assumptions(evidence: str, estimator: str, *, has_models: bool = False) -> str:
    """Say what an estimator takes on trust, given the kind of log and if columns were modelled."""
    is_randomised = evidence == "randomised"
    assumed = [MARKOV] * estimator.startswith("model")
    assumed += [FORGETFUL] * (estimator == "recent weights")
    assumed += [RIGHT_CHANCES if is_randomised else UNCONFOUNDED]
    assumed += [ADEQUATE] * (has_models and not is_randomised)
    spare = " The model of the outcomes only narrows the interval, so need not be adequate."
    return f"This assumes that {', and that '.join(assumed)}.{spare * (has_models & is_randomised)}"


def sentences(*parts: str | None) -> str:
    """Join those of some sentences that apply."""
    return " ".join(filter(None, parts))


def capitalised(text: str) -> str:
    """Return text with a capital first letter, and the rest as it is."""
    return text[:1].upper() + text[1:]


class Wording:
    """The sentences about one fit. The policy is `advised` only if it is proved better."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.view = fit, PolicyView(fit)
        self.advised = fit.verdict == "better"
        self.failed = [check for check in fit.checks if check.withholds]
        self.is_single_step, self.is_randomised = is_single_step(fit), fit.evidence == "randomised"
        self.unit, self.gain, self.against = unit(fit), gain_word(fit), baseline_name(fit)
        budget, is_logged = fit.budget, self.against == LOGGED_PRACTICE
        self.is_over_budget = bool(is_logged and budget and budget.logged > budget.cap)
        self.lists_cases = self.advised and self.view.only_action is None

    @property
    def headline(self) -> str:
        """What to do, and why."""
        fit, view = self.fit, self.view
        is_logged = self.against == LOGGED_PRACTICE
        keep = "Keep current practice." if is_logged else f"Keep to {self.against}."
        if self.is_over_budget:
            keep = "Current practice is over the budget."
        if fit.verdict == "worse":
            return f"{keep} The new policy is worse."
        if not self.advised:
            return f"{keep} This log cannot tell whether the new policy is better."
        what = "the rules below" if view.is_tree else "the new policy"
        do = f"{'Adopt' if self.is_randomised else 'Try'} {what}."
        if (action := view.only_action) is not None:
            action += f" as the {view.action_column}" * (view.action_column.lower() != "action")
            do = f"{'Always choose' if self.is_randomised else 'Try always choosing'} {action}."
        verb = "lower" if fit.gain.is_cost else "raise"
        aim = f"{verb + 's' if self.is_randomised else 'seems to ' + verb} {fit.gain.outcome!r}"
        where = "in a projection past the log" if fit.gain.is_projection else f"per {self.unit}"
        where += "" if is_logged else f", against {self.against}"
        return f"{do} That {aim} by about {float(f'{fit.gain.value:.3g}'):,.12g} {where}."

    @property
    def facts(self) -> list[Fact]:
        """What a reader needs, beside the headline, in order to act."""
        found = {
            "Failed check": sentences(*dict.fromkeys(check.finding for check in self.failed)),
            "How sure": self._certainty(),
            "Evidence": self._evidence(),
            "Next step": self._next_step(),
            "Budget": str(self.fit.budget or "").replace("an episode", f"per {self.unit}"),
            "Tailoring": self._tailoring(),
        }
        return [Fact(label, text) for label, text in found.items() if text]

    @property
    def caution(self) -> str:
        """What a failed check means for the figures."""
        return f"Since a check failed, do not rely on the new policy's value or {self.gain}."

    def _certainty(self) -> str:
        fit, gain = self.fit, self.fit.gain
        if self.failed:
            return self.caution
        if NO_BOUNDS in fit.value.warnings:
            return NO_BOUNDS
        is_open = fit.verdict == "cannot tell"
        if is_open and "could be anywhere" not in fit.reason:
            return fit.reason
        thin = self.view.is_thin[self.view.changed]
        return sentences(
            f"With {gain.level} confidence the {self.gain} is from {figure(gain.low)} to "
            f"{figure(gain.high)}{', so there may be none' * is_open}. Under {self.against}, the "
            f"{measure(fit, fit.value)} is {figure(fit.baseline.value)}.",
            *(note for note in gain.notes if note.startswith(OPENING)),
            "Little of the log bears on the new policy, so even that interval is less sure than "
            "usual." * (not fit.value.reliable),
            f"The verdict is on the policy as a whole. {self.thin_changes}"
            * bool(self.advised and 2 * thin.sum() > len(thin)),
        )

    def _evidence(self) -> str:
        if self.is_randomised:
            return f"A randomised log of {self.size}, each with a known chance of its action."
        kind = f"An observational log of {self.size}, with no record of how actions were chosen."
        if not self.fit.evidence:
            kind = f"A log of {self.size}, fitted by a release that tested no assumption."
        found = self.fit.sensitivity if self.advised else None
        is_matched = found and found.columns and found.columns[0].strength >= found.strength < 10
        return sentences(
            f"{kind} A {self.gain} is real only if nothing outside the log swayed both the actions "
            "and the outcomes.",
            str(found or "").replace("the gain", f"the {self.gain}", 1),
            "So an unlogged cause like it would be enough." if is_matched else None,
        )

    def _next_step(self) -> str:
        step, apply = self.fit.next_step, '"rltab apply" gives each row of a table its action.'
        if self.failed:
            remedies = dict.fromkeys(check.remedy for check in self.failed)
            return sentences(*remedies, "More of the same data would not settle it.")
        if self.advised and self.is_randomised:
            return f"Start on a small scale, and keep a group under {self.against}. {apply}"
        if self.advised:
            return f"Confirm it in a randomised trial against {self.against}. {apply}"
        if self.is_over_budget:
            return (
                "To see what the budget buys, fit again against a policy that keeps within it, "
                "such as the cheapest action for all: give it as baseline= (--baseline)."
            )
        if step is None:
            return f"Log more {self.unit}s, with actions varied at random, and fit again."
        return sentences(
            str(step).replace("episode", self.unit).replace("gain", self.gain),
            'A saved fit has that policy as logging_policy.csv, for "rltab apply".'
            * (step.policy is not None),
        )

    def _tailoring(self) -> str:
        fit, found = self.fit, self.fit.tailoring
        if (
            self.failed
            or not fit.best_action
            or not (fit.policy.columns or fit.policy.n_states > 1)
        ):
            return ""
        single = f"the best single action ({fit.best_action})"
        single += " within the budget" * (fit.budget is not None)
        if found is None:
            return f"{CASE_BY_CASE} is not shown to be worth it: nothing clearly beat {single}."
        if not (found.reliable or found.low > 0):
            return (
                "The log cannot tell if one action for all would do as well, since too little of "
                "it follows any one action throughout."
            )
        over = f"its {self.gain} is from {figure(found.low)} to {figure(found.high)} over {single}"
        if found.low > 0:
            doubt = f" That does not show a {self.gain} over {self.against}." * (not self.advised)
            return f"{CASE_BY_CASE} is worth it: {over}.{doubt}"
        worth = "not worth it" if found.high < 0 else "not shown to be worth it"
        return f"{CASE_BY_CASE} is {worth}: {over}, which is simpler."

    @property
    def confounding(self) -> list[Group]:
        """The least gain that an unlogged cause of each strength would leave, until it is none."""
        if not (self.advised and self.fit.sensitivity):
            return []
        rows = []
        for each in self.fit.sensitivity.curve:
            rows.append(Row(f"factor {each.strength:g}", "gain", each.least, each.low, each.high))
            if each.least <= 0:
                break
        title = f"least {self.gain}, by how much that changes the odds of an action"
        return [Group(title, rows, signed=True)]

    @property
    def size(self) -> str:
        """How much was logged."""
        decisions, episodes = self.view.decisions, self.fit.n_episodes
        within = f" in {counted(episodes, 'episode')}" * (episodes != decisions)
        return f"{counted(decisions, 'decision')}{within}"

    @property
    def policy_title(self) -> str:
        """A title for the policy that does not recommend it unless the verdict does."""
        if self.is_over_budget and not self.advised:
            return "The best policy that was found within the budget"
        return "The new policy" if self.advised else "The new policy, which is not advised"

    def beyond(self, listed: Counts) -> str:
        """Say what holds in the states that a short list leaves out."""
        view = self.view
        is_all = not view.is_random and set(view.changed.tolist()) <= set(listed.tolist())
        rest = " In the rest, always take the usual action." * (is_all and not view.is_tree)
        return f"These are {len(listed)} of {counted(len(view.states), view.noun)}.{rest}"

    @property
    def values(self) -> str:
        """What a value is."""
        value = self.fit.value
        return sentences(
            f"{'Less' if value.is_cost else 'More'} {value.outcome!r} is better.",
            f"Each step counts {value.gamma:g} times as much as the one before."
            * (value.gamma < 1 and not self.is_single_step),
            "A projection adds up steps past the end of the log, as if the same rules held, so "
            "it can pass the total of any logged episode." * value.is_projection,
        )

    @property
    def rule_gains(self) -> str:
        """What the figure beside a rule is."""
        return (
            f"A rule's {self.gain} is that of one decision there, over {self.against}. It is only "
            "a guide: it comes from policies learned without those rows, whose rules may differ."
        )

    @property
    def plan(self) -> str:
        """How to read a policy that depends on the step."""
        view = self.view
        if varying := int(view.varies[view.states].sum()):
            return (
                f"In {counted(varying, 'state')} the action depends on the step, which counts from "
                f"0 to {len(view.plan) - 1:,}. Advantage is that of the first action."
            )
        return ""

    @property
    def changes(self) -> str:
        """How far the policy is from what was logged."""
        view = self.view
        policy = "The policy's likeliest action" if view.is_random else "The policy"
        overruled = (
            f"{policy} differs from {view.overruled:,} of the {view.decisions:,} logged decisions "
            f"({share(view.overruled / view.decisions)})."
        )
        if len(view.states) == 1:
            return overruled
        where = f"{len(view.changed):,} of {counted(len(view.states), view.noun)}"
        return f"{overruled} It replaces the usual action in {where}."

    @property
    def thin_changes(self) -> str:
        """How many of the changes were seldom tried."""
        view = self.view
        if not (thin := int(view.is_thin[view.changed].sum())):
            return ""
        return (
            f"In {thin:,} of the {counted(len(view.changed), 'change')}, the log shows the new "
            f"action fewer than {THIN} times."
        )

    @property
    def worse_changes(self) -> str:
        """Why the policy makes changes that the log's own figures speak against."""
        if not (worse := int(self.view.looks_worse[self.view.states].sum())):
            return ""
        return (
            f"{counted(worse, self.view.noun)} {'is' if worse == 1 else 'are'} marked "
            f'"{LOOKS_WORSE}". The policy draws on the whole log, and puts such a figure down to '
            "chance. Nothing there shows that its action gains, so review it before use."
        )

    @property
    def support(self) -> str:
        """How much of the log bears on the policy, and what it could have missed."""
        value, unit = self.fit.value, self.unit
        worth = counted(round(value.ess), unit) if value.ess >= 1 else f"less than one {unit}"
        said = [f"The log tells as much as {worth} under the new policy (effective sample size)."]
        if value.uncovered >= 0.001 and self.is_single_step:
            said.append(
                f"For {share(value.uncovered)} of decisions, too few like cases got its action."
            )
        elif value.uncovered >= 0.001:
            said.append(
                f"With a chance of {share(value.uncovered)}, an episode under it comes to a "
                "decision that the log cannot judge. One such step is enough, so that can be "
                "likely even if each of its actions was tried somewhere."
            )
        if (loss := self.fit.unseen_loss) is not None:
            said.append(
                f"So the log could have missed a loss that strikes 1 in {1 / loss[0]:,.0f}. To "
                f"erase the {self.gain}, such a loss would have to be {figure(loss[1])}."
            )
        return sentences(*said)

    @property
    def method(self) -> str:
        """Where the policy comes from, and how it was judged."""
        fit = self.fit
        avoided = [check.finding for check in fit.checks if not (check.passed or check.needed)]
        return sentences(
            f"The policy comes from {ORIGINS.get(fit.method, fit.method)}. To judge it fairly, it "
            f"was learned again on parts of the log and scored on the rest (cross-fitting), "
            f"{JUDGES.get(fit.estimator, fit.estimator)}.",
            avoided[0] + " This way of scoring allows for that." if avoided else None,
        )

    @property
    def cross_checks(self) -> str:
        """The second opinion, and what planning claims for itself."""
        fit, said = self.fit, []
        if (second := fit.doubly_robust) and not fit.estimator.endswith("weights"):
            said.append(
                f"A doubly robust cross-check values the policy at {figure(second.value)} "
                f"({figure(second.low)} to {figure(second.high)})"
                f"{'' if second.reliable else ', but is unreliable on this log'}."
            )
        if fit.naive_value is not None and fit.pessimistic_value is not None:
            said.append(
                f"On the very rows that they learned from, naive value iteration claims "
                f"{figure(fit.naive_value)}, and pessimistic lcb_vi (cb {fit.cb or 0:g}) "
                f"{figure(fit.pessimistic_value)}. Neither is an estimate."
            )
        return sentences(*said)
