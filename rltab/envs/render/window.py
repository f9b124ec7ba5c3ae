"""A window that shows frames. pygame is an extra, and only this module imports it."""

import os
from typing import Any

from rltab.core.errors import InputError
from rltab.envs.render.tiles import Pixels


def load_pygame() -> Any:
    """Import pygame quietly, or name the extra that provides it."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")  # Ctrl-C and kill stay Python's
    try:
        import pygame
    except ImportError:
        raise InputError("a window needs pygame: pip install 'rltab[play]'") from None
    return pygame


class Window:
    """A pygame display that takes the size of what it shows."""

    def __init__(self, title: str) -> None:
        self.pygame = load_pygame()
        self.title, self.is_open = title, True
        self._clock = self.pygame.time.Clock()
        self._start()

    def _start(self) -> None:
        try:
            self.pygame.display.init()
        except self.pygame.error as error:
            raise InputError(f"no window can be opened here: {error}") from None
        self.pygame.display.set_caption(self.title)

    @property
    def is_unseen(self) -> bool:
        """Whether pygame, finding no screen, fell back on drawing to none."""
        driver = self.pygame.display.get_driver()
        return driver in ("dummy", "offscreen") and "SDL_VIDEODRIVER" not in os.environ

    def show(self, pixels: Pixels) -> None:
        """Draw a frame of (height, width, 3) bytes."""
        display, size = self.pygame.display, (pixels.shape[1], pixels.shape[0])
        if not display.get_init():  # pygame has one display, and another window may have closed it
            self._start()
        screen = display.get_surface()
        if screen is None or screen.get_size() != size:
            screen = display.set_mode(size)
        screen.blit(self.pygame.image.frombuffer(pixels.tobytes(), size, "RGB"), (0, 0))
        display.flip()

    def show_at_pace(self, pixels: Pixels, frames_per_second: int) -> None:
        """Show one frame of a run. Once the user closes the window, the run goes on without it."""
        if self.is_open:
            self.show(pixels)
            self._clock.tick(frames_per_second)
            if any(event.type == self.pygame.QUIT for event in self.pygame.event.get()):
                self.close()

    def close(self) -> None:
        """Close the display."""
        self.is_open = False
        self.pygame.display.quit()
