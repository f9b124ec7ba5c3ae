"""The scores, the audit and the three-file folder, none of which needs torch."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from rltab import InputError, Log
from rltab.offline.agreement import agreement, audit
from rltab_deep.offline.three_files import read_three_files


def log_of(states, actions, labels):
    n = len(states)
    return Log.from_arrays(states, actions, np.ones(n), states, n_actions=3, state_labels=labels)


def test_scores_and_audit_by_hand():
    train = log_of([0, 0, 0, 1, 1], [0, 0, 1, 1, 1], ["a", "b"])
    held = log_of([0, 0, 1, 1, 1, 2], [1, 1, 0, 0, 1, 0], ["b", "a", "c"])
    found = agreement(held, [1, 1, 0])
    assert found.confusion.tolist() == [[1, 2, 0], [0, 3, 0], [0, 0, 0]]
    np.testing.assert_array_equal(found.recall, [1 / 3, 1, np.nan])
    assert (found.share, found.support.tolist()) == (4 / 6, [3, 3, 0])
    facts = audit(train, held)
    assert list(facts["references"].values()) == [3 / 6, 4 / 6, 5 / 6]
    assert facts["evaluation_rows_in_training"] == 5 / 6
    part = facts["train"]
    assert (part["duplicate_rows"], part["states_with_conflicting_actions"]) == (2, 1)
    assert (part["state_coverage"], part["pair_coverage"]) == (2 / 3, 3 / 9)


def test_the_example_data_has_the_form_and_only_ordered_rows_give_a_start(example_data, tmp_path):
    split = read_three_files(example_data)
    assert (len(split.train), len(split.held), split.train.n_actions) == (22_172, 5_544, 4)
    assert (split.has_start, split.held.start[0]) == (True, 1)
    folder = shutil.copytree(example_data, tmp_path / "data")
    rows = pd.read_csv(folder / "train.csv").sample(frac=1, random_state=0)
    rows.to_csv(folder / "train.csv", index=False)
    assert not read_three_files(folder).has_start
    assert read_three_files(folder, start=3).held.start[3] == 1


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("action", 2, "'action', row 5: the action is not masked"),
        ("reward", 0, "'reward', row 5: the reward is not masked"),
        ("state", 77, "'state', row 5: it differs"),
        ("next_state", 500, "'next_state', row 5: it differs"),
        ("done", 1, "'done', row 5: it differs"),
    ],
)
def test_a_faulty_challenge_is_refused(example_data, tmp_path, column, value, message):
    file = shutil.copytree(example_data, tmp_path / "data") / "eval_challenge.csv"
    rows = pd.read_csv(file)
    rows.loc[3, column] = value if rows.loc[3, column] != value else value - 1
    rows.to_csv(file, index=False)
    with pytest.raises(InputError, match=message):
        read_three_files(file.parent)


def test_without_torch_the_command_names_the_extra():
    program = (
        "import sys; sys.modules['torch'] = None; import rltab.offline.agreement\n"
        "from rltab_deep.cli.main import main; sys.exit(main(['train', 'log.csv']))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 2
    assert "pip install 'rltab[deep]'" in done.stderr
