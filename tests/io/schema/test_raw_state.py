"""A state of raw columns, and the policies that answer for any row of them."""

import numpy as np
import pandas as pd
import pytest

import rltab
from rltab.api.partitioned import opened_log
from rltab.core.labels import Labels
from rltab.core.partitioned import sample_of
from rltab.core.rules import Condition, parse_rule, rule_text
from rltab.io.partitioned import plan

STATE = ["age", "region"]
RULES = [
    'age >= 40.5 and region in {"far, far away", north}',
    "age >= 40.5 and region in {south}",
    "(age < 40.5 or missing)",
]


@pytest.fixture
def visits():
    """Episodes of three decisions and a last row that holds only the final state."""
    rng, n = np.random.default_rng(0), 1200
    frame = pd.DataFrame({
        "episode": np.arange(n) // 4, "step": np.arange(n) % 4, "age": rng.uniform(20, 70, n),
        "region": rng.choice(["north", "south", "far, far away"], n), "risk": rng.normal(size=n),
        "action": rng.choice(["call", "wait"], n), "reward": rng.normal(size=n).round(3),
    })  # fmt: skip
    frame.loc[frame.step == 3, ["action", "reward"]] = None
    frame.loc[::7, "age"] = np.nan
    return frame


def tree(rules=RULES, actions=(0, 1, 1)):
    labels = Labels.from_lists({"rule": list(rules)})
    return rltab.Policy.from_array(actions, state_labels=labels, action_labels=["call", "wait"])


def leaves(frame):
    return np.where(frame.age >= 40.5, frame.region == "south", 2).tolist()


def assert_holds(log, frame):
    now, then = frame[frame.step < 3], frame[frame.step > 0]
    assert list(log.raw_state) == STATE
    np.testing.assert_array_equal(log.raw_state["age"].values, now.age)
    np.testing.assert_array_equal(log.following("age").values, then.age)
    assert log.raw_state["region"].cells().tolist() == now.region.tolist()
    assert log.following("region").cells().tolist() == then.region.tolist()


@pytest.mark.parametrize("form", ["frame", "shuffled", "csv", "saved", "written", "pieces"])
def test_raw_columns_keep_their_values(visits, tmp_path, monkeypatch, form):
    how = {"state": STATE, "adjust_for": "risk", "ends": "truncated"}
    source = visits.sample(frac=1, random_state=0) if form == "shuffled" else visits
    if form == "csv":
        visits.to_csv(source := tmp_path / "log.csv", index=False)
    log = rltab.read_log(source, **how)
    if form == "saved":
        log = rltab.load(log.save(tmp_path / "log"))
    if form == "written":  # which has columns for the next state
        rltab.write_log(log, tmp_path / "log.csv")
        log = rltab.read_log(tmp_path / "log.csv", **how)
    if form == "pieces":
        monkeypatch.setattr(plan, "PIECE_ROWS", 256)
        visits.to_parquet(tmp_path / "log.parquet", row_group_size=300)
        with opened_log(tmp_path / "log.parquet", how, True, None) as pieces:
            log = sample_of(pieces, 1)
    assert_holds(log, visits)
    np.testing.assert_array_equal(log.columns["risk"].values, visits.risk[visits.step < 3])
    assert (log.columns["risk"].role, log.n_states, log.n_episodes) == ("adjust", 1, 300)


def test_a_raw_chain_splits_episodes_and_shows_its_breaks(visits):
    frame = rltab.read_log(visits, state=STATE, ends="truncated").to_frame()
    frame = frame.assign(age=frame.age.fillna(0), next_age=frame.next_age.fillna(0))
    bare = frame[[*STATE, "action", "reward", "next_age", "next_region"]]
    log = rltab.read_log(bare, state=STATE)
    assert log.n_episodes > 280
    assert not log.terminated.any()
    frame.loc[3, "next_age"] = 1.5
    with pytest.raises(rltab.InputError, match="row 3: broken chain"):
        rltab.read_log(frame, state=STATE)


@pytest.mark.parametrize(
    ("change", "how", "expected"),
    [
        ({"region": [f"u{n}" for n in range(1200)]}, {}, "'region' takes 1,200 values"),
        ({"age": [*map(str, np.arange(1199) / 7), "4o"]}, {}, "row 1199: '4o' is not a number"),
        ({"age": [*np.arange(1199) / 7, np.inf]}, {}, "row 1199: inf is not finite"),
        ({}, {"adjust_for": "reward", "reward": "reward"}, "'reward' is the reward"),
    ],
)
def test_faults_in_raw_columns(visits, change, how, expected):
    with pytest.raises(rltab.InputError, match=expected):
        rltab.read_log(visits.assign(**change), state=STATE, ends="truncated", **how)


@pytest.mark.parametrize(
    "condition",
    [
        Condition("a and b", 1e-7, 2.5e22, gaps=True),
        Condition("obs[0]", high=-3.0),
        Condition.equal("7", 1.0),
        Condition('say "no"', levels=frozenset({"} and x", "", "é"}), negated=True),
        Condition("x", levels=frozenset(), gaps=True),
    ],
)
def test_a_rule_is_read_back_as_written(condition):
    rule = (condition, Condition("z", low=0.1))
    assert parse_rule(rule_text(rule)) == rule


def test_leaves_become_states(visits):
    log = rltab.read_log(visits, state=STATE, ends="truncated", bins=tree())
    assert list(log.state_labels) == RULES
    assert log.state.tolist() == leaves(visits[visits.step < 3])
    assert log.next_state.tolist() == leaves(visits[visits.step > 0])
    assert rltab.solve(log).policy.state_labels.rules == tree().state_labels.rules


def test_rules_may_look_at_the_history(visits):
    rules = ["steps_taken = 0", "steps_taken >= 1 and previous_action in {call}", "always"]
    log = rltab.read_log(visits, state=STATE, ends="truncated", bins=tree(rules))
    assert log.next_state.tolist() == (log.action + 1).tolist()
    assert tree(rules).apply(visits[:2], step=0).action.tolist() == ["call", "call"]
    with pytest.raises(rltab.InputError, match="previous_action"):
        tree(rules).apply(visits, step=1)


def test_a_tree_answers_for_any_row(tmp_path):
    new = pd.DataFrame(
        {"Age": [41, 41, None, 1e9, 50], "region": ["south", "new", "new", None, "north"]}
    )
    new.to_csv(tmp_path / "new.csv", index=False)
    tree().save(tmp_path / "saved")
    expected = ["wait", "call", "wait", "call", "call"]
    for policy in (tree(), rltab.load(tmp_path / "saved")):
        for rows in (new, tmp_path / "new.csv"):
            found = policy.apply(rows)
            assert found.action.tolist() == expected
            assert (found.note != "").tolist() == [False, True, False, True, False]
        assert [policy(row) for _, row in new.iterrows()] == expected
    assert rltab.read_policy(tmp_path / "saved/policy.csv").apply(new).action.tolist() == expected
    assert tree().rules().splitlines() == [
        "call if", f"     {RULES[0]}", "wait if", f"     {RULES[1]}", f"  or {RULES[2]}",
    ]  # fmt: skip


def test_unseen_bins_act_as_the_nearest():
    labels = [("[-inf, 0)", "[-inf, 0)"), ("[0, 1)", "[-inf, 0)"), ("[1, inf)", "[0, inf)")]
    policy = rltab.Policy.from_array([0, 0, 1], state_labels=labels)
    assert policy.decide(np.array([5.0, 5.0])) == (1, "")
    assert policy.decide((-1, 5)) == (0, "unknown state: nearest bins")
