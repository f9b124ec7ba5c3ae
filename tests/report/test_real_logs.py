"""The report of each public log: its figures against the fit and the file, and its layout."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import rltab
from rltab.report.page import report_page

SHOP = {"action": "item_id", "reward": "click", "one_step": True}
LOGS = {
    "obd_men_random.csv.gz": SHOP | {"state": "user_feature_*,position"},
    "obd_men_bts.csv.gz": SHOP | {"state": "user_feature_0,position", "method": "table"},
    "bus_engines.csv": {"episode": "Bus_ID", "step": "period", "action": "decision"},
    "ctn_methadone_weekly.csv": {
        "episode": "who", "step": "week", "state": "prev_dose,prev_urine", "action": "dose",
        "reward": "opioid_free", "terminated": "left_treatment", "truncated": "end_of_window",
    },
    "tictactoe.csv.gz": {"gamma": 1},
    "ctn0030_smart.csv": {
        "state": "age,is_male,job,prev_arm,prev_clean", "episode": "who", "step": "stage",
        "action": "arm", "reward": "clean_urines",
    },
    "stroke_trial.csv.gz": {
        "state": "*", "action": "RXASP", "cost": "ID14", "cluster": "HOSPNUM",
        "ignore": "FDEAD,RXHEP", "propensity": 0.5, "one_step": True,
    },
    "rllib_cartpole.json": {"bins": 3},
}  # fmt: skip
# For logs whose every row is a decision: the column of actions, and how to apply the policy.
WHOLE = {
    "obd_men_random.csv.gz": ("item_id", {}),
    "obd_men_bts.csv.gz": ("item_id", {}),
    "bus_engines.csv": ("decision", {"step": "period"}),
    "tictactoe.csv.gz": ("Action", {}),
    "ctn0030_smart.csv": ("arm", {"step": "stage", "first_step": 1}),
    "stroke_trial.csv.gz": ("RXASP", {}),
}
PHONE, A4 = {"width": 360, "height": 800}, {"width": 688, "height": 1017}  # within its margins
# Lists the text that is hidden, past the edge or its own cell, or broken inside a word.
FAULTS = """() => {
  const faults = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    const parent = node.parentElement, cell = parent.closest("td, th");
    if (parent.closest("script, style, .controls, .axis, thead")) continue;
    for (const word of node.data.matchAll(/[\\w.]+/g)) {
      const range = new Range();
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      const boxes = range.getClientRects(), edge = cell?.getBoundingClientRect().right ?? Infinity;
      const isWhole = boxes.length === 1 && boxes[0].right <= Math.min(innerWidth, edge + 1);
      if (!isWhole) faults.push(word[0]);
    }
  }
  return faults;
}"""


class Report(NamedTuple):
    log: object
    fit: rltab.Fit
    file: object


@pytest.fixture(scope="module", params=LOGS)
def report(request, shared_data, tmp_path_factory):
    fit = rltab.fit(log := shared_data / "real" / request.param, **LOGS[request.param])
    (file := tmp_path_factory.mktemp("real") / "report.html").write_bytes(report_page(fit))
    return Report(log, fit, file)


def numbers(text):
    found = re.findall(r"-?\d[\d,]*\.?\d*(?:e[-+]\d+)?", text.replace("−", "-"))
    return [float(each.replace(",", "")) for each in found]


def column(page, table, place):
    cells = page.locator(f"{table} td:nth-child({place})").all_text_contents()
    return [number for cell in cells for number in numbers(cell)]


@pytest.mark.parametrize(("size", "media"), [(PHONE, "screen"), (A4, "print")], ids=["phone", "A4"])
def test_nothing_is_cut_off_hidden_or_chopped(report, visit, size, media):
    page = visit(report.file, viewport=size)
    page.emulate_media(media=media)
    assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
    assert page.evaluate(FAULTS) == []
    assert all(chart.is_visible() for chart in page.locator("#values .track").all())
    first = page.locator(".facts div", has_text="Next step").bounding_box()
    assert first["y"] + first["height"] <= size["height"]


def test_the_first_screen_advises_as_the_verdict_does(report, visit):
    fit, page = report.fit, visit(report.file)
    first = page.inner_text("#verdict")
    assert ("Keep current practice." in first) == (fit.verdict != "better")
    assert ("not advised" in page.inner_text("#policy h2")) == (fit.verdict != "better")
    assert all(words in first for words in ("How sure", fit.evidence, "Next step"))
    assert all(check.finding in first for check in fit.checks if check.withholds)
    assert not re.search("doubly robust|cross-fit|shrink|gamma|lcb", first)
    said = " ".join(repr(fit).split())
    for sentence in page.locator(".headline, .facts dd").all_inner_texts():
        assert sentence in said
    if fit.n_transitions == fit.n_episodes:
        shown = page.locator("section:not(#reading), .footer").all_inner_texts()
        assert not re.search(r"(?<!Next )step|episode|gamma|horizon|Markov", " ".join(shown))


def test_the_figures_are_the_fits_and_agree(report, visit):
    fit, page = report.fit, visit(report.file)
    shown = {}
    for row in page.locator("[data-field]").all():
        found = getattr(fit, field := row.get_attribute("data-field"))
        shown[field] = numbers(" ".join(row.locator(".number").all_inner_texts()))
        assert shown[field] == pytest.approx([found.value, found.low, found.high], rel=1e-3)
        title = row.locator("xpath=../tr[1]").inner_text()
        assert ("rojected" in title) == found.is_projection
    gain = (shown["value"][0] - shown["baseline"][0]) * (-1 if fit.value.is_cost else 1)
    assert shown["gain"][0] == pytest.approx(gain, abs=1e-3 * abs(shown["value"][0]))
    if not any(check.withholds for check in fit.checks):
        assert numbers(page.inner_text(".facts dd"))[1:3] == shown["gain"][1:]

    changed, decisions, percent, *_ = numbers(page.inner_text("#departures p"))
    assert decisions == fit.states.visits.sum()
    assert percent == pytest.approx(100 * changed / decisions, abs=0.5)
    assert sum(column(page, "#departures", 2)) == changed
    assert sum(column(page, "#departures", 3)) == pytest.approx(percent, abs=2)
    if page.locator(".tree").count():
        assert sum(column(page, ".tree", 2)) == pytest.approx(100, abs=2)
    elif page.locator("#position").count():
        assert sum(column(page, "#coverage", 2)) == numbers(page.inner_text("#position"))[-1]
        assert sum(column(page, "#coverage", 3)) == pytest.approx(100, abs=2)
    if report.log.name in WHOLE:
        logged, how = WHOLE[report.log.name]
        table = fit.policy.apply(pd.read_csv(report.log), **how)
        assert (changed, decisions) == (np.sum(table[logged] != table.action), len(table))


def test_a_plan_is_shown_at_every_step(visit, tmp_path):
    """Waiting pays 1 now; investing pays nothing, and then 3 for each step that is left."""
    P = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
    mdp = rltab.MDP(P, [[1, 0], [3, 2]], start=[1, 0], action_labels=["wait", "invest"])
    fit = rltab.fit(rltab.simulate(mdp, episodes=2000, max_steps=4, seed=0), horizon=4, gamma=1)
    (file := tmp_path / "report.html").write_bytes(report_page(fit))
    assert "invest, then wait from step 3" in visit(file).inner_text("#policy tbody")
    assert "invest, then wait from step 3" in repr(fit)
