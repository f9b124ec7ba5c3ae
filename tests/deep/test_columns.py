"""Offline learners on a state of raw columns."""

import json

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("torch")

import rltab
import rltab_deep
from rltab import InputError
from rltab_deep.offline.rows import rows_as_states

QUICK = {"hidden_sizes": [32], "learning_rate": 0.01, "epochs": 8}
READING = {"state": ["age", "ward"], "one_step": True}


def patients(n=2000, seed=0):
    """The drug helps above the age of 50, but in the east only where the age is not known."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": rng.uniform(20, 80, n), "ward": rng.choice(["east", "west"], n)})
    frame.loc[rng.random(n) < 0.2, "age"] = np.nan
    frame["action"] = rng.choice(["drug", "rest"], n)
    helps = np.where(frame.ward == "east", frame.age.isna(), frame.age > 50)
    return frame.assign(reward=(frame.action == "drug") * np.where(helps, 1.0, -1.0))


@pytest.fixture(scope="module")
def found():
    return rltab_deep.train(rltab.read_log(patients(), **READING), "dqn", **QUICK)


def test_a_policy_acts_on_any_row_also_after_loading(found, tmp_path):
    rows = [(70.5, "west"), (30, "west"), (70.5, "east"), (None, "east"), (np.nan, "west")]
    loaded = rltab_deep.load(found.save(tmp_path / "learner"))
    assert repr(loaded) == repr(found)
    for policy in (found.policy, loaded.policy):
        assert list(map(policy, rows)) == ["drug", "rest", "rest", "drug", "rest"]
        assert policy.decide({"Ward": "west", "age": 70, "id": "x"}) == ("drug", "")
        for strange in [(500, "west"), (np.inf, "west"), (70, "north"), (70, None)]:
            assert policy.decide(strange)[1] == "unlike any logged row"
            assert np.isfinite(policy.Q(strange)).all()
    np.testing.assert_array_equal(loaded.policy.Q(rows[0]), found.policy.Q(rows[0]))


def test_a_table_gets_the_actions_of_its_rows(found, tmp_path):
    new = patients(20, seed=1)[["ward", "age"]].set_axis(range(5, 25))
    new.loc[5, "ward"] = "north"
    new.to_csv(tmp_path / "new.csv", index=False)
    expected = [list(found.policy.decide(row)) for _, row in new.iterrows()]
    for given in (new, tmp_path / "new.csv"):
        assert found.policy.apply(given)[["action", "note"]].to_numpy().tolist() == expected
    assert found.policy.apply(new).index.equals(new.index)


def test_bad_rows_and_options_are_named(found):
    for row, message in [
        ([70], "a value for each of"), ({"age": 70}, "needs a column 'ward'"),
        (["old", "west"], "'age' is a number"),
    ]:  # fmt: skip
        with pytest.raises(InputError, match=message):
            found.policy(row)
    log = rltab.read_log(patients(), **READING)
    with pytest.raises(InputError, match="states that repeat"):
        rltab_deep.train(log, available="logged")
    with pytest.raises(InputError, match="raw columns"):
        rltab_deep.train(log, features="one-hot")


def test_a_binned_log_is_learned_from_its_measurements():
    log = rltab.read_log(patients(), **READING, bins={"age": [30]})
    policy = rltab_deep.train(log, "dqn", **QUICK).policy
    assert [policy((age, "west")) for age in (40, 60)] == ["rest", "drug"]  # in one bin


@pytest.mark.parametrize("has_next", [True, False])
def test_each_row_leads_to_its_own_next_values(has_next):
    """Episodes of three steps count upwards, and every other one is cut off."""
    x = (np.random.default_rng(0).random((100, 1)) + np.arange(3)).ravel()
    episode, is_last = np.arange(300) // 3, np.arange(300) % 3 == 2
    frame = pd.DataFrame({
        "episode": episode, "x": x, "action": episode % 3, "reward": 1.0,
        "terminated": is_last & (episode % 2 == 0), "truncated": is_last & (episode % 2 == 1),
    })  # fmt: skip
    given = {"next_state": "next_x"} if has_next else {}
    log = rltab.read_log(frame.assign(next_x=x + 1) if has_next else frame, state="x", **given)
    rows, inputs, encoding = rows_as_states(log)
    assert len(rows) == (300 if has_next else 250)
    on = ~rows.terminated
    moved = (inputs[rows.next_state[on]] - inputs[rows.state[on]]) * encoding.columns["x"].deviation
    np.testing.assert_allclose(moved, 1, atol=1e-5)


def test_a_network_is_judged_as_a_tree_is(found):
    """With one decision a row, the true value is the mean of what the chosen actions pay."""
    new = patients(3000, seed=1)
    helps = np.where(new.ward == "east", new.age.isna(), new.age > 50)
    truth = np.mean((found.policy.apply(new).action == "drug") * np.where(helps, 1, -1))
    for bins in (None, {"age": [30]}):
        estimate = rltab.evaluate(rltab.read_log(new, bins=bins, **READING), found)
        assert estimate.low < truth < estimate.high < estimate.low + 0.15
    with pytest.raises(InputError, match="needs method 'auto'"):
        rltab.evaluate(rltab.read_log(new, **READING), found, method="model")


def test_a_benchmark_shows_the_tree_beside_the_networks(tmp_path):
    log = rltab.read_log(patients(), **READING)
    scores = rltab_deep.benchmark(log, seeds=[0], algorithms=["dqn"], **QUICK)
    frame = scores.to_frame()
    assert frame.learner.tolist() == ["dqn", "fit_tree"]
    np.testing.assert_allclose(frame.estimate, 0.5 * 0.2 + 0.5 * 0.8 * 0.5, atol=0.08)
    run = scores.save(tmp_path / "scores") / "seed-0"
    policy, held = rltab_deep.load(run).policy, scores.study.split.held.to_frame()
    predicted = json.loads((run / "predictions.json").read_text())["dqn"]
    assert predicted == policy.apply(held[["age", "ward"]]).action.tolist()
