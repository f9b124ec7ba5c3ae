"""What a user is told of a table of raw columns."""

import numpy as np
import pytest

import rltab

HOW = {"state": ["days_inactive", "plan", "age", "x"], "action": "offer", "reward": "profit"}


@pytest.fixture
def table():
    return rltab.demo_table(600).assign(x=np.where(np.arange(600) < 7, np.nan, np.arange(600) / 7))


def test_inspect_lists_the_columns_and_their_gaps(table):
    found = rltab.inspect(table, **HOW)
    assert {"column": "x", "values": 593, "gaps": 7} in found.raw_columns
    assert "Column 'plan': 2 values, 0 gaps" in repr(found)
    assert found.rewards["mean"] == pytest.approx(table.profit.mean())


def test_two_spellings_of_a_category_are_pointed_out(table):
    table.loc[:20, "plan"] = "Basic"
    with pytest.warns(UserWarning, match="both 'Basic' and 'basic'"):
        rltab.read_log(table, **HOW)


def test_an_id_that_repeats_among_single_decisions_is_pointed_out(table):
    table["customer_id"] = table.pop("subscriber") // 5
    said = "Rows share their 'customer_id'"
    assert said in " ".join(rltab.read_log(table, one_step=True, **HOW).notes)
    assert said not in " ".join(rltab.read_log(table, cluster="customer_id", **HOW).notes)
