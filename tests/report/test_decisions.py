"""What the summary, the page and the figure say of baselines, budgets, subgroups and doubts."""

import html
import re
from dataclasses import replace

import pytest

import rltab
from rltab.envs.subscribers import STATE
from rltab.report.page import report_page


def fit(table=None, **settings):
    table = rltab.demo_table() if table is None else table
    return rltab.fit(table, state=STATE, action="offer", reward="profit", **settings)


def texts(found):
    """Return the summary, the page and the notebook's view, each as one line of plain text."""
    pages = report_page(found).decode(), found._repr_html_()
    plain = (html.unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]+>", " ", each)) for each in pages)
    return [" ".join(text.split()) for text in (repr(found), *plain)]


@pytest.fixture(scope="module")
def against_nothing():
    return fit(baseline="no offer")


def test_every_gain_is_over_the_baseline(against_nothing):
    for text in texts(against_nothing):
        assert "against the baseline (always no offer)" in text
        assert "practice" not in text
    leaves = against_nothing.to_frame().set_index("offer")
    assert leaves.effect["no offer"] == 0
    assert leaves.low["discount"] < 12 < leaves.high["discount"]
    assert (leaves.share * leaves.effect).sum() == pytest.approx(against_nothing.gain.value)
    assert "Keep to the baseline" in repr(replace(against_nothing, verdict="worse"))


@pytest.mark.parametrize(
    ("ends", "said"),
    [((1, 2), "is worth it"), ((-1, 2), "is not shown to be worth it"), ((-2, -1), "is not worth")],
)
def test_tailoring_is_judged_by_its_interval(against_nothing, ends, said):
    tailoring = replace(against_nothing.tailoring, low=ends[0], high=ends[1])
    for text in texts(replace(against_nothing, tailoring=tailoring)):
        assert re.search(
            f"case by case {said}.*from {ends[0]} to {ends[1]} over the best single", text
        )


def test_a_budget_and_subgroups_are_shown(visit, tmp_path):
    found = fit(action_cost={"discount": 1, "phone call": 2}, budget=0.3, subgroups="plan")
    for text in texts(found):
        assert f"spends about {found.budget.spend:.4g} per decision" in text
        for each in found.subgroups:
            row = rf"{each.value} \({each.episodes:,} decisions\) \+?{each.gain.value:.4g}"
            assert re.search(row, text)
    spends = sorted({point.spend for point in found.budget.curve})
    assert found.plot().axes[-1].lines[0].get_xdata().tolist() == spends
    page = visit(
        found.save(tmp_path / "fit") / "report.html", viewport={"width": 360, "height": 800}
    )
    assert len(page.get_attribute("#budget polyline", "points").split()) == len(spends)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_an_observational_log_says_what_could_erase_its_gain_and_what_its_models_need():
    found = fit(rltab.demo_table().drop(columns="propensity"), one_step=True)
    for text in texts(found):
        assert str(found.sensitivity) in text
        assert "models fitted to the columns are adequate" in text
        assert not re.search("position in a bin|pairs|Adopt", text)


def test_cannot_tell_says_how_many_more_would_settle_it():
    table = rltab.demo_table(1000)
    found = fit(table.assign(profit=table.profit.to_numpy()[::-1]))
    for text in texts(found):
        assert "Keep current practice." in text
        assert f"About {found.next_step.episodes:,} more decisions" in text
