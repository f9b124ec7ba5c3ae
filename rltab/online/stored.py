"""How what a learner learned is stored, as docs/reference/stored-formats.md lays out."""

from collections.abc import Mapping
from typing import Any

from rltab.core.arrays import Floats
from rltab.core.policy import Policy
from rltab.io.store.folder import Writer
from rltab.io.store.kinds import LOG, POLICY, write_policy_table
from rltab.io.store.layout import Codec, Kind, Layout, Part, array, nested, require
from rltab.io.store.rules import finite
from rltab.io.store.typed import plain, typed
from rltab.online.catalogue import LEARNERS
from rltab.online.fourier import Fourier
from rltab.online.learner import Learner
from rltab.online.policies import LinearPolicy
from rltab.online.result import Learned


def _write_learner(part: Part, name: str, learner: Learner | str) -> None:
    """A built-in learner is kept by name and settings, and any other only in words."""
    part.settings[name] = str(learner)
    for known, cls in LEARNERS.items():
        if type(learner) is cls:
            part.settings.update(name=known, settings=plain(vars(learner)))


def _read_learner(part: Part, name: str, _: Any) -> Learner | str:
    if "name" not in part.settings:
        return typed(name, str, part.settings[name])
    settings = part.settings["settings"]
    basis = typed("basis", Fourier, settings["basis"])
    return LEARNERS[part.settings["name"]](**settings | {"basis": basis})


def _write_tables(part: Part, name: str, tables: Mapping[str, Floats]) -> None:
    part.settings[name] = {key: table.shape for key, table in tables.items()}
    for number, table in enumerate(tables.values()):
        part.folder.array(part.file(f"table{number}"), table.astype(float))


def _read_tables(part: Part, name: str, _: Any) -> dict[str, Floats]:
    shapes = typed(name, dict[str, list[int]], part.settings[name])
    return {
        key: part.array(f"table{number}", float, " ".join(map(str, shape)))
        for number, (key, shape) in enumerate(shapes.items())
    }


def _write_table(result: Learned, writer: Writer) -> None:
    if isinstance(result.policy, Policy):
        write_policy_table(result.policy, writer)


_TABULAR = nested(POLICY.layout, "policy")
_LINEAR = nested(
    Layout(LinearPolicy, {"weights": array("A F"), "low": array("D"), "high": array("D")}), "linear"
)
_LEARNED = {
    "learner": Codec(_write_learner, _read_learner),
    "policy": Codec(
        lambda part, name, p: (_TABULAR if isinstance(p, Policy) else _LINEAR).write(part, name, p),
        lambda part, *how: (_LINEAR if "linear" in part.folder.meta else _TABULAR).read(part, *how),
    ),
    "returns": array("E", finite),
    "lengths": array("E"),
    "start_risk": array("E 2"),
    "tables": Codec(_write_tables, _read_tables),
    "log": nested(LOG.layout, "log", shares=""),
}
LEARNED = Kind(
    "learned",
    Layout(Learned, _LEARNED, lambda found: require(len(found.returns), "it has no episode")),
    _write_table,
)
