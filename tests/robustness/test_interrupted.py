"""A kill or a full disk in the middle of each kind of write leaves the old output, or the new."""

import itertools
import os
import shutil
import signal
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pytest

import rltab
from rltab.cli.main import main
from tests.robustness.children import forked, in_own_process, limit

KILLED = 9
FILE_EVENTS = ("open", "os.rename", "os.link", "os.remove", "os.rmdir", "os.mkdir", "os.chmod")


def writers(group):
    """Return functions that write to a path, by the name that it needs."""
    lake = rltab.envs.FrozenLake()
    log = rltab.simulate(lake, episodes=40, seed=0)
    solution = rltab.solve(lake.mdp)
    if group == "tables":
        names = ("a.csv", "a.jsonl.gz", "a.npz", "a.parquet")
        found = dict.fromkeys(names, partial(rltab.write_log, log))
        if find_spec("minari"):
            found["walks-v0"] = partial(rltab.write_log, log.select([0, 1]), format="minari")
        return found | {"policy.csv": solution.policy.to_csv}
    if group == "folders":
        return {"log": log.save, "model": lake.mdp.save, "solution": solution.save}
    if group == "results":
        trials = rltab.trials("q-learning", "chain10d", trials=30, episodes=20)
        return {"fit": rltab.fit(log).save, "trials": trials.save, "a.png": solution.plot().save}
    import rltab_deep

    return {"learner": rltab_deep.train(log, "dqn", epochs=1, hidden_sizes=[8]).save}


def sizes(path):
    files = [path, *path.rglob("*")]
    return {file.relative_to(path).name: file.stat().st_size for file in files if file.is_file()}


def spoil(path):
    """Make the output recognisably old: it is all of one date."""
    for file in (path, *path.rglob("*")):
        os.utime(file, (0, 0))


def is_old(path):
    ages = {file.stat().st_mtime == 0 for file in (path, *path.rglob("*")) if file.is_file()}
    assert len(ages) == 1, f"{path} is half old and half new"
    return ages.pop()


def die_at_event(write, path, count):
    def hook(event, arguments):
        if event in FILE_EVENTS and "rltab-staging" in str(arguments) and next(seen) == count:
            os._exit(KILLED)

    seen = itertools.count()
    sys.addaudithook(hook)
    write(path, overwrite=True)


def write_within(write, path, size, fatal):
    limit("CORE", 0)
    limit("FSIZE", size)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL if fatal else signal.SIG_IGN)
    try:
        write(path, overwrite=True)
    except OSError as error:
        assert error.filename == str(path)  # noqa: PT017
        return 2


@pytest.mark.parametrize(
    "group",
    [
        *("tables", "folders", "results"),
        pytest.param("deep", marks=pytest.mark.skipif(not find_spec("torch"), reason="no torch")),
    ],
)
@in_own_process
def test_the_output_is_whole_whatever_happens(group):
    for name, write in writers(group).items():
        write(path := Path(name))
        whole, largest = sizes(path), max(sizes(path).values())
        spoil(path)
        for size, fatal in ((0, False), (largest // 2, False), (largest - 8, False), (140, True)):
            status, said = forked(write_within, write, path, size, fatal)()
            assert (status, said) == (-signal.SIGXFSZ if fatal else 2, ""), (
                name,
                size,
                status,
                said,
            )
            assert is_old(path), (name, size)
            assert bool(list(Path().glob(".rltab-staging-*"))) == fatal
        for count in itertools.count(0, 1 if name in ("log", "a.csv") else 13):
            status, said = forked(die_at_event, write, path, count)()
            assert sizes(path) == pytest.approx(whole, rel=0.05), (name, count)
            if not is_old(path):
                break
            assert status == KILLED, said
        for leftover in Path().glob(".rltab-staging-*"):
            shutil.rmtree(leftover)


@in_own_process
def test_commands_name_the_output_when_the_disk_is_full():
    def run(line):
        limit("FSIZE", 200)
        return main(line.split())

    assert main(["generate", "4x4", "--episodes", "60", "--out", "log.csv"]) == 0
    Path("s.toml").write_text('[data]\ndataset_ids = ["log.csv"]\nepisodes_max = 7\n')
    Path("scores.csv").write_text("algorithm,environment,score\n" + "a,e,1\na,e,2\nb,e,2\nb,e,3\n")
    for line in (
        "generate 4x4 --out full.parquet",
        "solve 4x4 --out full",
        "bench s.toml --out-root full",
        "trials -a q-learning -e chain10d --trials 2 --episodes 5 --out full/trials",
        "compare scores.csv --out full/comparison",
    ):
        status, said = forked(run, line)()
        assert status == 2, (line, said)
        assert "full" in said.splitlines()[-1], (line, said)
        assert not [file for file in Path().glob("full*/**/*") if file.is_file()]
