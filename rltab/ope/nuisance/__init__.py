"""Models of the outcome and of the logged action, from raw columns."""
