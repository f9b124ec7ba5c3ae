"""A fit in words and figures, for a terminal or a notebook."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rltab.core.result import counted
from rltab.ope.estimate import Estimate, figure
from rltab.ope.intervals.raw_estimate import NO_BOUNDS

if TYPE_CHECKING:
    from rltab.offline.fit.result import Fit

MARKOV = "the state holds all that matters for what happens next (it is Markov)"
UNCONFOUNDED = (
    "nothing outside the log swayed both the actions and the outcomes (no hidden confounding)"
)
FORGETFUL = "actions further back than the weights reach do not change what a decision gains"
RIGHT_CHANCES = "the propensities are the true chances of the logged actions"
ORIGINS = {
    "shrinkage": "planning on shrunken advantages",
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
WIDTH = 96


def assumptions(evidence: str, estimator: str) -> str:
    """Say what an estimator takes on trust, given the kind of log."""
    actions = RIGHT_CHANCES if evidence == "randomised" else UNCONFOUNDED
    if estimator.startswith("model"):
        return f"This assumes that {MARKOV}, and that {actions}."
    if estimator == "recent weights":
        return f"This assumes that {FORGETFUL}, and that {actions}."
    return f"This assumes that {actions}. It needs no Markov state."


def findings(fit: Fit) -> list[str]:
    """Say what the checks found that the verdict's reason does not, and what might be unseen."""
    said = [
        check.message for check in fit.checks if check.withholds and check.message != fit.reason
    ]
    if stepped_round := [
        check.finding for check in fit.checks if not (check.passed or check.needed)
    ]:
        said.append(f"{stepped_round[0]} So the policy was judged {JUDGES[fit.estimator]}.")
    if (loss := fit.unseen_loss) is not None:
        said.append(
            f"The log counts as {fit.value.ess:,.0f} episodes of this policy, so it could have "
            f"missed a loss that strikes 1 in {1 / loss[0]:,.0f}. To erase the gain, such a loss "
            f"would have to be {figure(loss[1])}."
        )
    return said


def summary(fit: Fit, truth: Mapping[str, float] | None = None) -> str:
    """Return the verdict and the values. `truth` gives true values, by the fit's field names."""
    value, known = fit.value, truth or {}
    rows = [["", "value", f"{value.level} interval", "true value" if known else ""]]

    def add(label: str, name: str) -> None:
        if (found := getattr(fit, name)) is not None:
            true = figure(known[name]) if name in known else ""
            rows.append([f"  {label}", figure(float(found)), _interval(found), true])

    rows[0][0] = f"Estimates of {value.outcome!r} ({value.scope})"
    add("this policy, cross-fitted", "value")
    add("logged practice", "baseline")
    add("saving, paired" if value.is_cost else "gain, paired", "gain")
    if not fit.estimator.endswith("weights"):
        add("this policy, held-out doubly robust", "doubly_robust")
    if fit.value_over_log is not None and fit.value_over_log.horizon != fit.horizon:
        rows.append([f"Over the {fit.value_over_log.horizon:,} steps logged", "", "", ""])
        add("this policy, cross-fitted", "value_over_log")
        add("logged practice", "baseline_over_log")
    for each in fit.effects:
        label = f"  all get {_cell(each.action)}, less all get {_cell(each.versus)}"
        rows.append([label, figure(each.value), f"{figure(each.low)} to {figure(each.high)}", ""])
    if fit.cb is not None:
        rows.append(["In-sample, so not estimates", "", "", ""])
        add("what naive value iteration claims", "naive_value")
        add(f"what pessimistic lcb_vi claims (cb {fit.cb:g})", "pessimistic_value")

    sizes = (
        f"{counted(fit.n_transitions, 'transition')}, {counted(fit.n_episodes, 'episode')}, "
        f"{counted(fit.policy.n_states, 'state')}, {counted(fit.policy.n_actions, 'action')}, "
        f"{counted(fit.n_pairs, 'pair')} seen"
    )
    origin = ORIGINS.get(fit.method, fit.method)
    evidence = (
        f"A better policy {value.aim}. This one comes from {origin}. It was "
        f"judged on held-out episodes, {JUDGES[fit.estimator]}. The log covers "
        f"{1 - value.uncovered:.1%} of its path, and counts as {figure(round(value.ess, 1))} of "
        "its own episodes (the effective sample size)."
    )
    warnings = [NO_BOUNDS] if NO_BOUNDS in value.warnings else []
    if any(check.withholds for check in fit.checks):
        warnings.append("Since a check failed, do not rely on the policy's value or gain.")
    elif not (warnings or value.reliable):
        warnings.append("That is thin evidence, so even the interval is less sure than usual.")
    second = None if fit.estimator.endswith("weights") else fit.doubly_robust
    if (
        second
        and not second.reliable
        and not set(second.warnings) & {c.message for c in fit.checks}
    ):
        warnings.append(
            "Few episodes follow the policy throughout, so doubly robust is unreliable."
        )
    if untested := [check.assumption for check in fit.checks if check.p_value is None]:
        warnings.append(f"Too little data to check: {'; '.join(untested)}.")
    if passed := [check.assumption for check in fit.checks if check.status == "passed"]:
        warnings.append(f"Checked, with no sign of trouble: {'; '.join(passed)}.")
    head = paragraphs([f"Verdict: {fit.verdict}. {fit.reason}", *findings(fit)])
    notes = paragraphs([f"Log: {sizes}.", evidence, *warnings, *fit.notes, fit.assumptions])
    return "\n\n".join([head, aligned(rows, "<>>>"), notes])


