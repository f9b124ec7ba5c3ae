"""How often a policy takes the held-out action, and what that figure can and cannot mean."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rltab.core.arrays import Counts, Floats
from rltab.core.counting import estimate_model
from rltab.core.labels import Labels
from rltab.core.limits import check_dense
from rltab.core.log import Log
from rltab.core.policy import as_policy
from rltab.core.relabelling import extended, relabelled
from rltab.core.result import Tabular, counted, table

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Agreement(Tabular):
    """`confusion[logged, chosen]` counts rows. Agreement measures imitation, not return."""

    confusion: Counts
    actions: Labels

    @property
    def share(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def support(self) -> Counts:
        return self.confusion.sum(axis=1)

    @property
    def recall(self) -> Floats:
        """For each logged action, the share of its rows on which the policy takes it."""
        return self.confusion.diagonal() / np.where(self.support, self.support, np.nan)

    def to_dict(self) -> dict[str, Any]:
        parts = {name: getattr(self, name).tolist() for name in ("confusion", "recall", "support")}
        return {"agreement": self.share, **parts}

    def to_frame(self) -> pd.DataFrame:
        return table(self.actions.columns(), {"recall": self.recall, "support": self.support})

    def __repr__(self) -> str:
        return f"Agreement({self.share:.2%} of {counted(self.confusion.sum(), 'row')})"


def agreement(log: Log, policy: Any) -> Agreement:
    """Compare each logged action with the likeliest one of a policy, or of a result's policy."""
    n = log.n_actions
    check_dense(n * n, "a confusion matrix", "merge actions")
    chosen = as_policy(policy, log).actions[log.state]
    cells = np.bincount(log.action.astype(np.int64) * n + chosen, minlength=n * n)
    return Agreement(cells.reshape(n, n), log.action_labels)


def audit(train: Log, held: Log) -> dict[str, Any]:
    """Describe a training log, the rows held out from it, and three references for agreement.

    The references are the commonest training action, the commonest in each state, and the
    commonest held-out action in each state, which no policy can beat.
    """
    states = extended(train.state_labels, held.state_labels)
    actions = extended(train.action_labels, held.action_labels)
    train, held = (relabelled(log, states, actions) for log in (train, held))
    trained, tested = estimate_model(train), estimate_model(held)
    counts, usual = tested.counts, trained.behaviour_policy.argmax(axis=1)
    first, second = np.split(_row_ids(train, held), [len(train)])
    return {
        "states": len(states),
        "actions": list(actions),
        "train": _described(train, trained.counts, first),
        "evaluation": _described(held, counts, second),
        "evaluation_rows_in_training": float(np.isin(second, first).mean()),
        "evaluation_rows_in_unseen_states": float((trained.state_counts[held.state] == 0).mean()),
        "references": {
            "training_majority": float((held.action == trained.counts.sum(0).argmax()).mean()),
            "training_mode_per_state": float((held.action == usual[held.state]).mean()),
            "evaluation_mode_per_state": float(counts.max(axis=1).sum() / len(held)),
        },
    }


def _row_ids(*logs: Log) -> Counts:
    """Number the rows, so that equal rows get equal numbers."""
    ids = np.zeros(sum(map(len, logs)), np.int64)
    for name in ("state", "action", "reward", "next_state", "terminated"):
        column = np.concatenate([getattr(log, name) for log in logs])
        values, codes = np.unique(column, return_inverse=True)
        ids = np.unique(ids * len(values) + codes, return_inverse=True)[1]
    return ids


def _described(log: Log, counts: Counts, ids: Counts) -> dict[str, Any]:
    choices = np.count_nonzero(counts, axis=1)
    return {
        "rows": len(log),
        "states_acted_in": int(np.count_nonzero(choices)),
        "state_coverage": float((choices > 0).mean()),
        "pair_coverage": float((counts > 0).mean()),
        "action_counts": counts.sum(axis=0).tolist(),
        "terminal_share": float(log.terminated.mean()),
        "reward": {name: float(getattr(np, name)(log.reward)) for name in _STATISTICS},
        "duplicate_rows": len(log) - len(np.unique(ids)),
        "states_with_conflicting_actions": int(np.count_nonzero(choices > 1)),
    }


_STATISTICS = "min", "mean", "std", "max"
