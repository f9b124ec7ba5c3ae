"""Minibatches in terms of their distinct states, so that each state passes the network once."""

from typing import NamedTuple

import numpy as np

from rltab.core.arrays import Codes, Counts
from rltab.core.jit import kernel


class Distinct(NamedTuple):
    """For batches (T, K, N) of states: `states[t, k, places[t, k, i]]` is entry i.

    Step t needs the first `widths[t]` columns. A run that needs fewer is padded with other
    states, so that no row repeats one.
    """

    states: Counts
    places: Counts
    widths: Counts


def distinct(batches: Codes, n_states: int) -> Distinct:
    """Return each batch's distinct states, and each entry's place among them."""
    steps, runs, size = batches.shape
    states = np.empty((steps, runs, min(size, n_states)), np.int64)
    places, widths = np.empty(batches.shape, np.int64), np.zeros(steps, np.int64)
    _fill(batches, np.full(n_states, -1, np.int64), states, places, widths)
    return Distinct(states, places, widths)


@kernel
def _fill(batches: Codes, place_of: Counts, states: Counts, places: Counts, widths: Counts) -> None:
    for step in range(batches.shape[0]):
        for run in range(batches.shape[1]):
            found = 0
            for i in range(batches.shape[2]):
                state = batches[step, run, i]
                if place_of[state] < 0:
                    place_of[state] = found
                    states[step, run, found] = state
                    found += 1
                places[step, run, i] = place_of[state]
            widths[step] = max(widths[step], found)
            filled, spare = found, 0
            while filled < states.shape[2]:
                states[step, run, filled] = spare
                filled += place_of[spare] < 0
                spare += 1
            for i in range(found):
                place_of[states[step, run, i]] = -1
