"""The errors that rltab raises on purpose."""


class RltabError(Exception):
    """The base of every error raised on purpose."""


class InputError(RltabError, ValueError):
    """Bad data or a bad setting. The message names the place and the remedy."""


class RowError(InputError):
    """A bad value in one row, in parts, so that a file reader can name its own column and line."""

    def __init__(self, column: str, row: int, problem: str) -> None:
        super().__init__(column, row, problem)
        self.column, self.row, self.problem = column, int(row), problem

    def __str__(self) -> str:
        return f"{self.column}, row {self.row}: {self.problem}"


class InfiniteValueError(InputError):
    """With gamma = 1, some state's total reward is not finite."""


class ConvergenceError(RltabError, RuntimeError):
    """A solver could not reach its tolerance, so it has no answer to give."""
