"""Learning by acting in an environment."""
