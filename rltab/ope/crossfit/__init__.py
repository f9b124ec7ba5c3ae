"""Dealing a log's independent units into folds, and adding up their scores."""
