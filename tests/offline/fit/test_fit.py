from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rltab
from rltab.envs import models
from rltab.offline.fit.verdict import verdict_of
from rltab.ope.assumptions.analysis import Analysis
from rltab.ope.crossfit.folded_log import FoldedLog
from rltab.ope.estimand import Estimand
from rltab.ope.log_summary import summarise
from tests.ope.logs import bandit_log, confounded_log, episodes_log

LAKE = models.lake(named_actions=True)
LOG = rltab.simulate(LAKE, episodes=1000, seed=0)
CLINIC = pd.DataFrame(
    {
        "sign": ["fever", "fever", "fever", "cough", "<b>rash</b>"] * 40,
        "given": ["rest", "rest", "drug", "rest", "=cream"] * 40,
        "well": [0, 0, 1, 1, 1] * 40,
    }
)
COLUMNS = {"state": "sign", "action": "given", "reward": "well", "one_step": True}


def worth(mdp, policy, **settings):
    return mdp.start @ rltab.evaluate_policy(mdp, policy, **settings)


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


def test_a_clear_gain_on_the_lake():
    found = rltab.fit(LOG)
    value, baseline = worth(LAKE, found.policy), worth(LAKE, np.full((16, 4), 0.25))
    assert found.verdict == "better"
    assert value > 0.95 * rltab.solve(LAKE).start_value
    assert holds(found.value, value)
    assert holds(found.baseline, baseline)
    assert holds(found.gain, value - baseline)
    assert holds(found.doubly_robust, value)
    assert found.gain.value == pytest.approx(found.value.value - found.baseline.value)
    assert found.naive_value == pytest.approx(rltab.solve(LOG).start_value, abs=1e-5)
    pessimistic = rltab.lcb_vi(LOG, cb=found.cb).start_value
    assert found.pessimistic_value == pytest.approx(pessimistic, abs=1e-5)


def test_a_table_gives_a_policy_in_its_own_labels():
    found = rltab.fit(CLINIC, **COLUMNS)
    assert (found.policy("fever"), found.verdict) == ("drug", "better")
    assert (found.value.value, found.baseline.value) == pytest.approx((1, 0.6))
    row = found.to_frame().set_index("sign").loc["fever"]
    assert row[["given", "count", "visits", "usual_action"]].tolist() == ["drug", 40, 120, "rest"]
    assert row["advantage"] == pytest.approx(1)
    assert "Markov" not in repr(found)  # which means nothing for single decisions
    assert "<b>" not in found._repr_html_()


