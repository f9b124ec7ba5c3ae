"""report.html in a real browser."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import rltab
from rltab.cli.main import main
from rltab.offline.fit.result import StateTable
from rltab.report.page import report_page

STATES = ["</script><script>window.ran=1</script>", "<img src=x onerror='window.ran=1'>", "a&amp;b"]
STATES += ["{{ 7*7 }} <!--", *(f"ward {number}" for number in range(30))]
ACTIONS = ['"><svg onload="window.ran=1">', "<b>treat</b>"]
COLUMN = "<i>ward</i>"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The second action is the rarer, and is the better one in the first ten states."""
    folder, rng = tmp_path_factory.mktemp("fit"), np.random.default_rng(0)
    state = np.append(rng.integers(0, len(STATES), 20_000), np.arange(2000) % 4)
    action = (rng.random(len(state)) < 0.3).astype(int)
    reward = (action == (state < 10)) + rng.normal(0, 0.3, len(state))
    columns = {COLUMN: np.array(STATES)[state], "action": np.array(ACTIONS)[action]}
    pd.DataFrame(columns | {"reward": reward}).to_csv(file := folder / "log.csv", index=False)
    words = ["fit", str(file), "--state", COLUMN, "--one-step", "--out", str(folder / "out")]
    assert main(words) == 0
    return folder / "out"


def cells(page):
    return [row.locator("td").all_text_contents() for row in page.locator("#policy tbody tr").all()]


def test_the_verdict_comes_first_and_the_figures_are_the_fits(saved, visit):
    page, fit = visit(saved / "report.html"), rltab.load(saved)
    assert [each.get_attribute("id") for each in page.locator("section").all()] == [
        *("verdict", "values", "policy", "departures", "coverage", "assumptions", "reading"),
        "method",
    ]
    assert "Try the new policy. That seems to raise 'reward'" in page.inner_text(".headline")
    shown = re.findall(r"[\d.]+", page.inner_text("[data-field=gain]"))
    wanted = fit.gain.value, fit.gain.low, fit.gain.high
    assert list(map(float, shown)) == pytest.approx(wanted, abs=1e-3)
    marks = (page.locator(f"[data-field=gain] .{name}") for name in ("interval", "zero"))
    bar, zero = (mark.bounding_box() for mark in marks)
    assert zero["x"] < bar["x"]
    assert "replaces the usual action in 10 of 34 states" in page.inner_text("#departures")
    assert page.locator("#method .dot").count() == len(fit.curve.scores)
    assert str(saved.parent) not in page.content()


@pytest.mark.parametrize("scripts", [True, False])
def test_markup_in_labels_stays_text(saved, visit, scripts):
    page = visit(saved / "report.html", java_script_enabled=scripts, bypass_csp=True)
    rows = {row[0]: row[1:3] for row in cells(page)}
    assert [rows[state] for state in STATES[:4]] == [ACTIONS[::-1]] * 4
    assert page.inner_text("#policy th") == COLUMN
    assert COLUMN in page.inner_text("#reading")
    assert page.locator("img, td *:is(b, svg, script), th i").count() == 0
    assert page.locator("script").count() == 2
    assert page.evaluate("window.ran") is None


def test_the_script_draws_the_rows_that_the_file_holds(saved, visit):
    plain, scripted = (visit(saved / "report.html", java_script_enabled=on) for on in (False, True))
    assert cells(plain) == cells(scripted)
    assert not plain.is_visible("#search")


def test_search_filter_sort_and_pages(saved, visit):
    page = visit(saved / "report.html")
    page.click("#next")
    assert page.inner_text("#position") == "16 to 30 of 34"
    page.fill("#search", "WARD 2")
    assert cells(page)[0][0] == "ward 2"
    page.fill("#search", "<img")
    assert [row[0] for row in cells(page)] == [STATES[1]]
    page.fill("#search", "nothing like it")
    assert page.inner_text("#position") == "No state matches"
    page.fill("#search", "")
    page.check("#only-changes")
    assert {row[0] for row in cells(page)} == set(STATES[:10])
    page.click("#policy th[data-sort=count] button")
    tried = [int(row[4]) for row in cells(page)]
    assert tried == sorted(tried, reverse=True)


def test_back_restores_the_filter_the_order_and_the_page(saved, visit):
    page = visit(saved / "report.html")
    page.fill("#search", "ward")
    page.click("#policy th[data-sort=count] button")
    page.click("#next")
    before = cells(page)
    page.goto((saved / "summary.txt").as_uri())
    page.go_back()
    assert (page.input_value("#search"), page.inner_text("#position")) == ("ward", "16 to 30 of 30")
    assert cells(page) == before


def with_states(fit, labels, file, **evidence):
    """Write the page of a fit in which the second action replaces the first in other states."""
    ones = np.ones(len(labels), np.int32)
    policy = rltab.Policy.from_array(ones, state_labels=labels, action_labels=["old", "new"])
    states = StateTable(100 * ones, 50 * ones, 0 * ones, 1.0 * ones)._replace(**evidence)
    file.write_bytes(report_page(replace(fit, policy=policy, states=states)))
    return file


