"""Which columns tell the time, when the step was only guessed from its name.

`week` may be half of `year, week`, and `time` a clock that passes midnight. Sorting by such a
column would scramble an ordered log, so a reading that keeps the file's order comes first.

If a guessed step would reorder rows, these are tried in turn:

- Columns such as `year` and `week`, or `date` and `time`, are together the step.
- Another column with a usual name for a step is in order, and is the step.
- A time of day, day, week or month falls only as it comes round, so the file's order stands. If it
  falls more often than it rises, the user is asked.
- Flags or next states fit the file's order but not the sorted one, so the file's order stands.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rltab.core.arrays import Counts, Mask
from rltab.core.errors import InputError
from rltab.io.episodes.rows import Origin
from rltab.io.schema.names import CALENDAR, calendar_rank, key, shown
from rltab.io.schema.options import option
from rltab.io.schema.times import combined_keys

PLAIN = " ".join(CALENDAR).split()
ORDER_CHECKS = ("next_state", "terminated", "truncated", "done")
MOMENTS = ("timestamp", "datetime", "date", "ts")
DAY = np.timedelta64(1, "D")
# The numbers at which a column of each name may come round. A time may be in hours, minutes,
# hhmm or seconds.
PERIODS = {"month": (12,), "week": (53,), "day": (7, 31, 366), "time": (24, 1440, 2400, 86_400)}
CLOCK_SHARE = 0.9  # a step is a count, not a clock, if so many episodes start at its least value


class Steps(NamedTuple):
    """Each row's value, by column name, of the step and of unused columns named like a time."""

    keys: dict[str, NDArray[Any]]
    others: dict[str, NDArray[Any]]


class Reading(NamedTuple):
    names: tuple[str, ...]
    keys: NDArray[Any]  # which sort as the named columns do together
    wraps: bool = False  # the keys fall, but only as a clock does at midnight


def last_of_runs(ids: NDArray[Any]) -> Mask:
    """Mark the last of each run of equal values."""
    last = np.ones(len(ids), bool)
    np.not_equal(ids[1:], ids[:-1], out=last[:-1])
    return last


def rises(keys: NDArray[Any], last: Mask) -> bool:
    """Do the keys go up within each episode?"""
    return bool(((keys[1:] > keys[:-1]) | last[:-1]).all())


def best_reading(steps: Steps, rows: Counts | None, last: Mask | None, origin: Origin) -> Reading:
    """Return the step as named, or else the reading of a guessed one that best fits the rows.

    `rows` brings each episode's rows together, and `last` then marks their ends; None with no ids.
    """
    columns = steps.keys | steps.others

    def reading(names: Sequence[str]) -> Reading:
        return Reading(tuple(names), combined_keys([columns[name] for name in names]))

    def grouped(keys: NDArray[Any]) -> NDArray[Any]:
        return keys if rows is None else keys[rows]

    guess = reading(list(steps.keys))
    if "step" not in origin.roles.guessed:
        return guess
    rank = calendar_rank(guess.names[0])
    dated = sorted((n for n in steps.others if calendar_rank(n) < len(CALENDAR)), key=calendar_rank)
    # These are plainly the rest of the time, as `birth_year` is not.
    plain = [n for n in dated if calendar_rank(n) < rank and key(n) in PLAIN and _period(guess)]
    if last is None:
        return reading([*plain, *guess.names])
    if rises(grouped(guess.keys), last):
        if plain and not rises(grouped((both := reading([*plain, *guess.names])).keys), last):
            raise origin.roles.source.error(
                f"the rows are in order of {shown(guess.names)}, but not of {shown(both.names)}; "
                f"say {option('step', ','.join(guess.names))} or "
                f"{option('step', ','.join(both.names))}"
            )
        return guess
    dated = [name for name in dated if (last_of_runs(grouped(columns[name])) & ~last).any()]
    coarser = [name for name in dated if calendar_rank(name) < rank]
    whole, finer = [*coarser, *guess.names], dated[len(coarser) :]
    for names in (whole, whole + finer, *([name] for name in steps.others)):
        if rises(grouped((other := reading(names)).keys), last):
            return other
    if (period := _period(guess)) and coarser:
        return reading(whole)
    return guess._replace(wraps=_wraps(np.diff(grouped(guess.keys))[~last[:-1]], period, origin))


def _period(guess: Reading) -> Any:
    """Return the value at which the column would come round, or 0 if it is no such column."""
    (name, *more), keys = guess.names, guess.keys
    if keys.dtype.kind == "m":
        return DAY if np.ptp(keys) < DAY else 0
    return 0 if more else min((p for p in PERIODS.get(key(name), ()) if p >= keys.max()), default=0)


def _wraps(moves: NDArray[Any], period: Any, origin: Origin) -> bool:
    """Is each fall nearer as a move forward, past the top of the clock?"""
    falls = moves[moves.astype(np.float64) <= 0]
    if not period or (-2 * falls <= period).any():
        return False
    if 2 * len(falls) > len(moves):  # as in a file with the newest row first
        raise _sort_or_not(origin, "perhaps only because it comes round like a clock")
    return True


def refuse_doubtful_sort(keys: NDArray[Any], last: Mask, origin: Origin) -> None:
    """Ask before a guessed `time` or `day` reorders episodes whose rows already lie together.

    It may be a duration or a weekday, and with no flag or next state nothing would show the slip.
    Dates, a count and a log with the newest row first are beyond doubt.
    """
    roles = origin.roles
    if not roles.step_is_tentative or any(role in roles for role in ORDER_CHECKS):
        return
    if keys.dtype.kind == "m":
        is_step = np.ptp(keys) >= DAY
    else:
        sorted_keys = keys[np.lexsort((keys, np.cumsum(last) - last))]
        counts_off = 2 * np.count_nonzero(np.diff(sorted_keys)[~last[:-1]] == 1) > (~last).sum()
        is_step = counts_off or key(roles.names("step")[0]) in MOMENTS
    if not (is_step or ((keys[1:] <= keys[:-1]) | last[:-1]).all()):
        raise _sort_or_not(origin, "so it may be no step")


def _sort_or_not(origin: Origin, doubt: str) -> InputError:
    name = origin.roles.names("step")[0]
    return origin.roles.source.error(
        f"{name!r} goes back within episodes, {doubt}. If the rows are in order, say "
        f"{option('step', '')}; to sort by it, {option('step', name)}"
    )


class Starts(NamedTuple):
    """How the episodes' first steps lie, in a form that adds up over a log's pieces."""

    least: Any
    at_least: int
    episodes: int

    @classmethod
    def of(cls, keys: NDArray[Any]) -> "Starts":
        return cls(least := keys.min(), int(np.count_nonzero(keys == least)), len(keys))


def is_clock(starts: Sequence[Starts]) -> bool:
    """Is the step a time that differs between episodes, and no count from each one's start?"""
    least = min(each.least for each in starts)
    at_least = sum(each.at_least for each in starts if each.least == least)
    return at_least < CLOCK_SHARE * sum(each.episodes for each in starts)
