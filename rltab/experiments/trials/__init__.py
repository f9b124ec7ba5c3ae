"""Trials: algorithms × environments × trials, seeded, resumable and mergeable."""