@pytest.mark.parametrize("spell", [tuple, str])
def test_search_finds_the_state_that_is_spelled_out_first(saved, visit, tmp_path, spell):
    labels = [spell(each) for each in [(13, 4), (4, 3), (3, 41), (34, 0), (3, 4), (5, 5)]]
    page = visit(with_states(rltab.load(saved), labels, tmp_path / "report.html"))
    for query in ("3, 4", "(3,4)", "3 4"):
        page.fill("#search", query)
        assert re.findall(r"\d+", " ".join(cells(page)[0]))[:2] == ["3", "4"]


def test_bins_sort_by_their_edges(saved, visit, tmp_path):
    bins = ["[-inf, -10)", "[-10, -2.5)", "[-2.5, 0.25)", "[0.25, 0.5)", "[0.5, inf)", "(missing)"]
    page = visit(with_states(rltab.load(saved), bins[1::2] + bins[::2], tmp_path / "report.html"))
    page.click("#policy th button")
    assert [row[0] for row in cells(page)] == bins


def test_doubtful_changes_are_marked_and_counted(saved, visit, tmp_path):
    evidence = {"counts": np.array([50, 3, 3, 3]), "advantage": np.array([-1.0, -1, 1, 1])}
    page = visit(with_states(rltab.load(saved), [*"abcd"], tmp_path / "report.html", **evidence))
    worse, thin = "looks worse in the log", "thin evidence"
    assert [row[-1] for row in cells(page)] == [worse, f"{thin}; {worse}", thin, thin]
    assert f'2 states are marked "{worse}"' in page.inner_text("#policy")
    assert "In 3 of the 4 changes" in page.inner_text("#verdict")


def test_a_path_off_the_log_is_explained_beside_a_table_of_tried_actions(saved, visit, tmp_path):
    fit = rltab.load(saved)
    value = replace(fit.value, uncovered=0.99, is_single_step=False, warnings=("Thin.",))
    file = with_states(replace(fit, value=value, estimator="model"), [*"ab"], tmp_path / "a.html")
    page = visit(file)
    assert "Little of the log bears on the new policy" in page.inner_text("#verdict")
    assert re.search("99%.*even if each of its actions was tried", page.inner_text("#coverage"))


def test_the_page_follows_dark_mode_but_prints_light(saved, visit):
    page = visit(saved / "report.html", color_scheme="dark")
    colours = "s = getComputedStyle(document.body), [s.backgroundColor, s.color]"

    def reds():
        return [int(re.search(r"\d+", colour)[0]) for colour in page.evaluate(colours)]

    assert reds()[0] < 50 < 200 < reds()[1]
    page.emulate_media(media="print")
    assert reds()[1] < 50 < 200 < reds()[0]


def test_a_hundred_thousand_states(saved, visit, tmp_path):
    size, fit = 100_000, rltab.load(saved)
    codes, labels = np.arange(size), [f"patient group {number}" for number in range(size)]
    policy = rltab.Policy.from_array(codes % 2, state_labels=labels, action_labels=ACTIONS)
    states = StateTable(size - codes, codes % 20, np.zeros(size, np.int32), codes / 7)
    large = replace(fit, policy=policy, naive_policy=policy, states=states)
    (file := tmp_path / "report.html").write_bytes(report_page(large))
    assert file.stat().st_size < 6e6
    page = visit(file, viewport={"width": 390, "height": 800})
    assert page.evaluate("document.querySelectorAll('*').length") < 1000
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.fill("#search", "group 99999")
    assert cells(page) == [["patient group 99999", *ACTIONS[::-1], "+14,286", "19", "1", ""]]


def test_the_notebook_view_escapes_labels_and_styles_only_itself(saved, visit, tmp_path):
    view = rltab.load(saved)._repr_html_()
    (file := tmp_path / "cell.html").write_text(f"<p id=other>x</p>{view}", "utf-8")
    page = visit(file)
    assert set(STATES[:4]) <= set(page.locator("td").all_text_contents())
    assert page.locator("script, img").count() == 0
    assert page.evaluate("getComputedStyle(other).color") == "rgb(0, 0, 0)"


@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        ({"state": [0], "action": [0], "reward": [1.0], "next_state": [0], "done": [1]}, {}),
        ({"state": [0, 0], "action": [0, 1], "reward": [0, 0], "next_state": [0, 0]}, {}),
        (
            {"state": [0, 1], "action": [0, 1], "reward": [0, 1], "next_state": [1, 2]},
            {"horizon": 3},
        ),
    ],
)
@pytest.mark.filterwarnings("error")
def test_the_least_logs_still_give_a_page_and_figures(rows, settings):
    fit = rltab.fit(rows, **settings)
    page = report_page(fit).decode()
    assert "cannot tell whether" in page
    assert not re.search(r"\b(nan|inf)\b", page.partition("<script>")[0])
    for result in (fit, fit.curve, fit.value, rltab.inspect(rows)):
        assert result.plot()._repr_png_().startswith(b"\x89PNG")