def policy_table(fit: Fit, most: int | None) -> str:
    """Return the policy's rows, or those of the `most` visited states."""
    policy = fit.policy
    if policy.state_labels.rules:
        return _leaf_table(fit)
    states = np.arange(policy.n_states)
    states = states if policy.terminal is None else states[~policy.terminal]
    title = "Policy" if policy.schedule is None else "Policy at the first step"
    if most is not None and len(states) > most:
        title += f", in the {most} most visited of {len(states):,} states"
        states = np.sort(states[np.argsort(-fit.states.visits[states], kind="stable")[:most]])
    actions = np.fromiter(policy.action_labels, object)[policy.actions]
    columns = [*policy.state_labels.columns(states).items(), ("action", actions[states])]
    extra = {k: v for k, v in fit.details().items() if k not in ("share", "low", "high")}
    extra |= {k: v for k, v in policy.details().items() if k == "note"}
    if policy.mixture is not None:
        extra = {"chance": policy.mixture.max(axis=1)} | extra
    columns += [(name.replace("_", " "), column[states]) for name, column in extra.items()]
    columns = [(name, column) for name, column in columns if name != "note" or column.any()]
    cells = [[_cell(name), *map(_cell, column.tolist())] for name, column in columns]
    sides = "".join(">" if column.dtype.kind in "iuf" else "<" for _, column in columns)
    return f"{title}\n{textwrap.indent(aligned(list(zip(*cells, strict=True)), sides), '  ')}"


def _leaf_table(fit: Fit) -> str:
    """Return a tree's rules, each with its share and what a decision there gains."""
    policy, found = fit.policy, fit.details()
    rows = [["action", "share", "saving" if fit.value.is_cost else "gain", "interval", "if"]]
    for leaf in range(policy.n_states):
        effect, low, high = (
            _cell(float(f"{found[k][leaf]:.3g}")) for k in ("effect", "low", "high")
        )
        rule = policy.state_labels[leaf] + ("" if policy.informed[leaf] else " (as logged)")
        action = _cell(policy.action_labels[int(policy.actions[leaf])])
        rows.append(
            [action, f"{found['share'][leaf]:.1%}", effect, low and f"{low} to {high}", rule]
        )
    title = "Policy, with what a decision gains under each rule, held out"
    return f"{title}\n{textwrap.indent(aligned(rows, '<>>><'), '  ')}"


def paragraphs(texts: Sequence[str]) -> str:
    return "\n".join(
        textwrap.fill(
            text, WIDTH, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False
        )
        for text in texts
    )


def aligned(rows: Sequence[Sequence[str]], sides: str) -> str:
    """Lay out rows of text in columns, each flush to its side: "<" or ">"."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (zip(row, sides, widths, strict=True) for row in rows)
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in line).rstrip() for line in lines
    )


def _interval(found: Estimate | float) -> str:
    return f"{figure(found.low)} to {figure(found.high)}" if isinstance(found, Estimate) else ""


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else figure(value)
    text = str(value)
    return text if text.isprintable() else ascii(text)  # so that no label steers the terminal
