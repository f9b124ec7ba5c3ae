import json

import numpy as np
import pandas as pd
import pytest

import rltab
from bench.study import decisions
from rltab.cli.main import main
from rltab.envs import models

TAILORED = {"keen": "call", "warm": "call", "cold": "wait"}
RAW = {"state": ["score", "noise"]}


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


def test_gains_are_paired_with_the_baseline(calls):
    given = {"tailored": TAILORED, "all": "call", "none": "wait"}
    found = rltab.compare_policies(calls, given, baseline="all")
    frame = found.to_frame().set_index("policy")
    assert list(frame) == ["value", "low", "high", "gain", "gain_low", "gain_high", "verdict"]
    assert holds(found["tailored"].gain, 0.5 / 3)
    assert holds(found["none"].gain, -2.3 / 3)
    assert holds(found["tailored"].value, 2.8 / 3)
    assert frame.verdict.tolist() == ["better", "cannot tell", "worse"]
    assert frame.loc["all", ["gain", "gain_low", "gain_high"]].tolist() == [0, 0, 0]
    assert found.best == "tailored"
    # They differ on a third of the rows: two means of 1,000 rows each, times a third.
    assert found["tailored"].gain.standard_error == pytest.approx((2 / 1000) ** 0.5 / 3, rel=0.2)
    assert "'tailored' beats all" in repr(found)
    assert [label.get_text()[:4] for label in found.plot().axes[0].get_yticklabels()] == [
        "tail",
        "none",
    ]


def test_the_default_baseline_is_the_logged_mean(calls):
    found = rltab.compare_policies(calls, {"all": "call"})
    assert found.baseline.value == pytest.approx(calls.reward.mean())
    assert holds(found["all"].gain, 2.3 / 6)


def test_intervals_allow_for_several_policies(calls):
    one, ten = (
        rltab.compare_policies(calls, dict.fromkeys(range(n), "call"))[0].gain for n in (1, 10)
    )
    assert (ten.high - ten.low) / (one.high - one.low) == pytest.approx(2.807 / 1.96, rel=0.03)


def test_a_policy_from_the_same_log_is_never_called_better(calls, tmp_path):
    fit = rltab.load(rltab.fit(calls).save(tmp_path / "fit"))
    found = rltab.compare_policies(calls, {"learned": fit})
    assert found["learned"].gain.low > 0
    assert found["learned"].verdict == "cannot tell"
    assert not rltab.evaluate(rltab.read_log(calls), fit.policy).reliable
    assert rltab.compare_policies(calls[1:], {"learned": fit})["learned"].verdict == "better"
    assert rltab.compare_policies(calls, {"all": "call"}, baseline=fit.policy).best is None


def test_a_confounded_log_gets_no_verdict():
    rng = np.random.default_rng(0)
    well = rng.random(4000) < 0.5
    table = pd.DataFrame({
        "state": 0, "action": 1 * (rng.random(4000) < 0.2 + 0.6 * well), "well": well,
        "reward": rng.normal(1.0 * well), "terminated": True,
    })  # fmt: skip
    found = rltab.compare_policies(table, {"treat": 1}, baseline=0)
    assert found["treat"].verdict == "cannot tell"
    assert "'well'" in repr(found)
    assert holds(
        rltab.compare_policies(table, {"t": 1}, baseline=0, adjust_for="well")["t"].gain, 0
    )


def test_policies_of_many_steps_match_their_true_difference():
    mdp = models.random_mdp(10, 3, ending=0.1)
    best, other = rltab.solve(mdp).policy, np.zeros(10, int)
    found = rltab.compare_policies(
        rltab.simulate(mdp, episodes=2000), {"best": best}, baseline=other
    )
    gain = mdp.start @ (rltab.evaluate_policy(mdp, best) - rltab.evaluate_policy(mdp, other))
    assert holds(found["best"].gain, gain)
    assert found["best"].verdict == "better"


def test_a_partitioned_log_gives_the_same_figures(calls, tmp_path):
    calls.to_parquet(path := tmp_path / "calls.parquet", row_group_size=1000)
    for call in (
        lambda **how: rltab.compare_policies(path, {"t": TAILORED}, baseline="call", **how)["t"],
        lambda **how: rltab.fit(path, baseline="call", action_cost={"call": 1}, **how),
    ):
        assert call(partitioned=True).gain.low == pytest.approx(call().gain.low)
    with pytest.raises(rltab.InputError, match="partitioned=False"):
        rltab.fit(path, subgroups="region", partitioned=True)


