"""Describing a log, before anything is fitted to it."""
