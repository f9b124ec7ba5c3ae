"""What a log knows beside its transitions is read back from what `write_log` wrote."""

import numpy as np
import pytest

import rltab
from tests.io.views import episodes

FORMS = ["csv", "parquet", "jsonl", "npz"]
VISITS = (
    "episode,clinic,s,a,spend,done,pscore / p,north,a,x,1,0,0.5 / p,north,b,y,2,1,0.25 / "
    "q,south,a,y,3,0,0.5 / q,south,b,x,4,0,0.75 / r,north,a,x,5,0,0.5"
)


def clusters(log):
    return log.clusters.labels[log.clusters.codes].tolist()


def written(log, path, **options):
    rltab.write_log(log, path)
    return rltab.read_log(path, **options)


@pytest.mark.parametrize("form", [*FORMS, "minari"])
@pytest.mark.parametrize("ends", [None, "truncated"])
def test_costs_clusters_and_whether_cutoffs_were_marked(read, tmp_path, form, ends):
    log = read(VISITS, cost="spend", cluster="clinic", ends=ends)
    options = {} if form == "minari" else {"cost": "cost"}
    back = written(log, tmp_path / f"out.{form}", **options)
    assert episodes(back) == episodes(log)
    assert (back.objective.is_cost, back.reward.tolist()) == (True, [-1, -2, -3])
    assert clusters(back) == ["north", "south"]
    assert back.cutoffs_marked == (ends is not None)


@pytest.mark.parametrize("form", FORMS)
def test_unfinished_rows_close_their_episodes(read, tmp_path, form):
    log = read(VISITS, reward="spend", maximise=True, cluster="clinic")
    back = written(log, tmp_path / f"out.{form}")
    aside = back.unfinished
    assert (aside.reward.tolist(), aside.propensity.tolist()) == ([4, 5], [0.75, 0.5])
    assert (aside.numbers.tolist(), clusters(aside)) == ([1, 2], ["south", "north"])
    assert back.episode_labels.tolist() == ["p", "q"]
    swapped = written(log.select([1, 0]), tmp_path / f"swapped.{form}")
    assert np.array_equal(swapped.unfinished.reward, [4])


def test_costs_are_never_read_back_as_rewards(read, tmp_path):
    with pytest.raises(rltab.InputError, match="--cost"):
        written(read(VISITS, cost="spend"), tmp_path / "out.csv")


@pytest.mark.parametrize("form", ["csv", "minari"])
def test_a_state_called_cost_beside_a_cost(read, tmp_path, form):
    log = read("cost,a,spend,done / high,x,1,0 / low,x,2,1", state="cost", cost="spend")
    assert episodes(written(log, tmp_path / f"out.{form}", cost="cost")) == episodes(log)


def test_rows_that_lack_a_reward_or_an_action_are_written_with_their_gaps(read, tmp_path):
    rows = "episode,s,a,r,done / 1,a,x,1,0 / 1,b,y,,1 / 2,a,,3,1 / 3,b,x,,0 / 3,a,x,4,1 / 4,a,x,5,1"
    log = read(rows, missing="drop")
    back = written(log, tmp_path / "out.csv", missing="drop")
    assert episodes(back) == episodes(log)
    for name in ("state", "action", "reward"):
        np.testing.assert_array_equal(getattr(back.unfinished, name), getattr(log.unfinished, name))
