"""A comparison's tables, as text, Markdown and LaTeX. Names stay text in each."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from rltab.core.checks import check_choice
from rltab.experiments.compare.analysis import INTERVALS
from rltab.experiments.compare.notes import caveats
from rltab.experiments.compare.result import Comparison
from rltab.offline.fit.summary import aligned


class Table(NamedTuple):
    """The first row is the header. The first `names` columns hold names, and the rest numbers."""

    caption: str
    rows: list[list[str]]
    names: int = 1

    def sides(self, left: str, right: str) -> list[str]:
        return [left] * self.names + [right] * (len(self.rows[0]) - self.names)


def text(comparison: Comparison, name: str) -> str:
    """Return the table of that name as aligned text."""

    def laid_out(table: Table) -> str:
        # So that no name steers the terminal.
        rows = [[cell if cell.isprintable() else ascii(cell) for cell in row] for row in table.rows]
        return f"{table.caption}\n{aligned(rows, ''.join(table.sides('<', '>')))}"

    return _joined(comparison, name, laid_out)


def markdown(comparison: Comparison, name: str) -> str:
    """Return the table of that name as Markdown."""

    def laid_out(table: Table) -> str:
        head, *body = (
            [*map(_markdown_text, row[: table.names]), *row[table.names :]] for row in table.rows
        )
        lines = (f"| {' | '.join(row)} |" for row in (head, table.sides("---", "--:"), *body))
        return "\n".join([_markdown_text(_caption(comparison, name, table)), "", *lines])

    return _joined(comparison, name, laid_out) + "\n"


def latex(comparison: Comparison, name: str) -> str:
    """Return the table of that name as LaTeX, for the package booktabs."""

    def line(row: list[str], names: int) -> str:
        numbers = (re.sub(r"(?<![\w])-(?=\d)", "$-$", cell) for cell in row[names:])
        return "  " + " & ".join([*map(_latex_text, row[:names]), *numbers]) + r" \\"

    def laid_out(table: Table) -> str:
        head, *body = (line(row, table.names) for row in table.rows)
        caption = _latex_text(_caption(comparison, name, table))
        return "\n".join([
            r"\begin{table}", r"\centering", rf"\caption{{{caption}}}",
            rf"\begin{{tabular}}{{{''.join(table.sides('l', 'r'))}}}",
            r"  \toprule", head, r"  \midrule", *body, r"  \bottomrule",
            r"\end{tabular}", r"\end{table}",
        ])  # fmt: skip

    return _joined(comparison, name, laid_out) + "\n"


def _caption(comparison: Comparison, name: str, table: Table) -> str:
    """An exported table travels alone, so it takes its warnings along."""
    notes = " ".join(caveats(comparison.notes, name))
    return f"{table.caption}. {notes}" if notes else table.caption


def _joined(comparison: Comparison, name: str, laid_out: Callable[[Table], str]) -> str:
    return "\n\n".join(
        map(laid_out, TABLES[check_choice("table", name, tuple(TABLES))](comparison))
    )


def _aggregate(comparison: Comparison) -> Iterator[Table]:
    frames = {name: comparison.to_frame(name) for name in comparison.intervals}
    first = comparison.to_frame()
    columns = [["Algorithm", *first["algorithm"]], ["Score", *(f"{y:.4f}" for y in first["score"])]]
    for name, frame in frames.items():
        rows = list(frame.itertuples())
        title = INTERVALS[name][0].upper() + INTERVALS[name][1:]
        columns.append([title, *(f"({row.low:.4f}, {row.high:.4f})" for row in rows)])
        columns.append(["Rank", *map(_rank, rows)])
    caption = f"Aggregate score, with joint {comparison.confidence} intervals; rank (worst, best)"
    yield Table(caption, [list(row) for row in zip(*columns, strict=True)])


def _means(comparison: Comparison) -> Iterator[Table]:
    for environment, frame in comparison.means().groupby("environment", sort=False):
        places = _decimals(frame["high"].max() - frame["low"].min(), least=1)
        rows = [
            [row.algorithm, _estimate((row.mean, row.low, row.high), places), _rank(row)]
            for row in frame.itertuples()
        ]
        caption = (
            f"Mean score on {environment}, with joint {comparison.confidence} Anderson intervals; "
            "rank (worst, best)"
        )
        yield Table(caption, [["Algorithm", "Mean", "Rank"], *rows])


def _iqm(comparison: Comparison) -> Iterator[Table]:
    frame = comparison.iqm()
    places = _decimals(frame["iqm"].abs().max(), least=0) + 1
    rows = [[name, _estimate(found, places)] for name, *found in frame.itertuples(index=False)]
    caption = (
        f"Interquartile mean of the {iqm_scale(comparison)}, with {comparison.confidence} intervals"
    )
    yield Table(caption, [["Algorithm", "IQM"], *rows])


def iqm_scale(comparison: Comparison) -> str:
    """Say in which units the interquartile means are."""
    return "scores scaled to their bounds" if comparison.settings.normalise else "scores as given"


def _improvement(comparison: Comparison, *, leader_only: bool = False) -> Iterator[Table]:
    frame = comparison.improvement()
    pairs = frame[~frame[["algorithm", "rival"]].apply(frozenset, axis=1).duplicated()]
    pairs = pairs[: len(comparison.algorithms) - 1] if leader_only else pairs
    rows = [
        [own, rival, _estimate(found, 3)] for own, rival, *found in pairs.itertuples(index=False)
    ]
    caption = f"Probability of improvement, with {comparison.confidence} intervals"
    yield Table(caption, [["Algorithm", "Rival", "Probability"], *rows], names=2)


TABLES: dict[str, Callable[[Comparison], Iterator[Table]]] = {
    "aggregate": _aggregate,
    "means": _means,
    "iqm": _iqm,
    "improvement": _improvement,
    "leader": lambda comparison: _improvement(comparison, leader_only=True),
}


def _decimals(size: float, least: int) -> int:
    """Return the decimal places that show three digits of `size`."""
    return max(least, 2 - math.floor(math.log10(size or 1)))


def _estimate(found: Sequence[float], places: int) -> str:
    """Return "value (low, high)", or the value alone if it has no interval."""
    middle, *ends = (
        f"{x:z.{places}f}" if places < 10 and abs(x) < 1e12 else f"{x:.3e}" for x in found
    )
    return middle if math.isnan(found[1]) else f"{middle} ({', '.join(ends)})"


def _rank(row: Any) -> str:
    return f"{row.rank} ({row.worst_rank}, {row.best_rank})"


def _one_line(name: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in name)


def _markdown_text(name: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|~$#@:]|(?<=www)\.)", r"\\\1", _one_line(name))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    **{mark: f"{{{mark}}}" for mark in "[]*`"},  # which mean something after a row's end, or a !
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
_SMALL, _CAPITAL = "αβγδεζηθικλμνξπρστυφχψω", "ΓΔΘΛΞΠΣΥΦΨΩ"
for _letter in _SMALL + _CAPITAL:  # pdfLaTeX has no Greek text, and names such as Q(λ) are common
    _name = unicodedata.name(_letter).split()[-1].lower().replace("lamda", "lambda")
    _LATEX[_letter] = f"$\\{_name if _letter in _SMALL else _name.title()}$"


def _latex_text(name: str) -> str:
    return re.sub(r"-(?=-)", "-{}", "".join(_LATEX.get(mark, mark) for mark in _one_line(name)))
