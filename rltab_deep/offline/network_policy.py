"""A policy that asks a network about any row of raw columns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from rltab.core.arrays import Floats, Mask
from rltab.core.columns import RawColumn
from rltab.core.errors import InputError
from rltab.core.features import as_column, state_features
from rltab.core.labels import Labels
from rltab.core.log import Log
from rltab.core.policy import Policy
from rltab.core.result import counted, table
from rltab.core.rules import RULE, Condition, rule_text
from rltab.io.formats.sources import open_source
from rltab.io.formats.table import load_columns
from rltab.io.placing import raw_values
from rltab.io.schema.names import expected_keys, named
from rltab.io.schema.options import Options
from rltab_deep.devices import repeatable
from rltab_deep.networks import Networks
from rltab_deep.offline.encoding import Encoding, Measurement

if TYPE_CHECKING:
    import pandas as pd

NEW_NOTE = "unlike any logged row"
CHOICE = "network_choice"


@dataclass(frozen=True, eq=False, repr=False)
class NetworkPolicy:
    """The action of the highest value, in any row of the state's `columns`.

    A row is a list in the order of the columns, or a mapping by their names. It may have gaps, new
    categories or numbers beyond those of the log. There the network only guesses, and says so.
    """

    network: Networks
    encoding: Encoding
    action_labels: Labels

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.encoding.columns)

    def __call__(self, row: Any) -> Any:
        """Return the label of the action for a row."""
        return self.decide(row)[0]

    def decide(self, row: Any) -> tuple[Any, str]:
        """Return the action, and a note that is empty unless the row is unlike any logged."""
        Q, is_new = self.action_values(self._as_columns(row))
        return self.action_labels[int(Q.argmax())], NEW_NOTE if is_new[0] else ""

    def Q(self, row: Any) -> Floats:
        """Return the network's value of each action in a row."""
        return self.action_values(self._as_columns(row))[0][0]

    def action_values(self, columns: Mapping[str, RawColumn]) -> tuple[Floats, Mask]:
        """Return the values of many rows, (N, A), and mark the rows unlike any logged."""
        inputs, is_new = self.encoding.inputs(columns)
        with repeatable():
            return self.network(torch.from_numpy(inputs)[None])[0].double().numpy(), is_new

    def as_rules(self, log: Log) -> tuple[Log, Policy]:
        """Return the log with a column of the network's choices, and the rules that obey it.

        So `rltab.evaluate` judges a network exactly as it does a tree. The column is a function of
        the state, and so tells the estimator's models nothing new.
        """
        marked = self._with_choices(log)
        if log.unfinished is not None:
            marked = replace(marked, unfinished=self._with_choices(log.unfinished))
        parts = (each.columns[CHOICE].values for each in (marked, marked.unfinished or marked))
        taken = np.union1d(*parts)
        rules = [rule_text((Condition.equal(CHOICE, code),)) for code in taken.tolist()]
        return marked, Policy(
            actions=taken.astype(np.int32),
            state_labels=Labels({RULE: np.array(rules, object)}),
            action_labels=self.action_labels,
        )

    def _with_choices(self, log: Log) -> Log:
        state = {name: each._replace(role="state") for name, each in state_features(log).items()}
        choices = self.action_values(state)[0].argmax(axis=1).astype(np.float64)
        return replace(log, columns={**log.columns, **state, CHOICE: RawColumn(choices, "state")})

    def apply(
        self,
        states: Any,
        *,
        decimal: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> pd.DataFrame:
        """Return the state and action of each row of a table or file, read as `read_log` would."""
        options = Options(state=self.columns, decimal=decimal)
        source = open_source(states, expected_keys(options), encoding, sheet)
        places = named(source, "state", self.columns)
        loaded, _ = load_columns(source, places)
        if not len(loaded[places[0]]):
            raise source.error("there are no rows to apply the policy to")
        columns = {
            name: raw_values(loaded[place], isinstance(kind, Measurement), options)
            for (name, kind), place in zip(self.encoding.columns.items(), places, strict=True)
        }
        Q, is_new = self.action_values(columns)
        frame = table(
            {name: each.cells() for name, each in columns.items()},
            self.action_labels.columns(Q.argmax(axis=1)),
            {"note": np.where(is_new, NEW_NOTE, "")} if is_new.any() else {},
        )
        return frame.set_axis(states.index) if hasattr(states, "iloc") else frame

    def _as_columns(self, row: Any) -> dict[str, RawColumn]:
        if not hasattr(row, "keys"):
            values = np.array(row, object).ravel().tolist()
            if len(values) != len(self.columns):
                raise InputError(f"give the policy a value for each of {list(self.columns)}")
            row = dict(zip(self.columns, values, strict=True))
        return {name: as_column(np.fromiter([cell], object)) for name, cell in dict(row).items()}

    def __repr__(self) -> str:
        columns, actions = len(self.columns), len(self.action_labels)
        return f"NetworkPolicy({counted(columns, 'column')}, {counted(actions, 'action')})"
