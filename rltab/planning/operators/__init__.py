"""Bellman backups: optimal, of a policy, and pessimistic."""
