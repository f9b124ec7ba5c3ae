"""A progress bar that appears only once work has proved long."""

import math
import sys
import time
from typing import Any, Self

from rltab.core.threads import stop_if_abandoned

PATIENCE_SECONDS = 2.0


class Progress:
    """Counts finished steps, and shows them in a terminal or a notebook."""

    def __init__(self, description: str, total: int | None = None, unit: str = "steps") -> None:
        self._settings = {"desc": description, "total": total, "unit": f" {unit}"}
        self._due = time.monotonic() + PATIENCE_SECONDS
        self._done = 0
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, steps: int = 1) -> None:
        stop_if_abandoned()
        self._done += steps
        if self._bar is not None:
            self._bar.update(steps)
        elif time.monotonic() >= self._due:
            self._due = math.inf  # so that no other thread opens a second bar
            from tqdm import tqdm

            # A notebook cannot move its cursor up, so there nested bars take turns on one line.
            is_notebook = "ipykernel" in sys.modules
            self._bar = tqdm(
                initial=self._done, leave=False, position=0 if is_notebook else None,
                disable=not (is_notebook or sys.stderr.isatty()), **self._settings,
            )  # fmt: skip
