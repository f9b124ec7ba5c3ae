"""Input past a stated limit is refused within a little memory, and with no traceback."""

import json
import re
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from numpy import broadcast_to
from scipy.sparse import coo_array, eye_array

import rltab
from rltab.cli.main import main
from tests.io.folders import seal
from tests.robustness.children import forked, in_own_process, limit

HEADROOM = 400_000_000  # bytes; anything at a limit would take twice that or more


def capped(function, *arguments):
    def run():
        held = int(re.search(r"VmSize:\s*(\d+)", Path("/proc/self/status").read_text())[1])
        limit("AS", 1024 * held + HEADROOM)
        return function(*arguments)

    return forked(run)()


@in_own_process
def test_functions():
    def refused(call, words):
        with pytest.raises(rltab.InputError, match=words):
            call()

    lake, Log = rltab.envs.FrozenLake(), rltab.Log.from_arrays
    log = rltab.simulate(lake, episodes=20, seed=0)
    wide = rltab.MDP(eye_array(20_000) / 2, np.zeros((20_000, 1)))
    many, ids = broadcast_to(np.int8(0), 2**31), np.arange(60_000)
    policy = rltab.solve(log).policy
    (claims := policy.save("claims") / "policy.states.json").write_text(
        json.dumps({"name": "state", "count": 10**12})
    )
    seal(claims.parent)
    calls = [
        lambda: Log([10**7], [10**3], [0], [0]),
        lambda: Log([0], [0], [0], [0], n_states=10**12),
        lambda: Log(many, many, many, many),
        lambda: rltab.read_log({"s": ids // 2, "a": ids // 3, "r": ids}, one_step=True),
        lambda: rltab.read_log([{f"column {n}": 1} for n in range(20_000)]),
        lambda: rltab.read_policy({"state": ids, "action": ids}),
        lambda: rltab.MDP(coo_array((10**9, 10**9)), broadcast_to(0.0, (10**9, 1))),
        lambda: rltab.Policy.from_array([0, 0], n_actions=10**9),
        lambda: rltab.Policy.from_array(broadcast_to(1e-4, (10**5, 10**4))),
        lambda: rltab.load("claims"),
        wide.to_dense,
        lambda: rltab.solve(lake.mdp, horizon=10**8),
        lambda: rltab.evaluate(log, "uniform", horizon=10**8),
        lambda: rltab.fit(log, horizon=10**8),
        lambda: rltab.simulate(lake, episodes=2**31),
        lambda: rltab.envs.Maze((10**5, 10**5)),
        lambda: rltab.envs.FrozenLake(["F" * 30_000] * 1000),
    ]
    outcomes = [capped(refused, call, "past the limit") for call in calls]
    failures = [f"{n}: {said[-400:]}" for n, (status, said) in enumerate(outcomes) if status]
    assert not failures, "\n".join(failures)


@in_own_process
def test_commands():
    assert main(["generate", "4x4", "--episodes", "30", "--out", "log.csv"]) == 0
    assert main(["inspect", "log.csv"]) == 0
    Path("study.toml").write_text('[data]\ndataset_ids = ["log.csv"]\n[eval]\nruns = 1000000000\n')
    Path("deep.json").write_text("[" * 100_000)
    Path("titles.csv").write_text("title\n" * 50 + Path("log.csv").read_text())
    Path("scores.csv").write_text("algorithm,environment,score\n" + "a,e,1\na,e,2\nb,e,2\nb,e,3\n")
    Path("many.csv").write_text(
        "algorithm,environment,score\n" + "".join(f"a{n},e{n},1\n" for n in range(30_000))
    )
    with open("map.txt", "wb") as sparse:
        sparse.truncate(300_000_000)
    (book := openpyxl.Workbook()).active.append(["s", "a", "r"])
    book.active["XFD1048576"] = "stray"
    book.save("stray.xlsx")
    for line, words in {
        "solve grid:100000": "past the limit",
        "solve chain:1000000000": "past the limit",
        "solve map.txt": "past the limit",
        "generate 4x4 --episodes 3000000000 --out more.csv": "past the limit",
        "inspect titles.csv": "no state",
        "inspect stray.xlsx": "stray cell",
        "inspect ~$log.xlsx": "no such file",
        "inspect " + "x" * 300: "no such file",
        "solve 4x4 --out log.csv/inside": "not a folder",
        "bench study.toml": "past the limit",
        "bench deep.json": "not JSON",
        "trials -a q-learning -e chain10d --trials 1000000000 --out t": "past the limit",
        "trials -a q-learning -e chain10d --episodes 1000000000 --out t": "past the limit",
        "compare scores.csv --resamples 10000000000": "resamples",
        "compare many.csv": "past the limit",
        "solve chain:40000000": "memory",  # which is within the limits, but not the cap
    }.items():
        status, said = capped(main, line.split())
        assert status == (1 if words == "memory" else 2), (line, said)
        assert words in said, (line, said)
