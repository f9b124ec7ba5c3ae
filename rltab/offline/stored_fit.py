"""A fit in a stored folder."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from rltab.core import checks
from rltab.io.policy_table import write_policy
from rltab.io.publish import PathLike
from rltab.io.storage import POLICY_TABLE, Reader, writing
from rltab.io.stored import get_policy, put_policy
from rltab.offline.result import ESTIMATES, Fit, StateTable
from rltab.offline.selection import ScoreCurve
from rltab.ope.estimate import Estimate

_COLUMNS = {"visits": np.int64, "counts": np.int64, "usual": np.int32, "advantage": np.float64}
_PLAIN = {
    str: ("verdict", "reason", "method"),
    float: ("cb", "naive_value", "pessimistic_value"),
    int: ("n_transitions", "n_episodes", "n_pairs", "seed"),
}


def save_fit(fit: Fit, folder: PathLike, *, overwrite: bool = False) -> Path:
    from rltab.report.page import report_page

    with writing(folder, "fit", overwrite=overwrite) as writer:
        put_policy(writer, fit.policy)
        put_policy(writer, fit.naive_policy, "naive_policy")
        for name in _COLUMNS:
            writer.array(f"states.{name}", getattr(fit.states, name))
        writer.meta["fit"] = fit.to_dict()
        write_policy(fit.policy, writer.path / POLICY_TABLE, extra=fit.details())
        (writer.path / "summary.txt").write_text(f"{fit!r}\n", "utf-8")
        (writer.path / "report.html").write_bytes(report_page(fit))
    return Path(folder)


def load_fit(reader: Reader) -> Fit:
    meta, policy = reader.meta["fit"], get_policy(reader)
    naive, shape = get_policy(reader, "naive_policy"), (policy.n_states,)
    if (naive.n_states, naive.n_actions) != (policy.n_states, policy.n_actions):
        raise ValueError("its two policies differ in shape")
    states = {name: reader.array(f"states.{name}", kind, shape) for name, kind in _COLUMNS.items()}
    checks.codes("states.usual", states["usual"], policy.n_states, policy.n_actions)
    rest: dict[str, Any] = {name: kind(meta[name]) for kind in _PLAIN for name in _PLAIN[kind]}
    rest |= {name: meta[name] and _rebuilt(Estimate, meta[name]) for name in ESTIMATES}
    return Fit(
        policy=policy,
        naive_policy=naive,
        states=StateTable(**states),
        curve=_rebuilt(ScoreCurve, meta["curve"]),
        notes=tuple(map(str, meta["notes"])),
        **rest,
    )


def _rebuilt(cls: Any, stored: dict[str, Any]) -> Any:
    values = {field.name: stored[field.name] for field in fields(cls)}
    return cls(**{k: tuple(v) if isinstance(v, list) else v for k, v in values.items()})
