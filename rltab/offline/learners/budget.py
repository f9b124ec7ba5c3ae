"""The best policy within a budget, by a price on spending.

At a price λ a learner maximises the reward less λ times the cost. Its spend falls as λ rises, and
the best policy within a budget mixes the two that lie on either side of it (Beutler and Ross,
Journal of Mathematical Analysis and Applications 112, 1985).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.policy import Policy

# Prices run over these powers of two, in spreads of the return for a unit of the costs' spread.
# Halving that span so many times settles a price to 3%.
LEAST_POWER, MOST_POWER, HALVINGS = -18.0, 6.0, 9

Choice = TypeVar("Choice")


def bracket(
    at_price: Callable[[float], Choice], fits: Callable[[Choice], bool], unit: float
) -> tuple[float, float]:
    """Return a price at which the choice fits, if any does, and a lower one at which it does not.

    Both are 0 if the choice fits with no price.
    """
    if fits(at_price(0.0)):
        return 0.0, 0.0
    low, high = LEAST_POWER, MOST_POWER
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if fits(at_price(unit * 2**middle)) else (middle, high)
    return unit * 2**high, unit * 2**low * (low > LEAST_POWER)


@dataclass(frozen=True)
class Spending:
    """A learner's policy `at_price`, what it expects any policy to `spend`, and the `cheapest`."""

    at_price: Callable[[float], Policy]
    spend: Callable[[Policy], float]
    cheapest: Policy
    unit: float

    def within(self, budget: float) -> Policy:
        """Return the best policy that spends at most `budget`, or else the cheapest."""
        prices = bracket(self.at_price, lambda policy: self.spend(policy) <= budget, self.unit)
        cheap, dear = map(self.at_price, prices)
        if self.spend(cheap) > budget:
            cheap, dear = sorted((cheap, self.cheapest), key=self.spend)
        return blend(self.spend, cheap, dear, budget)


def blend(spend: Callable[[Policy], float], cheap: Policy, dear: Policy, budget: float) -> Policy:
    """Move from one policy toward another, as far as the budget allows."""
    from scipy.optimize import brentq

    if spend(dear) <= budget:
        return dear
    if spend(cheap) >= budget:
        return cheap
    part = brentq(lambda x: spend(_between(cheap, dear, x)) - budget, 0, 1, xtol=1e-4)
    return _between(cheap, dear, max(np.floor(1000 * (part - 1e-4)) / 1000, 0.0))


def stationary(policy: Policy) -> Policy:
    """Return a plan's share of each action over its steps, as one random policy for all steps."""
    if policy.schedule is None:
        return policy
    return _random(policy, np.eye(policy.n_actions)[policy.schedule].mean(axis=0))


def _between(cheap: Policy, dear: Policy, part: float) -> Policy:
    """Mix the chances. A plan has none, so it takes over a part of the choices, earliest first."""
    if cheap.schedule is None and dear.schedule is None:
        return _random(dear, (1 - part) * cheap.probs + part * dear.probs) if part else cheap
    own, other = (
        each.actions[None] if each.schedule is None else each.schedule for each in (cheap, dear)
    )
    differs = own != other
    is_taken = differs.cumsum().reshape(differs.shape) <= part * differs.sum()
    schedule = np.where(is_taken, other, own)
    return replace(dear, actions=schedule[0], schedule=schedule)


def _random(like: Policy, chances: Floats) -> Policy:
    mixture = chances if chances.max(axis=1).min() < 1 - 1e-9 else None
    return replace(
        like, actions=chances.argmax(axis=1).astype(np.int32), mixture=mixture, schedule=None
    )
