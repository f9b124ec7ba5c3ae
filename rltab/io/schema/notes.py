"""What was inferred or set aside in reading, in a form that adds up over a log's pieces."""

from typing import SupportsInt

from rltab.core.result import counted


class Notes:
    """Sentences in the order in which they were first made, each once."""

    def __init__(self, *sentences: str) -> None:
        self._counts: dict[tuple[str, str], int] = {}
        self.add(*sentences)

    def add(self, *sentences: str) -> None:
        self._counts |= {(sentence, ""): 0 for sentence in sentences}

    def count(self, template: str, count: SupportsInt, noun: str) -> None:
        """Make a note in which `{}` stands for so many of `noun`, unless there are none."""
        if int(count):
            self._counts[template, noun] = self._counts.get((template, noun), 0) + int(count)

    def update(self, other: "Notes") -> None:
        for entry, count in other._counts.items():
            self._counts[entry] = self._counts.get(entry, 0) + count

    def sentences(self) -> tuple[str, ...]:
        return tuple(
            text.replace("{}", counted(count, noun), 1) if noun else text
            for (text, noun), count in self._counts.items()
        )
