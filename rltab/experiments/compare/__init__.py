"""Comparing algorithms by their scores: percentiles, the game, intervals and ranks."""
