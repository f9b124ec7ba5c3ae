"""The errors that only the deep learners raise."""

from rltab.core.errors import ConvergenceError

NEEDS_TORCH = "the deep learners need torch; install it with: pip install 'rltab[deep]'"


class DivergenceError(ConvergenceError):
    """Training ran away, so there is no policy to give."""
