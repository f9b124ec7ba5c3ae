"""A comparison of policies, as plain text."""

from rltab.offline.decisions.comparison import PolicyComparison
from rltab.offline.fit.summary import aligned, as_cell, paragraphs
from rltab.offline.fit.wording import assumptions, capitalised
from rltab.ope.assumptions.gaps import OPENING
from rltab.ope.estimate import Estimate, figure


def headline(found: PolicyComparison) -> str:
    """Say which policy to take, if the log shows any to beat the baseline."""
    if (best := found.best) is None:
        return f"No policy is shown to beat {found.baseline_name}."
    gain, others = found[best].gain, sum(e.verdict == "better" for e in found.policies.values()) - 1
    said = f"{best!r} beats {found.baseline_name}: it {gain.aim} by at least {figure(gain.low)}."
    return said + (
        f" It looks the best of the {others + 1} that do; to test that, make it the baseline."
        if others
        else ""
    )


def comparison_text(found: PolicyComparison) -> str:
    """Return the headline, a table of the values and gains, and what they rest on."""
    usual = found.baseline
    word = "saving" if usual.is_cost else "gain"
    rows = [
        ["", usual.outcome, f"{usual.level} interval", word, f"{usual.level} interval", "verdict"]
    ]
    if found.baseline_name not in found.policies:
        rows.append([found.baseline_name, *_cells(usual), "", "", "baseline"])
    for name, (value, gain, verdict, groups) in found.policies.items():
        is_baseline = name == found.baseline_name
        rows.append(
            [
                name,
                *_cells(value),
                *(["", "", "baseline"] if is_baseline else [*_cells(gain), verdict]),
            ]
        )
        rows += [
            [
                f"  {g.column}: {g.value}",
                "",
                "",
                *_cells(g.gain),
                "unreliable" * (not g.gain.reliable),
            ]
            for g in groups
        ]
    failed = [check.message for check in found.checks if check.withholds]
    doubts = [
        f"Unreliable for {name!r}: {why}"
        for name, each in found.policies.items()
        for why in dict.fromkeys(sum((g.gain.warnings for g in each.subgroups), each.gain.warnings))
        if why not in failed
    ]
    doubts += [
        f"Unreliable for the baseline: {why}"
        for why in usual.warnings
        if why not in failed and found.baseline_name not in found.policies
    ]
    doubts += [
        f"For {name!r}: {note}"
        for name, each in found.policies.items()
        for note in each.gain.notes
        if note.startswith(OPENING)
    ]
    first = next(iter(found.policies.values())).value
    is_markov = first.method == "model" and not usual.is_single_step
    scope = f"Values are totals for an episode ({usual.scope}). " * (not usual.is_single_step)
    notes = [
        f"{scope}The log is {found.evidence}. The intervals allow for looking at several.",
        assumptions(
            found.evidence, "model" if is_markov else "weights", has_models=found.has_models
        ),
    ]
    head = [capitalised(headline(found)), *(f"Failed check: {message}" for message in failed)]
    cells = [[*map(as_cell, row)] for row in rows]
    return "\n\n".join(
        [paragraphs(head), aligned(cells, "<>>>><"), paragraphs([*doubts, *notes, *found.notes])]
    )


def _cells(estimate: Estimate) -> list[str]:
    return [figure(estimate.value), f"{figure(estimate.low)} to {figure(estimate.high)}"]
