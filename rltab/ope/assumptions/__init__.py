"""Tests of what the estimators assume, and the choice of estimator that follows."""
