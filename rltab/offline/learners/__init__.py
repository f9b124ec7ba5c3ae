"""Learners: each turns a log into a policy."""
