"""DQN with a replay buffer (Mnih et al., Nature 518, 2015), on squared error and Adam."""

import numpy as np
import torch
from torch import Tensor

from rltab_deep import losses
from rltab_deep.online.environments import EnvBatch, Step, as_inputs, distinct_rows
from rltab_deep.online.learner import DeepLearner, best
from rltab_deep.optimisers import Optimiser

ROUNDS_AT_ONCE = 256
LAST_RATE_SHARE = 0.1  # to which the learning rate falls, so that the last greedy policy is steady


class DQN(DeepLearner):
    """The next states' values are remembered until the target network next changes."""

    def set_up(self) -> None:
        size, encoder = self.settings.replay_size, self.encoder
        self.check_room(size, "replay_size")
        self.target = self.actor.like(self.actor.flat.clone())
        self.optimiser = Optimiser(self.actor, self.settings.learning_rate)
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
        """Return n steps' discounted rewards, plus γⁿ·max Q(s′, ·) by the target network.

        n is `lookahead`, or less where the episode or the record stops. A time-out bootstraps.
        """
        replay = self.replay
        if len(new := slots[np.isnan(self._known_targets[slots])]):
            earned, discount, last = self._look_ahead(new)
            arrival = replay["arrival"].take(last, 0)
            rows, place = distinct_rows(arrival, self.encoder.width)
            q = self.target(as_inputs(arrival.take(rows, 0), self.device))
            q = q.index_select(1, self.tensor(place)[0])
            worth = losses.next_state_values(
                "dqn", q, self.log_mask(replay["next_available"][last]), 0
            )
            after = np.where(replay["terminated"][last], 0, worth.cpu().numpy().ravel())
            self._known_targets[new] = earned + discount * after
        return self._known_targets[slots]

    def _look_ahead(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Follow each step's episode. Return the rewards' sum, the discount and the last slot."""
        replay, settings, size = self.replay, self.settings, self.settings.replay_size
        earned, discount = (
            self.softened(replay["reward"][slots]),
            np.full(len(slots), settings.gamma),
        )
        for _ in range(settings.lookahead - 1):
            following = (slots + settings.envs) % size
            is_joined = replay["seen"].take(following, 0) == replay["arrival"].take(slots, 0)
            goes_on = is_joined.reshape(len(slots), -1).all(axis=1) & ~replay["terminated"][slots]
            goes_on &= (self.steps - 1 - slots) % size >= settings.envs  # the next is recorded
            earned = earned + goes_on * discount * self.softened(replay["reward"][following])
            discount[goes_on] *= settings.gamma
            slots = np.where(goes_on, following, slots)
        return earned, discount, slots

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
        self.optimiser.step(max(1 - self.steps / self.settings.steps, LAST_RATE_SHARE))
