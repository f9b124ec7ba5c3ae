"""Records and journals."""

import hashlib
import subprocess

import numpy as np

from rltab.experiments.runner.journal import Journal
from rltab.experiments.runner.record import git_state, provenance
from rltab.experiments.runner.tasks import run_tasks, stream_tasks


def square(number):
    return {"square": np.array(number**2)}


def test_a_journal_serves_only_the_same_run_and_only_sound_answers(tmp_path):
    journal = Journal(tmp_path, {"seed": 1})
    journal.put("a", {"square": np.array(-1)})
    (journal.path / "b.npz").write_bytes(b"cut sho")
    tasks = {"a": (2,), "b": (3,), "c": (4,)}
    for each, wanted in ((journal, [-1, 9, 16]), (Journal(tmp_path, {"seed": 2}), [4, 9, 16])):
        answers = run_tasks(square, tasks, journal=each)
        assert [answer["square"] for answer in answers.values()] == wanted
    assert journal.get("b")["square"] == 9


def test_a_stream_keeps_its_order_and_runs_only_a_little_ahead():
    started = []
    stream = stream_tasks(lambda n: started.append(n) or n, [(n,) for n in range(99)], threads=2)
    assert next(stream) == 0
    assert len(started) <= 8
    assert list(stream) == list(range(1, 99))


def test_the_record_holds_hashes_and_the_state_of_git(tmp_path, monkeypatch):
    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, *words], text=True).strip()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    (file := tmp_path / "log.csv").write_bytes(b"rows")
    record = provenance({"log": file})
    assert record["data"]["log"]["sha256"] == hashlib.sha256(b"rows").hexdigest()
    assert record["git"] is None
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "first")
    assert git_state() == {"revision": git("rev-parse", "HEAD"), "dirty": False}
    file.write_bytes(b"more rows")
    assert git_state()["dirty"]
