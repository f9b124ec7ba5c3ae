import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import rltab
from rltab.io.store import publish
from rltab.io.store.layout import save
from tests.io.folders import seal, unpacked
from tests.io.views import choices, episodes

TEXT = "ep,s,a,r,sp,done,pscore / p,a,x,1,b,0,0.5 / p,b,y,2,,1,1 / q,b,y,3,c,0,1 / u,b,y,7,c,0,1"


@pytest.fixture
def things(read):
    log = read(TEXT)
    P = [[[0.1, 0.6], [0, 1]], [[0.5, 0.5], [0, 0]]]
    known = rltab.MDP(P, [[1, 2], [3, 4]], available=[[1, 1], [1, 0]], state_labels=[(1, "a"), 2])
    return {
        "log": log,
        "counted": rltab.estimate_model(log),
        "known": known,
        "random": rltab.Policy.from_array([[0.3, 0.7]], state_labels=[10**30]),
        "plan": rltab.solve(known, gamma=1, horizon=3),
        "cautious": rltab.lcb_vi(log, gamma=0.9, cb=0.01),
    }


def test_everything_comes_back_as_it_was(things, tmp_path):
    for name, thing in things.items():
        back = rltab.load(save(thing, tmp_path / name))
        assert (type(back), repr(back)) == (type(thing), repr(thing))
        pd.testing.assert_frame_equal(back.to_frame(), thing.to_frame(), check_exact=True)
        for field in ("start", "Q", "V_by_step", "counts", "reward_std", "available", "notes"):
            if getattr(thing, field, None) is not None:
                np.testing.assert_array_equal(getattr(back, field), getattr(thing, field))
    counted = rltab.load(tmp_path / "counted")
    assert counted.log is None
    np.testing.assert_array_equal(rltab.lcb_vi(counted, gamma=0.9, cb=0).policy.actions[:2], [0, 1])
    assert episodes(rltab.read_log(tmp_path / "log")) == episodes(things["log"])
    assert choices(rltab.read_policy(tmp_path / "plan")) == choices(things["plan"].policy)


def version_one(folder, kind, meta, **parts):
    """Build a folder from the documented layout alone. Later releases must go on reading it."""
    folder.mkdir()
    parts |= {
        "states": {"columns": [{"name": "ward", "labels": ["a", "b"]}]},
        "actions": {"name": "action", "count": 1},
    }
    prefix = "solution.policy" if kind == "solution" else kind
    for name, part in parts.items():
        stem = f"{prefix if name in ('states', 'actions', 'action') else kind}.{name}"
        if isinstance(part, dict):
            (folder / f"{stem}.json").write_text(json.dumps(part))
        else:
            np.save(folder / f"{stem}.npy", part)
    (folder / "meta.json").write_text(json.dumps({kind: meta}))
    seal(folder, format="rltab", version=1, kind=kind)
    return rltab.load(folder)


def test_version_one_stays_readable(tmp_path):
    i4, f8 = np.int32, np.float64
    shared = {"reward": f8([1, 2]), "next_state": i4([1, -1]), "terminated": [False, True]}
    rows = {"state": i4([0, 1]), "action": i4([0, 0]), "episode_length": np.int64([2])}
    log = version_one(tmp_path / "log", "log", {"notes": []}, **shared, **rows)
    assert episodes(log) == [[("a", 0, 1), ("b", 0, 2), ("ended", None)]]
    pairs = {"outcome_count": i4([[1], [1]]), "mean_reward": f8([[1], [2]])}
    pairs |= {"ending_probability": f8([[0], [1]]), "reward_noise": f8([[0], [0]])}
    states = {"terminal": [False, False], "start": f8([1, 0]), "probability": f8([1, 1])}
    model = version_one(tmp_path / "model", "model", {}, **shared, **pairs, **states)
    assert pytest.approx([2, 2]) == rltab.solve(model, gamma=0.5).V
    assert version_one(tmp_path / "policy", "policy", {}, action=i4([0, 0]))("b") == 0
    meta = {"method": "m", "gamma": 0.5, "iterations": 1, "error_bound": 0, "history": []}
    meta |= dict.fromkeys(["horizon", "cb", "value_range"])
    values = {"V": f8([2, 3]), "Q": f8([[2], [3]]), "start": f8([1, 0]), "action": i4([0, 0])}
    assert version_one(tmp_path / "solution", "solution", meta, **values).start_value == 2


