"""A real Dask cluster: worker processes on the loopback interface, with no dashboard."""

import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rltab
from rltab.cli.main import main
from rltab.experiments import bench, load_study
from tests.api.test_partitioned import assert_same, write
from tests.experiments.sweep.test_study import numbers, settings, written

distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1",
            dashboard_address=None, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path_factory.mktemp("workers"),
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as connected,
    ):  # fmt: skip
        ours = [psutil.Process(pid) for pid in (os.getpid(), *connected.run(os.getpid).values())]
        ports = [each for process in ours for each in process.net_connections()]
        assert {each.laddr.ip for each in ports if each.status == "LISTEN"} == {"127.0.0.1"}
        yield connected


def test_a_study_gives_the_same_numbers_though_a_worker_is_killed(client, tmp_path):
    runs, sizes = 16, {"episodes_max": 200, "episodes_step": 1, "save_policies": "none"}
    local = bench(settings(tmp_path / "local", runs=runs, **sizes))[0]
    config = written(tmp_path, settings(root := tmp_path / "dask", runs=runs, **sizes))
    address, pids = client.scheduler.address, client.run(os.getpid)
    assert address.startswith("tcp://127.0.0.1:")
    with ThreadPoolExecutor(1) as pool:
        status = pool.submit(main, ["bench", config, "--scheduler", address])
        busy = []
        while not (busy or status.done()):
            time.sleep(0.01)
            if finished := list(root.glob("try/*/unfinished-*/*.npz")):
                busy = [worker for worker, tasks in client.processing().items() if tasks]
        os.kill(pids[busy[0]], signal.SIGKILL)
        assert len(finished) < runs / 2
        assert status.result() == 0
    (remote,) = load_study(root)
    assert numbers(remote) == numbers(local)
    assert "on a Dask cluster" in (remote.folder / "run.log").read_text()
    assert busy[0] not in client.nthreads()


def test_partitions_are_counted_on_the_cluster(client, tmp_path):
    import dask.dataframe as dd

    rows = rltab.simulate(rltab.envs.models.lake(), episodes=500, seed=0).to_frame()
    folder, whole = write(rows, tmp_path / "log", 9), rltab.estimate_model(rows)
    assert_same(rltab.estimate_model(folder, scheduler=client.scheduler.address), whole)
    assert_same(rltab.estimate_model(dd.read_parquet(folder), scheduler=client), whole)
    remote, local = rltab.fit(folder, scheduler=client), rltab.fit(folder, partitioned=True)
    assert remote.gain == local.gain
    np.testing.assert_array_equal(remote.policy.actions, local.policy.actions)

    rows.assign(reward=rows.reward.mask(rows.index == 2000)).pipe(write, bad := tmp_path / "bad", 9)
    with pytest.raises(rltab.InputError, match="the reward is missing"):
        rltab.estimate_model(bad, scheduler=client)


def test_a_scheduler_that_does_not_answer_is_a_clear_error(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("rltab.experiments.runner.tasks.CONNECT_SECONDS", 0.3)
    with socket.socket() as ours:  # bound, so that no one else has the port, but not listening
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert main(["bench", written(tmp_path, settings(tmp_path)), "--scheduler", address]) == 2
    assert "no Dask scheduler answers" in capsys.readouterr().err


def test_trials_give_the_same_rows_with_dynamics_of_your_own(client):
    def reset(parameters, state, rng):
        state[0] = 0.0

    def step(parameters, state, action, rng):
        state[0] += action * rng.random()
        return -1.0, state[0] > 2

    own = rltab.envs.Dynamics(reset, step, low=[0], high=[3], n_actions=2)
    chosen = "sarsa-parl2", ["gw5s", "cartpole_d", own]
    local = rltab.trials(*chosen, trials=6, episodes=5)
    remote = rltab.trials(*chosen, trials=6, episodes=5, scheduler=client)
    assert remote.to_frame().equals(local.to_frame())
    assert remote.curves().equals(local.curves())
