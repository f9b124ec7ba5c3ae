"""A fit in a stored folder, and a solution whose cb was cross-validated."""

from pathlib import Path
from typing import get_type_hints

import numpy as np

from rltab.core import checks
from rltab.core.hooks import delegate
from rltab.io.policy_table import write_policy
from rltab.io.store.folder import POLICY_TABLE, Reader, writing
from rltab.io.store.kinds import get_policy, get_solution, put_policy
from rltab.io.store.publish import PathLike
from rltab.io.store.typed import typed
from rltab.offline.learners.score_curve import ScoreCurve, TunedSolution
from rltab.offline.result import ESTIMATES, Fit, StateTable
from rltab.offline.verdict import BETTER, CANNOT_TELL, WORSE

_COLUMNS = {"visits": np.int64, "counts": np.int64, "usual": np.int32, "advantage": np.float64}
_SETTINGS = (
    *("verdict", "reason", "method", "cb", "naive_value", "pessimistic_value", "curve", "notes"),
    *("n_transitions", "n_episodes", "n_pairs", "seed", *ESTIMATES),
)


def save_fit(fit: Fit, folder: PathLike, *, overwrite: bool = False) -> Path:
    with writing(folder, "fit", overwrite=overwrite) as writer:
        put_policy(writer, fit.policy)
        put_policy(writer, fit.naive_policy, "naive_policy")
        for name in _COLUMNS:
            writer.array(f"states.{name}", getattr(fit.states, name))
        writer.meta["fit"] = fit.to_dict()
        write_policy(fit.policy, writer.path / POLICY_TABLE, extra=fit.details())
        (writer.path / "summary.txt").write_text(f"{fit!r}\n", "utf-8")
        (writer.path / "report.html").write_bytes(delegate("page", fit))
    return Path(folder)


def load_fit(reader: Reader) -> Fit:
    meta, policy = reader.meta["fit"], get_policy(reader)
    naive, shape = get_policy(reader, "naive_policy"), (policy.n_states,)
    if (naive.n_states, naive.n_actions) != (policy.n_states, policy.n_actions):
        raise ValueError("its two policies differ in shape")
    states = {name: reader.array(f"states.{name}", kind, shape) for name, kind in _COLUMNS.items()}
    checks.codes("states.usual", states["usual"], policy.n_states, policy.n_actions)
    kinds = get_type_hints(Fit)
    rest = {name: typed(name, kinds[name], meta[name]) for name in _SETTINGS}
    checks.check_choice("verdict", rest["verdict"], (BETTER, WORSE, CANNOT_TELL))
    return Fit(policy=policy, naive_policy=naive, states=StateTable(**states), **rest)


def load_tuned(reader: Reader) -> TunedSolution:
    curve = typed("curve", ScoreCurve, reader.meta["solution"]["curve"])
    return TunedSolution.of(get_solution(reader), curve)
