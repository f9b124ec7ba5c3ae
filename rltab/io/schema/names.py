"""Column names: the usual ones, what they suggest, and finding a column by one."""

import re
import unicodedata
from collections.abc import Container, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from rltab.io.formats.table import Source
from rltab.io.schema.options import Columns, Options, option

COUNTERS = "step steps t timestep stepid stepindex stepidx stepnumber stepnum stepno"
CLOCKS = "timestamp datetime date time ts turn round period day week month"
# Words for the parts of a time, from the coarsest.
CALENDAR = ("year yr", "season quarter semester", "month", "week wk", "date day", "hour hr", "time")
USUAL = {
    role: tuple(names.split())
    for role, names in {
        "state": "state states s st obs observation observations stateid currentstate context",
        "action": "action actions a at act actionid actiontaken arm decision choice",
        "reward": "reward rewards r rt rew payoff",
        "next_state": "nextstate nextstates sp sprime snext nexts ns s2 st1 statep statenext "
        "newstate statenew tostate nextobs obsnext newobs nextobservation nextobservations",
        "episode": "episode episodes episodeid episodeids episodeindex episodeidx episodenumber "
        "episodenum episodeno ep epid epsid trajectory trajectoryid traj trajid rollout "
        "session sessionid game gameid",
        "step": f"{COUNTERS} {CLOCKS}",
        "terminated": "terminated terminateds termination terminations terminal terminals "
        "isterminal isterminated",
        "truncated": "truncated truncateds truncation truncations timeout timeouts timedout "
        "istruncated timelimittruncated",
        "done": "done dones isdone",
        "propensity": "propensity propensities propensityscore pscore actionprob actionprobs "
        "actionprobability behaviorprob behaviourprob loggingprob",
        "cluster": "episodecluster",
        "adjust_for": "",
    }.items()
}
POLICY_DETAILS = ("note", "value", "count", "visits", "advantage", "usualaction", "naiveaction")
_RESERVED = {"step", *POLICY_DETAILS}.union(*(USUAL[role] for role in USUAL if role != "step"))
SEVERAL = ("state", "action", "next_state", "episode", "step", "cluster", "adjust_for", "ignore")
COSTS = "costs?|loss|losses|penalty|regret|expenses?|dead|deaths?|died|mortality"
# Words that turn a cost into a gain, as in `cost_saved` and `profit_loss`.
GAINS = (
    "neg|negative|minus|no|not|net|less|profit|win|reward|weight|saved|savings?|reduction|avoided"
    "|averted|prevented"
)
BEFORE = "(?:prev|previous|prior|last|old|from)"


@lru_cache(maxsize=1 << 14)
def key(name: str) -> str:
    """Return a name less its case, spacing and punctuation. A prime counts as a p."""
    text = unicodedata.normalize("NFKC", str(name)).casefold()
    return "".join(filter(str.isalnum, re.sub(r"(?<=\w)['’′]\s*$", "p", text)))


@lru_cache(maxsize=1 << 14)
def stem(name: str) -> str:
    """Return `obs` for `obs[2]`, one part of a column of vectors."""
    return re.sub(r"(\[[^]]*\])+$", "", name)


def words(name: str) -> set[str]:
    """Return the words of a name such as `total_cost` or `TotalCost`, in lower case."""
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def calendar_rank(name: str) -> int:
    """Return the place in `CALENDAR` of the part of a time that a name speaks of, or its length."""
    ranks = (rank for rank, part in enumerate(CALENDAR) if words(name) & set(part.split()))
    return next(ranks, len(CALENDAR))


def is_nameless(name: str) -> bool:
    """Is it an index that pandas wrote?"""
    return not name or re.fullmatch(r"Unnamed: \d+|__index_level_\d+__", name) is not None


def sounds_earlier(name: str) -> bool:
    """Is it a name such as `prev_action`?"""
    return re.match(f"{BEFORE}.", key(name)) is not None


def sounds_new(name: str) -> bool:
    """Is it a name such as `NewLevel`, which may or may not hold the next `Level`?"""
    return key(name).startswith("new") and key(name) not in USUAL["next_state"]


def sounds_costly(name: str) -> bool:
    """Is it plainly the name of something to lower, such as `total_cost` or `FDEAD`?"""
    parts = " ".join(words(name))
    is_cost = re.search(rf"\b({COSTS})\b|(cost|dead|death)s?\b", parts)
    return bool(is_cost and not re.search(rf"\b({GAINS})({COSTS})?\b", parts))


def listed(given: Columns) -> list[str]:
    """Return one name or several as a list."""
    if given is None:
        return []
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    return [str(name) for name in (given if is_several else [given])]


def expected_keys(options: Options) -> dict[str, str]:
    """Return the role of each name that a header might hold."""
    keys = {name: role for role, names in USUAL.items() for name in names}
    for role in (*USUAL, "cost"):
        for name in listed(getattr(options, role)):
            keys |= {key(part): key(part) for part in (name, *name.split(",")) if key(part)}
    return keys


def find(source: Source, name: str) -> list[int]:
    """Return the places of the column with this name, or of its parts."""
    header = source.header
    for same in (str.__eq__, lambda one, other: key(one) == key(other) != ""):
        if places := [place for place, column in enumerate(header) if same(column, name)]:
            if len(places) > 1:
                raise source.error(f"{len(places)} columns are called {name!r}; rename all but one")
            return places
        if places := [place for place, column in enumerate(header) if same(stem(column), name)]:
            return places
    return []


def named(source: Source, role: str, given: Columns, taken: Container[int] = ()) -> list[int]:
    """Return the places of the columns that the user named.

    Commas may join several. A pattern with * or ? finds all that fit it and are not `taken`.
    """
    places = []
    for name in filter(None, listed(given)):
        for part in (
            [name] if _is_one_name(source, name) or role not in SEVERAL else name.split(",")
        ):
            if is_pattern(source, part := part.strip()):
                found = [
                    place
                    for place, column in enumerate(source.header)
                    if fnmatchcase(column.casefold(), part.casefold().replace("[", "[[]"))
                    and not (place in taken or is_nameless(column))
                ]
            else:
                found = find(source, part)
            if not found:
                raise source.error(
                    f"{option(role)} names {part!r}, but the columns are {shown(source.header)}"
                )
            places += found
    return list(dict.fromkeys(places))


def _is_one_name(source: Source, name: str) -> bool:
    return not is_pattern(source, name) and bool(find(source, name))


def is_pattern(source: Source, name: str) -> bool:
    """Does a name have a wildcard, and belong to no column as it stands?"""
    return ("*" in name or "?" in name) and name not in source.header


def shown(names: Iterable[str], most: int = 40) -> str:
    """Return names as a message lists them."""
    names = [repr(name[:60]) for name in names if name]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def table_names(state_names: Sequence[str]) -> list[str]:
    """Return names for a state's columns in a table of ours, where none may pass for a role."""
    if len(state_names) == 1 and key(state_names[0]) in USUAL["state"]:
        return ["state"]
    return [f"state_{name}" if key(name) in _RESERVED else name for name in state_names]


def own_name(table_name: str) -> str:
    """Undo `table_names`."""
    name = table_name.removeprefix("state_")
    return name if key(name) in _RESERVED else table_name
