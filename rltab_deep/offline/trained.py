"""What offline training returns, and its checkpoint."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch

from rltab.core import checks
from rltab.core.arrays import Codes, Floats, Mask, frozen
from rltab.core.labels import Labels
from rltab.core.policy import Policy
from rltab.core.result import Tabular, counted, table
from rltab.experiments.runner.config import as_tables, configured
from rltab.io.store.folder import labels_from_json, labels_to_json, writing
from rltab.io.store.publish import PathLike
from rltab_deep.checkpoints import restore, write_checkpoint
from rltab_deep.devices import repeatable
from rltab_deep.names import ALGORITHMS
from rltab_deep.networks import Networks, check_size, parameter_count
from rltab_deep.offline.encoding import Encoding
from rltab_deep.offline.network_policy import NetworkPolicy
from rltab_deep.settings import Config

if TYPE_CHECKING:
    import pandas as pd

_ARRAYS = ("features", "available", "logged", "usual", "terminal")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrainedNetwork(Tabular):
    """What every offline run gives. A subclass has the greedy `policy`.

    A network's values are its own opinion, not estimates: `rltab.evaluate` gives one, on other
    data.
    """

    algorithm: str
    config: Config
    network: Networks
    losses: tuple[float, ...]  # each epoch's mean
    action_labels: Labels

    def save(self, folder: PathLike, *, overwrite: bool = False) -> Path:
        """Write the checkpoint, and any policy.csv. `rltab_deep.load` reads the folder back."""
        with writing(folder, "deep learner", overwrite=overwrite) as writer:
            self.write_into(writer.path, "policy.csv")
        return Path(folder)

    def write_into(self, staged: Path, table_name: str) -> None:
        """Write the checkpoint and the configuration, and a policy that is a table by that name."""
        raise NotImplementedError

    def _write(self, staged: Path, facts: dict[str, Any], tensors: dict[str, torch.Tensor]) -> None:
        config = as_tables(self.config)
        shared = {
            "kind": "offline", "algorithm": self.algorithm, "config": config,
            "losses": self.losses, "actions": labels_to_json(self.action_labels),
        }  # fmt: skip
        path = staged / "checkpoints" / f"{self.algorithm}.pt"
        write_checkpoint(path, shared | facts, tensors | _layers(self.network))
        (staged / "config.json").write_text(json.dumps(config, indent=1) + "\n", "utf-8")

    def _described(self, size: str, remark: str = "") -> str:
        return (
            f"{type(self).__name__}({self.algorithm}, {size}, "
            f"{counted(len(self.losses), 'epoch')}, last loss {self.losses[-1]:.4g}{remark})"
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrainedOnColumns(TrainedNetwork):
    """A network over raw columns, whose `policy` acts on any row."""

    encoding: Encoding

    @cached_property
    def policy(self) -> NetworkPolicy:
        return NetworkPolicy(self.network, self.encoding, self.action_labels)

    def to_frame(self) -> pd.DataFrame:
        """Return each epoch's mean loss."""
        return table({"epoch": np.arange(len(self.losses)), "loss": self.losses})

    def write_into(self, staged: Path, table_name: str) -> None:
        self._write(staged, {"kind": "columns", "columns": self.encoding.to_json()}, {})

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        encoding = Encoding.from_json(stored["columns"])
        return cls(**_shared_fields(stored, encoding.width), encoding=encoding)

    def __repr__(self) -> str:
        return self._described(counted(len(self.encoding.columns), "column"))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Trained(TrainedNetwork):
    """A network over discrete states, its action values `Q` and their greedy `policy`."""

    state_labels: Labels
    features: Floats | None
    available: Mask | None
    logged: Mask  # the pairs that the log holds
    usual: Codes  # the commonest available action, by state
    terminal: Mask

    @cached_property
    def Q(self) -> Floats:
        """The action values, (S, A), with -inf where an action is not available."""
        inputs = torch.arange(len(self.state_labels))
        if self.features is not None:
            inputs = torch.tensor(self.features, dtype=self.network.flat.dtype)
        with repeatable():
            Q = self.network(inputs[None])[0].double().numpy()
        return frozen(Q if self.available is None else np.where(self.available, Q, -np.inf))

    @cached_property
    def V(self) -> Floats:
        best = self.Q.max(axis=1)
        return frozen(np.where(self.terminal | np.isneginf(best), 0, best))

    @cached_property
    def policy(self) -> Policy:
        """With one-hot states, nothing was learned where there is no data: it falls back."""
        blind = ~self.logged.any(axis=1) & ~self.terminal & (self.features is None)
        return Policy(
            actions=np.where(blind, self.usual, self.Q.argmax(axis=1)).astype(np.int32),
            state_labels=self.state_labels, action_labels=self.action_labels, fallback=blind,
            terminal=self.terminal,
        )  # fmt: skip

    @property
    def unlogged_choices(self) -> int:
        """The number of logged states in which the policy takes an action never seen there."""
        chosen = self.logged[np.arange(len(self.V)), self.policy.actions]
        return int(np.count_nonzero(self.logged.any(axis=1) & ~chosen))

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each state, with its action and value."""
        return table(dict(self.policy.to_frame().items()), {"value": self.V})

    def write_into(self, staged: Path, table_name: str) -> None:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        tensors = {name: torch.tensor(part) for name, part in arrays.items() if part is not None}
        self._write(staged, {"states": labels_to_json(self.state_labels)}, tensors)
        self.policy.to_csv(staged / table_name)

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        states, tensors = labels_from_json(stored["states"]), stored["tensors"]
        arrays = {name: tensors[name].numpy() for name in _ARRAYS if name in tensors}
        n, features, available = len(states), arrays.get("features"), arrays.get("available")
        inputs = n if features is None else features.shape[1]
        shared = _shared_fields(stored, inputs)
        pairs = n, len(shared["action_labels"])
        if features is not None:
            features = checks.finite_floats("features", features, (n, inputs))
        return cls(
            **shared,
            state_labels=states,
            features=features,
            available=None if available is None else checks.flags("available", available, pairs),
            logged=checks.flags("logged", arrays["logged"], pairs),
            usual=checks.codes("usual", arrays["usual"], *pairs),
            terminal=checks.flags("terminal", arrays["terminal"], (n,)),
        )

    def __repr__(self) -> str:
        guesses = f", an action never logged there in {counted(self.unlogged_choices, 'state')}"
        return self._described(counted(len(self.V), "state"), guesses * bool(self.unlogged_choices))


def _shared_fields(stored: dict[str, Any], inputs: int) -> dict[str, Any]:
    """Return the fields of `TrainedNetwork` from a checkpoint, for so many inputs."""
    config, actions = configured(Config, stored["config"]), labels_from_json(stored["actions"])
    check_size(sizes := (inputs, *config.network.hidden_sizes, len(actions)))
    network = Networks(torch.zeros((1, parameter_count(sizes)), dtype=torch.float32), sizes)
    restore(_layers(network), stored["tensors"])
    if not stored["losses"]:
        raise ValueError("it lists no loss")
    return {
        "algorithm": checks.check_choice("algorithm", stored["algorithm"], ALGORITHMS),
        "config": config, "network": network, "losses": tuple(map(float, stored["losses"])),
        "action_labels": actions,
    }  # fmt: skip


def _layers(network: Networks) -> dict[str, torch.Tensor]:
    """Name the weights, as views in the shapes that torch.nn.Linear has."""
    named: dict[str, torch.Tensor] = {}
    for depth, (weight, bias) in enumerate(network.layers):
        named |= {f"layers.{depth}.weight": weight[0].T, f"layers.{depth}.bias": bias[0, 0]}
    return named
