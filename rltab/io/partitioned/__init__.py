"""Logs that are read piece by piece."""
