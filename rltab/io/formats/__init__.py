"""File formats and in-memory tables, as columns of cells."""
