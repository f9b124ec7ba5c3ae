"""The rollouts, advantages and critic that PPO, TRPO and natural policy gradient share."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rltab.core.arrays import Counts, Floats, Mask
from rltab.core.errors import InputError
from rltab.core.jit import kernel
from rltab_deep import losses
from rltab_deep.networks import Networks
from rltab_deep.online.environments import EnvBatch, Observations, Step, as_inputs, distinct_rows
from rltab_deep.online.learner import DeepLearner, best
from rltab_deep.optimisers import Optimiser

FIRST_LOGIT_SCALE = 0.01  # so that the first policy is close to uniform


@kernel
def discounted_sums(terms: Floats, over: Mask, decay: float) -> Floats:
    """Return, for terms (T, N), each step's decaying sum to the end of its episode or of T."""
    sums = np.empty(terms.shape)
    for copy in range(terms.shape[1]):
        total = 0.0
        for step in range(terms.shape[0] - 1, -1, -1):
            total = terms[step, copy] + (0.0 if over[step, copy] else decay * total)
            sums[step, copy] = total
    return sums


def generalised_advantages(
    steps: Step, V: Floats, V_next: Floats, gamma: float, lam: float
) -> Floats:
    """Generalised advantage estimation (Schulman et al., ICLR 2016).

    A_t = Σ_k (γλ)^k δ_{t+k} within the episode and the rollout, where δ = r + γ·V(s′) - V(s).
    V(s′) is 0 after an ending, but counts after a time-out.
    """
    errors = steps.reward + gamma * np.where(steps.terminated, 0, V_next) - V
    return discounted_sums(errors, steps.over, gamma * lam)


class Batch(NamedTuple):
    """N samples over U inputs. `share` (U, 1) is the part of the samples that each input has."""

    inputs: Tensor
    log_mask: Tensor | None
    share: Tensor
    place: Tensor
    pair: Tensor
    log_prob: Tensor  # under the policy that acted
    advantage: Tensor
    value: Tensor


