"""A log, with what a network sees of each state and which actions it may take there."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from rltab.core import checks
from rltab.core.arrays import Floats, Mask
from rltab.core.counting import estimate_model
from rltab.core.errors import InputError
from rltab.core.estimated import EstimatedMDP
from rltab.core.log import Log
from rltab.core.mdp import MDP
from rltab.core.relabelling import relabelled
from rltab.envs.tabular.behaviour import model_of
from rltab_deep.offline.encoding import Encoding
from rltab_deep.offline.features import features_of
from rltab_deep.offline.rows import has_measurements, rows_as_states


@dataclass(frozen=True, eq=False)
class Problem:
    """None stands for one-hot states, and for every action everywhere.

    With an `encoding`, the log's states are rows of raw columns.
    """

    log: Log
    features: Floats | None = None
    available: Mask | None = None
    encoding: Encoding | None = None

    @classmethod
    def of(cls, log: Log, features: Any = None, available: Any = None, env: Any = None) -> Self:
        """Check the inputs. An environment or a feature table may bring states of its own."""
        if features is None and (
            log.raw_state or (env is available is None and has_measurements(log))
        ):
            features = "raw"
        word = features if isinstance(features, str) else None
        if word == "raw" or (log.raw_state and word == "columns"):
            return cls._of_rows(log, available, env)
        log.check_countable()
        truth = None if env is None else model_of(env)
        if truth is not None:
            log = relabelled(log, truth.state_labels, truth.action_labels)
        states, table = features_of(features, log.state_labels, env)
        if truth is not None and len(states) > truth.n_states:
            raise InputError(
                f"the features have state {states[truth.n_states]!r}, but env does not"
            )
        log = relabelled(log, states, log.action_labels)
        return cls(log, table, _mask(log, available, truth))

    @classmethod
    def _of_rows(cls, log: Log, available: Any, env: Any) -> Self:
        if env is not None or not (available is None or str(available) == "all"):
            raise InputError(
                "env and available go by states that repeat, and the network sees raw columns; "
                "leave them out, or bin the state and give features='columns'"
            )
        rows, inputs, encoding = rows_as_states(log)
        return cls(rows, inputs, None, encoding)

    @cached_property
    def model(self) -> EstimatedMDP:
        return estimate_model(self.log)

    def sizes(self, hidden_sizes: Sequence[int]) -> tuple[int, ...]:
        inputs = self.log.n_states if self.features is None else self.features.shape[1]
        return inputs, *hidden_sizes, self.log.n_actions


def _mask(log: Log, available: Any, truth: MDP | None) -> Mask | None:
    mask = np.ones((log.n_states, log.n_actions), bool) if truth is None else truth.available
    if isinstance(available, str):
        if checks.check_choice("available", available, ("all", "logged")) == "logged":
            seen = estimate_model(log).counts > 0
            mask = mask & (seen | ~seen.any(axis=1, keepdims=True))
    elif available is not None:
        mask = mask & checks.flags("available", available, mask.shape)
    if mask.all():
        return None
    if (wrong := ~mask[log.state, log.action]).any():
        row = int(wrong.argmax())
        raise InputError(
            f"the log takes action {log.action_labels[int(log.action[row])]!r} in state "
            f"{log.state_labels[int(log.state[row])]!r}, where it is not available; allow it"
        )
    return mask
