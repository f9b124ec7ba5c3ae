"""Fields are stored by their types, and a log keeps all that it holds."""

import json
import math
from dataclasses import dataclass, fields, replace
from datetime import date
from typing import Literal

import numpy as np
import pytest

import rltab
from rltab.core.arrays import Floats
from rltab.core.columns import Clusters, Objective, RawColumn
from rltab.io.store.folder import reading, writing
from rltab.io.store.layout import Kind, Layout
from rltab.io.store.typed import typed
from tests.io.folders import seal


@dataclass(frozen=True)
class Finding:
    name: Literal["past", "step"]
    chance: float | None = None


@dataclass(frozen=True)
class Earlier:
    value: float


@dataclass(frozen=True)
class Later(Earlier):
    findings: tuple[Finding, ...] = ()
    objective: Objective = Objective()  # noqa: RUF009
    horizon: float | int | None = None
    scores: Floats | None = None
    rival: rltab.Policy | None = None


def through(folder, thing, cls):
    with writing(folder, "test") as writer:
        Kind("test", Layout(type(thing))).write(writer, thing)
    return Kind("test", Layout(cls))(reading(folder))


def version(folder):
    return json.loads((folder / "manifest.json").read_text())["version"]


def test_a_new_field_needs_no_declaration(tmp_path):
    findings = Finding("past", math.inf), Finding("step")
    rival = rltab.Policy.from_array([2, 0])
    later = Later(1.5, findings, Objective("bill", True), 30, np.array([0.5, 2]), rival)
    back = through(tmp_path / "new", later, Later)
    assert (back.scores.tolist(), back.rival.actions.tolist()) == ([0.5, 2], [2, 0])
    assert replace(back, scores=None, rival=None) == replace(later, scores=None, rival=None)
    assert (type(back.horizon), version(tmp_path / "new")) == (int, 2)
    assert through(tmp_path / "old", Earlier(1.5), Later) == Later(1.5)


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Finding, {"name": "future"}),
        (Finding, {"name": "past", "chance": "high"}),
        (tuple[float, float], [1, 2, 3]),
        (int | None, True),
        (int, 1.5),
        (str, None),
        (dict[str, int], {"a": []}),
    ],
)
def test_a_setting_of_the_wrong_type_is_refused(hint, value):
    with pytest.raises(ValueError, match="cannot be"):
        typed("setting", hint, value)


PLAIN = rltab.Log.from_arrays([0, 1, 0], [0, 1, 1], [1, 2, 3], [1, 0, 1], episode=[5, 5, 9])
UNFINISHED = replace(
    PLAIN.select([1]),
    state=np.int32([1]),
    action=np.int32([-1]),
    reward=np.array([np.nan]),
    next_state=np.int32([-1]),
    episode_numbers=np.int64([4]),
)
ADDED = {
    "clusters": Clusters("clinic", np.int32([1, 0]), np.array(["north", "south"], object)),
    "objective": Objective("bill", is_cost=True),
    "columns": {
        "age": RawColumn(np.array([30, np.nan, 50]), "binned"),
        "../ward": RawColumn(np.int32([1, -1, 0]), "unused", np.array(["A", "B"], object)),
    },
    "cutoffs_marked": False,
    "unfinished": UNFINISHED,
    "episode_numbers": np.int64([2, 4]),
}


def contents(log):
    found = {field.name: getattr(log, field.name) for field in fields(log)}
    return found | {"unfinished": log.unfinished and contents(log.unfinished)}


def test_a_log_keeps_every_field(tmp_path):
    log = replace(PLAIN, **ADDED)
    np.testing.assert_equal(contents(rltab.load(log.save(tmp_path / "log"))), contents(log))


def test_levels_that_json_lacks_become_text(tmp_path):
    columns = {
        "day": RawColumn(np.int8([0, 0, 0]), "unused", np.array([date(2020, 1, 2)])),
        "gaps": RawColumn(np.int32([-1, -1, -1]), "unused", np.array([], object)),
    }
    back = rltab.load(replace(PLAIN, columns=columns).save(tmp_path / "log")).columns
    assert back["day"].levels.tolist() == ["2020-01-02"]
    assert np.isnan(back["gaps"].values).all()


@pytest.mark.parametrize("name", ADDED)
def test_the_version_rises_only_where_an_old_reader_would_be_misled(tmp_path, name):
    folder = replace(PLAIN, **{name: ADDED[name]}).save(tmp_path / "log")
    assert version(folder) == (2 if name in ("clusters", "objective") else 1)


@pytest.mark.parametrize(
    ("file", "wrong"),
    [
        ("clusters.codes", np.int32([0, 2])),
        ("clusters.codes", np.int32([0, 1, 1])),
        ("column0", [1.0, 2]),
        ("column1", np.int32([0, 2, 0])),
        ("column1", np.int32([0, -2, 0])),
        ("episode_numbers", np.int64([0, -1])),
        ("next_state", np.int32([0, 0, 1])),
        ("terminated", [True, False, False]),
        ("unfinished.state", np.int32([2])),
        ("unfinished.action", np.int32([-2])),
        ("unfinished.episode_numbers", np.int64([1, 2])),
        ("unfinished.state", None),
        ("clusters.codes", None),
    ],
)
def test_what_a_kernel_would_trip_over_is_refused(tmp_path, file, wrong):
    folder = replace(PLAIN, **ADDED).save(tmp_path / "log")
    (folder / f"log.{file}.npy").unlink()
    if wrong is not None:
        np.save(folder / f"log.{file}.npy", wrong)
    seal(folder)
    with pytest.raises(rltab.InputError, match="damaged"):
        rltab.load(folder)


@pytest.mark.parametrize("propensity", ["p", "uniform"])
def test_a_log_as_it_was_read_comes_back(tmp_path, propensity):
    table = {
        "episode": [1, 1, 1, 2, 2, 3, 3, 3],
        "clinic": ["n", "n", "n", "s", "s", "n", "n", "n"],
        "state": ["a", "b", "a", "b", "a", "a", "b", "b"],
        "action": ["x", "y", "x", "y", None, "y", "x", "y"],
        "bill": [1, 2, 3, 4, 5, 6, None, 8],
        "p": [0.5, 0.5, 0.5, 0.5, None, 0.5, 0.5, 0.5],
        "mood": ["low", None, "high", "low", "low", "high", "low", "high"],
    }
    roles = {"cost": "bill", "cluster": "clinic", "propensity": propensity}
    log = rltab.read_log(table, **roles, missing="drop", ends="truncated")
    assert len(log.unfinished) == 3
    np.testing.assert_equal(contents(rltab.load(log.save(tmp_path / "log"))), contents(log))
