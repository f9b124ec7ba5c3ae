"""Control tasks with a continuous state."""
