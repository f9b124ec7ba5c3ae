"""The study's figures, as Markdown."""

from statistics import geometric_mean

import numpy as np

from bench.study.trial import truth_of

ALLOWED_EXCESS = 0.05
MANY = 20  # logs of a cell, from which a share of them is reported


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def condensed(kind, cell, found):
    """Return one cell's figures. Widths and regrets are in units of (optimal - uniform)."""
    unit = 1.0 if kind.is_noise else truth_of(kind).unit
    excess = [(found["regret"] - found[f"{peer}_regret"]) / unit for peer in ("naive", "spibb")]
    worst = max(excess, key=np.mean)
    return {name: values.mean() for name, values in found.items()} | {
        "kind": kind,
        "cell": cell,
        "logs": len(worst),
        "gain_score": found["gain_score"].mean() / unit,
        "reliably_covered": found["gain_covered"][found["reliable"]],
        "error_ratio": rms(found["error"]) / rms(found["dr_error"]),
        "excess": worst.mean(),
        "excess_error": worst.std(ddof=1) / np.sqrt(len(worst)),
        **{name: np.median(found[name]) / unit for name in ("given_width", "fit_width")},
        **{name: found[name].mean() / unit for name in found if name.endswith("regret")},
    }


def name_of(row):
    return f"{row['kind'].name}, {row['cell'].logger}, {row['cell'].episodes:,}"


HEADER = (
    "| Kind, logger, episodes | Logs | Given: cover | width | error / DR's "
    '| Gain: cover | interval score | "better" | Regret: fit | naive | SPIBB |\n'
    "|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|"
)


def line(row):
    regrets = (row[name] + 1e-9 for name in ("regret", "naive_regret", "spibb_regret"))
    return (
        f"| {name_of(row)} | {row['logs']} | {row['given_covered']:.1%} | {row['given_width']:.2f} "
        f"| {row['error_ratio']:.2f} | {row['gain_covered']:.1%} | {row['gain_score']:.2f} "
        f"| {row['better']:.0%} | {' | '.join(f'{regret:.2f}' for regret in regrets)} |"
    )


def totals(rows):
    """Yield (measure, figure) for some cells."""
    for name in ("given", "fit", "gain", "baseline"):
        covered = [row[f"{name}_covered"] for row in rows]
        yield f"coverage, {name}", f"mean {np.mean(covered):.1%}, least {min(covered):.1%}"
    if covered := [
        r["reliably_covered"].mean() for r in rows if len(r["reliably_covered"]) >= MANY
    ]:
        yield (
            "coverage, gain, where reliable",
            f"mean {np.mean(covered):.1%}, least {min(covered):.1%}",
        )
    yield "error over doubly robust's", f"{geometric_mean(r['error_ratio'] for r in rows):.2f}"
    yield "verdict withheld by a check", f"at most {max(row['withheld'] for row in rows):.1%}"
    yield '"better" with no true gain', f"at most {max(r['wrongly_better'] for r in rows):.1%}"
    if noise := [f"{row['better']:.1%}" for row in rows if row["kind"].is_noise]:
        yield '"better" on pure noise', ", ".join(noise)
    if not (rows := [row for row in rows if not row["kind"].is_noise]):
        return
    ours, naive, spibb = (
        np.mean([row[f"{who}regret"] for row in rows]) for who in ("", "naive_", "spibb_")
    )
    yield (
        "mean regret",
        f"{ours:.3f}; naive {naive:.3f} (ratio {ours / naive:.2f}), SPIBB {spibb:.3f}",
    )
    worst = max(rows, key=lambda row: row["excess"])
    for row in rows:
        if row is worst or row["excess"] > ALLOWED_EXCESS:
            excess = f"{row['excess']:.3f} ± {row['excess_error']:.3f}"
            yield f"regret above the better peer's: {name_of(row)}", excess
    if sepsis := [row for row in rows if row["kind"].name == "sepsis"]:
        ratio = geometric_mean(row["error_ratio"] for row in sepsis)
        yield "error over doubly robust's, sepsis", f"{ratio:.2f}"
        for row in sepsis:
            closed = f'{row["gain"] / row["gap"]:.1%}, "better" in {row["better"]:.0%}'
            yield f"gap closed: {name_of(row)}", closed
