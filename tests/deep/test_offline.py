import numpy as np
import pandas as pd
import pytest

pytest.importorskip("torch")

import torch

import rltab
import rltab_deep
from rltab import InputError, Log
from rltab.core.progress import Progress
from rltab_deep.names import ALGORITHMS
from rltab_deep.offline.problem import Problem
from rltab_deep.offline.trainer import Trainer
from rltab_deep.settings import Training
from tests.deep.plain import plain_q

QUICK = {"hidden_sizes": [32], "learning_rate": 0.01, "target_update_interval": 20, "gamma": 0.8}


def random_problem(n_states, extras):
    rng = np.random.default_rng(0)
    state, arrival = rng.integers(n_states, size=(2, 390))
    available = rng.random((n_states, 3)) < (0.6 if extras else 2)
    available[:, 1] = True
    action = (rng.random((390, 3)) * available[state]).argmax(1)
    log = Log.from_arrays(
        state, action, 2 * rng.normal(size=390), arrival, terminated=rng.random(390) < 0.2,
        n_states=n_states,
    )  # fmt: skip
    return Problem(log, rng.normal(size=(n_states, 5)), available) if extras else Problem(log)


def stacked(problem, algorithm, seeds, device, **settings):
    """Make 100 updates in float64."""
    training = Training(batch_size=16, target_update_interval=7, **settings)
    trainer = Trainer(
        problem, algorithm, seeds, training, (8, 6), torch.device(device), torch.float64
    )
    history = np.array([trainer.epoch(Progress("")) for _ in range(4)])
    assert trainer.updates == 100
    return trainer, history


@pytest.mark.parametrize(("n_states", "extras"), [(12, False), (200, False), (30, True)])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_stacked_run_equals_a_plain_torch_loop(algorithm, n_states, extras, device):
    problem, settings = random_problem(n_states, extras), {"cql_alpha": 0.7, "epsilon": 0.3}
    trainer, history = stacked(
        problem, algorithm, [5, 3], device, gradient_clip_norm=0.3, **settings
    )
    expected, losses = plain_q(
        problem.log, algorithm, 3, epochs=4, hidden=(8, 6), batch_size=16, dtype=torch.float64,
        target_update_interval=7, gradient_clip_norm=0.3, features=problem.features,
        available=problem.available, **settings,
    )  # fmt: skip
    states = torch.arange(n_states, device=device).repeat(2, 1)
    Q = trainer.networks(trainer._inputs(states))[1].cpu()
    np.testing.assert_allclose(Q, expected, atol=2e-6)  # torch adds 1e-6 to a norm as it clips
    np.testing.assert_allclose(history[:, 1], losses, rtol=1e-5)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_seed_alone_gives_the_weights_it_has_in_a_stack(algorithm, device):
    problem = random_problem(40, False)
    together, _ = stacked(problem, algorithm, [1, 2, 3], device, gradient_clip_norm=0.3)
    alone, _ = stacked(problem, algorithm, [2], device, gradient_clip_norm=0.3)
    torch.testing.assert_close(
        together.networks.flat[1], alone.networks.flat[0], atol=1e-12, rtol=0
    )
    assert not torch.allclose(together.networks.flat[0], alone.networks.flat[0])


@pytest.fixture(scope="module")
def corridor():
    """Every pair of four states, as a time-out, but for a paid ending on the right."""
    state, action = np.divmod(np.arange(8), 2)
    arrival = np.clip(state + 2 * action - 1, 0, 3)
    reward = np.array([0.1, 0, -0.5, 0, 0, -0.2, 0, 1])
    return Log.from_arrays(state, action, reward, arrival, terminated=reward == 1, start=0)


@pytest.mark.parametrize("algorithm", ALGORITHMS[:3])
def test_q_approaches_its_fixed_point(corridor, algorithm, device):
    epsilon, Q = 0.4 * (algorithm == "expected_sarsa"), np.zeros((4, 2))
    for _ in range(200):
        V = (1 - epsilon) * Q.max(1) + epsilon * Q.mean(1)
        Q = (corridor.reward + 0.8 * ~corridor.terminated * V[corridor.next_state]).reshape(4, 2)
    if not epsilon:
        np.testing.assert_allclose(Q, rltab.value_iteration(corridor, gamma=0.8).Q, atol=1e-5)
    found = rltab_deep.train(corridor, algorithm, epochs=600, epsilon=0.4, device=device, **QUICK)
    np.testing.assert_allclose(found.Q, Q, atol=0.02)
    assert found.policy.actions.tolist() == Q.argmax(1).tolist()


@pytest.fixture(scope="module")
def costly():
    """Only action 1 of three is logged, and state 2 never is."""
    return Log.from_arrays([0, 1], [1, 1], [-1, -1], [1, 0], n_states=3, n_actions=3)


