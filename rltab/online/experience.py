"""What a learner went through, as a log."""

from typing import Any

import numpy as np

from rltab.core.arrays import Floats
from rltab.core.log import Log
from rltab.envs.instances import DiscreteStates
from rltab.online.running import Run
from rltab.online.world import ACTION, CHANCE, ENDED, LENGTH, REWARD, STATES

USUAL_BINS = 8


def log_of(running: Run, curve: Floats, bins: Any) -> Log:
    """Return the recorded steps. Each propensity is the chance at the time of choosing."""
    steps, lengths = np.concatenate(running.records), curve[:, LENGTH].astype(np.int64)
    running.records.clear()
    before, after = np.split(steps[:, STATES:].T, 2)
    columns: dict[str, Any] = {
        "action": steps[:, ACTION].astype(np.int32),
        "reward": steps[:, REWARD].copy(),
        "terminated": steps[:, ENDED] != 0,
    }
    if not np.isnan(steps[:, CHANCE]).any():
        columns["propensity"] = steps[:, CHANCE].clip(max=1)
    if isinstance(running.instance, DiscreteStates):
        model = running.instance.model
        return Log(
            state=before[0].astype(np.int32),
            next_state=after[0].astype(np.int32),
            offsets=np.concatenate([[0], lengths.cumsum()]),
            state_labels=model.state_labels,
            action_labels=model.action_labels,
            **columns,
        )
    from rltab.io.read import read_log

    names = [f"x{axis}" for axis in range(len(before))]
    next_names = [f"next_{name}" for name in names]
    columns |= dict(zip([*names, *next_names], [*before, *after], strict=True))
    columns["episode"] = np.repeat(np.arange(len(lengths)), lengths)
    bins = USUAL_BINS if bins is None else bins
    return read_log(columns, state=names, next_state=next_names, bins=bins, ends="truncated")
