"""Learning from a fixed log."""
