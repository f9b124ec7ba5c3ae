"""What a learner learned, in a stored folder, as docs/stored-formats.md lays out."""

from pathlib import Path
from typing import Any

import numpy as np

from rltab.core import checks
from rltab.core.arrays import frozen
from rltab.core.policy import Policy
from rltab.io.policy_table import write_policy
from rltab.io.store.folder import POLICY_TABLE, Reader, writing
from rltab.io.store.kinds import get_log, get_policy, put_log, put_policy
from rltab.io.store.publish import PathLike
from rltab.io.store.typed import typed
from rltab.online.catalogue import LEARNERS
from rltab.online.fourier import Fourier
from rltab.online.learner import Learner
from rltab.online.policies import LinearPolicy
from rltab.online.result import Learned


def save_learned(result: Learned, folder: PathLike, overwrite: bool) -> Path:
    policy, learner = result.policy, result.learner
    with writing(folder, "learned", overwrite=overwrite) as writer:
        tables = {name: list(table.shape) for name, table in result.tables.items()}
        meta: dict[str, Any] = {"learner": str(learner), "final": result.final, "tables": tables}
        for name, kind in LEARNERS.items():
            if isinstance(learner, Learner) and type(learner) is kind:
                meta |= {"name": name, "settings": vars(learner) | {"basis": vars(learner.basis)}}
        for column in ("returns", "lengths", "start_risk"):
            writer.array(f"learned.{column}", getattr(result, column))
        for number, table in enumerate(result.tables.values()):
            writer.array(f"learned.table{number}", table.astype(float))
        if isinstance(policy, Policy):
            put_policy(writer, policy)
            write_policy(policy, writer.path / POLICY_TABLE)
        else:
            for column in ("weights", "low", "high"):
                writer.array(f"linear.{column}", getattr(policy, column))
            rule = {"softmax": policy.softmax, "logit_limit": policy.logit_limit}
            writer.meta["linear"] = {"basis": vars(policy.basis), **rule}
        if result.log is not None:
            put_log(writer, result.log)
        writer.meta["learned"] = meta
    return Path(folder)


def get_learned(reader: Reader) -> Learned:
    with reader.checking():
        meta = reader.meta["learned"]
        learner: Any = typed("learner", str, meta["learner"])
        if "name" in meta:
            basis = typed("basis", Fourier, meta["settings"]["basis"])
            learner = LEARNERS[meta["name"]](**meta["settings"] | {"basis": basis})
        returns = reader.array("learned.returns", float, (None,))
        episodes = checks.whole_number("the number of episodes", len(returns), least=1)
        risk = reader.optional("learned.start_risk", float, (episodes, 2))
        return Learned(
            learner=learner,
            policy=_get_linear(reader) if "linear" in reader.meta else get_policy(reader),
            returns=frozen(checks.finite_floats("returns", returns, returns.shape)),
            lengths=frozen(reader.array("learned.lengths", np.int64, returns.shape)),
            final=typed("final", float, meta["final"]),
            tables={
                name: frozen(reader.array(f"learned.table{number}", float, tuple(shape)))
                for number, (name, shape) in enumerate(meta["tables"].items())
            },
            start_risk=None if risk is None else frozen(risk),
            log=get_log(reader) if reader.has("log.state") else None,
        )


def _get_linear(reader: Reader) -> LinearPolicy:
    meta, low = reader.meta["linear"], reader.array("linear.low", float, (None,))
    return LinearPolicy(
        weights=reader.array("linear.weights", float, (None, None)),
        basis=typed("basis", Fourier, meta["basis"]),
        low=frozen(low),
        high=frozen(reader.array("linear.high", float, low.shape)),
        softmax=typed("softmax", bool, meta["softmax"]),
        logit_limit=typed("logit_limit", float, meta["logit_limit"]),
    )