def test_cql_lowers_unlogged_actions(costly):
    plain, careful = (rltab_deep.train(costly, a, epochs=300, **QUICK) for a in ("dqn", "cql"))
    assert (plain.unlogged_choices, careful.unlogged_choices) == (2, 0)
    assert (careful.Q[:2, [0, 2]] < plain.Q[:2, [0, 2]] - 1).all()


def test_masks_hold_in_targets_and_policies(costly):
    found = rltab_deep.train(costly, "dqn", available="logged", epochs=600, **QUICK)
    np.testing.assert_allclose(found.Q[:2], [[-np.inf, -5, -np.inf]] * 2, atol=0.05)
    assert found.policy.actions.tolist() == [1, 1, 1]
    assert found.policy.fallback.tolist() == [False, False, True]
    with pytest.raises(InputError, match="action 1 in state 0, where it is not available"):
        rltab_deep.train(costly, available=np.eye(3, dtype=bool))


def test_features_reach_states_that_are_not_in_the_log(tmp_path):
    ages = np.repeat([10, 20, 30, 70, 80, 90], 2)
    drugs = np.array(["a", "b"] * 6)
    table = {"age": ages, "action": drugs, "reward": 1.0 * ((ages > 50) == (drugs == "b"))}
    log = rltab.read_log(table, state="age", one_step=True)
    features = pd.DataFrame({"age": np.arange(95, 0, -5), "ward": "x"})
    features["years"] = features.age
    features.to_csv(tmp_path / "features.csv", index=False)
    for given in (features, tmp_path / "features.csv"):
        found = rltab_deep.train(log, "dqn", features=given, epochs=200, **QUICK)
        assert [found.policy(age) for age in (5, 25, 75, 95)] == ["a", "a", "b", "b"]
    by_column = rltab_deep.train(log, "dqn", features="columns", epochs=200, **QUICK)
    assert (by_column.network.sizes[0], by_column.policy(90)) == (1, "b")
    with pytest.raises(InputError, match="state 90 has no features"):
        rltab_deep.train(log, features=features[2:])


def test_divergence_gives_no_policy(corridor):
    for rate in (1e3, 1e25):
        with pytest.raises(rltab_deep.DivergenceError, match="dqn diverged with seed 0"):
            rltab_deep.train(corridor, "dqn", learning_rate=rate, epochs=5)


def test_a_seed_repeats_and_torch_is_left_as_it_was(device):
    log, threads, rng = (
        random_problem(200, False).log,
        torch.get_num_threads(),
        torch.get_rng_state(),
    )
    first = rltab_deep.train(log, epochs=5, device=device)
    assert (torch.get_num_threads(), torch.is_grad_enabled()) == (threads, True)
    assert torch.equal(torch.get_rng_state(), rng)
    torch.set_num_threads(threads + 1)
    try:
        np.testing.assert_array_equal(rltab_deep.train(log, epochs=5, device=device).Q, first.Q)
    finally:
        torch.set_num_threads(threads)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epoch": 3}, "unknown key 'epoch'"),
        ({"gamma": 2}, "gamma"),
        ({"algorithm": "ppo"}, "must be one of dqn"),
        ({"hidden_sizes": [10**5] * 2}, "past the limit"),
        ({"features": np.full((4, 1), np.nan)}, "features"),
        ({"features": "coordinates"}, "need an environment"),
    ],
)
def test_bad_settings_are_refused(corridor, settings, message):
    with pytest.raises(InputError, match=message):
        rltab_deep.train(corridor, **settings)


def test_a_missing_device_is_refused(corridor, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="'cuda' was asked for"):
        rltab_deep.train(corridor, device="cuda")


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a checkpoint ran code",)


def test_checkpoints_round_trip_and_are_checked(costly, tmp_path):
    found = rltab_deep.train(costly, available="logged", features=np.eye(3)[:, :2], epochs=2)
    folder, file = found.save(tmp_path / "run"), tmp_path / "alone.pt"
    np.testing.assert_array_equal(rltab_deep.load(folder).Q, found.Q)
    assert rltab.read_policy(folder)(0) == 1
    stored = torch.load(folder / "checkpoints" / "cql.pt", weights_only=True)
    other = stored["config"] | {"network": {"hidden_sizes": [4, 4]}}
    for change, message in (
        ({"version": 2}, "format version 2"),
        ({"config": other}, "its configuration calls for"),
        ({"tensors": {}}, "is damaged"),
        ({"losses": Trap()}, "not a checkpoint"),
    ):
        torch.save(stored | change, file)
        with pytest.raises(InputError, match=message):
            rltab_deep.load(file)
