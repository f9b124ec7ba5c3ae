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
from rltab.offline.fit.summary import ORIGINS, findings
from rltab.offline.fit.verdict import BETTER, CANNOT_TELL, WORSE
from rltab.report.page_charts import curve_chart, value_groups
from rltab.report.page_tables import PolicyTable, rough, share, short
from rltab.report.page_tree import tree_chart

if TYPE_CHECKING:
    from rltab.offline.fit.result import Fit

TEMPLATES = Path(__file__).with_name("templates")
HEADLINES = {
    BETTER: "The new policy is better than current practice.",
    WORSE: "The new policy is worse than current practice. Do not adopt it.",
    CANNOT_TELL: "This log cannot tell whether the new policy is better than current practice.",
}


def report_page(fit: Fit) -> bytes:
    """Return report.html. It loads nothing, and its own script is the only one that may run."""
    script = (TEMPLATES / "table.js").read_text("utf-8")
    digest = b64encode(sha256(script.encode()).digest()).decode()
    page = _render("report.html", fit, script=script, script_hash=digest, curve=curve_chart(fit))
    return page.encode("utf-8", "backslashreplace")


def notebook_view(fit: Fit) -> str:
    return _render("notebook.html", fit)


def _render(template: str, fit: Fit, **more: Any) -> str:
    return (
        _environment()
        .get_template(template)
        .render(
            fit=fit,
            headline=HEADLINES.get(fit.verdict, fit.verdict),
            origin=ORIGINS.get(fit.method, fit.method),
            groups=value_groups(fit),
            table=PolicyTable(fit),
            tree=tree_chart(fit),
            version=__version__,
            **more,
        )
    )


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
    }
    environment.globals["findings"] = findings
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment
