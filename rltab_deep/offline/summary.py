"""Saved metrics as a table and a summary."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from rltab.ope.estimate import figure

Metrics = dict[str, Any]
REFERENCES = {
    "training_majority": "commonest training action",
    "training_mode_per_state": "commonest in each state",
    "evaluation_mode_per_state": "ceiling",
}


def aggregate(runs: Sequence[Metrics]) -> Metrics:
    """Return the runs' shared facts, and each learner's means over the seeds that gave a policy."""
    shared = {key: value for key, value in runs[0].items() if key not in ("seed", "scores")}
    rows, losses, remarks = [], {}, []
    for name in runs[0]["scores"]:
        scores = [run["scores"][name] for run in runs]
        sound = [score for score in scores if "failure" not in score]
        estimates = [score["estimate"] or {} for score in sound]
        row = {"learner": name, "failed": len(scores) - len(sound)}
        for column, key, found in (
            ("agreement", "agreement", sound),
            ("estimate", "value", estimates),
            ("true_value", "true_value", sound),
        ):
            values = [each.get(key) for each in found]
            row[column] = _mean(values)
            row[f"{column}_std"] = None if row[column] is None else _deviation(values)
        row |= {end: _mean([each.get(end) for each in estimates]) for end in ("low", "high")}
        row["unreliable"] = any(each.get("warnings") for each in estimates)
        rows.append(row | {"seconds": _mean([score["seconds"] for score in scores])})
        if histories := [score["losses"] for score in sound if "losses" in score]:
            losses[name] = np.mean(histories, axis=0).tolist()
        remarks += [score["failure"] for score in scores if "failure" in score]
        remarks += [f"{name} has no value: {s['no_value']}" for s in sound if "no_value" in s][:1]
        if guesses := max((score.get("unlogged_choices", 0) for score in sound), default=0):
            remarks.append(
                f"{name} takes an action never logged there in up to {guesses:,} states."
            )
    seeds, remarks = [run["seed"] for run in runs], list(dict.fromkeys(remarks))
    return shared | {"seeds": seeds, "learners": rows, "losses": losses, "remarks": remarks}


def _mean(values: list[Any]) -> float | None:
    return None if not values or None in values else float(np.mean(values))


def _deviation(values: list[Any]) -> float:
    return float(np.std(values, ddof=1)) if len(set(values)) > 1 else 0.0


def score_table(totals: Metrics) -> str:
    """Return a Markdown table that also reads well in a terminal, with what qualifies it."""

    def cell(row: Metrics, column: str, show: Any = figure) -> str:
        if row[column] is None:
            return "-"
        spread = row[f"{column}_std"]
        return show(row[column]) + (
            f" ± {show(spread)}" if spread > 1e-6 * abs(row[column]) else ""
        )

    rows = [["learner", "agreement %", "estimated value", "95% interval", "true value", "seconds"]]
    for row in totals["learners"]:
        interval = "-" if row["low"] is None else f"{figure(row['low'])} to {figure(row['high'])}"
        rows.append([
            row["learner"] + (f" ({row['failed']} failed)" if row["failed"] else ""),
            cell(row, "agreement", lambda share: f"{100 * share:.2f}"), cell(row, "estimate"),
            interval + " *" * row["unreliable"], cell(row, "true_value"), f"{row['seconds']:.2f}",
        ])  # fmt: skip
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
    notes = [f"Values are at gamma {totals['gamma']:g}. Agreement measures imitation, not return."]
    if (seeds := len(totals["seeds"])) > 1:
        notes.append(f"Figures are means ± standard deviations over {seeds} seeds.")
    if any(row["unreliable"] for row in totals["learners"]):
        notes.append("An estimate marked * is unreliable; metrics.json says why.")
    return "\n".join([*lines, "", *notes, *map(_as_text, totals["remarks"])])


def audit_lines(facts: Metrics) -> list[str]:
    """Return sentences on the size and coverage of the training and held-out rows."""
    audit = facts["audit"]
    if "columns" in audit:
        return [
            f"{len(audit['columns']):,} raw columns and {len(audit['actions']):,} actions.",
            f"{audit['train']['rows']:,} rows to train on and {audit['evaluation']['rows']:,} held "
            f"out, of which {audit['references']['training_majority']:.2%} have the commonest "
            "training action.",
        ]
    lines = [f"{audit['states']:,} states and {len(audit['actions']):,} actions."]
    for name in ("train", "evaluation"):
        part, reward = audit[name], audit[name]["reward"]
        lines.append(
            f"{name.title()}: {part['rows']:,} rows ({part['duplicate_rows']:,} duplicates, "
            f"{part['terminal_share']:.2%} terminal) cover {part['state_coverage']:.1%} of states "
            f"and {part['pair_coverage']:.1%} of pairs; {part['states_with_conflicting_actions']:,}"
            f" states have several actions. Rewards run from {reward['min']:.4g} to "
            f"{reward['max']:.4g}, with mean {reward['mean']:.4g}."
        )
    shares = (f"{title} {audit['references'][key]:.2%}" for key, title in REFERENCES.items())
    return [
        *lines,
        f"{audit['evaluation_rows_in_training']:.2%} of evaluation rows also occur in training.",
        f"References for agreement: {', '.join(shares)}.",
    ]


def summary(totals: Metrics) -> str:
    """Return summary.md: the scores, and then the data's audit."""
    seeds = ", ".join(map(str, totals["seeds"]))
    data = "\n".join(f"- {_as_text(line)}" for line in (*totals["notes"], *audit_lines(totals)))
    return (
        f"# Offline learners\n\nSeeds: {seeds}. Device: {totals['device']}.\n\n"
        f"{score_table(totals)}\n\n## Data\n\n{data}\n"
    )


def _as_text(line: str) -> str:
    """Keep a user's labels from being read as Markdown links, code or HTML."""
    return re.sub(r"([\\<>\[\]`])", r"\\\1", " ".join(line.split()))
