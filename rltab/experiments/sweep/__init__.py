"""Naive against pessimistic value iteration, as a log grows."""
