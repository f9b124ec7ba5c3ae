"""`fit` on raw columns, against simulated truths."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import rltab
from bench.study.raw_kinds import GAMMA, HELD_OUT, SETTLING
from rltab.io.partitioned import plan
from rltab.ope.assumptions.leftover import COARSENESS, leftover_bias
from rltab.ope.crossfit import modelled_log as modelling
from rltab.ope.estimators.modelled import modelled_log
from rltab.ope.estimators.row_scores import follow
from rltab.report.page_tree import tree_chart

STATE = ["age", "spend", "region"]
KINDS = {kind.name: kind for kind in SETTLING + HELD_OUT}
ASKED = {"gamma": 1, "horizon": None, "delta": 0.05, "reward_range": None, "value_range": None}


def customers(n=4000, effect=1.0, seed=0):
    """A call pays from the age of 50 and costs before, so the best policy gains `effect` / 2."""
    rng = np.random.default_rng(seed)
    age, spend, risk = rng.integers(20, 80, n), rng.lognormal(3, 1, n), rng.normal(size=n)
    calls = rng.random(n) < expit(risk)
    reward = risk + effect * calls * np.where(age >= 50, 1, -1) + rng.normal(size=n) / 2
    return pd.DataFrame({
        "age": age, "spend": np.where(rng.random(n) < 0.1, np.nan, spend), "risk": risk,
        "region": rng.choice(list("abcdefgh"), n), "action": np.where(calls, "call", "wait"),
        "reward": reward,
    })  # fmt: skip


def fit(table, **how):
    return rltab.fit(table, **{"state": STATE, "adjust_for": "risk", "one_step": True} | how)


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


@pytest.fixture(scope="module")
def fitted():
    return fit(customers())


def test_it_finds_the_rule_and_its_worth(fitted):
    assert dict(zip(fitted.policy.state_labels, fitted.to_frame().action, strict=True)) == {
        "age < 50": "wait", "age >= 50": "call",
    }  # fmt: skip
    assert (fitted.verdict, fitted.method) == ("better", "tree")
    assert holds(fitted.gain, 0.5)
    assert fitted.gain.high - fitted.gain.low < 0.2
    leaves = fitted.to_frame()
    assert (leaves.share * leaves.effect).sum() == pytest.approx(fitted.gain.value)
    assert fitted.policy([63, None, "new"]) == "call"


def test_a_saved_fit_is_whole(fitted, tmp_path):
    folder = fitted.save(tmp_path / "fit")
    loaded = rltab.load(folder)
    assert (loaded.to_dict(), repr(loaded)) == (fitted.to_dict(), repr(fitted))
    pd.testing.assert_frame_equal(loaded.to_frame(), fitted.to_frame())
    assert rltab.read_policy(folder / "policy.csv")({"age": 49.9}) == "wait"
    assert "age &gt;= 50" in (folder / "report.html").read_text("utf-8")
    assert "age &lt; 50" in fitted._repr_html_()
    assert fitted.plot() is not None


def test_the_rule_is_judged_and_solved_on_a_new_log(fitted):
    how = {"state": STATE, "one_step": True}
    fresh = rltab.read_log(customers(seed=1), adjust_for="risk", **how)
    assert holds(rltab.evaluate(fresh, fitted.policy), 0.5)
    leaves = rltab.read_log(customers(seed=1), bins=fitted.policy, **how)
    assert rltab.lcb_vi(leaves).policy({"age": 60}) == "call"


def test_an_unused_confounder_is_named_and_not_adjusted_for():
    table = customers(effect=0)
    found = fit(table, adjust_for=None)
    assert (found.verdict, found.gain.low > 0.2) == ("cannot tell", True)
    assert "'risk'" in found.reason
    assert holds(fit(table).gain, 0)


def test_bins_fix_the_table_and_estimates_adjust_for_the_values():
    found = fit(customers(effect=0), state="risk", adjust_for=None, bins=2)
    assert found.policy.state_labels.edges.keys() == {"risk"}
    assert holds(found.gain, 0)
    assert all(check.passed for check in found.checks)


def test_a_cost_mirrors_a_reward(fitted):
    table = customers()
    found = fit(table.assign(reward=-table.reward), cost="reward")
    assert found.policy.rules() == fitted.policy.rules()
    assert (found.value.value, found.gain.low) == pytest.approx(
        (-fitted.value.value, fitted.gain.low)
    )
    assert found.effects[0].value == pytest.approx(-fitted.effects[0].value)


def test_threads_change_nothing(fitted):
    try:
        rltab.set_threads(1)
        alone = fit(customers())
        rltab.set_threads(5)
        assert alone.to_dict() == fit(customers()).to_dict() == fitted.to_dict()
    finally:
        rltab.set_threads(None)


def test_a_model_of_ones_own_and_a_limit_on_leaves():
    class Mean:
        def fit(self, x, y):
            calls.append(x.shape)
            self.mean = y.mean()

        def predict(self, x):
            return np.full(len(x), self.mean)

    calls = []
    found = fit(customers(), model=Mean(), max_leaves=1)
    assert calls
    assert (found.policy.n_states, found.method) == (1, "best single action")
    with pytest.raises(rltab.InputError, match="regressor"):
        fit(customers(), model=Mean)


def test_without_overlap_the_policy_keeps_to_practice():
    table = customers(seed=2)
    calls = (table.action == "call") & (table.age < 65)  # where a call might do harm, unseen
    table = table.assign(action=np.where(calls, "call", "wait"), reward=table.risk + calls)
    found = fit(table)
    assert [found.policy({"age": age}) for age in (30, 60, 70)] == ["call", "call", "wait"]
    assert found.policy.decide({"age": 70})[1] == "no data: usual action"
    assert any(note.startswith("Overlap is poor") for note in found.notes)
    assert found.verdict == "better"


def test_a_large_log_is_learned_from_a_sample_and_scored_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(modelling, "LEARNING_ROWS", 1500)
    monkeypatch.setattr(modelling, "SCORING_ROWS", 1500)
    monkeypatch.setattr(plan, "PIECE_ROWS", 1024)
    (table := customers()).to_parquet(tmp_path / "log.parquet", row_group_size=900)
    whole, pieces = fit(table), fit(tmp_path / "log.parquet", partitioned=True)
    assert (pieces.gain.value, pieces.gain.low) == pytest.approx((whole.gain.value, whole.gain.low))
    assert pieces.states.visits.sum() == 4000
    assert pieces.baseline.value == pytest.approx(table.reward.mean())


@pytest.mark.parametrize("name", ["two stages, other actions in each", "20 steps, quick to forget"])
def test_many_decisions(name):
    kind = KINDS[name]
    table, how = kind.table(kind.sizes[0], 0)
    found = rltab.fit(table.drop(columns="propensity"), propensity="uniform", gamma=GAMMA, **how)
    gain = kind.value(kind.following(found.policy)) - kind.value(kind.logged)
    assert found.verdict == "better"
    assert holds(found.gain, gain)
    assert found.value.uncovered < 0.01  # so no rule takes an action of another stage


def test_a_state_that_remembers_for_long_is_not_judged():
    table, how = KINDS["30 steps, wear that builds up"].table(600, 0)
    found = rltab.fit(table, gamma=GAMMA, max_leaves=2, **how)
    assert found.verdict == "cannot tell"
    assert [check.name for check in found.checks if check.withholds] == ["memory"]


def test_the_previous_action_makes_a_state_markov():
    rng, n = np.random.default_rng(0), 8000
    action, step = rng.integers(0, 2, n), np.arange(n) % 10
    reward = (action != np.roll(action, 1)) * (step > 0) + rng.normal(size=n) / 2
    table = {"x": rng.normal(size=n), "a": action, "r": reward, "done": step == 9}
    found = rltab.fit(table, state="x", propensity=0.5, gamma=1)
    assert [found.policy({"x": 0, "previous_action": a}, step=3) for a in (0, 1)] == [1, 0]
    assert holds(found.gain, 4.5)


def test_row_gains_add_up_to_the_sequential_doubly_robust_estimate():
    table, how = KINDS["five steps, confounded"].table(60, 0)
    modelled = modelled_log(rltab.read_log(table, **how), 0, **ASKED)
    policy = rltab.Policy.from_array([[0.3, 0.7]], state_labels=["all"])
    found = next(follow([policy], 5, modelled.sample))
    Q, log = found.predicted.control.reshape(60, 5, 2), modelled.sample.log
    action, reward, ratio = (x.reshape(60, 5) for x in (log.action, log.reward, found.ratio))
    value = np.zeros(60)
    for t in reversed(range(5)):
        residual = reward[:, t] + value - Q[np.arange(60), t, action[:, t]]
        value = Q[:, t] @ [0.3, 0.7] + ratio[:, t] * residual
    gains = (found.before * found.gains).reshape(60, 5).sum(axis=1)
    np.testing.assert_allclose(gains + reward.sum(axis=1), value, atol=1e-9)


def test_episodes_that_are_cut_off_by_chance_count_in_full():
    rng, n = np.random.default_rng(0), 9000
    step, action = np.arange(n) % 3, rng.integers(0, 2, n)
    table = pd.DataFrame({"episode": np.arange(n) // 3, "x": rng.normal(size=n), "a": action})
    table = table.assign(r=1.0 + action, done=step == 2)[
        step < rng.integers(2, 4, n // 3).repeat(3)
    ]
    found = rltab.fit(table, state="x", propensity=0.5, gamma=1)
    assert holds(found.baseline, 4.5)
    assert holds(found.value, 6)


@pytest.mark.parametrize("change", [{"reward": 1.0}, {"action": "call"}, {"spend": np.nan}])
def test_logs_with_nothing_to_learn(change):
    found = fit(customers(300, 0).assign(**change), state=[*STATE, "risk"], adjust_for=None)
    assert found.verdict == "cannot tell"


def test_a_small_table_never_imports_the_boosting_library():
    code = (
        "import sys, rltab; n = range(400);"
        "rltab.fit({'x': [k % 2 for k in n], 'y': [k % 3 for k in n], 'a': [k % 5 for k in n], "
        "'r': list(n)}, state='x,y', one_step=True); sys.exit('sklearn' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_one_feature_of_four_gets_its_rule():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, 5, (2000, 4)), columns=["x1", "x2", "x3", "x4"])
    table["action"] = rng.integers(0, 2, 2000)
    table["reward"] = table.action * np.where(table.x1 >= 2, 0.5, -0.5) + rng.normal(size=2000)
    log = rltab.read_log(table, state="x*", propensity=0.5)
    found = rltab.fit(log)
    assert found.policy.rules().split() == ["0", "if", "x1", "<", "2", "1", "if", "x1", ">=", "2"]
    assert found.verdict == "better"
    assert holds(rltab.evaluate(log, found.policy), 0.3)


def test_public_trials_claim_nothing_that_they_cannot_prove(shared_data):
    smart = rltab.fit(
        shared_data / "real/ctn0030_smart.csv", state="age,is_male,job,prev_arm,prev_clean",
        episode="who", step="stage", action="arm", reward="clean_urines", gamma=1,
    )  # fmt: skip
    stroke = rltab.fit(
        shared_data / "real/stroke_trial.csv.gz", state="*", action="RXASP", cost="ID14",
        cluster="HOSPNUM", ignore="FDEAD,RXHEP", propensity=0.5, one_step=True,
    )  # fmt: skip
    assert smart.verdict == stroke.verdict == "cannot tell"
    assert smart.baseline.value == pytest.approx(2.8714, abs=1e-4)
    assert abs(stroke.effects[0].value) == pytest.approx(0.0936 - 0.0897, abs=0.002)


def test_a_trial_whose_second_actions_depend_on_the_response():
    rng, n = np.random.default_rng(0), 1500
    age, responds, first = rng.normal(50, 9, n), rng.integers(0, 2, n), rng.choice(["A", "B"], n)
    second = np.where(responds, rng.choice(["keep", "stop"], n), rng.choice(["add", "swap"], n))
    y = (second == "add") * np.sign(age - 50) + (first == "A") / 2 + rng.normal(size=n)
    table = {"age": age, "responds": responds, "arm1": first, "arm2": second, "y": y}
    how = {"state": ["age", "responds{2}"], "action": "arm{}", "reward": "y", "gamma": 1}
    found = rltab.fit(table, propensity=0.5, **how)
    assert (found.verdict, holds(found.gain, 0.5)) == ("better", True)
    rows = {"stage": [2] * 3, "previous_action": ["A"] * 3, "age": [40, 60, 60]}
    *others, last = found.policy.apply(rows | {"responds": [0, 0, 1]}).action
    assert (others, last in ("keep", "stop")) == (["swap", "add"], True)
    assert "'responds'" in rltab.fit(table, propensity="uniform", **how).reason


def test_a_confounded_log_that_is_passed_off_as_randomised():
    found = fit(customers(effect=0), propensity=0.5)
    assert (found.verdict, "'risk'" in found.reason) == ("cannot tell", True)


def test_the_report_draws_the_tree_behind_the_rules():
    table = customers()
    pays = (table.age >= 30) & (table.age < 50) & table.region.isin(["a", "b", "c"])
    found = fit(table.assign(reward=(table.action == "call") * np.where(pays, 1, -1)))
    lines = tree_chart(found).branches
    leaves = [line for line in lines if line.action]
    assert len(lines) == 2 * len(leaves) - 2 == 6
    assert all(" and " not in line.text for line in lines)
    assert sum(leaf.share for leaf in leaves if leaf.action == "call") == pytest.approx(pays.mean())


def test_confounding_by_a_product_and_a_wave():
    table, how = KINDS["no effect, confounded by a product and a wave"].table(2000, 0)
    found = rltab.fit(table, **how)
    assert holds(found.gain, 0)
    assert holds(found.effects[0], 0)


def test_a_pattern_in_both_residuals_is_measured_and_a_true_effect_is_not():
    table, how = KINDS["no effect, 10 columns, confounded"].table(4000, 0)
    modelled = modelled_log(rltab.read_log(table, **how), 0, **ASKED)
    u, e = np.random.default_rng(0).normal(size=(2, 4000))
    pattern = np.sign(table.x4 * table.x7).to_numpy()
    found = leftover_bias(modelled, u + 0.5 * pattern, e - 0.6 * pattern)
    assert found / COARSENESS == pytest.approx(-0.3, abs=0.04)
    assert leftover_bias(modelled, u, e + u) == 0


@pytest.mark.parametrize(("levels", "third_column"), [(25, False), (4, True)])
def test_confounding_whose_sign_differs_by_category_is_not_called_a_gain(levels, third_column):
    rng, rows = np.random.default_rng(0), 2000
    (u, v), town = rng.normal(size=(2, rows)), rng.integers(levels, size=rows)
    need = np.where(town % 2, 1, -1) * np.tanh(2 * u * (v if third_column else 1))
    table = {
        "u": u,
        "v": v,
        "town": [f"town {number}" for number in town],
        "action": 1 * (rng.logistic(size=rows) < 1.8 * need),
        "reward": 1.5 * need + rng.normal(size=rows),  # whatever the action
    }
    found = rltab.fit(table, state=["u", "v", "town"], one_step=True)
    assert found.gain.low < 0 < found.gain.high
