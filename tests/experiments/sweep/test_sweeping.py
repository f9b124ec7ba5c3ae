import threading

import numpy as np
import pytest

import rltab
from rltab.envs import FrozenLake, epsilon_greedy, from_gymnasium, models, policy_statistics
from rltab.experiments.sweep import sweeping
from rltab.experiments.sweep.cells import draw
from rltab.experiments.sweep.metrics import true_model_scorer


@pytest.fixture(scope="module")
def lake_log():
    lake = FrozenLake()
    policy = epsilon_greedy(lake, rltab.solve(lake.mdp), 0.4)
    return lake, rltab.simulate(lake, policy, episodes=800, seed=0)


def test_scores_are_those_of_a_dense_linear_solve(lake_log):
    lake, log = lake_log
    found = rltab.sweep(log, lake, episodes=[6, 40], runs=2, seed=7)
    mdp, states = lake.mdp, np.arange(16)
    P, live = mdp.P.toarray().reshape(16, 4, 16), ~mdp.terminal
    for run, place in np.ndindex(2, 2):
        drawn = log.select(draw(800, found.episodes[place], run, 7).episodes)
        solutions = rltab.solve(drawn), rltab.lcb_vi(drawn, cb=found.cb[run, place])
        for side, solution in zip((found.naive, found.pessimistic), solutions, strict=True):
            step, reward = (
                P[states, solution.policy.actions],
                mdp.R[states, solution.policy.actions],
            )
            visits = np.linalg.solve(np.eye(16) - step.T, mdp.start)
            wanted = {
                "value_error": np.abs(solution.V - rltab.solve(mdp).V)[live].mean(),
                "value": mdp.start @ np.linalg.solve(np.eye(16) - 0.99 * step, reward),
                "mean_return": visits @ reward,
                "episode_length": visits.sum(),
                # The return is 0.001 for each step but the last, and 1 unless it falls in.
                "fall_rate": 1 - (visits @ reward - 0.001 * (visits.sum() - 1)),
            }
            assert {name: side[name][run, place] for name in side} == pytest.approx(
                wanted, abs=1e-5
            )


@pytest.mark.parametrize("name", ["4x4", "small", "cliff", "maze:5x5", "chain:5"])
def test_random_policies_get_their_exact_statistics(name):
    env, rng = rltab.envs.make(name), np.random.default_rng(0)
    _, scorer = true_model_scorer(rltab.simulate(env, episodes=1, seed=0), env, 0.95, 0)
    for noise in np.linspace(0, 1, 12):
        actions = scorer.optimal.policy.actions.copy()
        changed = rng.random(len(actions)) < noise
        actions[changed] = rng.integers(0, env.mdp.n_actions, changed.sum())
        limited = policy_statistics(env, actions, max_steps=scorer.limit)
        value = env.mdp.start @ rltab.evaluate_policy(env.mdp, actions, gamma=0.95)
        wanted = 0, value, limited.mean_return, limited.endings.get("hole", np.nan)
        found = scorer.metrics(actions, scorer.optimal.V, 0)
        assert found == pytest.approx((*wanted, limited.mean_length), rel=2e-3, nan_ok=True)


def test_rollouts_agree_with_exact_scores(lake_log):
    lake, log = lake_log
    exact, sampled = (
        rltab.sweep(log, lake, episodes=[30], runs=2, rollouts=count) for count in (0, 40_000)
    )
    for name, values in exact.pessimistic.items():
        np.testing.assert_allclose(sampled.pessimistic[name], values, rtol=0.03)
    assert (sampled.naive["mean_return"] != exact.naive["mean_return"]).all()


def test_with_no_environment_held_out_episodes_estimate_the_truth(lake_log):
    lake, log = lake_log
    found = rltab.sweep(log, episodes=[400], runs=3)
    truth = rltab.sweep(log, lake, episodes=[400], runs=3)
    assert found.is_estimated
    assert "held-out" in repr(found)
    assert found.pessimistic["value"].mean() == pytest.approx(
        truth.pessimistic["value"].mean(), abs=0.1
    )
    with pytest.raises(rltab.InputError, match="600 episodes once a quarter is held out"):
        rltab.sweep(log, episodes=[601])


def test_a_cell_does_not_depend_on_the_other_sizes_or_runs(lake_log):
    lake, log = lake_log
    few = rltab.sweep(log, lake, episodes=[50], runs=1)
    many = rltab.sweep(log, lake, episodes=[20, 50, 80], runs=3)
    assert few.naive["value_error"][0, 0] == many.naive["value_error"][0, 1]
    assert len(np.unique(many.naive["value_error"])) == 9


@pytest.mark.parametrize(
    ("make", "gamma"),
    [
        (lambda: from_gymnasium("Taxi-v4"), 0.95),
        (lambda: models.queue(5), 0.9),
        (FrozenLake, 1.0),
    ],
)
def test_any_environment_with_a_model_approaches_its_optimum(make, gamma, monkeypatch):
    monkeypatch.setattr("rltab.experiments.sweep.sweeping.DATASET_EPISODES", 10)
    found = rltab.sweep(make(), episodes=[3, 600], runs=1, gamma=gamma)
    errors, values = found.naive["value_error"][0], found.pessimistic["value"][0]
    assert errors[1] < errors[0]
    assert values.max() <= found.optimal["value"] + 1e-5
    assert np.isfinite(found.naive["episode_length"]).all()


def test_a_sweep_has_a_table_a_figure_and_a_notebook_view(lake_log):
    lake, log = lake_log
    found = rltab.sweep(log, lake, episodes=range(10, 90, 2), runs=2)
    frame = found.to_frame().set_index(["episodes", "run", "method"])
    assert frame.fall_rate[14, 1, "pessimistic"] == found.pessimistic["fall_rate"][1, 2]
    assert len(frame) == 160
    titles = [ax.get_title("left") for ax in found.plot().axes]
    assert titles[1:] == ["mean return", "chance of falling in", "episode length"]
    assert "data:image/png" in found._repr_html_()


def test_a_log_from_another_environment_is_refused():
    log = rltab.simulate(models.grid(6), episodes=5, max_steps=5, seed=0)
    with pytest.raises(rltab.InputError, match="state 16, which the environment lacks"):
        rltab.sweep(log, FrozenLake(), episodes=[2])


def test_processes_give_the_numbers_of_one_thread(monkeypatch):
    monkeypatch.setenv("RLTAB_THREADS", "2")
    lake = FrozenLake()
    lake.lock = threading.Lock()  # which cannot be sent to a process
    alone = rltab.sweep(lake, episodes=[10, 50], runs=3, threads=1)
    monkeypatch.setattr(sweeping, "MANY_CELLS", 1)
    monkeypatch.setattr(sweeping.CellSolver, "solve", None)  # so that only another process can
    shared = rltab.sweep(lake, episodes=[10, 50], runs=3)
    assert shared.to_frame().equals(alone.to_frame())
