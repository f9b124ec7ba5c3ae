"""A fit as one self-contained page, and as a notebook's view. Every label is escaped as text."""

from __future__ import annotations

from base64 import b64encode
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from rltab import __version__
from rltab.core.result import counted
from rltab.offline.fit.estimate_rows import main_groups, side_groups
from rltab.offline.fit.policy_view import share
from rltab.offline.fit.wording import Wording, capitalised
from rltab.report.page_charts import budget_chart, candidates, scale_of
from rltab.report.page_tables import PolicyTable, rough, short
from rltab.report.page_tree import tree_chart

if TYPE_CHECKING:
    from rltab.offline.fit.result import Fit

TEMPLATES = Path(__file__).with_name("templates")


def report_page(fit: Fit) -> bytes:
    """Return report.html. It loads nothing, and its own script is the only one that may run."""
    script = (TEMPLATES / "table.js").read_text("utf-8")
    digest = b64encode(sha256(script.encode()).digest()).decode()
    page = _render("report.html", fit, script=script, script_hash=digest)
    return page.encode("utf-8", "backslashreplace")


def notebook_view(fit: Fit) -> str:
    """Return the page's first screen, its figures and the policy's first rows, with no script."""
    return _render("notebook.html", fit)


def _render(template: str, fit: Fit, **more: Any) -> str:
    words = Wording(fit)
    parts = {"words": words, "view": words.view, "table": PolicyTable(words.view)}
    return _environment().get_template(template).render(fit=fit, **parts, **more)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "figure": short,
        "rough": rough,
        "share": share,
        "tick": lambda value: f"{value + 0:,.12g}".replace("-", "−"),
        "count": "{:,.0f}".format,
        "counted": counted,
        "capitalised": capitalised,
    }
    helpers = main_groups, side_groups, scale_of, candidates, tree_chart, budget_chart
    environment.globals |= {each.__name__: each for each in helpers} | {"version": __version__}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment
