"""A fit as plain text: what to do, the figures, and last the methods."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rltab.offline.fit.estimate_rows import main_groups, side_groups
from rltab.offline.fit.policy_view import FLAGS, share
from rltab.offline.fit.wording import Wording, capitalised, sentences
from rltab.ope.estimate import figure

if TYPE_CHECKING:
    from rltab.offline.fit.result import Fit

WIDTH = 96
FEW_STATES = 8  # that fit on the first screen


def summary(
    fit: Fit, truth: Mapping[str, float] | None = None, most: int | None = FEW_STATES
) -> str:
    """Return a fit's text, with the policy in its `most` visited states, or in all if None.

    `truth` gives true values to set beside the estimates, by the fit's field names.
    """
    words = Wording(fit)
    head = paragraphs([f"Verdict: {fit.verdict}. {words.headline}"])
    facts = paragraphs([f"{label}: {text}" for label, text in words.facts])
    policy, values = _policy(words, most), _values(words, truth or {})
    is_brief = words.advised and len(words.view.states) <= FEW_STATES
    changes = sentences(words.changes, words.thin_changes, words.worse_changes)
    listed = [
        f"{title}: {'; '.join(check.assumption for check in found)}."
        for title, found in {
            "Checked, with no sign of trouble": [c for c in fit.checks if c.status == "passed"],
            "Too little data to check": [c for c in fit.checks if c.p_value is None],
        }.items()
        if found
    ]
    methods = f"Method: {sentences(words.method, words.cross_checks)}"
    notes = paragraphs([changes, words.support, *listed, fit.assumptions, *fit.notes, methods])
    return "\n\n".join(
        [head, *([policy, facts, values] if is_brief else [facts, values, policy]), notes]
    )


def _values(words: Wording, truth: Mapping[str, float]) -> str:
    groups = main_groups(words.fit) + side_groups(words.fit)
    rows = [["", "estimate", f"{words.fit.value.level} interval", "true value" * bool(truth)]]
    for row in (row for group in groups for row in group.rows):
        true = figure(truth[row.field]) if row.field in truth else ""
        interval = f"{figure(row.low)} to {figure(row.high)}"
        rows.append([f"  {as_cell(row.name)}", figure(row.value), interval, true])
    lines = iter(aligned(rows, "<>>>").split("\n"))
    said = [next(lines)]
    for title, own, _, note in groups:
        said += [paragraphs([as_cell(capitalised(title))]), *(next(lines) for _ in own)]
        said += [paragraphs([f"  {note}"])] if note else []
    return "\n".join([*said, paragraphs([words.values])])


def _policy(words: Wording, most: int | None) -> str:
    view, title = words.view, words.policy_title
    if most is not None and len(view.states) > most:
        title += f", in the {most} most visited of {len(view.states):,} {view.noun}s"
    states = np.sort(view.states[:most])
    actions = view.action_column, np.array([view.action_words(s) for s in states.tolist()], object)
    columns = (_leaf_columns if view.is_tree else _state_columns)(words, states, actions)
    if (flags := np.array(FLAGS, object)[view.flags[states]]).any():
        columns.insert(len(columns) - view.is_tree, ("note", flags))
    cells = [[as_cell(name), *map(as_cell, column.tolist())] for name, column in columns]
    sides = "".join("<" if column.dtype == object else ">" for _, column in columns)
    table = textwrap.indent(aligned(list(zip(*cells, strict=True)), sides), "  ")
    note = words.rule_gains if view.is_tree and len(view.states) > 1 else words.plan
    return "\n".join(filter(None, [title, table, paragraphs([note])]))


def _state_columns(words: Wording, states: Any, actions: Any) -> list[tuple[str, Any]]:
    details = {k: v for k, v in words.fit.details().items() if k not in ("share", "low", "high")}
    return [
        *words.fit.policy.state_labels.columns(states).items(),
        actions,
        *((name.replace("_", " "), column[states]) for name, column in details.items()),
    ]


def _leaf_columns(words: Wording, states: Any, actions: Any) -> list[tuple[str, Any]]:
    """A lone rule's gain is the policy's, which has an interval of its own."""
    found, cases = words.fit.details(), words.view.cases(states)
    columns = [actions, ("share", np.array([share(case.share) for case in cases]))]
    if "effect" in found and len(words.view.states) > 1:
        effect, low, high = (
            [as_cell(float(f"{each:.3g}")) for each in found[name][states]]
            for name in ("effect", "low", "high")
        )
        intervals = [a and f"{a} to {b}" for a, b in zip(low, high, strict=True)]
        columns += [(words.gain, np.array(effect)), ("interval", np.array(intervals))]
    return [*columns, ("if", np.array([case.condition for case in cases], object))]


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


def as_cell(value: Any) -> str:
    """Return a number or a label as text for a table."""
    if isinstance(value, float):
        return "" if np.isnan(value) else figure(value)
    text = str(value)
    return text if text.isprintable() else ascii(text)  # so that no label steers the terminal
