"""The kinds of problem in the study, each with a known model.

Defaults may be settled on `SETTLING` only. `HELD_OUT` is for reporting.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from rltab import MDP
from rltab.envs import models


@dataclass(frozen=True)
class Cell:
    """Logs of one size under one logging policy.

    `logger` is "clinicians", or the share of steps given to the optimal action (if negative, to
    the worst); the other steps are uniformly random.
    """

    logger: str | float
    episodes: int
    logs: int = 200


@dataclass(frozen=True)
class Kind:
    name: str
    build: Callable[[], MDP]
    gamma: float
    reward_range: tuple[float, float]
    cells: tuple[Cell, ...]
    max_steps: int = 1000
    horizon: int | None = None
    is_noise: bool = field(default=False, kw_only=True)  # no action is better than another


def coin_flips(chance, low=0.0, high=1.0):
    """A bandit: in a uniformly drawn state, an action pays `high` with `chance` (S, A)."""
    state, action, won = (part.ravel() for part in np.indices((*chance.shape, 2)))
    probability = np.where(won, chance[state, action], 1 - chance[state, action])
    ends = np.ones(len(won), bool)
    return MDP.from_outcomes(
        state, action, -1 * ends, probability, np.where(won, high, low), terminated=ends
    )


def rare_clicks():
    return coin_flips(np.random.default_rng(1).beta(1.5, 100, (3, 10)))


def rare_losses():
    """Nearly every decision earns 1, and a few lose 20."""
    return coin_flips(np.random.default_rng(2).beta(1, 30, (8, 4)), low=1.0, high=-20.0)


def noise_walk():
    """Twenty actions that all do the same: move at random, and end with a coin's pay."""
    state, action, k = (part.ravel() for part in np.indices((4, 20, 6)))
    return MDP.from_outcomes(
        state, action, np.where(k < 4, k, -1), np.where(k < 4, 0.175, 0.15), 1.0 * (k == 5),
        terminated=k >= 4,
    )  # fmt: skip


def inventory(capacity=8, most=3):
    """Order up to `most` items a day, sell what is asked for, and pay to hold the rest."""
    stock, order, demand = (part.ravel() for part in np.indices((capacity + 1, most + 1, 5)))
    shelf = np.minimum(stock + order, capacity)
    sold = np.minimum(shelf, demand)
    profit = 2.0 * sold - order - 0.5 * (order > 0) - 0.1 * (shelf - sold)
    chance = np.array([0.2, 0.3, 0.25, 0.15, 0.1])[demand]
    return MDP.from_outcomes(stock, order, shelf - sold, chance, profit, start=0)


def machine(grades=10):
    """Run, service or replace a machine that wears, and whose breakdown is rare but dear."""
    rows = []
    for wear in range(grades):
        risk, worse = 0.002 + 0.3 * (wear / grades) ** 3, min(wear + 1, grades - 1)
        rows += [
            (wear, 0, 0, risk, -20.0),
            (wear, 0, worse, 0.4 * (1 - risk), 1.0),
            (wear, 0, wear, 0.6 * (1 - risk), 1.0),
            (wear, 1, max(wear - 2, 0), 0.7, -1.0),
            (wear, 1, wear, 0.3, -1.0),
            (wear, 2, 0, 1.0, -4.0),
        ]
    return MDP.from_outcomes(*zip(*rows, strict=True), start=0)


