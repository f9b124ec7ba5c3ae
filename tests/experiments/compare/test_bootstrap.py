import numpy as np
import pytest
from scipy import stats

import rltab
from bench import compare_coverage
from rltab.core import resampling
from rltab.experiments.compare.percentiles import Percentiles
from tests.experiments.compare import plain


def streams(count):
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64)


def test_each_cell_is_resampled_evenly_and_on_its_own():
    sizes = np.array([1, 5, 8])
    _, five, eight = parts = np.split(resampling.tallies_of(sizes, streams(20_000)), [1, 6])
    assert all((part.sum(axis=0) == len(part)).all() for part in parts)
    for row in five:
        seen = np.bincount(row, minlength=6)
        assert stats.chisquare(seen, 20_000 * stats.binom.pmf(range(6), 5, 0.2)).pvalue > 1e-3
    assert np.abs(np.corrcoef(five, eight)[:5, 5:]).max() < 0.03


@pytest.mark.parametrize(("ties", "share"), [("half", 0.5), ("full", 1)])
def test_a_resample_has_the_percentiles_of_its_repeated_scores(ties, share):
    rng = np.random.default_rng(0)
    cells = [[np.sort(rng.integers(0, 6, rng.integers(2, 9))) for _ in "ab"] for _ in "abc"]
    scores = rltab.compare(plain.table_of(cells), resamples=100).scores
    half, asked = Percentiles(scores).of(streams(35), ties)
    sizes = scores.sizes.T.ravel()
    for lane, counts in enumerate(resampling.tallies_of(sizes, streams(35)).T):
        flat = np.split(np.repeat(scores.values, counts), sizes.cumsum()[:-1])
        drawn = [flat[i::3] for i in range(3)]
        np.testing.assert_array_equal(half[lane], plain.percentiles(drawn))
        np.testing.assert_array_equal(asked[lane], plain.percentiles(drawn, share))


def test_intervals_match_a_plain_bootstrap():
    rng = np.random.default_rng(0)
    cells = rng.normal(rng.normal(size=(3, 2, 1)), 1, (3, 2, 15))
    drawn = np.take_along_axis(cells[None], rng.integers(15, size=(2000, 3, 2, 15)), axis=3)
    z = np.array([plain.percentiles(sample) for sample in drawn])
    found = rltab.compare(plain.table_of(cells), interval="bootstrap", delta=0.3)

    def check(name, values, tail):
        wanted = np.moveaxis(np.quantile(values, [tail, 1 - tail], axis=0), 0, -1)
        slack = 0.08 * np.ptp(wanted, axis=-1, keepdims=True) + 1e-12
        assert (np.abs(found.analysis.part(name)[..., -2:] - wanted) <= slack).all()

    check("bootstrap", [plain.aggregate(each) for each in z], 0.3 / 6 / 2)
    check("improvement", z.mean(axis=2), 0.15)
    check("iqm", stats.trim_mean(drawn.reshape(2000, 3, -1), 0.25, axis=2), 0.15)


@pytest.mark.parametrize("shape", [(5, 3), (7, 1), (10, 26)])
def test_rliable_s_two_measures(shape):
    rng = np.random.default_rng(0)
    runs = {"x": rng.integers(2, 9, shape), "y": rng.integers(0, 7, shape)}
    found = rltab.compare(runs, ties="full")
    iqm = found.iqm().set_index("algorithm")["iqm"]
    assert dict(iqm) == pytest.approx({k: stats.trim_mean(v, 0.25, None) for k, v in runs.items()})
    wanted = stats.mannwhitneyu(runs["x"], runs["y"]).statistic.mean() / shape[0] ** 2
    chance = found.improvement().set_index("algorithm")["probability"]
    assert dict(chance) == pytest.approx({"x": wanted, "y": 1 - wanted})


def test_the_iqm_weighs_environments_equally_and_scales_by_known_bounds():
    cells = {"a": {"short": [0, 1], "long": [30] * 6}, "b": {"short": [1, 1], "long": [0] * 6}}
    plainly = rltab.compare(cells)
    assert list(plainly.iqm()["iqm"]) == pytest.approx([15.5, 0.5])
    scaled = rltab.compare(cells, bounds={"short": (0, 1), "long": (0, 60)})
    assert list(scaled.iqm()["iqm"]) == pytest.approx([0.5, 0.5])
    assert list(rltab.compare(cells, bounds=(0, 60)).iqm()["iqm"]) == pytest.approx([15.5, 0.5])
    assert list(rltab.compare(cells, normalise=True).iqm()["iqm"]) == pytest.approx([1, 0.5])


def test_winning_every_time_proves_only_so_much():
    cells = np.arange(20).reshape(2, 2, 5)
    first = rltab.compare(plain.table_of(cells)).improvement().iloc[0]
    wanted = stats.binomtest(10, 10).proportion_ci()
    assert list(first[["probability", "low", "high"]]) == pytest.approx([1, *wanted])


def test_only_the_seed_changes_the_result():
    table = plain.table_of(np.random.default_rng(0).normal(size=(3, 4, 12)))

    def run(table, threads, seed=0):
        rltab.set_threads(threads)
        try:
            return rltab.compare(table, interval="all", resamples=300, seed=seed).to_dict()
        finally:
            rltab.set_threads(None)

    first = run(table, 1)
    assert first == run(table, 3) == run(table.sample(frac=1, random_state=0), 2)
    assert first["ranking"] != run(table, 1, seed=1)["ranking"]


@pytest.mark.parametrize("kind", [compare_coverage.duel, compare_coverage.identical])
def test_the_default_covers_with_five_trials_where_the_percentile_interval_does_not(kind):
    rng = np.random.default_rng(1)
    found = [compare_coverage.judge(rng, kind, 5, ["adjusted", "bootstrap"]) for _ in range(40)]
    adjusted, width, _, percentile, *_ = np.mean(found, axis=0)
    assert adjusted >= 0.9 > percentile
    assert width < 0.6


def test_ten_trials_name_a_clear_winner_and_one_trial_names_none():
    cells = np.random.default_rng(0).normal([[[0]], [[0.5]], [[3]]], 1, (3, 5, 10))
    assert rltab.compare(plain.table_of(cells)).verdict.startswith("Best: 'a2'")
    for interval in ("adjusted", "pbp-t", "pbp"):
        found = rltab.compare(plain.table_of(cells[..., :1]), interval=interval)
        assert found.verdict.startswith("Cannot tell")
        assert "One trial says nothing" in repr(found)
    assert found.iqm()["low"].isna().all()
    assert found.improvement()["low"].isna().all()
