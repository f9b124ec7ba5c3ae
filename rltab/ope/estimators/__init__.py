"""Estimators of a target policy's value: by a model, by weights, or by both."""
