"""Learning a small tree from the scores of each row's actions."""
