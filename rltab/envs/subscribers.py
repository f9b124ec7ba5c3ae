"""The demo's table: offers made to simulated subscribers, whose true effects are known."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Floats
from rltab.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

STATE = ("days_inactive", "plan", "age", "region")
OFFERS = ("no offer", "discount", "phone call")
CHANCES = (0.5, 0.25, 0.25)  # with which each was made
MOST_ROWS = 10_000_000


def demo_table(rows: int = 6000, *, seed: int = 0) -> pd.DataFrame:
    """Return a simulated trial of offers to subscribers, with a row for each subscriber.

    `days_inactive`, `plan`, `age` and `region` were known beforehand. The `offer` was drawn at
    random, with the chance in `propensity`, and `profit` is what followed, net of its cost. An
    offer is wasted on those who came in the last 14 days. Of the rest, a phone call pays best on
    the premium plan, and a discount on the basic one. Age and region do not bear on the choice.

        state = ["days_inactive", "plan", "age", "region"]
        rltab.fit(rltab.demo_table(), state=state, action="offer", reward="profit")
    """
    import pandas as pd

    return pd.DataFrame(subscribers(rows, seed))


def subscribers(rows: int, seed: int) -> dict[str, Any]:
    """Return the columns of `demo_table`, without loading pandas."""
    if (rows := checks.whole_number("rows", rows, least=1)) > MOST_ROWS:
        raise InputError(f"the demo's table holds at most {MOST_ROWS:,} rows, got {rows:,}")
    rng = np.random.default_rng(checks.whole_number("seed", seed))
    columns: dict[str, Any] = {
        "subscriber": np.arange(1, rows + 1),
        "days_inactive": rng.exponential(20, rows).astype(np.int64),
        "plan": rng.choice(["basic", "premium"], rows, p=[0.6, 0.4]),
        "age": rng.integers(18, 80, rows),
        "region": rng.choice(["north", "south", "east", "west"], rows),
    }
    offer = rng.choice(len(OFFERS), rows, p=CHANCES)
    profit = expected_profit(columns)[np.arange(rows), offer] + rng.normal(0, 20, rows)
    return columns | {
        "offer": np.array(OFFERS)[offer],
        "propensity": np.array(CHANCES)[offer],
        "profit": profit.round(2),
    }


def expected_profit(columns: Any) -> Floats:
    """Return each subscriber's true mean profit under each of `OFFERS`, (rows, 3)."""
    is_lapsed, is_premium = columns["days_inactive"] >= 14, columns["plan"] == "premium"
    usual = np.where(is_premium, 120, 70) - 20 * is_lapsed + 0.2 * (columns["age"] - 50)
    discount = np.where(is_lapsed, np.where(is_premium, 2, 12), -10)
    call = np.where(is_lapsed, np.where(is_premium, 20, -4), -12)
    return np.column_stack((usual, usual + discount, usual + call))
