"""A comparison of policies, as a figure."""

from rltab.offline.decisions.comparison import PolicyComparison
from rltab.offline.fit.estimate_rows import Group, Row
from rltab.report.figures import Picture, axes_or_new
from rltab.report.fits import draw_group


def plot_rivals(found: PolicyComparison) -> Picture:
    """Draw each policy's gain over the baseline, and that in each subgroup."""
    usual, rows = found.baseline, []
    for name, (_, gain, _, groups) in found.policies.items():
        if name != found.baseline_name or len(found.policies) == 1:
            rows.append(Row(str(name), "gain", gain.value, gain.low, gain.high))
            rows += [
                Row(f"{g.column}: {g.value}", "part", g.gain.value, g.gain.low, g.gain.high)
                for g in groups
            ]
    failed = ", but a check failed" * any(check.withholds for check in found.checks)
    word = "saving" if usual.is_cost else "gain"
    title = (
        f"{word} in {usual.outcome!r} over {found.baseline_name} ({usual.level} intervals{failed})"
    )
    figure, ax = axes_or_new(None, 7.5, 0.9 + 0.5 * len(rows))
    draw_group(ax, Group(title, rows, signed=True))
    return figure
