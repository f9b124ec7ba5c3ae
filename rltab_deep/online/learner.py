"""What the online learners share."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rltab.core.arrays import Counts, Mask
from rltab.core.limits import check_dense
from rltab_deep.losses import log_mask_of
from rltab_deep.networks import Networks
from rltab_deep.online.environments import Encoder, EnvBatch, Observations, as_inputs
from rltab_deep.settings import Online


class DeepLearner:
    """`actor` scores the actions: with their values, or with a policy's logits."""

    def __init__(
        self,
        settings: Online,
        encoder: Encoder,
        n_actions: int,
        rng: np.random.Generator,
        device: torch.device,
    ) -> None:
        self.settings, self.encoder, self.n_actions = settings, encoder, n_actions
        self.rng, self.device, self.steps = rng, device, 0
        self.actor = self.network(n_actions)
        self.set_up()

    def set_up(self) -> None:
        raise NotImplementedError

    def advance(self, envs: EnvBatch, most: int) -> None:
        """Act and learn for a short while, and for about `most` steps at most."""
        raise NotImplementedError

    def state(self) -> dict[str, Tensor]:
        """Return the live tensors that a checkpoint must hold."""
        raise NotImplementedError

    def network(self, outputs: int) -> Networks:
        sizes = self.encoder.width, *self.settings.hidden_sizes, outputs
        network = Networks.drawn(sizes, [self.rng], self.device)
        if self.encoder.is_code:
            # One input is ever active, so the weights are sized for one. Smaller ones make all
            # states look alike, and the first lessons are then learned everywhere at once.
            network.layers[0][0].mul_(self.encoder.width**0.5)
        return network

    def check_room(self, rows: int, setting: str) -> None:
        """Refuse a store of transitions that is too large, counting in 8-byte numbers."""
        observation = np.zeros(self.encoder.shape, self.encoder.dtype).nbytes
        size = rows * (2 * observation + 2 * self.n_actions + 24) // 8
        check_dense(size, f"keeping {rows:,} transitions", f"lower {setting}")

    @property
    def penalty_weight(self) -> float:
        """What a reward below 0 counts for at this step.

        It is 0 in the first half of `penalty_steps`, and rises in a straight line to 1 in the
        second. Met first, penalties teach a learner to end episodes soon or to hide from danger,
        and either way it stops looking for the rewards.
        """
        if self.steps >= self.settings.penalty_steps:
            return 1.0
        return max(2 * self.steps / self.settings.penalty_steps - 1, 0.0)

    def softened(self, reward: NDArray[Any]) -> NDArray[Any]:
        """Return rewards as they count at this step."""
        return np.where(reward < 0, self.penalty_weight * reward, reward)

    def scores(self, seen: Observations) -> NDArray[np.float32]:
        return self.actor(as_inputs(seen, self.device)).cpu().numpy()[0]

    def frozen_scores(self, uses: int) -> Callable[[Observations], NDArray[np.float32]]:
        """Return `scores` for while the actor stands still: a table, if the states are few."""
        if self.encoder.is_code and self.encoder.width <= uses:
            return self.scores(np.arange(self.encoder.width)).__getitem__
        return self.scores

    def greedy(self, seen: Observations, available: Mask) -> Counts:
        return best(self.scores(seen), available)

    def tensor(self, array: NDArray[Any]) -> Tensor:
        """Return the array as a stack of one run."""
        return torch.from_numpy(array[None]).to(self.device)

    def log_mask(self, available: Mask) -> Tensor | None:
        return None if available.all() else log_mask_of(self.tensor(available), torch.float32)


def best(scores: NDArray[Any], available: Mask) -> Counts:
    """Return the available action with the highest score in each row."""
    return np.where(available, scores, -np.inf).argmax(axis=-1)
