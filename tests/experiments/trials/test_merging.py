"""Merging runs, reading them back and drawing them."""

from dataclasses import replace

import numpy as np
import pytest

import rltab
from rltab import InputError
from rltab.envs import standard_task
from rltab.experiments import merge_trials
from rltab.experiments.trials.cells import Cell, pooled_curve
from tests.experiments.trials.test_trials import same


def run(algorithm="sarsa-parl2", environment="gw5s", **settings):
    return rltab.trials(algorithm, environment, **{"trials": 6, "episodes": 10} | settings)


def test_a_trial_in_two_runs_counts_once_and_is_named(tmp_path):
    run(out=tmp_path / "short")
    merged = merge_trials([run(trials=9), run("sarsa-normal", trials=9), tmp_path / "short"])
    same(merged, run(["sarsa-parl2", "sarsa-normal"], trials=9))
    [note] = merged.notes
    assert note.endswith("short repeats 6 trials, kept once: sarsa-parl2 on gw5s.")


def test_runs_of_other_seeds_add_up(tmp_path):
    parts = [run(), run(seed=1, trials=3)]
    merge_trials(parts, out=tmp_path / "both")
    merged = rltab.load(tmp_path / "both")
    assert merged.to_frame().seed.tolist() == [0] * 6 + [1] * 3
    assert merged.curves()["mean"].mean() == pytest.approx(merged.to_frame().score.mean())
    assert ([record["seed"] for record in merged.runs], merged.notes) == ([0, 1], ())
    assert merged.bounds == {"gw5s": (-500, -8)}
    with pytest.raises(InputError, match="already exists"):
        merge_trials(parts, out=tmp_path / "both")


def test_pooled_curves_keep_their_digits_far_from_zero():
    returns, rows = 1e9 + np.random.default_rng(0).normal(size=(9, 4)), run(trials=9).to_arrow()
    cells = [Cell.empty("", 4).followed_by(rows[s], returns[s]) for s in (np.s_[:2], np.s_[2:])]
    mean, std = pooled_curve(cells)
    np.testing.assert_allclose(mean, returns.mean(axis=0), rtol=1e-15)
    np.testing.assert_allclose(std, returns.std(axis=0, ddof=1), rtol=1e-6)


def test_clashing_runs_are_refused():
    with pytest.raises(InputError, match=r"run 2 .* environment gw5s"):
        merge_trials([run(), run("sarsa-normal", standard_task("gw5s", slip=0.1))])
    with pytest.raises(InputError, match="for sarsa-parl2 on gw5s"):
        merge_trials([run(), run({"sarsa-parl2": "q-parl2"}, seed=1)])
    [key], [cell] = (usual := run()).cells, run(seed=1).cells.values()
    with pytest.raises(InputError, match="differ in the scores of sarsa-parl2 on gw5s"):
        merge_trials([usual, replace(usual, cells={key: cell})])


def test_an_edited_table_or_another_kind_of_folder_is_refused(tmp_path):
    run(out=tmp_path / "out")
    with (tmp_path / "out" / "trials.csv").open("a") as file:
        file.write("\n")
    with pytest.raises(InputError, match=r"trials\.csv does not match"):
        rltab.load(tmp_path / "out")
    rltab.envs.models.chain().save(tmp_path / "model")
    with pytest.raises(InputError, match="not trials"):
        run(out=tmp_path / "model")


def test_the_picture_shows_each_curve_within_its_band():
    result = run(["sarsa-parl2", "sarsa-normal"], ["gw5s", "chain10d"])
    assert [len(ax.lines) for ax in result.plot().axes] == [2, 2]
    [ax] = result.plot("sarsa-normal", "chain10d", band="std").axes
    curve = result.curves().query("algorithm == 'sarsa-normal' and environment == 'chain10d'")
    np.testing.assert_allclose(ax.lines[0].get_ydata(), curve["mean"])
    edges = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert edges.min() == pytest.approx(max((curve["mean"] - curve["std"]).min(), -199))
    with pytest.raises(InputError, match="an algorithm must be one of"):
        result.plot("ppo")