def test_the_estimate_is_not_the_in_sample_value():
    """With one row for each action, the best looks like 1 but all are worth a half."""
    rng = np.random.default_rng(0)
    log = bandit_log(np.arange(4000) % 1000, rng.random(4000) < 0.5, np.arange(4000) % 1000 // 20)
    found = rltab.fit(log)
    assert found.naive_value > 0.9
    assert found.value.value == pytest.approx(0.5, abs=0.12)
    assert found.value.low < 0.5
    assert found.verdict == "cannot tell"


def test_logged_propensities_undo_confounding():
    log = confounded_log()
    found = rltab.fit(log)
    assert (found.policy(0), found.verdict) == (0, "better")
    assert holds(found.value, 0.55)
    assert found.baseline.value == pytest.approx(log.reward.mean())
    assert rltab.fit(replace(log, propensity=None)).policy(0) == 1


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_a_deterministic_problem_is_solved_exactly(gamma):
    cliff = models.cliff((3, 5))
    found = rltab.fit(rltab.simulate(cliff, episodes=40, seed=0), gamma=gamma)
    best = rltab.solve(cliff, gamma=gamma).start_value
    assert worth(cliff, found.policy, gamma=gamma) == pytest.approx(best)


def test_with_gamma_one_ties_do_not_make_loops():
    lake = models.lake(slip=0, step_reward=0, random_start=False)
    found = rltab.fit(rltab.simulate(lake, episodes=2000, seed=0), gamma=1)
    assert worth(lake, found.policy, gamma=1) == pytest.approx(1)


def test_one_long_episode_is_split_into_blocks():
    chain = models.chain()
    found = rltab.fit(rltab.simulate(chain, episodes=1, max_steps=3000, seed=0), gamma=0.95)
    assert found.verdict == "better"
    assert holds(found.value, worth(chain, found.policy, gamma=0.95))
    assert "blocks" in repr(found)


def test_a_log_cut_at_one_length_is_also_valued_over_that_length():
    chain = models.chain()
    log = rltab.simulate(chain, episodes=300, max_steps=20, seed=0)
    found = rltab.fit(log)
    assert found.value.value > 20 > found.value_over_log.high
    assert holds(found.value_over_log, worth(chain, found.policy, horizon=20))
    assert holds(found.baseline_over_log, log.returns(0.99).mean())


def test_a_horizon_gives_a_plan():
    chain = models.chain(3, small_reward=0.6)
    found = rltab.fit(rltab.simulate(chain, episodes=3000, max_steps=5, seed=0), gamma=1, horizon=5)
    best = rltab.solve(chain, gamma=1, horizon=5).start_value
    assert worth(chain, found.policy, gamma=1) == pytest.approx(best, rel=0.02)
    assert found.value.horizon == 5


def test_gamma_one_needs_endings():
    log = rltab.simulate(models.chain(), episodes=20, max_steps=50, seed=0)
    with pytest.raises(rltab.InfiniteValueError, match="gamma"):
        rltab.fit(log, gamma=1)


def test_logs_that_cannot_tell_say_why():
    zeros = rltab.fit(bandit_log([0, 1] * 20, np.zeros(40)))
    assert "nothing bounds" in zeros.reason
    assert (zeros.value.low, zeros.value.high) == (-np.inf, np.inf)
    assert "no alternative" in rltab.fit(bandit_log([0] * 40, [0, 1] * 20)).reason
    single = rltab.fit(episodes_log([[(0, 0, 1.0, 1, 1.0)]]), gamma=0.5, reward_range=(0, 1))
    assert (single.verdict, single.value.low, single.value.high) == ("cannot tell", 0, 2)
    assert "says nothing of 1 state" in repr(single)


def test_a_gain_below_zero_is_worse():
    gain = replace(rltab.fit(LOG).gain, value=-0.2, low=-0.3, high=-0.1)
    settings = dict.fromkeys(("horizon", "reward_range", "value_range"))
    summary = summarise(LOG)
    folded = FoldedLog(LOG, summary, Estimand.of(summary, gamma=0.9, delta=0.05, **settings), 0)
    assert verdict_of(gain, Analysis(folded, False, rltab.solve(LOG).policy)) == (
        "worse",
        "The log is randomised, and the policy loses at least 0.1, with 95% confidence.",
    )


@pytest.mark.parametrize("scale", [1e-9, 1e6])
def test_the_unit_of_reward_changes_nothing(scale):
    plain, scaled = rltab.fit(LOG), rltab.fit(replace(LOG, reward=scale * LOG.reward))
    np.testing.assert_array_equal(plain.policy.actions, scaled.policy.actions)
    assert (scaled.verdict, scaled.gain.low / scale) == ("better", pytest.approx(plain.gain.low))


def test_a_seed_fixes_the_fit_at_any_thread_count():
    log, fits = rltab.simulate(LAKE, episodes=5000, seed=0), []
    for threads, seed in ((1, 0), (3, 0), (3, 1)):
        rltab.set_threads(threads)
        fits.append(rltab.fit(log, seed=seed).to_dict())
    rltab.set_threads(None)
    assert fits[0] == fits[1]
    assert fits[0]["value"] != fits[2]["value"]


@given(st.data(), st.integers(1, 14), st.sampled_from([(0, None), (0.9, None), (1, 3), (1, None)]))
def test_any_hand_sized_log_gives_a_coherent_fit(data, rows, question):
    def column(*values):
        return data.draw(st.lists(st.sampled_from(values), min_size=rows, max_size=rows))

    log = rltab.Log.from_arrays(
        column(0, 1, 2), column(0, 1), column(-2, 0, 1), column(0, 1, 2, 3),
        terminated=column(0, 0, 1), propensity=data.draw(st.sampled_from([None, [0.5] * rows])),
        start=data.draw(st.sampled_from([None, 0])),
    )  # fmt: skip
    try:
        found = rltab.fit(log, gamma=question[0], horizon=question[1])
    except rltab.InfiniteValueError:
        assert question == (1, None)
        return
    for estimate in (found.value, found.baseline, found.gain):
        assert np.isfinite(estimate.value)
        assert estimate.low <= estimate.value <= estimate.high
    seen = rltab.estimate_model(log).counts
    assert (seen[np.arange(log.n_states), found.policy.actions] > 0)[seen.any(axis=1)].all()
    assert "nan" not in repr(found)


def test_a_saved_fit_loads_back_whole(tmp_path):
    for name, found in (
        ("clinic", rltab.fit(CLINIC, **COLUMNS)),
        ("plan", rltab.fit(LOG, horizon=6)),
        ("zeros", rltab.fit(bandit_log([0, 1] * 9, np.zeros(18)))),
    ):
        folder = found.save(tmp_path / name)
        loaded = rltab.load(folder)
        assert loaded.to_dict() == found.to_dict()
        pd.testing.assert_frame_equal(loaded.to_frame(), found.to_frame())
        for source in (folder, folder / "policy.csv"):
            policy = rltab.read_policy(source)
            assert all(policy(s) == found.policy(s) for s in found.policy.state_labels)
    with pytest.raises(rltab.InputError, match="overwrite"):
        found.save(folder)


@pytest.mark.parametrize("settings", [{"gama": 0.9}, {"seed": -1}, {"horizon": 0}, {"delta": 1}])
def test_bad_settings(settings):
    with pytest.raises(rltab.InputError, match=next(iter(settings))):
        rltab.fit(LOG, **settings)


def test_luck_in_who_seems_to_last_is_not_credited_to_the_policy():
    """Occupancies from the rows that chose the policy overstate this value by about 1."""
    mdp, errors = rltab.envs.models.random_mdp(2000, 4, ending=0.02), []
    for seed in range(100, 108):
        found = rltab.fit(rltab.simulate(mdp, None, episodes=10_000, max_steps=5000, seed=seed))
        errors.append(found.value.value - mdp.start @ rltab.evaluate_policy(mdp, found.policy))
    assert abs(np.mean(errors)) < 0.5  # each has a spread of 0.5


def test_a_policy_that_copies_a_thin_log_does_not_refute_its_propensities():
    columns = {"state": "days_inactive,plan,age,region", "action": "offer", "reward": "profit"}
    found = rltab.fit(rltab.demo_table(150), **columns)
    assert all(check.passed for check in found.checks)


def test_a_large_log_that_shows_only_noise_in_later_values_is_not_chased():
    """Rewards are sure, and endings are all luck."""
    mdp = models.random_mdp(500, 4, ending=0.02)
    found = rltab.fit(rltab.simulate(mdp, None, episodes=5000, max_steps=5000, seed=0))
    least, most = worth(mdp, "uniform"), rltab.solve(mdp).start_value
    assert worth(mdp, found.policy) > least + 0.82 * (most - least)
