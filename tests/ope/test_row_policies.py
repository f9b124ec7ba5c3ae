import numpy as np
import pandas as pd
import pytest

import rltab

SHOP = {"state": "position", "action": "item_id", "reward": "click", "one_step": True}


@pytest.fixture(scope="module")
def trial():
    """Two stages, in shuffled rows. "b" pays where `sign`, which the state omits, is 1."""
    rng, n = np.random.default_rng(0), 6000
    sign, action = rng.choice([-1, 1], n), rng.choice(["a", "b"], n)
    table = pd.DataFrame({
        "episode": np.arange(n) // 2, "step": np.arange(n) % 2, "state": np.arange(n) % 2,
        "action": action, "reward": rng.normal(sign * (action == "b")), "propensity": 0.5,
        "terminated": np.arange(n) % 2 == 1, "sign": sign,
    })  # fmt: skip
    return table.sample(frac=1, random_state=0)


def advice(table):
    return table.sign.map({-1: "a", 1: "b"})


@pytest.mark.parametrize("name", ["obd_men_random.csv.gz", "obd_men_bts.csv.gz"])
def test_ips_and_doubly_robust_match_their_formulas_on_open_bandit_data(shared_data, name):
    table, rng = pd.read_csv(path := shared_data / "real" / name), np.random.default_rng(0)
    log, logged = rltab.read_log(path, **SHOP), (np.arange(len(table)), table.item_id)
    chances, q = rng.dirichlet(np.ones(34), len(table)), rng.uniform(0, 0.01, (len(table), 34))
    weight, policy = chances[logged] / table.propensity_score, pd.DataFrame(chances)
    robust = (chances * q).sum(axis=1) + weight * (table.click - q[logged])
    for settings, expected in (
        ({"method": "is"}, (weight * table.click).mean()),
        ({"method": "wis"}, (weight * table.click).sum() / weight.sum()),
        ({"method": "dr", "q": q}, robust.mean()),
    ):
        assert rltab.evaluate(log, policy, **settings).value == pytest.approx(expected, rel=1e-9)
    found = rltab.evaluate(log, policy)
    assert found.low < 0.0046 < found.high  # it is as good as uniform
    always = rltab.evaluate(log, pd.Series(0, table.index), method="is").value
    assert always == pytest.approx(
        ((table.item_id == 0) * table.click / table.propensity_score).mean()
    )


def test_rows_are_matched_to_the_table_that_was_read(trial, tmp_path):
    ordered = trial.sort_values(["episode", "step"])
    weight = (2.0 * (advice(ordered) == ordered.action)).groupby(ordered.episode).cumprod()
    expected = (weight * ordered.reward).sum() / 3000
    log = rltab.load(rltab.read_log(trial).save(tmp_path / "log"))
    trial = trial.reset_index(drop=True)  # a saved log does not keep its table's index
    assert rltab.evaluate(log, advice(trial), method="pdis", gamma=1).value == pytest.approx(
        expected
    )
    found = rltab.evaluate(log, advice(trial), gamma=1)
    assert found.low < 1 < found.high < found.low + 0.4
    one_hot = pd.get_dummies(advice(trial), prefix="p", dtype=float)[["p_b", "p_a"]]
    assert rltab.evaluate(log, one_hot, gamma=1).value == pytest.approx(found.value)


def test_a_column_of_the_logs_own_frame_keeps_the_logs_order(trial):
    log = rltab.read_log(trial)
    by_state = rltab.evaluate(log, {0: "a", 1: "b"}, method="pdis")
    by_row = rltab.evaluate(log, log.to_frame()["state"].map({0: "a", 1: "b"}), method="pdis")
    assert by_row.value == pytest.approx(by_state.value)


def test_empty_rows_keep_their_places(trial):
    spaced = pd.concat([trial[:10], pd.DataFrame([{}]), trial[10:]])
    first, second = (
        rltab.evaluate(rltab.read_log(table), advice(table), method="is")
        for table in (trial, spaced)
    )
    assert second.value == pytest.approx(first.value)


def test_a_policy_that_saw_the_logged_actions_is_caught(trial):
    cheat = trial.action.where(trial.reward > 0, trial.action.map({"a": "b", "b": "a"}))
    cheat = cheat.where(trial.step == 0, trial.action)
    found = rltab.compare_policies(trial, {"cheat": cheat})
    assert found["cheat"].verdict == "cannot tell"
    assert "has seen them" in repr(found).replace("\n", " ")


def test_a_function_of_raw_columns(trial):
    log = rltab.read_log(trial.assign(x=trial.sign + np.linspace(0, 0.5, 6000)), state="x")
    found = rltab.evaluate(log, lambda row: "b" if row["x"] > 0 else "a", gamma=1)
    assert found.low < 1 < found.high
    assert abs(rltab.evaluate(log, "b").value) < 0.2


def test_a_function_also_acts_on_last_decisions_that_have_no_next_state(trial):
    table = trial.assign(x=trial.sign + np.linspace(0, 0.5, 6000)).drop(columns="terminated")
    log = rltab.read_log(table, state="x", ends="truncated")
    assert len(log.unfinished) == 3000
    found = rltab.evaluate(log, lambda row: "b" if row["x"] > 0 else "a", gamma=1, horizon=2)
    assert found.low < 1 < found.high


def test_a_tree_that_counts_steps_is_judged_on_a_table(trial):
    rules = pd.DataFrame({"rule": ["steps_taken < 1", "steps_taken >= 1"], "action": ["a", "b"]})
    log = rltab.read_log(trial.assign(reward=trial.step * (trial.action == "b")), state="sign")
    found = rltab.evaluate(log, rltab.read_policy(rules), gamma=1)
    assert found.value == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("make", "settings", "message"),
    [
        (lambda t: advice(t)[:100], {}, "has 100 rows, but the log has 6,000"),
        (lambda t: advice(t).where(t.index != 7), {}, "row 7 of the policy is nan"),
        (lambda t: pd.DataFrame({"a": 0.5, "b": 0.6}, t.index), {}, "add up to 1"),
        (lambda t: pd.DataFrame({"a": 0.5, "c": 0.5}, t.index), {}, "column 'c' must name"),
        (advice, {"method": "model"}, "by row needs method"),
    ],
)
def test_bad_rows_are_refused(trial, make, settings, message):
    with pytest.raises(rltab.InputError, match=message):
        rltab.evaluate(rltab.read_log(trial), make(trial), **settings)
