import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from matplotlib.colors import to_hex

import rltab
from rltab.io.store.folder import update_checksums
from rltab.report import fonts
from tests.experiments.compare import plain

NAMES = ["=1+1", "<b>a|b</b> *c* [d](e)", r"$x^2$ & 5% \input{y}", "Q(λ)_s", "red\x1b[31m"]


@pytest.fixture(scope="module")
def found():
    rng = np.random.default_rng(0)
    runs = {name: rng.normal(-place, 1, (30, 1)) for place, name in enumerate(NAMES)}
    return rltab.compare(runs, environment=["../up $"], interval=["adjusted", "pbp"], resamples=100)


@pytest.fixture(scope="module")
def folder(found, tmp_path_factory):
    return found.save(tmp_path_factory.mktemp("comparison") / "out")


def test_names_stay_text(found, folder):
    page = MarkdownIt("commonmark").enable("table").render(found.to_markdown())
    assert "<td>&lt;b&gt;a|b&lt;/b&gt; *c* [d](e)</td>" in page
    assert r"<td>$x^2$ &amp; 5% \input{y}</td>" in page
    latex = found.to_latex("means")
    assert r"\$x\textasciicircum{}2\$ \& 5\% \textbackslash{}input\{y\} & $-$" in latex
    assert r"Q($\lambda$)\_s &" in latex
    assert "\x1b" not in found.summary(full=True) + latex
    assert "<b>" not in found._repr_html_()
    assert pd.read_csv(folder / "aggregate.csv")["algorithm"][0] == "'=1+1"
    assert {path.name for path in (folder / "environments").iterdir()} == {
        "1-up-cdf.png",
        "1-up-quantiles.png",
    }


def test_a_table_of_means_is_laid_out_as_in_the_paper():
    found = rltab.compare({"a": {"e": [-20.0] * 50}, "b": {"e": [-90.0] * 50}}, bounds=(-100, 0))
    # The band is sqrt(ln(80) / 100) = 0.2093 wide, and that much of the mass goes to a bound.
    assert "| a | -20.0 (-36.7, -15.8) | 1 (1, 1) |\n| b | -90.0" in found.to_markdown("means")


def test_the_aggregate_plot_shows_each_interval(found):
    ax = found.plot().axes[0]
    for bars, name in zip(ax.collections, found.intervals, strict=True):
        ends = np.array(bars.get_segments())[:, :, 0]
        np.testing.assert_allclose(ends, found.to_frame(name)[["low", "high"]])


def test_distributions_are_drawn_from_the_scores(found):
    *_, line = found.plot("quantiles", algorithms=NAMES[3]).axes[0].lines
    cell = found.scores.cell(found.algorithms.index(NAMES[3]), 0)
    np.testing.assert_array_equal(
        line.get_ydata(), np.quantile(cell, line.get_xdata(), method="inverted_cdf")
    )
    *_, turned = found.plot("cdf", algorithms=NAMES[3]).axes[0].lines
    np.testing.assert_array_equal(turned.get_xdata(), line.get_ydata())
    titles = [ax.get_title("left") for ax in found.plot("bands", trials=[5, 30]).axes]
    assert titles == ["5 trials", "30 trials"]


@pytest.mark.parametrize(
    ("kind", "choices", "message"),
    [
        ("pie", {}, "must be one of"),
        ("iqm", {"environment": "e"}, "takes nothing"),
        ("cdf", {"environment": "e"}, "no environment 'e'"),
        ("bands", {"trials": [31]}, "from 1 to 30"),
    ],
)
def test_bad_choices_are_named(found, kind, choices, message):
    with pytest.raises(rltab.InputError, match=message):
        found.plot(kind, **choices)


def test_a_saved_comparison_loads_and_a_disordered_one_does_not(found, folder):
    assert rltab.load(folder).to_dict() == found.to_dict()
    with pytest.raises(rltab.InputError, match="already exists"):
        found.save(folder)
    np.save(folder / "scores.npy", found.scores.values[::-1])
    update_checksums(folder, ["scores.npy"])
    with pytest.raises(rltab.InputError, match="damaged"):
        rltab.load(folder)


def test_exports_carry_the_warnings_that_bear_on_them():
    table = plain.table_of(np.arange(20).reshape(2, 2, 5) * [[1], [1000]])
    found = rltab.compare(table.assign(diverged=table.index < 2), resamples=100)
    for export in (found.to_markdown, found.to_latex):
        assert "different scales" in export("iqm")
        assert "different scales" not in export("aggregate")
        assert "no guarantee" in export("means")
        assert "2 trials that diverged" in export("aggregate")
    assert "different scales" in found.plot("iqm").get_supxlabel()


def test_an_algorithm_keeps_its_colour(found):
    best = found.algorithms[found.order[0]]
    colours = {
        to_hex(found.plot(k).axes[0].collections[0].get_color()[0]) for k in ("aggregate", "iqm")
    }
    for kind in ("quantiles", "cdf", "percentiles", "bands"):
        choice = {"algorithm" if kind == "bands" else "algorithms": best}
        colours.add(to_hex(found.plot(kind, **choice).axes[0].lines[0].get_color()))
    assert colours == {to_hex(found.plot("percentiles").axes[0].lines[0].get_color())}
    assert not any(ax.collections for ax in found.plot("cdf", algorithms=NAMES[:2]).axes)


def test_long_and_japanese_names(tmp_path, recwarn):
    fonts._warn_once.cache_clear()
    found = rltab.compare(
        {"Proximal Policy Optimisation, tuned by hand": [1, 2], "方策": [3, 4]},
        environment="迷路",
        resamples=100,
    )
    assert (found.save(tmp_path / "out") / "environments/1-迷路-cdf.png").exists()
    assert len(recwarn) == (not fonts._family_with("迷"))
    (figure := found.plot()).save(tmp_path / "plot.png")
    assert figure.axes[0].xaxis.label.get_window_extent().x1 < figure.bbox.x1


def test_a_letter_is_taken_from_another_font(recwarn):
    fonts._warn_once.cache_clear()
    figure = rltab.compare({"\u24b6": [1, 2], "b": [3, 4]}, resamples=100).plot()
    figure._repr_png_()  # Matplotlib ships STIX, which has the circled A that DejaVu Sans lacks
    assert len(figure.axes[0].get_yticklabels()[1].get_fontfamily()) == 2
    assert not recwarn
