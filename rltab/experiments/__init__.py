"""Sweeps and trials, and the machinery that makes a run survive."""
