"""Rules as people write them."""

import pytest

import rltab

ROWS = {"Age now": [40, 41, 20, 20], "plan": ["basic", "basic", "pay as you go", "pro"]}


def read(*rules):
    return rltab.read_policy({"rule": rules, "action": [*"abc"][: len(rules)]})


@pytest.mark.parametrize(
    ("rules", "actions"),
    [
        (['"Age now" > 40', '"Age now" <= 40'], "babb"),
        (['"Age now" == 40', "otherwise"], "abbb"),
        (['plan is "pay as you go"', "plan is not basic", "otherwise"], "ccab"),
        (['plan is basic and "Age now" >= 41', "always"], "babb"),
    ],
)
def test_each_row_gets_the_first_rule_that_it_meets(rules, actions):
    assert "".join(read(*rules).apply(ROWS)["action"]) == actions


def test_a_rule_that_cannot_be_read_is_named():
    with pytest.raises(rltab.InputError, match="'Age now > 40' is not a rule"):
        read("plan is basic", "Age now > 40")


def test_the_column_of_rules_may_stand_last_and_in_capitals():
    policy = rltab.read_policy({"Action": ["a", "b"], "RULE": ["plan is pro", "otherwise"]})
    assert "".join(policy.apply(ROWS)["action"]) == "bbba"
