"""Models from Sutton and Barto's Reinforcement Learning, second edition."""

import numpy as np
from scipy.stats import binom, poisson

from rltab import MDP


def access_control(servers=10, frees=0.06, priorities=(1, 2, 4, 8)):
    """Example 10.2: accept or reject the customer at the head of the queue."""

    def step(state, accept):
        free, priority = state[0] - accept, state[1]
        freed = binom.pmf(range(servers - free + 1), servers - free, frees)
        return [
            (chance / len(priorities), (free + more, following), accept * priority)
            for more, chance in enumerate(freed)
            for following in priorities
        ]

    return MDP.from_function(step, actions=lambda s: range(1 + (s[0] > 0)), start=(servers, 1))


def car_rental_arrays(most=20, moves=5):
    """Example 4.2, as P and R. Action a moves a - `moves` cars to the second lot."""
    n = most + 1

    def capped(mean, cap):
        return np.append(poisson.pmf(range(cap), mean), poisson.sf(cap - 1, mean))

    def lot(requests, returns):
        day, rented = np.zeros((n, n)), np.zeros(n)
        for cars in range(n):
            for taken, chance in enumerate(capped(requests, cars)):
                day[cars, cars - taken :] += chance * capped(returns, most - cars + taken)
                rented[cars] += chance * taken
        return day, rented

    (first_day, first_rent), (second_day, second_rent) = lot(3, 3), lot(4, 2)
    first, second, moved = np.meshgrid(range(n), range(n), range(-moves, moves + 1), indexing="ij")
    one, two = (first - moved).clip(0, most), (second + moved).clip(0, most)
    P = first_day[one][..., :, None] * second_day[two][..., None, :]
    R = 10 * (first_rent[one] + second_rent[two]) - 2 * abs(moved)
    R[(moved > first) | (-moved > second)] = -np.inf
    return P.reshape(n * n, -1, n * n), R.reshape(n * n, -1)


def car_rental():
    cars = list(np.ndindex(21, 21))
    return MDP(*car_rental_arrays(), state_labels=cars, action_labels=range(-5, 6))
