import json

import numpy as np
import pytest

import rltab
from bench.study import decisions
from rltab.cli.main import main

CALL = {"call": 1.0}


def chances_of_a_call(policy):
    by_state = policy.probs[:, policy.action_labels.code("call")]
    return dict(zip(policy.state_labels, by_state, strict=True))


def test_without_a_budget_costs_come_off_the_reward(calls):
    found = rltab.fit(calls, action_cost={"call": 1.2})
    net = rltab.fit(calls.assign(reward=calls.reward - 1.2 * (calls.action == "call")))
    assert chances_of_a_call(found.policy) == {"cold": 0, "keen": 1, "warm": 0}
    assert (found.gain.low, found.value.value) == pytest.approx((net.gain.low, net.value.value))
    assert found.value.outcome == "reward less action costs"


def test_costs_add_to_a_cost(calls):
    table = calls.assign(loss=-calls.reward).drop(columns="reward")
    found = rltab.fit(table, cost="loss", action_cost={"call": 1.2})
    assert found.value.low <= -0.8 / 3 <= found.value.high


def test_a_budget_goes_to_those_who_gain_most(calls, tmp_path):
    found = rltab.fit(calls, action_cost=CALL, budget=0.5, baseline="wait")
    chances = chances_of_a_call(found.policy)
    assert (chances["keen"], chances["cold"]) == (1, 0)
    assert 0.45 < chances["warm"] <= 0.5  # which would spend all of it
    assert found.gain.low <= (2 + 0.8 * chances["warm"]) / 3 <= found.gain.high
    assert found.budget.spend == pytest.approx(sum(chances.values()) / 3)
    assert found.budget.spend < found.budget.most <= 0.5
    assert found.budget.logged == pytest.approx((calls.action == "call").mean())
    assert "%" in found.policy.rules()
    # Calling at random with the same spend would gain 2.3 / 3 a call.
    assert found.tailoring.value == pytest.approx(found.gain.value - 0.49 * 2.3 / 3, abs=0.03)
    spends = [point.spend for point in found.budget.curve]
    assert (spends[0], spends[-1]) == pytest.approx((0, 2 / 3))
    for spend, _, low, high in found.budget.curve:
        assert low - 1e-9 <= np.interp(spend, [0, 1 / 3, 2 / 3], [0, 2 / 3, 2.8 / 3]) <= high + 1e-9
    loaded = rltab.load(found.save(tmp_path / "fit"))
    assert loaded.budget == found.budget
    assert (loaded.policy.apply(calls, seed=0).action == "call").mean() == pytest.approx(
        0.49, abs=0.02
    )


@pytest.mark.parametrize(("budget", "spend"), [(0, 0), (100, 2 / 3)])
def test_budgets_at_the_ends(calls, budget, spend):
    found = rltab.fit(calls, action_cost=CALL, budget=budget)
    assert found.budget.spend == pytest.approx(spend)
    assert found.policy.mixture is None


def test_a_tree_keeps_to_its_budget_on_new_rows(scored):
    found = rltab.fit(
        scored, state=["score", "noise"], action_cost=CALL, budget=0.2, baseline="wait"
    )
    new = scored.assign(score=np.linspace(-1, 1, len(scored)))
    called = found.policy.apply(new, seed=0).action == "call"
    assert 0.17 < called.mean() <= 0.205
    assert (new.score * called).mean() > 0.9 * 0.16  # the top fifth has a mean of 0.8


@pytest.mark.parametrize("cell", ["3 steps", "12 steps", "random endings, observational"])
def test_a_budget_holds_over_many_steps(cell):
    found = decisions.run(cell, 2, ["budget"])
    assert found["most spent / budget"] <= 1.01
    assert found["gain / best"] > 0.7


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"budget": 1}, "needs action_cost"),
        ({"action_cost": {"shout": 1}}, "'shout' is not a known action"),
        ({"action_cost": [1, 2]}, "maps actions"),
        ({"action_cost": {"call": np.nan}}, "the cost of 'call'"),
        ({"action_cost": {"call": 2, "wait": 1}, "budget": 0.5}, "cheapest spends about 1\\."),
    ],
)
def test_bad_budgets_are_refused(calls, settings, message):
    with pytest.raises(rltab.InputError, match=message):
        rltab.fit(calls, **settings)


def test_the_command_takes_costs(calls, tmp_path, capsys):
    calls.to_csv(path := str(tmp_path / "calls.csv"), index=False)
    words = ["fit", path, "--baseline", "always:wait", "--subgroups", "region", "--json"]
    assert main([*words, "--action-cost", "call=3", "--budget", "1"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["budget"]["spend"] == pytest.approx(1, abs=0.05)
    assert found["gain"]["low"] <= 2 / 3 <= found["gain"]["high"]
    assert [group["value"] for group in found["subgroups"]] == ["east", "west"]
    assert main([*words, "--action-cost", "call"]) != 0
    assert "ACTION=AMOUNT" in capsys.readouterr().err


def test_a_budget_is_planned_though_some_policies_never_end_in_the_log():
    mdp = rltab.envs.models.random_mdp(9, 4, ending=0.02, reward_std=0.5)
    log = rltab.simulate(mdp, episodes=4, max_steps=5000, seed=0)
    found = rltab.fit(log, action_cost={0: 1}, budget=6)
    assert found.budget.most <= 6
    assert np.isfinite([point.spend for point in found.budget.curve]).all()


def test_a_tight_budget_keeps_to_those_who_gain():
    rng = np.random.default_rng(0)
    x, action = rng.random(6000), rng.integers(0, 2, 6000)
    table = {"x": x, "action": action, "reward": rng.normal(action * np.where(x > 0.6, 0.8, -0.3))}
    found = rltab.fit(table, state="x", propensity=0.5, action_cost={1: 1}, budget=0.05, baseline=0)
    scored = found.policy.apply({"x": np.linspace(0, 1, 20_000)}, seed=0)
    treated = scored.x[scored.action == 1]
    assert (treated > 0.6).mean() > 0.95
    assert 0.04 < len(treated) / len(scored) < 0.055


def test_practice_that_breaks_the_budget_is_not_advised(calls):
    said = " ".join(str(rltab.fit(calls, action_cost=CALL, budget=0.05)).split())
    assert "Current practice is over the budget." in said
    assert "give it as baseline=" in said
