"""Tables in, stored folders out."""
