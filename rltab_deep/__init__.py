"""The home of rltab's torch code, kept apart so that `rltab` never imports torch."""

from rltab import __version__

__all__ = ["__version__"]
