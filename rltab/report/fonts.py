"""Fonts for the letters that Matplotlib's own lacks, such as Japanese ones."""

import warnings
from contextlib import suppress
from functools import cache

from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, fontManager, get_font
from matplotlib.text import Text


def add_fallbacks(figure: Figure) -> None:
    """Give each text the installed fonts that its letters need."""
    for text in figure.findobj(Text):
        if text.get_text().isascii():
            continue
        own = get_font(findfont(text.get_fontproperties()))
        lacking = {c for c in text.get_text() if c != "\n" and not own.get_char_index(ord(c))}
        found = set(map(_family_with, lacking))
        text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *sorted(found - {""})])))
        if "" in found:
            _warn_once()


@cache
def _family_with(letter: str) -> str:
    for font in sorted(fontManager.ttflist, key=lambda font: ("Sans" not in font.name, font.name)):
        with suppress(OSError, RuntimeError):  # a font that was removed, or cannot be scaled
            is_plain = font.style == "normal" and font.weight == 400
            has_boxes = font.name.replace(" ", "").lstrip(".").startswith("LastResort")
            if is_plain and not has_boxes and get_font(font.fname).get_char_index(ord(letter)):
                return font.name
    return ""


@cache
def _warn_once() -> None:
    warnings.warn(
        "some letters are drawn as boxes, since no font that Matplotlib knows has them. Install "
        "one, such as Noto Sans CJK, and delete Matplotlib's font cache",
        stacklevel=4,
    )
