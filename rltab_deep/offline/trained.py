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
from rltab_deep.settings import Config

if TYPE_CHECKING:
    import pandas as pd

_ARRAYS = ("features", "available", "logged", "usual", "terminal")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Trained(Tabular):
    """A network, its action values `Q` and their greedy `policy`.

    `Q` is the network's own opinion, not an estimate: `rltab.evaluate` gives one, on other data.
    """

    algorithm: str
    config: Config
    network: Networks
    losses: tuple[float, ...]  # each epoch's mean
    state_labels: Labels
    action_labels: Labels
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

    def save(self, folder: PathLike, *, overwrite: bool = False) -> Path:
        """Write the checkpoint and policy.csv. `rltab_deep.load` reads the folder back."""
        with writing(folder, "deep learner", overwrite=overwrite) as writer:
            self.write_into(writer.path)
            self.policy.to_csv(writer.path / "policy.csv")
        return Path(folder)

    def write_into(self, staged: Path) -> None:
        config = as_tables(self.config)
        facts = {
            "kind": "offline", "algorithm": self.algorithm, "config": config,
            "losses": self.losses, "states": labels_to_json(self.state_labels),
            "actions": labels_to_json(self.action_labels),
        }  # fmt: skip
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        tensors = {name: torch.tensor(part) for name, part in arrays.items() if part is not None}
        path = staged / "checkpoints" / f"{self.algorithm}.pt"
        write_checkpoint(path, facts, tensors | _layers(self.network))
        (staged / "config.json").write_text(json.dumps(config, indent=1) + "\n", "utf-8")

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        config, tensors = configured(Config, stored["config"]), stored["tensors"]
        states, actions = labels_from_json(stored["states"]), labels_from_json(stored["actions"])
        n, pairs = len(states), (len(states), len(actions))
        arrays = {name: tensors[name].numpy() for name in _ARRAYS if name in tensors}
        features, available = arrays.get("features"), arrays.get("available")
        inputs = n if features is None else features.shape[1]
        check_size(sizes := (inputs, *config.network.hidden_sizes, len(actions)))
        network = Networks(torch.zeros((1, parameter_count(sizes)), dtype=torch.float32), sizes)
        restore(_layers(network), tensors)
        if features is not None:
            features = checks.finite_floats("features", features, (n, inputs))
        if not stored["losses"]:
            raise ValueError("it lists no loss")
        return cls(
            algorithm=checks.check_choice("algorithm", stored["algorithm"], ALGORITHMS),
            config=config,
            network=network,
            losses=tuple(map(float, stored["losses"])),
            state_labels=states,
            action_labels=actions,
            features=features,
            available=None if available is None else checks.flags("available", available, pairs),
            logged=checks.flags("logged", arrays["logged"], pairs),
            usual=checks.codes("usual", arrays["usual"], n, len(actions)),
            terminal=checks.flags("terminal", arrays["terminal"], (n,)),
        )

    def __repr__(self) -> str:
        guesses = counted(self.unlogged_choices, "state")
        return (
            f"Trained({self.algorithm}, {counted(len(self.V), 'state')}, "
            f"{counted(len(self.losses), 'epoch')}, last loss {self.losses[-1]:.4g}"
            + (f", an action never logged there in {guesses})" if self.unlogged_choices else ")")
        )


def _layers(network: Networks) -> dict[str, torch.Tensor]:
    """Name the weights, as views in the shapes that torch.nn.Linear has."""
    named: dict[str, torch.Tensor] = {}
    for depth, (weight, bias) in enumerate(network.layers):
        named |= {f"layers.{depth}.weight": weight[0].T, f"layers.{depth}.bias": bias[0, 0]}
    return named