@pytest.mark.parametrize(("baseline", "gain"), [("call", 0.5 / 3), ("wait", 2.8 / 3)])
def test_fit_measures_its_gain_from_a_baseline(calls, baseline, gain):
    found = rltab.fit(calls, baseline=baseline)
    assert holds(found.gain, gain)
    assert found.gain.value == pytest.approx(found.value.value - found.baseline.value)
    assert (found.verdict, found.baseline_name) == ("better", f"always {baseline}")


def test_fit_does_not_beat_the_best_policy(calls, scored):
    assert rltab.fit(calls, baseline=TAILORED).verdict == "cannot tell"
    best = pd.Series(np.where(scored.score > 0, "call", "wait"))
    found = rltab.fit(scored, baseline=best, **RAW)
    assert found.verdict == "cannot tell"
    assert holds(found.baseline, 0.25)


def test_fit_says_whether_tailoring_pays(calls, scored):
    found = rltab.fit(calls)
    assert found.best_action == "call"
    assert 0 < found.tailoring.low <= 0.5 / 3 <= found.tailoring.high
    assert rltab.fit(calls[calls.state != "cold"]).tailoring is None
    assert holds(rltab.fit(scored, **RAW).tailoring, 0.25)


def test_subgroups_have_their_own_gains(calls, tmp_path):
    found = rltab.fit(calls, baseline="wait", subgroups=["state", "age"])
    groups = {each.value: each for each in found.subgroups}
    assert [each.episodes for each in found.subgroups[:3]] == [2000] * 3
    assert holds(groups["keen"].gain, 2.0)
    assert holds(groups["warm"].gain, 0.8)
    assert groups["cold"].gain.value == pytest.approx(0, abs=1e-9)  # where the two agree
    assert all(holds(each.gain, 2.8 / 3) for each in found.subgroups[3:])
    assert sum(each.episodes for each in found.subgroups[3:]) == 6000
    keen = groups["keen"].gain  # one of seven
    assert (keen.high - keen.low) / 2 == pytest.approx(2.69 * (2 / 1000) ** 0.5, rel=0.1)
    assert rltab.load(found.save(tmp_path / "fit")).subgroups == found.subgroups


def test_an_outcome_is_no_subgroup(calls):
    table = calls.assign(answered=(calls.action == "call") & (calls.age > 40) | (calls.age > 70))
    found = rltab.fit(table, subgroups=["answered", "region"]).subgroups
    assert [each.gain.reliable for each in found] == [False, False, True, True]


def test_subgroups_of_raw_columns(scored):
    found = rltab.compare_policies(
        scored, {"all": "call"}, baseline="wait", subgroups="score", **RAW
    )
    for group, truth in zip(found["all"].subgroups, (-0.75, -0.25, 0.25, 0.75), strict=True):
        assert group.gain.value == pytest.approx(truth, abs=0.07)


def test_subgroups_of_long_episodes_use_their_own_rows():
    """Two sites share their states, but action 1 pays at one and costs at the other."""
    rng, n = np.random.default_rng(0), 40_000
    episode = np.append(0, (ends := rng.random(n) < 0.05)[:-1].cumsum())
    action, site = rng.integers(2, size=n), episode % 2
    table = pd.DataFrame({
        "episode": episode, "state": rng.integers(3, size=n), "action": action, "site": site,
        "reward": rng.normal(action * (site - 0.5) / 10), "terminated": ends,
    })  # fmt: skip
    found = rltab.compare_policies(table, {"one": 1}, baseline=0, subgroups="site", gamma=1)
    low, high = (each.gain for each in found["one"].subgroups)
    assert low.low <= -1 <= low.high < high.low <= 1 <= high.high


@pytest.mark.parametrize(
    ("policies", "settings", "message"),
    [
        ([], {}, "map names"),
        ({"a": "shout"}, {}, "'shout' is not a known action"),
        ({"a": "call"}, {"subgroups": "town"}, "names 'town'.*'region'"),
    ],
)
def test_bad_requests_are_refused(calls, policies, settings, message):
    with pytest.raises(rltab.InputError, match=message):
        rltab.compare_policies(calls, policies, **settings)