def test_damage_to_any_file_is_found(things, tmp_path):
    folder = save(things["plan"], tmp_path / "plan")
    for file in list(folder.iterdir()):
        whole = file.read_bytes()
        file.write_bytes(whole[:-3])
        with pytest.raises(rltab.InputError, match=f"damaged.*{file.name}|{file.name}.*damaged"):
            rltab.load(folder)
        file.unlink()
        with pytest.raises(rltab.InputError, match=file.name):
            rltab.load(folder)
        file.write_bytes(whole)
    seal(folder, version=3)
    with pytest.raises(rltab.InputError, match=r"version 3, newer.*upgrade"):
        rltab.load(folder)


@pytest.mark.parametrize("name", ["log", "counted", "known", "random", "plan"])
def test_wrong_contents_under_a_right_checksum_are_refused(things, tmp_path, name):
    folder = save(things[name], tmp_path / name)
    for file in sorted(folder.glob("*.npy")):
        good = np.load(file)
        bad = [good.astype(object), good[..., :-1], good.astype(np.float32)]
        if good.dtype.kind == "i":
            bad += [good - 99] + [good + 99] * ("counts" not in file.name)
        elif good.dtype.kind == "f" and file.name not in (
            "solution.Q.npy",
            "solution.V_by_step.npy",
        ):
            bad += [good * np.nan]
        for array in bad:
            np.save(file, array)
            seal(folder)
            with pytest.raises(rltab.InputError, match="damaged"):
                rltab.load(folder)
        np.save(file, good)


def test_nothing_is_overwritten_unasked(things, tmp_path):
    folder = things["log"].save(tmp_path / "out")
    with pytest.raises(rltab.InputError, match="--overwrite"):
        things["random"].save(folder)
    things["random"].save(folder, overwrite=True)
    assert isinstance(rltab.load(folder), rltab.Policy)
    assert not list(folder.glob("log.*"))
    (folder / "thesis.txt").write_text("mine")
    for _ in range(2):  # with a manifest, and as a folder of the user's own
        with pytest.raises(rltab.InputError, match="did not write"):
            things["log"].save(folder, overwrite=True)
        (folder / "manifest.json").unlink(missing_ok=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log.csv", "out"]


KILLED = """
import os, sys, numpy as np
from rltab.io.store.folder import writing
with writing(sys.argv[1], "policy", overwrite=True) as writer:
    writer.array("policy.action", np.zeros(3, np.int32))
    os._exit(9)
"""


def test_a_killed_write_leaves_the_old_folder_whole(things, tmp_path):
    folder = things["log"].save(tmp_path / "out")
    assert subprocess.run([sys.executable, "-c", KILLED, folder]).returncode == 9
    assert episodes(rltab.load(folder)) == episodes(things["log"])


def test_a_system_that_cannot_swap_folders(things, tmp_path, monkeypatch):
    monkeypatch.setattr(publish, "_exchange", lambda *folders: False)
    folder = things["log"].save(tmp_path / "results" / "out")
    things["random"].save(folder, overwrite=True)
    assert isinstance(rltab.load(shutil.move(folder, tmp_path / "moved")), rltab.Policy)
    assert not list(folder.parent.iterdir())


def test_a_failed_file_leaves_the_old_one(tmp_path):
    def fail():
        with publish.publish_file(path, overwrite=True) as staged:
            staged.write_text("half")
            raise KeyboardInterrupt

    (path := tmp_path / "table.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        fail()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "file", "old", "new"),
    [
        ("log", "log.state.npy", b"), }", b",  }"),
        ("log", "log.states.json", b"home", rb"\ud800"),
        ("log", "meta.json", b"[", b"[" * 100_000),
        ("solution", "meta.json", b'"gamma": 0.9', b'"gamma": 1' + b"0" * 400),
        ("policy", "policy.action.npy", b"\1\0\0\0\0\0\0\0", b"\0\0\0\0\1\0\0\0"),
        ("plan", "solution.policy.action.npy", b"\n\2\0", b"\n\0\0"),
        ("fit", "meta.json", b'"better"', b'"best"'),
        ("fit", "meta.json", b'"warnings": [', b'"warnings": 1, "were": ['),
        ("fit", "meta.json", b'"scores": [', b'"scores": [1, '),
        ("sweep", "metrics.json", b'"episodes": [', b'"episodes": [5, '),
        ("sweep", "metrics.json", b'"gamma": 0.99', b'"gamma": "high"'),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_contents_that_once_got_past_the_checks(tmp_path, name, file, old, new):
    path = unpacked(tmp_path) / name / file
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    seal(path.parent)
    with pytest.raises(rltab.InputError, match="damaged"):
        rltab.load(path.parent)
