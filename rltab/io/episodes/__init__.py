"""Assembling rows into episodes."""
