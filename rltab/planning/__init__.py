"""The Bellman backup, and the solvers built on it."""
