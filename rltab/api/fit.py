"""The public `fit`, which also reads its log."""

from dataclasses import replace
from typing import Any

import numpy as np

from rltab.api.partitioned import opened_log
from rltab.core import checks
from rltab.core.log import ROW_FIELDS, Log
from rltab.core.partitioned import PartitionedLog
from rltab.offline.fitting import fit_log
from rltab.offline.result import Fit
from rltab.ope.estimand import Estimand, Range


def fit(
    log: Any,
    *,
    gamma: float = 0.99,
    horizon: int | None = None,
    delta: float = 0.05,
    reward_range: Range | None = None,
    value_range: Range | None = None,
    seed: int = 0,
    partitioned: bool | None = None,
    scheduler: Any = None,
    **reading: Any,
) -> Fit:
    """Find a policy from a log, and say how much better it is than what was logged.

    `log` is a `Log`, or anything that `read_log` takes, with its keywords. The policy comes from
    the whole log. Its value, gain and verdict come from repeating the whole procedure on each
    half, and judging each half's policy on the other. Give `reward_range` if rewards can occur
    that the log does not show. The same `seed` gives the same fit.

    A Dask DataFrame, or Parquet of over 30 million rows, is `partitioned`: it is counted piece by
    piece, on the Dask `scheduler` if one is given, and is never held whole.
    """
    seed = checks.whole_number("seed", seed)
    gamma = checks.check_gamma(gamma)  # before a long read
    settings: dict[str, Any] = {
        "gamma": gamma,
        "horizon": checks.check_horizon(horizon),
        "delta": checks.check_delta(delta),
        "reward_range": reward_range,
        "value_range": value_range,
    }
    with opened_log(log, reading, partitioned, scheduler) as found:
        whole = found if isinstance(found, Log) else _joined(found)
    return fit_log(whole, Estimand.about(whole, **settings), seed)


def _joined(log: PartitionedLog) -> Log:
    pieces = list(log.map(replace))
    rows: dict[str, Any] = {
        name: np.concatenate([getattr(piece, name) for piece in pieces])
        for name in ROW_FIELDS
        if getattr(pieces[0], name) is not None
    }
    offsets = np.cumsum(np.concatenate([[0], *(piece.lengths for piece in pieces)]))
    return replace(
        pieces[0], **rows, offsets=offsets, columns={}, clusters=None, unfinished=None,
        episode_numbers=None, notes=log.notes,
    )  # fmt: skip