def test_the_command_compares_several(calls, tmp_path, capsys):
    table = calls.assign(mine=calls.state.map(TAILORED), p_call=0.25, p_wait=0.75)
    table.to_csv(path := str(tmp_path / "calls.csv"), index=False)
    words = ["evaluate", path, "column:mine", "soft=column:p_*", "always:call"]
    assert main([*words, "--baseline", "always:wait", "--json"]) == 0
    found = {row["policy"]: row for row in json.loads(capsys.readouterr().out)["policies"]}
    for name, truth in {"mine": 2.8 / 3, "soft": 2.3 / 12, "always call": 2.3 / 3}.items():
        assert found[name]["gain_low"] <= truth <= found[name]["gain_high"]
    assert main([*words, "--subgroups", "region"]) == 0
    assert "region: west" in capsys.readouterr().out


@pytest.mark.parametrize("cell", ["table, 600 rows", "3 steps"])
def test_the_study_finds_that_intervals_cover(cell):
    found = decisions.run(cell, 12, ["compare"])
    assert min(found[name] for name in ("pairs", "baseline", "subgroups")) >= 0.75
    assert found["tailoring wrongly"] == 0


@pytest.mark.parametrize("how", [{"state": ""}, {"state": "x"}])
def test_four_successes_against_none_prove_nothing(how):
    """Fisher's exact test gives 0.12."""
    table = pd.DataFrame({"action": np.arange(600) % 2, "reward": 0.0, "propensity": 0.5})
    table.loc[[1, 101, 201, 301], "reward"], table["x"] = 1.0, np.linspace(0, 1, 600) ** 2
    settings = {"baseline": 0, "one_step": True, **how}
    assert rltab.compare_policies(table, {"one": 1}, **settings)["one"].verdict == "cannot tell"
    assert rltab.fit(table, **settings).verdict == "cannot tell"


def test_a_rule_that_does_as_the_baseline_gains_nothing_over_it():
    reading = {"state": ["days_inactive", "plan"], "action": "offer", "reward": "profit"}
    found = rltab.fit(
        rltab.demo_table(), baseline="no offer", action_cost={"discount": 1}, budget=0.1, **reading
    )
    is_idle = found.policy.probs[:, found.policy.action_labels.code("no offer")] == 1
    assert is_idle.any()
    assert not found.states.effect[is_idle].any()
    assert (found.states.effect[~is_idle] > 0).all()


def test_costs_come_off_each_policy(calls, tmp_path, capsys):
    plain, net = (
        rltab.compare_policies(calls, {"all": "call"}, baseline="wait", action_cost=costs)["all"]
        for costs in (None, {"call": 2})
    )
    assert net.gain.value == pytest.approx(plain.gain.value - 2, abs=0.01)
    calls.to_csv(path := tmp_path / "calls.csv", index=False)
    assert not main(["evaluate", str(path), "always:call", "--action-cost", "call=2", "wait=0"])
    assert "worse" in capsys.readouterr().out


def test_a_policy_in_another_order_than_its_table_is_refused(calls):
    def gain(table, policy):
        return rltab.compare_policies(table, {"mine": policy})["mine"].gain.value

    shuffled = calls.sample(frac=1, random_state=0)
    mine, other = (
        each.state.eq("cold").map({True: "wait", False: "call"}) for each in (calls, shuffled)
    )
    for table, policy in (calls, other), (shuffled, other.sample(frac=1, random_state=1)):
        with pytest.raises(rltab.InputError, match="another order"):
            gain(table, policy)
    assert gain(shuffled, other) == pytest.approx(gain(calls, mine), abs=0.01)
    with pytest.raises(rltab.InputError, match="Series"):
        gain(calls, mine.to_numpy(str))


def test_the_table_in_a_fits_folder_is_known_to_come_from_its_log(calls, tmp_path):
    rltab.fit(calls).save(tmp_path / "fit")
    policy = rltab.read_policy(tmp_path / "fit" / "policy.csv")
    assert rltab.compare_policies(calls, {"own": policy})["own"].verdict == "cannot tell"
    assert rltab.compare_policies(calls[100:], {"own": policy})["own"].verdict == "better"


def test_a_fit_says_that_a_subgroup_is_an_outcome(calls):
    answered = (calls.action == "call") & (calls.age > 40)
    said = " ".join(str(rltab.fit(calls.assign(answered=answered), subgroups="answered")).split())
    assert "unreliable)" in said
    assert "'answered' depends on the action" in said


@pytest.mark.parametrize("method", ["table", "tree"])
def test_a_policy_that_is_the_baseline_gains_nothing(calls, method):
    found = rltab.fit(calls[calls.state != "cold"], baseline="call", method=method)
    assert (found.gain.low, found.gain.high, found.verdict) == (0, 0, "cannot tell")
    assert "is the baseline itself" in str(found)
