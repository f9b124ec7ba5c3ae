"""Saving loses nobody's work, hides it from nobody, and runs nothing in a spreadsheet."""

import csv
import os
import stat

import numpy as np
import pytest

import rltab
from rltab.io.store.publish import publish_folder

LOG = rltab.Log.from_arrays([0, 0], [0, 1], [0, 1], [0, 0], terminated=[True, True])
POLICY = rltab.Policy.from_array([1])
posix = pytest.mark.skipif(os.name != "posix", reason="needs links and modes")


def test_a_result_does_not_replace_the_folder_of_its_input(tmp_path):
    folder = LOG.save(tmp_path / "log")
    solution = rltab.solve(rltab.read_log(folder))
    with pytest.raises(rltab.InputError, match="destroy the log that was read"):
        solution.save(tmp_path / "." / "log", overwrite=True)
    assert len(rltab.load(folder)) == 2


def test_nor_the_folder_of_a_table_that_it_read(tmp_path):
    folder = rltab.solve(LOG).save(tmp_path / "solution")
    with pytest.raises(rltab.InputError, match="destroy the solution"):
        rltab.read_policy(folder / "policy.csv").save(folder, overwrite=True)


def test_what_was_loaded_may_be_saved_back(tmp_path):
    folder = LOG.save(tmp_path / "log")
    rltab.load(folder).select([1]).save(folder, overwrite=True)
    assert len(rltab.load(folder)) == 1


@pytest.mark.parametrize("name", ["summary.txt", "report.html", "policy.csv"])
def test_an_edited_file_is_kept(tmp_path, name):
    fit = rltab.fit(LOG.select([0, 1] * 20))
    (file := fit.save(tmp_path / "fit") / name).write_text("my own words")
    with pytest.raises(rltab.InputError, match=f"{name} was edited"):
        fit.save(file.parent, overwrite=True)
    assert file.read_text() == "my own words"
    file.unlink()
    assert rltab.load(fit.save(file.parent, overwrite=True)).verdict == fit.verdict


def test_a_damaged_folder_may_be_saved_again(tmp_path):
    (POLICY.save(tmp_path / "p") / "policy.action.npy").write_bytes(b"")
    assert rltab.load(POLICY.save(tmp_path / "p", overwrite=True))(0) == 1


@posix
@pytest.mark.parametrize("added", ["empty", "to a folder", "to nothing", "policy.csv"])
def test_links_and_empty_folders_are_kept(tmp_path, added):
    entry = POLICY.save(tmp_path / "p") / added
    (tmp_path / "to a folder").mkdir()
    if added == "policy.csv":
        entry.rename(tmp_path / added)
    entry.mkdir() if added == "empty" else entry.symlink_to(tmp_path / added)
    with pytest.raises(rltab.InputError, match=f"holds {added}, which"):
        POLICY.save(entry.parent, overwrite=True)


def test_staging_asks_windows_for_no_acl_of_its_own(tmp_path, monkeypatch):
    """There, os.mkdir gives a folder of mode 0o700 an ACL that its contents inherit and keep."""

    def mkdir(path, mode=0o777):
        modes.append(mode)
        make(path, mode)

    modes, make = [], os.mkdir
    monkeypatch.setattr(os, "mkdir", mkdir)
    POLICY.save(tmp_path / "p")
    assert set(modes) == {0o777}


@posix
def test_staging_is_private_and_its_output_is_like_any_other(tmp_path):
    tmp_path.chmod(0o2775)
    (tmp_path / "other").mkdir()
    with publish_folder(tmp_path / "out") as staged:
        assert not staged.parent.stat().st_mode & 0o077
    modes = {stat.S_IMODE((tmp_path / name).stat().st_mode) for name in ("out", "other")}
    assert len(modes) == 1


LABELS = ["north;=1+1", "a; +1", 'a;"@SUM(1)"', "a\t-1+1", "a\n\n=1", "a;'=1", "a;=1;=2", "a;b"]


def formulas(file):
    """Return the cells that a spreadsheet would run, whichever separator it expects."""
    found = []
    for separator in ",;\t":
        with file.open(encoding="utf-8-sig", newline="") as text:
            found += [cell for row in csv.reader(text, delimiter=separator) for cell in row]
    return [cell for cell in found if cell.lstrip(' "').startswith(tuple("=+-@"))]


def test_no_part_of_a_label_is_a_formula(tmp_path):
    policy = rltab.Policy.from_array(np.eye(8), state_labels=LABELS, action_labels=LABELS)
    policy.to_csv(file := tmp_path / "policy.csv")
    assert not formulas(file)
    back = rltab.read_policy(file)
    assert [back(label) for label in LABELS] == LABELS


def test_nor_in_the_tables_of_experiments(tmp_path, monkeypatch):
    monkeypatch.setattr("rltab.report.comparison_folder._write_plots", lambda *_: None)
    scores = {"north;=1+1": [[1], [2], [3]], "south": [[2], [3], [4]]}
    tables = list(rltab.compare(scores, interval="pbp-t").save(tmp_path / "c").glob("*.csv"))
    assert [formulas(file) for file in tables] == [[]] * 5
    named = rltab.online.Definition("north;=1+1", lambda *_: rltab.online.QLearning())
    with pytest.raises(rltab.InputError, match="after a semicolon"):
        rltab.trials(named, "chain10d", trials=1, episodes=1)
