"""Working with Gymnasium's registry and its environments."""
