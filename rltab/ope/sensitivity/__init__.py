"""Bounds on a gain under hidden confounding, by the marginal sensitivity model."""
