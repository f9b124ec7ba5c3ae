"""Policies given as dicts and functions of the state's label."""

import pytest

import rltab

ROWS = [("u", "a", 0, "v"), ("v", "a", 0, "end"), ("u", "b", 1, "v"), ("v", "b", 2, "end")] * 5
RULE = {"u": "b", "v": "b"}


@pytest.fixture
def log():
    return rltab.read_log([dict(zip(("s", "a", "r", "sp"), row, strict=True)) for row in ROWS])


@pytest.mark.parametrize("policy", [RULE, RULE | {"end": None}, RULE.get, RULE.__getitem__])
def test_a_terminal_state_needs_no_action(log, policy):
    assert rltab.evaluate(log, policy, gamma=1).value == pytest.approx(3)
    model = rltab.estimate_model(log)
    assert rltab.evaluate_policy(model, policy, gamma=1) @ model.start == pytest.approx(3)
    assert set(rltab.simulate(model, policy, episodes=5).returns()) == {3}


def test_a_state_that_is_acted_in_needs_one(log):
    for problem in (log, rltab.estimate_model(log)):
        with pytest.raises(rltab.InputError, match="no action for state 'v'"):
            rltab.evaluate_policy(problem, {"u": "b"})
    with pytest.raises(rltab.InputError, match="no action for state 'v'"):
        rltab.evaluate(log, {"u": "b"})
    with pytest.raises(KeyError):
        rltab.evaluate(log, {"u": "b"}.__getitem__)
