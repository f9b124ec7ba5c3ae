"""Which column plays which role."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from rltab.core.columns import Objective
from rltab.core.errors import InputError
from rltab.io.formats.table import Source
from rltab.io.schema.names import (
    BEFORE,
    CALENDAR,
    CLOCKS,
    USUAL,
    calendar_rank,
    find,
    is_nameless,
    is_pattern,
    key,
    listed,
    named,
    shown,
    sounds_costly,
    sounds_new,
    stem,
    words,
)
from rltab.io.schema.options import Options, option
from rltab.io.schema.propensities import designed_propensity


def missing(source: Source, roles: Sequence[str], remedy: str = "") -> InputError:
    """Return the error for roles that no column plays."""
    return source.error(
        f"no {' or '.join(roles)} column among {shown(source.header) or 'no names'}. "
        f"Name {'them' if roles[1:] else 'it'} with {', '.join(map(option, roles))}{remedy}"
    )


@dataclass
class Roles:
    """The places in the header of each role's columns, and of those with no role."""

    source: Source
    places: dict[str, list[int]] = field(default_factory=dict)
    guessed: set[str] = field(default_factory=set)
    spare: list[int] = field(default_factory=list)
    is_cost: bool = False
    design: float | str | None = None  # a propensity that is no column: a number or "uniform"
    clocks: list[int] = field(default_factory=list)  # steps of rows that need no ordering
    is_raw: bool = False  # whether the state is kept as its columns
    categories: dict[str, bool] = field(default_factory=dict)  # by name, of the raw columns
    notes: list[str] = field(default_factory=list)

    def __contains__(self, role: str) -> bool:
        return bool(self.places.get(role))

    def names(self, role: str) -> list[str]:
        """Return the names of a role's columns."""
        return [self.source.header[place] for place in self.places.get(role, [])]

    def label_names(self, role: str) -> list[str]:
        """A usual name gives way to the role's own, so that results do not hang on spelling."""
        names = self.names(role)
        return [role] if len(names) == 1 and key(names[0]) in USUAL[role] else names

    def spare_named(self, keys: Sequence[str]) -> list[str]:
        """Return the spare columns that have one of these names, in the order of `keys`."""
        stems = dict.fromkeys(stem(self.source.header[place]) for place in self.spare)
        return [name for wanted in keys for name in stems if key(name) == wanted]

    def claim(self, role: str, names: Sequence[str]) -> None:
        """Give a role to spare columns, as a guess."""
        if names:
            self.places[role] = [place for name in names for place in find(self.source, name)]
            self.spare = [place for place in self.spare if place not in self.places[role]]
            self.guessed.add(role)

    @property
    def step_is_tentative(self) -> bool:
        """A column called `time` or `day` may order the rows, or may be something else."""
        return "step" in self.guessed and any(key(n) in CLOCKS.split() for n in self.names("step"))

    @property
    def calendar(self) -> list[int]:
        """The spare columns that may complete a guessed step, or be a better one."""
        names = {place: self.source.header[place] for place in self.spare}
        timely = (
            p
            for p, n in names.items()
            if key(n) in USUAL["step"] or calendar_rank(n) < len(CALENDAR)
        )
        return list(timely) if "step" in self.guessed and "step" in self else []

    def reassign(self, role: str, names: Sequence[str]) -> None:
        """Give a guessed role to other columns, or to none."""
        if list(names) != self.names(role):
            self.spare = sorted(self.spare + self.places.pop(role, []))
            self.claim(role, names)

    @property
    def objective(self) -> Objective:
        """The reward or cost column."""
        return Objective(self.names("reward")[0], self.is_cost)

    def describe(self) -> str:
        """Return the note that says which column plays which role."""
        titles = {"adjust_for": "adjusting for"} | ({"reward": "cost"} if self.is_cost else {})
        parts = [f"{titles.get(r, r)} {shown(self.names(r))}" for r in USUAL if r in self]
        unused = shown(self.source.header[place] for place in self.spare)
        return f"Columns: {'; '.join(parts)}." + (f" Not used: {unused}." if unused else "")


def assign_roles(source: Source, options: Options) -> Roles:
    """Give each role the columns named for it, or else the column with a usual name."""
    roles = Roles(source, is_cost=bool(options.cost), design=_design(source, options))
    roles.places = _named_places(source, options, roles.design is not None)
    taken = set(roles.places.pop("ignore", [])).union(*roles.places.values())
    roles.spare = [
        place
        for place, name in enumerate(source.header)
        if place not in taken and not is_nameless(name)
    ]
    for role in USUAL:
        if role not in roles.places:
            roles.claim(role, _GUESSES.get(role, _usual)(roles, role))
    absent = [role for role in ("action", "reward") if role not in roles]
    if "state" not in roles.places:
        remedy = f". A state may span several columns; for none, say {option('state', '')}"
        raise missing(source, ["state", *absent], remedy)
    if absent:
        raise missing(
            source, absent, f", or one to lower with {option('cost')}" * ("reward" in absent)
        )
    _check_shapes(roles)
    if not (roles.is_cost or options.maximise) and sounds_costly(name := roles.names("reward")[0]):
        raise source.error(
            f"rewards are maximised, but {name!r} sounds like something to lower. If it is, say "
            f"{option('cost', name)} instead; if more is better, add {option('maximise', True)}"
        )
    if options.loose and not options.one_step and "next_state" not in roles:
        raise source.error(f"loose transitions need {option('next_state')}")
    if options.one_step and "episode" in roles and "cluster" not in roles:
        roles.places["cluster"] = roles.places.pop("episode")
        roles.notes.append(
            f"Rows that share {shown(roles.names('cluster'))} are a cluster, not an episode: they "
            "need not be independent."
        )
    if options.one_step or options.loose:
        if options.one_step or roles.step_is_tentative:
            roles.clocks = roles.places.get("step", [])
        for role in ("episode", "step"):
            roles.spare += roles.places.pop(role, [])
    return roles