def fishery(size=12):
    """Catch up to three units of a stock that grows fastest when half full."""
    rows = []
    for stock, effort in np.ndindex(size, 4):
        left = stock - (caught := min(stock, effort))
        grows = 0.15 + 2.88 * (left / size) * (1 - left / size)
        for step, chance in ((2, grows / 2), (1, grows / 2), (0, 1 - grows)):
            rows.append((stock, effort, min(left + step, size - 1), chance, float(caught)))
    return MDP.from_outcomes(*zip(*rows, strict=True), start=size // 2)


def admission(beds=10):
    """Admit nobody, urgent cases or everyone to a ward in which crowding costs."""
    rows = []
    for busy, rule in np.ndindex(beds + 1, 3):
        cost, leaves = 0.01 * busy**2, 0.04 * busy
        urgent, routine = (0.2 * (rule > 0), 0.4 * (rule > 1)) if busy < beds else (0.0, 0.0)
        rows += [
            (busy, rule, min(busy + 1, beds), urgent, 4 - cost),
            (busy, rule, min(busy + 1, beds), routine, 1 - cost),
            (busy, rule, max(busy - 1, 0), leaves, -cost),
            (busy, rule, busy, max(1 - urgent - routine - leaves, 0.0), -cost),
        ]
    return MDP.from_outcomes(*zip(*rows, strict=True), start=3)


def pricing(seats=8):
    """Price the remaining seats for each customer, until they are gone or the sale closes."""
    rows = []
    for left, level in np.ndindex(seats, 5):
        buys = 0.95 * np.exp(-0.45 * level) * 0.9
        rows += [
            (left, level, left - 1, buys, level + 1.0, left == 0),
            (left, level, left, 0.95 - buys, 0.0, False),
            (left, level, -1, 0.05, 0.0, True),
        ]
    *columns, ends = zip(*rows, strict=True)
    return MDP.from_outcomes(*columns, terminated=ends, start=seats - 1)


def gambler(goal=16, luck=0.45):
    """Stake one to four coins, from a quarter of the goal, until reaching it or ruin."""
    rows = []
    for coins, level in np.ndindex(goal - 1, 4):
        stake = min(level + 1, coins + 1)
        for after, chance in ((coins + stake, luck), (coins - stake, 1 - luck)):
            won, over = after >= goal - 1, not 0 <= after < goal - 1
            rows.append((coins, level, -1 if over else after, chance, float(won), over))
    *columns, ends = zip(*rows, strict=True)
    return MDP.from_outcomes(*columns, terminated=ends, start=goal // 4 - 1)


@cache
def sepsis():
    return models.sepsis()


def sizes(*episodes, loggers=(0.0, 0.6)):
    return tuple(Cell(logger, count) for logger in loggers for count in episodes)


def misguided(episodes):
    return (Cell(-0.5, episodes),)


SEPSIS_CELLS = (
    Cell("clinicians", 500, 200),
    Cell("clinicians", 5000, 60),
    Cell("clinicians", 20_000, 60),
    Cell("clinicians", 50_000, 60),
)

SETTLING = (
    Kind("lake", models.lake, 0.99, (0, 1), sizes(20, 200) + misguided(2000)),
    Kind("sepsis", lambda: sepsis()[0], 1.0, (0, 1), SEPSIS_CELLS),
    Kind(
        "random", lambda: models.random_mdp(30, 4, ending=0.1), 0.95, (0, 1),
        sizes(20, 500) + misguided(100),
    ),
    Kind("rare clicks", rare_clicks, 1.0, (0, 1), sizes(200, 5000) + misguided(5000)),
    Kind("one long chain", models.chain, 0.95, (0, 1), sizes(1, loggers=(0.0, 0.3)), 400),
    Kind("grid", models.grid, 0.95, (-100, 100), sizes(20, 200), 50),
    Kind("queue", lambda: models.queue(20), 0.98, (-1.65, 0), sizes(20, 200) + misguided(50), 100),
    Kind("fishery", fishery, 0.95, (0, 3), sizes(20), 30),
    Kind(
        "long random", lambda: models.random_mdp(500, 4, ending=0.02), 0.99, (0, 1),
        (Cell(0.0, 2500, 60),), 5000,
    ),
    Kind("maze", models.maze, 0.95, (-1, 10), sizes(20), 200),
    Kind(
        "noise bandit", lambda: coin_flips(np.full((1, 20), 0.5)), 1.0, (0, 1),
        sizes(100, 5000, loggers=(0.0,)), is_noise=True,
    ),
)  # fmt: skip

HELD_OUT = (
    Kind("cliff", lambda: models.cliff(slip=0.1), 0.95, (-100, -1), sizes(20, 200), 100),
    Kind("large lake", lambda: models.lake("8x8", step_reward=0), 0.99, (0, 1), sizes(50, 1000)),
    Kind("rare losses", rare_losses, 1.0, (-20, 1), sizes(200, 5000)),
    Kind("inventory", inventory, 1.0, (-4.5, 8), sizes(20, 200) + misguided(100), 6, 6),
    Kind("machine", machine, 0.95, (-20, 1), sizes(2, 20, loggers=(0.3,)), 250),
    Kind("admission", admission, 0.97, (-1, 4), sizes(20, 200), 60),
    Kind("pricing", pricing, 1.0, (0, 5), sizes(20, 1000)),
    Kind("gambler", gambler, 1.0, (0, 1), (Cell(0.0, 200), Cell(0.0, 20_000, 60))),
    Kind("noise walk", noise_walk, 1.0, (0, 1), sizes(50, 2000, loggers=(0.0,)), is_noise=True),
)
