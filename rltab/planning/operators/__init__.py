"""Bellman backups, one operator each: plain, pessimistic, robust and soft."""
