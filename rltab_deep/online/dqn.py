"""DQN with a replay buffer (Mnih et al., Nature 518, 2015), on squared error and RMSprop."""

import numpy as np
import torch
from torch import Tensor

from rltab_deep import losses
from rltab_deep.online.environments import EnvBatch, Step, as_inputs, distinct_rows
from rltab_deep.online.learner import DeepLearner, best
from rltab_deep.optimisers import Optimiser

ROUNDS_AT_ONCE = 256


class DQN(DeepLearner):
    """The next states' values are remembered until the target network next changes."""

    def set_up(self) -> None:
        size, encoder = self.settings.replay_size, self.encoder
        self.check_room(size, "replay_size")
        self.target = self.actor.like(self.actor.flat.clone())
        self.optimiser = Optimiser.rmsprop(self.actor, self.settings.learning_rate)
        self.replay = {
            "seen": np.zeros((size, *encoder.shape), encoder.dtype),
            "action": np.zeros(size, np.int64),
            "reward": np.zeros(size, np.float32),
            "arrival": np.zeros((size, *encoder.shape), encoder.dtype),
            "terminated": np.zeros(size, bool),
            "next_available": np.zeros((size, self.n_actions), bool),
        }
        self._known_targets = np.full(size, np.nan, np.float32)
        batch = self.settings.batch_size
        self._weight = torch.full((batch,), 2 / batch, device=self.device)  # of half the square

    def state(self) -> dict[str, Tensor]:
        held = {name: torch.from_numpy(part[: self.steps]) for name, part in self.replay.items()}
        return {**self.optimiser.state(), "target": self.target.flat, **held}

    def epsilon(self) -> float:
        settings = self.settings
        done = (self.steps - settings.random_steps) / settings.exploration_steps
        return 1 - (1 - settings.final_epsilon) * min(max(done, 0), 1)

    def advance(self, envs: EnvBatch, most: int) -> None:
        settings, copies = self.settings, self.settings.envs
        rounds = min(ROUNDS_AT_ONCE, -(-most // copies))
        chances = self.rng.random((rounds, copies, 1))
        lots = self.rng.random((rounds, copies, self.n_actions))
        for chance, lot in zip(chances, lots, strict=True):
            explores = chance < self.epsilon()
            scores = lot if explores.all() else np.where(explores, lot, self.scores(envs.seen))
            self._remember(envs.step(best(scores, envs.available)))
            if self.steps > settings.random_steps:
                for _ in range(self._just_passed(settings.update_interval)):
                    self._update()
            if self._just_passed(settings.target_update_interval):
                self.target.flat.copy_(self.actor.flat)
                self._known_targets[: self.steps] = np.nan

    def _just_passed(self, interval: int) -> int:
        """Count the multiples of `interval` among the latest round's steps."""
        return self.steps // interval - (self.steps - self.settings.envs) // interval

    def _remember(self, step: Step) -> None:
        slots = np.arange(self.steps, self.steps + len(step.action)) % self.settings.replay_size
        for name, part in self.replay.items():
            part[slots] = getattr(step, name)
        self._known_targets[slots] = np.nan
        self.steps += len(slots)

    def targets(self, slots: np.ndarray) -> np.ndarray:
        """Return r + gamma·max Q(s', ·) by the target network. A time-out bootstraps."""
        replay = self.replay
        if len(new := slots[np.isnan(self._known_targets[slots])]):
            arrival = replay["arrival"].take(new, 0)
            rows, place = distinct_rows(arrival, self.encoder.width)
            q = self.target(as_inputs(arrival.take(rows, 0), self.device))
            q = q.index_select(1, self.tensor(place)[0])
            worth = losses.next_state_values(
                "dqn", q, self.log_mask(replay["next_available"][new]), 0
            )
            after = np.where(replay["terminated"][new], 0, worth.cpu().numpy().ravel())
            self._known_targets[new] = replay["reward"][new] + self.settings.gamma * after
        return self._known_targets[slots]

    def _update(self) -> None:
        held = min(self.steps, self.settings.replay_size)
        slots = (self.rng.random(self.settings.batch_size) * held).astype(np.int64)
        seen = self.replay["seen"].take(slots, 0)
        rows, place = distinct_rows(seen, self.encoder.width)
        trace = self.actor.forward(as_inputs(seen.take(rows, 0), self.device))
        pair = self.tensor(place * self.n_actions + self.replay["action"][slots])
        target = self.tensor(self.targets(slots))
        _, slope = losses.regression_loss(trace[-1], pair, target, self._weight, huber=False)
        self.actor.backward(trace, slope, self.optimiser.gradient)
        self.optimiser.step()
