import numpy as np
import pytest

import rltab
from rltab.envs import models
from rltab.envs.tabular.behaviour import epsilon_greedy
from tests.ope.logs import bandit_log

LAKE = models.lake()
LOG = rltab.simulate(LAKE, epsilon_greedy(LAKE, rltab.solve(LAKE), 0.4), episodes=200, seed=0)


@pytest.mark.parametrize("settings", [{}, {"scorer": "dr"}, {"folds": 4}, {"horizon": 8}])
def test_auto_is_the_solution_at_the_chosen_cb(settings):
    found = rltab.lcb_vi(LOG, **settings)
    fixed = rltab.lcb_vi(LOG, cb=found.cb, horizon=settings.get("horizon"))
    np.testing.assert_array_equal(found.V, fixed.V)
    curve = found.curve.to_frame()
    assert curve["cb"][curve["chosen"]].tolist() == [found.cb]
    assert np.isfinite(curve["score"]).all()


def test_a_lucky_rare_action_is_seldom_chosen():
    """Thirty actions tried twice each: some won both times, but one tried often is best."""
    rng = np.random.default_rng(0)
    action = np.concatenate([np.zeros(300, int), np.repeat(np.arange(1, 31), 2)])
    logs = [bandit_log(action, rng.random(360) < np.where(action, 0.4, 0.8)) for _ in range(40)]
    assert sum(rltab.solve(log).policy(0) == 0 for log in logs) <= 2
    assert sum(rltab.lcb_vi(log).policy(0) == 0 for log in logs) >= 30


def test_when_the_folds_tie_a_single_lucky_row_is_not_believed():
    log = bandit_log([0] * 200 + [1], [1, 1, 1, 0, 0] * 40 + [1])
    assert all(rltab.lcb_vi(log, seed=seed).policy(0) == 0 for seed in range(10))
    assert rltab.fit(log).policy(0) == 0


def test_pessimism_that_costs_is_not_chosen():
    log = bandit_log([0] * 500 + [1] * 12, [0.7] * 500 + [1] * 12)
    found = rltab.lcb_vi(log, reward_range=(0, 1))
    assert found.policy(0) == 1
    assert found.curve.scores[0] == pytest.approx(1)
    assert found.curve.scores[-1] == pytest.approx(0.7)


def test_folds_that_tie_do_not_drown_the_values():
    log = rltab.simulate(models.chain(), episodes=1, max_steps=500, seed=0)
    found = rltab.lcb_vi(log, gamma=0.9999)
    assert found.start_value > found.value_range[0] + 1
    assert found.policy.actions.tolist() == [1] * 6


def test_a_model_needs_its_log_and_a_tuned_solution_is_saved(tmp_path):
    model = rltab.estimate_model(LOG)
    found = rltab.lcb_vi(model, grid=[0.01, 0])
    assert found.curve.cbs == (0, 0.01)
    assert rltab.load(found.save(tmp_path / "solution")).cb == found.cb
    with pytest.raises(rltab.InputError, match="needs the log"):
        rltab.lcb_vi(rltab.load(model.save(tmp_path / "model")))
    with pytest.raises(rltab.InputError, match="needs counts"):
        rltab.lcb_vi(LAKE)


@pytest.mark.parametrize(
    "settings", [{"cb": "big"}, {"grid": []}, {"grid": [-1]}, {"folds": 1}, {"scorer": "luck"}]
)
def test_bad_settings(settings):
    with pytest.raises(rltab.InputError, match=next(iter(settings))):
        rltab.lcb_vi(LOG, **settings)


def test_the_curve_is_saved_with_the_solution(tmp_path):
    found = rltab.lcb_vi(LOG)
    loaded = rltab.load(found.save(tmp_path / "tuned"))
    assert loaded.curve == found.curve
    np.testing.assert_array_equal(loaded.Q, found.Q)
