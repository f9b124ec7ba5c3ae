import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rltab
from rltab.envs import Dynamics
from rltab.envs.task import instance_of
from rltab.online import definition, definitions
from tests.online.worlds import SLIDE, random_model


def draws(name, env, count=400):
    instance, rng = instance_of(env), np.random.default_rng(0)
    return pd.DataFrame([definition(name).draw(instance, rng).settings() for _ in range(count)])


def is_log_uniform(values, least, most):
    return stats.kstest(values, stats.loguniform(least, most).cdf).pvalue > 1e-3


def test_hyperparameters_have_their_published_distributions():
    table, features = draws("sarsa-scaled", random_model()), draws("ac-scaled", SLIDE)
    assert is_log_uniform(1 - table.gamma, 1e-4, 0.05)
    assert is_log_uniform(table.alpha, 1e-3, 0.1)
    assert stats.kstest(table.epsilon, stats.uniform(0, 0.1).cdf).pvalue > 1e-3
    assert (set(features.order), set(features.axis_order)) == (set(range(10)), set(range(1, 10)))
    size = (features.order + 1) ** 2 + 2 * (features.axis_order - features.order).clip(0)
    assert is_log_uniform(features.critic_alpha * size, 1e-3, 1)
    assert is_log_uniform(features.alpha * size * 3, 1e-3, 1)
    assert is_log_uniform(draws("nactd", SLIDE).advantage_alpha, 1e-6, 1e-3)
    assert set(draws("ac-parl2", SLIDE, 5).critic_alpha) == {"parl2"}


def test_many_inputs_cap_the_coupled_order():
    wide = Dynamics(SLIDE.reset, SLIDE.step, low=np.zeros(6), high=np.ones(6), n_actions=2)
    assert draws("ppo", wide).order.max() == 3  # 4 ** 6 <= 10,000 < 5 ** 6


def test_the_suite_is_made_of_ordinary_settings():
    instance = instance_of(random_model())
    textbook, published = (
        definitions(suite)["q-parl2"].draw(instance, np.random.default_rng(0))
        for suite in (None, "jordan2020")
    )
    changes = {"after_exploring": "keep", "time_out": "end", "ties": "first"}
    assert published == textbook.with_settings(changes) != textbook


def test_trials_agree_with_the_published_means(shared_data):
    published = pd.read_csv(shared_data / "jordan_per_env.csv").rename(
        columns={"env": "environment"}
    )
    ours = rltab.trials("all", ["chain10s", "gw5s"], trials=150, suite="jordan2020").means()
    cells = ours.merge(published, on=["algorithm", "environment"])
    assert len(cells) == 22
    gaps = (cells["score"] - cells["mean"]).abs()
    assert (gaps <= 4 * cells.standard_error + 0.05).all(), cells[gaps > 0]


def test_an_unknown_name_suite_or_setting_is_refused():
    for arguments, settings in ((["sars"], {}), (["ppo", "2020"], {}), (["ppo"], {"epsilon": 0})):
        with pytest.raises(rltab.InputError):
            definition(*arguments, **settings)
