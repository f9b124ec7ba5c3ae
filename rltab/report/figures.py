"""What every figure shares: a notebook view, safe saving, and the user's text as plain text."""

import warnings
from base64 import b64encode
from html import escape
from io import BytesIO
from pathlib import Path
from typing import Any, Literal

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rltab.core.errors import InputError
from rltab.io.store.publish import PathLike, check_destination, publish_file
from rltab.report.fonts import add_fallbacks

FORMATS = (".png", ".svg", ".pdf", ".jpg")
BLUE, ORANGE = "#1f63b5", "#d9730d"  # told apart with any kind of colour blindness
GREY = "0.45"


class Picture(Figure):
    """A Matplotlib figure that needs no pyplot, so none is left open and no screen is needed."""

    def __init__(self, width: float = 6.4, height: float = 4.0) -> None:
        super().__init__(figsize=(width, height), dpi=130, layout="compressed")

    def savefig(self, *arguments: Any, **settings: Any) -> None:
        add_fallbacks(self)
        with warnings.catch_warnings():  # that says it once, and not for every letter
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
            super().savefig(*arguments, **settings)

    def _repr_png_(self) -> bytes:
        buffer = BytesIO()
        self.savefig(buffer, format="png", dpi=100, bbox_inches="tight")
        return buffer.getvalue()

    def as_html(self, description: str) -> str:
        """Return an image tag that holds the picture."""
        data = b64encode(self._repr_png_()).decode()
        return f'<img alt="{escape(description)}" src="data:image/png;base64,{data}">'

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a PNG, SVG, PDF or JPEG file, whole or not at all."""
        check_picture_path(path, FORMATS, overwrite)
        with publish_file(path, overwrite=overwrite) as staged:
            self.savefig(staged, bbox_inches="tight")


def check_picture_path(path: PathLike, formats: tuple[str, ...], overwrite: bool) -> None:
    """Refuse, before long work, a path that saving a picture would refuse."""
    if Path(path).suffix.lower() not in formats:
        raise InputError(f"{path} must end in {' or '.join(formats)}")
    check_destination(path, overwrite=overwrite)


def axes_or_new(ax: Axes | None, width: float, height: float) -> tuple[Any, Axes]:
    """Return the figure of the user's axes, or a new one."""
    ax = ax or Picture(width, height).add_subplot()
    return ax.get_figure(), ax


def tidy(ax: Axes, grid: Literal["x", "y", "both"] | None = "both") -> None:
    """Open the frame at the top and right, and draw a faint grid."""
    ax.spines[["top", "right"]].set_visible(False)
    if grid:
        ax.grid(axis=grid, alpha=0.25)


def plain(label: Any, longest: int = 24) -> str:
    """Return a label that Matplotlib neither reads as a formula nor lets fill the figure."""
    text = " ".join("".join(c if c.isprintable() else " " for c in str(label)).split())
    return (text if len(text) <= longest else text[: longest - 1] + "…").replace("$", r"\$")
