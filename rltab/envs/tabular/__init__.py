"""Stepping and simulating any finite model."""
