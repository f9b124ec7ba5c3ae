"""Stored folders: staged, versioned and checksummed."""
