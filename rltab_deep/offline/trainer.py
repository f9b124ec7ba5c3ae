"""One learner's runs, a seed each, trained side by side as one stack."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rltab.core.arrays import Codes, Floats
from rltab.core.progress import Progress
from rltab_deep import losses
from rltab_deep.networks import Networks
from rltab_deep.offline.batches import distinct
from rltab_deep.offline.problem import Problem
from rltab_deep.optimisers import Optimiser
from rltab_deep.settings import Training

CHUNK_NUMBERS = 2**21  # of targets prepared at once
CHUNK_STEPS = 250


class Trainer:
    """A run's seed alone fixes its first weights and the order of its rows."""

    def __init__(
        self,
        problem: Problem,
        algorithm: str,
        seeds: Sequence[int],
        settings: Training,
        hidden_sizes: Sequence[int],
        device: torch.device,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.log, self.algorithm, self.settings = problem.log, algorithm, settings
        self.device, self.dtype, self.updates = device, dtype, 0
        self.rngs = [np.random.default_rng(seed) for seed in seeds]
        self.networks = Networks.drawn(problem.sizes(hidden_sizes), self.rngs, device, dtype)
        self.target = self.networks.like()
        self.optimiser = Optimiser(
            self.networks, settings.learning_rate, settings.gradient_clip_norm
        )
        self.features = None if problem.features is None else self._floats(problem.features)
        self.log_mask = None
        if problem.available is not None:
            self.log_mask = losses.log_mask_of(
                torch.tensor(problem.available, device=device), dtype
            )
        self._arrival = np.where(self.log.terminated, self.log.state, self.log.next_state)

    def epoch(self, progress: Progress) -> Floats:
        """Pass once over the log in a fresh order, and return each run's mean loss."""
        n, runs, interval = len(self.log), len(self.rngs), self.settings.target_update_interval
        size = min(self.settings.batch_size, n)
        steps = -(-n // size)
        order = np.zeros((runs, steps * size), np.int32)
        for run, rng in enumerate(self.rngs):
            order[run, :n] = rng.permutation(n)
        rows = order.reshape(runs, steps, size).swapaxes(0, 1)
        most = min(CHUNK_STEPS, max(1, CHUNK_NUMBERS // (runs * size * self.log.n_actions)))
        total, first = np.zeros(runs), 0
        while first < steps:
            if self.updates % interval == 0:
                self.target.flat.copy_(self.networks.flat)
            stop = min(steps, first + most, first + interval - self.updates % interval)
            sizes = np.minimum(size, n - size * np.arange(first, stop))  # the last may be short
            total += sizes @ self._chunk(np.ascontiguousarray(rows[first:stop]), sizes)
            self.updates += stop - first
            progress.advance((stop - first) * runs)
            first = stop
        return total / n

    def _chunk(self, rows: Codes, sizes: NDArray[np.int64]) -> Floats:
        """Make the updates of `rows`, (T, K, B), during which the target network stands still."""
        log, size = self.log, rows.shape[2]
        state, arrival = log.state.take(rows), self._arrival.take(rows)
        chooses = self.algorithm in losses.ONLINE_TARGETS
        found = distinct(np.concatenate((state, arrival), 2) if chooses else state, log.n_states)
        pairs = found.places[..., :size] * log.n_actions + log.action.take(rows)
        weights = self._floats((np.arange(size) < sizes[:, None]) / sizes[:, None])
        next_places = self._codes(found.places[..., size:]) if chooses else [None] * len(rows)
        batches = zip(
            self._codes(found.states), found.widths.tolist(), self._codes(pairs), next_places,
            self._targets(rows, arrival), weights, strict=True,
        )  # fmt: skip
        history = [self._update(states[:, :width], *rest) for states, width, *rest in batches]
        return torch.stack(history).cpu().double().numpy()

    def _targets(self, rows: Codes, arrival: Codes) -> Tensor:
        """Return r + gamma·(1 - ended)·bootstrap: (T, K, B), or for each next action."""
        log, runs = self.log, len(self.rngs)
        places: NDArray[np.integer]
        if log.n_states <= arrival.size // runs:
            states, places = np.arange(log.n_states)[None].repeat(runs, 0), arrival
        else:  # the network is asked about the states that will be needed, not about all
            found = distinct(arrival.swapaxes(0, 1).reshape(1, runs, -1).copy(), log.n_states)
            states = found.states[0, :, : found.widths[0]]
            places = found.places.reshape(runs, len(rows), -1).swapaxes(0, 1)
        codes = self._codes(states)
        worth = losses.next_state_values(
            self.algorithm, self.target(self._inputs(codes)), self._barrier(codes),
            self.settings.epsilon,
        )  # fmt: skip
        index = self._codes(places + np.arange(runs)[:, None] * states.shape[1])
        after = worth.flatten(0, 1).index_select(0, index.view(-1)).view(*rows.shape, -1)
        discount = self._floats(self.settings.gamma * ~log.terminated.take(rows))
        reward = self._floats(log.reward.take(rows))
        targets = torch.addcmul(reward[..., None], discount[..., None], after)
        return targets if self.algorithm in losses.ONLINE_TARGETS else targets[..., 0]

    def _update(
        self, states: Tensor, pair: Tensor, next_place: Tensor | None, y: Tensor, weight: Tensor
    ) -> Tensor:
        trace, log_mask = self.networks.forward(self._inputs(states)), self._barrier(states)
        q = trace[-1]
        if next_place is not None:
            y = losses.greedy_targets(y, q, log_mask, next_place)
        loss, slope = losses.regression_loss(q, pair, y, weight, huber=True)
        if self.algorithm == "cql":
            penalty, push = losses.cql_penalty(q, log_mask, pair, weight)
            loss.add_(penalty, alpha=self.settings.cql_alpha)
            slope.add_(push, alpha=self.settings.cql_alpha)
        self.networks.backward(trace, slope, self.optimiser.gradient)
        self.optimiser.step()
        return loss

    def _inputs(self, states: Tensor) -> Tensor:
        return states if self.features is None else self.features[states]

    def _barrier(self, states: Tensor) -> Tensor | None:
        return None if self.log_mask is None else self.log_mask[states]

    def _floats(self, array: NDArray[np.floating]) -> Tensor:
        return torch.tensor(array, dtype=self.dtype, device=self.device)

    def _codes(self, array: NDArray[np.integer]) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array, np.int64)).to(self.device)
