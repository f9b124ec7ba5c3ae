"""Confidence intervals, from error terms or from a term for each unit."""
