"""Text, frames and windows."""
