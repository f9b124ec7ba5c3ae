"""report.html in a real browser."""

import os
import re
import shutil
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
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"),
]


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("RLTAB_TEST_BROWSER") or shutil.which("chromium")
    if path is None:
        pytest.skip("install chromium, or name a browser in RLTAB_TEST_BROWSER")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield launched
        launched.close()


@pytest.fixture
def visit(browser):
    """Open a file, and fail if it asks for anything else or raises an error."""
    trouble = []

    def opened(file, **settings):
        page = browser.new_context(offline=True, **settings).new_page()
        page.on("request", lambda asked: asked.url == file.as_uri() or trouble.append(asked.url))
        page.on("pageerror", trouble.append)
        page.on("console", lambda message: trouble.append(message.text))
        page.goto(file.as_uri())
        return page

    yield opened
    assert not trouble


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
        *("verdict", "values", "policy", "departures", "coverage", "curve", "reading"),
        "assumptions",
    ]
    assert "is better than current practice" in page.inner_text(".headline")
    shown = re.findall(r"[\d.]+", page.inner_text("tr.gain"))
    wanted = fit.gain.value, fit.gain.low, fit.gain.high
    assert list(map(float, shown)) == pytest.approx(wanted, abs=1e-3)
    bar, zero = (page.locator(f".gain .{name}").bounding_box() for name in ("interval", "zero"))
    assert zero["x"] < bar["x"]
    assert "replaces the usual action in 10 states" in page.inner_text("#departures")
    assert page.locator("#curve circle").count() == len(fit.curve.scores)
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
    assert not re.search(r"\b(nan|inf)\b", page)
    for result in (fit, fit.curve, fit.value, rltab.inspect(rows)):
        assert result.plot()._repr_png_().startswith(b"\x89PNG")
