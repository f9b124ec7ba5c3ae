"""Public functions that choose among the layers."""