def _named_places(source: Source, options: Options, has_design: bool) -> dict[str, list[int]]:
    """Return the places of each role that has a setting. Patterns take what names leave."""
    settings = {role: role for role in ("ignore", *USUAL) if getattr(options, role) is not None}
    settings |= {"reward": "cost"} if options.cost else {}
    given = {role: listed(getattr(options, setting)) for role, setting in settings.items()}
    given |= {"propensity": []} if has_design else {}
    places: dict[str, list[int]] = {}
    for role in sorted(given, key=lambda role: any(is_pattern(source, n) for n in given[role])):
        usual = {name for other in USUAL if other not in (role, *given) for name in USUAL[other]}
        taken = {
            p for p, name in enumerate(source.header) if key(name) in usual and role != "ignore"
        }
        if role == "state":
            taken |= {p for p, name in enumerate(source.header) if "next" in words(name)}
        places[role] = named(source, settings[role], given[role], taken.union(*places.values()))
    return places


def _design(source: Source, options: Options) -> float | str | None:
    design = designed_propensity(options)
    if design is None or (
        isinstance(options.propensity, str) and options.propensity in source.header
    ):
        return None
    if design == "uniform" and find(source, "uniform"):
        return None
    if isinstance(design, float) and not 0 < design <= 1:
        raise InputError(
            f"{option('propensity')} takes a column, 'uniform' or a chance in (0, 1], "
            f"got {design:g}"
        )
    return design


def _usual(roles: Roles, role: str) -> list[str]:
    found = roles.spare_named(USUAL[role])
    if len(found) > 1 and key(found[0]) != key(role):
        raise roles.source.error(
            f"the {role} could be any of {shown(found)}; choose with {option(role)}"
        )
    return found[:1]


def _partner(roles: Roles, name: str) -> list[str]:
    """Return the column that holds the next value of column `name`, if there is one."""
    own = key(name)
    wanted = (f"next{own}", f"{own}next", f"new{own}")
    whole = [roles.source.header[place] for place in roles.spare]
    return (roles.spare_named(wanted) or [name for name in whole if key(name) in wanted])[:1]


def _state(roles: Roles, role: str) -> list[str]:
    names = dict.fromkeys(stem(roles.source.header[place]) for place in roles.spare)
    keys = set(map(key, names))
    paired = [name for name in names if {f"next{key(name)}", f"{key(name)}next"} & keys]
    found = _usual(roles, role) or [name for name in paired if key(name) not in USUAL["action"]]
    earlier = [name for name in names if re.fullmatch(f"{BEFORE}(state|obs)", key(name))]
    if found and earlier and not paired and not roles.spare_named(USUAL["next_state"]):
        raise roles.source.error(
            f"was the action taken in {earlier[0]!r} or in {found[0]!r}? Name that column with "
            f"{option('state')}, and any that holds the state arrived in with "
            f"{option('next_state')}"
        )
    return found


def _next_state(roles: Roles, role: str) -> list[str]:
    names = roles.names("state")
    partners = [partner for name in names for partner in _partner(roles, name)]
    # `NewLevel` may be anything, so it counts only if each of the state's columns has a partner.
    if len(partners) >= len(set(map(stem, names))) > 0 or not all(map(sounds_new, partners)):
        return partners
    belongs_to_another = roles.spare_named(["state", "obs", "s"])
    return _usual(roles, role) if len(set(map(stem, names))) == 1 and not belongs_to_another else []


def _action(roles: Roles, role: str) -> list[str]:
    lagged = ["prevaction", "previousaction", "prioraction", "lastaction"]
    return _usual(roles, role) or roles.spare_named(lagged)[:1]


def _step(roles: Roles, role: str) -> list[str]:
    found = roles.spare_named(USUAL[role])
    return found[:2] if [key(name) for name in found[:2]] == ["date", "time"] else found[:1]


def _propensity(roles: Roles, role: str) -> list[str]:
    found, vague = _usual(roles, role), roles.spare_named(["prob", "probability"])
    if vague and not found:
        raise roles.source.error(
            f"if {vague[0]!r} is the chance with which the logged action was taken, say "
            f"{option(role, vague[0])}; if not, {option('ignore', vague[0])}"
        )
    return found


_GUESSES = {
    "propensity": _propensity,
    "state": _state,
    "next_state": _next_state,
    "action": _action,
    "step": _step,
}


def _check_shapes(roles: Roles) -> None:
    state, arrival = roles.names("state"), roles.names("next_state")
    if arrival and len(arrival) != len(state):
        raise roles.source.error(
            f"the state is in {shown(state) or 'no column'} but the next state in "
            f"{shown(arrival)}; give {option('next_state')} one column for each of the state's, "
            f"or {option('next_state', '')} to use the next row"
        )
    for role in ("action", "reward", "next_state", "state"):
        if both := set(roles.names("adjust_for")) & set(roles.names(role)):
            raise roles.source.error(
                f"{min(both)!r} is the {role.replace('_', ' ')}; {option('adjust_for')} takes "
                "other columns, which were known before the decision"
            )
    for role in ("reward", "terminated", "truncated", "done", "propensity"):
        if len(roles.names(role)) > 1:
            raise roles.source.error(
                f"the {role} needs one value a row, not {shown(roles.names(role))}; "
                f"choose with {option(role)}"
            )
