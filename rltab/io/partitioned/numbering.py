"""Codes for labels and numbers for episodes, which are the same in every part of a log."""

from typing import Any

import numpy as np
import pyarrow as pa

from rltab.core.arrays import Codes, Counts, Mask
from rltab.core.labels import GAP, Labels


class Vocabulary:
    """Codes labels in the order met, and at the end in their own order, as `read_log` does."""

    def __init__(self) -> None:
        self._codes: dict[Any, int] = {}
        self._names: tuple[str, ...] = ()
        self._binned: set[str] = set()

    def __len__(self) -> int:
        return len(self._codes)

    def codes(self, labels: Labels) -> Codes:
        """Return the code of each label, and then -1, so that a missing code stays missing."""
        known, self._names = self._codes, labels.names
        self._binned |= set(labels.edges)
        return np.array([*(known.setdefault(x, len(known)) for x in labels), -1], np.int32)

    def sorted(self) -> tuple[Labels, Codes]:
        """Return the labels in order, and the new code of each old one and of -1."""
        parts = zip(*self._codes, strict=True) if len(self._names) > 1 else [self._codes]
        columns, keys = {}, []
        for name, part in zip(self._names, parts, strict=True):
            kinds = {type(label) for label in part if label != GAP} or {str}
            kind = str if str in kinds else float if float in kinds else kinds.pop()
            columns[name] = labels = [GAP if label == GAP else kind(label) for label in part]
            value: Any = _low_edge if name in self._binned else kind
            keys.append([(1, 0) if label == GAP else (0, value(label)) for label in labels])
        order = sorted(range(len(self)), key=list(zip(*keys, strict=True)).__getitem__)
        ordered = {name: [labels[i] for i in order] for name, labels in columns.items()}
        return Labels.from_lists(ordered), np.append(np.argsort(order), -1).astype(np.int32)


def recoded(codes: Codes, new: Codes) -> Codes:
    """Return `new[codes]`. Once all labels have been met in order, that is no work."""
    return codes if (new[:-1] == np.arange(len(new) - 1)).all() else new[codes]


def _low_edge(label: str) -> float:
    return float(label[1 : label.index(",")])


class EpisodeNumbers:
    """Numbers episodes in the order met, at 16 bytes each.

    Ids are held in sorted blocks. Those that overlap are merged when they are of like size, so
    there are few to search, and ids that come in order are never merged at all.
    """

    def __init__(self) -> None:
        self._blocks: list[tuple[Counts, Counts]] = []  # ids, and their numbers
        self._count = 0

    def numbers(self, table: pa.Table) -> tuple[Counts, Mask]:
        """Return the number of each of some distinct ids, and which of them are new."""
        order = np.argsort(keys := _keys(table))
        keys, numbers = keys[order], np.full(len(order), -1)
        for known, their in self._blocks:
            if known[0] <= keys[-1] and keys[0] <= known[-1]:
                nearest = np.minimum(known.searchsorted(keys), len(known) - 1)
                found = known[nearest] == keys
                numbers[order[found]] = their[nearest[found]]
        if (new := numbers < 0).any():
            numbers[new] = self._count + np.arange(np.count_nonzero(new))
            self._count += int(np.count_nonzero(new))
            self._add(keys[new[order]], numbers[order][new[order]])
        return numbers, new

    def _add(self, keys: Counts, numbers: Counts) -> None:
        blocks = self._blocks
        while blocks and blocks[-1][0][-1] > keys[0] and len(blocks[-1][0]) <= 2 * len(keys):
            keys, numbers = map(np.concatenate, zip(blocks.pop(), (keys, numbers), strict=True))
            order = np.argsort(keys, kind="stable")
            keys, numbers = keys[order], numbers[order]
        blocks.append((keys, numbers))


def _keys(ids: pa.Table) -> Counts:
    """Return a whole number as it is, and any other id as a 64-bit hash."""
    if ids.schema.types == [pa.int64()]:
        return ids[0].to_numpy()
    from pandas.util import hash_pandas_object

    hashes = hash_pandas_object(ids.to_pandas(), index=False, categorize=False)
    return hashes.to_numpy().view(np.int64)
