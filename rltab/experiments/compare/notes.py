"""A comparison's notes on bounds and scales, and which notes go with which table."""

from collections.abc import Iterable

import numpy as np

from rltab.core.result import counted
from rltab.experiments.compare.analysis import Settings
from rltab.experiments.compare.scores import Scores
from rltab.io.schema.names import shown
from rltab.io.schema.options import option

# Notes are stored as text, so each kind is known by how it opens.
COLUMNS, BOUNDS, SCALES = "Columns used:", "Bounds were taken from the data", "The IQM pools"
_GIVE_BOUNDS = f" Known ones go in {option('bounds')}."
_NORMALISE = f" If so, say {option('normalise', True)}."


def scale_notes(scores: Scores, settings: Settings, observed: bool) -> list[str]:
    """Return the notes on what the scores' bounds and scales mean for the figures."""
    notes = []
    guessed = [name for name, no in zip(scores.environments, scores.unbounded, strict=True) if no]
    if observed or guessed:
        every = observed or len(guessed) == len(scores.environments)
        affected = "the means" + " and PBP" * (observed and "pbp" in settings.intervals)
        notes.append(
            f"{BOUNDS}{'' if every else f' for {shown(guessed, 6)}'}, so "
            f"the intervals of {affected} have no guarantee.{_GIVE_BOUNDS}"
        )
    least, most = scores.observed.T
    spans = np.sort(most - least)
    apart = least.max() > most.min() or spans[-1] > 100 * spans[(len(spans) - 1) // 2]
    if apart and not settings.normalise:
        notes.append(
            f"{SCALES} {counted(len(least), 'environment')} whose scores seem to be on "
            f"different scales.{_NORMALISE}"
        )
    return notes


def caveats(notes: Iterable[str], table: str) -> list[str]:
    """Return what the reader of one table or plot must know, less the advice to its author."""

    def belongs(note: str) -> bool:
        if note.startswith(BOUNDS):
            return table == "means" or (table == "aggregate" and "and PBP have" in note)
        return table == "iqm" if note.startswith(SCALES) else not note.startswith(COLUMNS)

    return [n.removesuffix(_GIVE_BOUNDS).removesuffix(_NORMALISE) for n in notes if belongs(n)]
