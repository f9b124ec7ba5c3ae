"""Showing that kernels are being compiled, in a terminal or a notebook."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

NOTICE = "rltab: compiling kernels; later runs skip this"


class Display:
    """One line that counts the kernels compiled. A pipe gets `NOTICE`, and only from a command."""

    def __init__(self) -> None:
        self.owes_notice = False
        self.count, self._seconds = 0, 0.0
        self._cell: Any = None
        self._output: Any = None

    @contextmanager
    def compiling(self) -> Iterator[None]:
        shell = _notebook()
        if shell is not None and shell.execution_count != self._cell:
            self._cell, self._output = shell.execution_count, None
            self.count, self._seconds = 0, 0.0
        is_terminal = shell is None and sys.stderr is not None and sys.stderr.isatty()
        line = f"{NOTICE} ({self.count} done, {self._seconds:.0f} s)"
        if shell is not None:
            self._show(line)
        elif is_terminal:
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
        else:
            self.give_notice()
        started = time.monotonic()
        try:
            yield
        finally:
            self.count += 1
            self._seconds += time.monotonic() - started
            if shell is not None:
                kernels = f"{self.count} kernel{'s' * (self.count > 1)}"
                self._show(
                    f"rltab: compiled {kernels} in {self._seconds:.1f} s; later runs skip this"
                )
            elif is_terminal:  # so that what is printed next starts on a clean line
                print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)

    def give_notice(self) -> None:
        if self.owes_notice:
            self.owes_notice = False
            print(NOTICE, file=sys.stderr)

    def _show(self, line: str) -> None:
        shown = {"text/plain": line}
        if self._output is None:
            self._output = sys.modules["IPython.display"].display(shown, raw=True, display_id=True)
        else:
            self._output.update(shown, raw=True)


def _notebook() -> Any:
    if "ipykernel" not in sys.modules or "IPython.display" not in sys.modules:
        return None
    shell = sys.modules["IPython"].get_ipython()
    return shell if hasattr(shell, "kernel") else None


DISPLAY = Display()
