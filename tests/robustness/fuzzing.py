"""Seeded mutation of inputs. RLTAB_FUZZ=100 makes every search a hundred times as long."""

import copy
import os
import random
import traceback
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from rltab import InputError

ROOT = tuple(str(Path(__file__).parents[2] / name) for name in ("rltab", "tests"))
EFFORT = int(os.environ.get("RLTAB_FUZZ", 1))
ODD_VALUES = (
    *(None, True, False, 0, 1, -1, 2, 7, 0.5, -0.0, 1e308, 2**31, 2**63, 10**400),
    *(float("nan"), float("inf"), "", " ", "x", "1", "../x", "\0", "\ud800", "é" * 300, "~nobody?"),
    *([], [[]], [0], [1, 2], [None], [[1], [1, 2]], ["a", 1], {}, {"a": 1}, {"float": "x"}),
)


def fuzz(case, rounds):
    """Call `case(rng)` for each seed. It must return, or raise an `InputError`, and do both."""
    finds, refused, seeds = {}, 0, range(rounds * EFFORT)
    for seed in seeds:
        try:
            with warnings.catch_warnings(action="ignore"):
                case(random.Random(seed))
        except InputError as error:
            str(error).encode(errors="backslashreplace")
            refused += 1
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [frame for frame in frames if frame.filename.startswith(ROOT)][-1]
            place = f"{type(error).__name__} at {ours.filename}:{ours.lineno}"
            finds.setdefault(place, f"{place}, seed {seed}: {str(error)[:900]!a}")
    assert not finds, "\n".join(finds.values())
    assert 0 < refused < len(seeds)


@contextmanager
def no_refusal():
    """Mark where the input is sound, so that even an `InputError` is a find."""
    try:
        yield
    except InputError as error:
        raise AssertionError(error) from None


def mutated_bytes(rng, data, pieces=()):
    """Flip, cut, repeat or insert, once or a few times."""
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 4))):
        at, length = rng.randrange(len(data) + 1), rng.choice((0, 1, 1, 2, 8))
        new = rng.choice(pieces) if pieces and rng.random() < 0.8 else rng.randbytes(length)
        match rng.randrange(12):
            case 0:
                del data[at:]
            case 1:
                data[at:at] = data[at : at + 20]
            case _:
                data[at : at + length] = new
    return bytes(data)


def mutated_tree(rng, tree, values=ODD_VALUES):
    """Replace, remove or add one entry, anywhere in nested dictionaries and lists."""
    root = node = [copy.deepcopy(tree)]
    key = 0
    while isinstance(node[key], dict | list) and node[key] and rng.random() < 0.93:
        node = node[key]
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    if node is not root and rng.random() < 0.15:
        del node[key]
    elif isinstance(node, dict) and rng.random() < 0.05:
        node["extra"] = node[key]
    else:
        node[key] = copy.deepcopy(rng.choice(values))
    return root[0]


def mutated_array(rng, array):
    """Mostly keep the type and shape, since those are the first things checked."""
    array = array.copy()
    if not array.size or rng.random() < 0.15:
        return rng.choice((array[:0], array[1:], array[None], array.T, array.astype("f4")))
    one, other = (rng.randrange(array.size) for _ in range(2))
    odd = {"f": (np.nan, np.inf, -np.inf, 1e308, -1, 0, 0.5, 1), "b": (True, False)}
    value = rng.choice(odd.get(array.dtype.kind, (-2, -1, 0, 1, 2, 3, 4, 5, 2**31 - 1, -(2**31))))
    match rng.randrange(4):
        case 0:
            array.flat[[one, other]] = array.flat[[other, one]]
        case 1:
            array[...] = value
        case _:
            array.flat[one] = value
    return array