class PolicyGradient(DeepLearner):
    """Subclasses improve the actor. The critic works in units of the returns' running size."""

    by_minibatch: bool  # whether the actor moves with each minibatch, or once for a rollout

    def set_up(self) -> None:
        settings = self.settings
        self.check_room(settings.rollout * settings.envs, "rollout or envs")
        for part in self.actor.layers[-1]:
            part.mul_(FIRST_LOGIT_SCALE)
        self.critic = self.network(1)
        self.critic_optimiser = Optimiser(
            self.critic, settings.learning_rate, settings.gradient_clip_norm
        )
        self._squares = torch.zeros(2, dtype=torch.float64)  # of the returns: their sum and number

    def improve(self, batch: Batch) -> None:
        raise NotImplementedError

    def state(self) -> dict[str, Tensor]:
        critic = {f"critic.{name}": part for name, part in self.critic_optimiser.state().items()}
        return {"weights": self.actor.flat, "squares": self._squares, **critic}

    def advance(self, envs: EnvBatch, most: int) -> None:
        settings = self.settings
        noise = self.rng.gumbel(size=(settings.rollout, settings.envs, self.n_actions))
        scores = self.frozen_scores(settings.rollout * settings.envs)
        taken = [envs.step(best(scores(envs.seen) + g, envs.available)) for g in noise]
        steps = Step(*map(np.array, zip(*taken, strict=True)))
        n = steps.action.size
        # Until penalties count, a rollout with no reward has only the critic's errors for
        # advantages. Normalised, those would teach the actor to hide from every ending.
        if self.penalty_weight and not self._squares[0]:  # there is no find to protect
            self.settings = replace(settings, penalty_steps=0)
        if self.penalty_weight or (steps.reward > 0).any():
            self._learn_from_rollout(self._batcher(steps), n)
        self.steps += n

    def _learn_from_rollout(self, batch_of: Callable[[Counts], Batch], n: int) -> None:
        settings = self.settings
        if not self.by_minibatch:
            self.improve(batch_of(np.arange(n)))
        for _ in range(settings.epochs):
            for chosen in np.array_split(self.rng.permutation(n), settings.minibatches):
                self._learn_from(batch_of(chosen))

    def _learn_from(self, batch: Batch) -> None:
        if self.by_minibatch:
            self.improve(batch)
        trace = self.critic.forward(batch.inputs)
        weight = batch.value.new_full((1,), 1 / batch.value.numel())
        _, slope = losses.regression_loss(trace[-1], batch.place, batch.value, weight, huber=False)
        self.critic.backward(trace, slope, self.critic_optimiser.gradient)
        self.critic_optimiser.step()

    def _batcher(self, steps: Step) -> Callable[[Counts], Batch]:
        n = steps.action.size
        seen, action = steps.seen.reshape(n, *self.encoder.shape), steps.action.ravel()
        available = steps.available.reshape(n, -1)
        logits = losses.masked(self._outputs(self.actor, seen), self.log_mask(available))
        log_prob = logits.log_softmax(-1).cpu().numpy()[0, np.arange(n), action]
        per_sample = np.stack((log_prob, *self._advantages_and_targets(steps, seen))).astype(
            np.float32
        )

        def batch_of(chosen: Counts) -> Batch:
            rows, place = self._distinct(seen, available, chosen)
            share = np.bincount(place)[:, None] / len(place)
            return Batch(
                as_inputs(seen.take(rows, 0), self.device), self.log_mask(available[rows]),
                self.tensor(share.astype(np.float32)), self.tensor(place),
                self.tensor(place * self.n_actions + action[chosen]),
                *self.tensor(per_sample.take(chosen, 1)).unbind(1),
            )  # fmt: skip

        return batch_of

    def _distinct(
        self, seen: Observations, available: Mask, chosen: Counts
    ) -> tuple[Counts, Counts]:
        """Return the samples that stand for the chosen ones, and each one's place among them."""
        if seen.ndim > 1:
            return chosen, np.arange(len(chosen))
        rows, place = distinct_rows(seen[chosen], self.encoder.width)
        if (available[chosen[rows]][place] != available[chosen]).any():
            raise InputError(
                "one observation came with different action masks; make what decides the mask "
                "part of the observation"
            )
        return chosen[rows], place

    def _advantages_and_targets(self, steps: Step, seen: Observations) -> tuple[Floats, Floats]:
        """Return each sample's normalised advantage, and the critic's target."""
        gamma, reward = self.settings.gamma, self.softened(steps.reward.astype(np.float64))
        returns = discounted_sums(reward, steps.over, gamma)
        is_first_pay = not self._squares[0]
        self._squares += torch.tensor([np.square(returns).sum(), returns.size])
        unit = float(self._squares[0] / self._squares[1]) ** 0.5 or 1.0
        if is_first_pay:
            # A critic that starts at 0 would make every costly ending look like a blunder, and
            # the actor would learn to hide before it had found any reward.
            leak = np.mean(1 - gamma * ~steps.terminated)  # reward / leak has no mean TD error
            level = reward.mean() / leak if leak else returns.mean()
            self.critic.layers[-1][1].fill_(level / unit)
            if not self.penalty_weight:  # or its random slopes would drown a lone reward
                self.critic.layers[-1][0].zero_()
        V, V_next = (
            self._outputs(self.critic, part).cpu().double().numpy().reshape(reward.shape)
            for part in (seen, steps.arrival.reshape(seen.shape))
        )
        scaled = steps._replace(reward=reward / unit)
        gains = generalised_advantages(scaled, V, V_next, gamma, self.settings.gae_lambda).ravel()
        return (gains - gains.mean()) / (gains.std() + 1e-8), gains + V.ravel()

    def _outputs(self, network: Networks, seen: Observations) -> Tensor:
        rows, place = distinct_rows(seen, self.encoder.width)
        outputs = network(as_inputs(seen.take(rows, 0), self.device))
        return outputs.index_select(1, self.tensor(place)[0])
