"""Lakes, grid worlds and mazes."""
