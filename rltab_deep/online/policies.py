"""How PPO, TRPO and natural policy gradient improve the actor."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from rltab_deep import losses
from rltab_deep.networks import Trace
from rltab_deep.online.rollouts import Batch, PolicyGradient
from rltab_deep.optimisers import Optimiser

RESIDUAL_TOLERANCE = 1e-5


class Softmax(NamedTuple):
    """`log_probs` is 0 where `probs` is, so that their product is a number."""

    probs: Tensor
    log_probs: Tensor

    @classmethod
    def of(cls, logits: Tensor, log_mask: Tensor | None) -> "Softmax":
        log_probs = losses.masked(logits, log_mask).log_softmax(-1)
        probs = log_probs.exp()
        return cls(
            probs, log_probs if log_mask is None else log_probs.masked_fill_(log_mask < 0, 0)
        )

    def divergence(self, other: "Softmax", share: Tensor) -> float:
        """Return the mean KL(self ‖ other), over all actions."""
        return float((share * self.probs * (self.log_probs - other.log_probs)).sum())


def objective(
    algorithm: str, policy: Softmax, batch: Batch, entropy: float, clip: float | None = None
) -> tuple[Tensor, Tensor]:
    """Return what is maximised, and its derivative in the logits.

    With ρ = π/π_old it is the mean of ln π·A for "npg", of ρ·A for "trpo" and of
    min(ρ·A, clip(ρ)·A) for "ppo", plus `entropy` times the mean entropy.
    """
    log_prob = policy.log_probs.flatten(1).gather(1, batch.pair)
    ratio = (log_prob - batch.log_prob).exp_()
    gain = pull = ratio * batch.advantage
    if algorithm == "npg":
        gain, pull = log_prob * batch.advantage, batch.advantage
    elif clip is not None:
        gain = torch.minimum(pull, ratio.clamp_(1 - clip, 1 + clip).mul_(batch.advantage))
        pull = pull * (gain == pull)
    slope = losses.likelihood_slope(policy.probs, batch.pair, pull / pull.numel())
    terms = policy.probs * policy.log_probs
    order = terms.sum(-1, keepdim=True)  # minus the entropy
    slope.addcmul_(batch.share, terms.addcmul_(policy.probs, order, value=-1), value=-entropy)
    return gain.mean() - entropy * (batch.share * order).sum(), slope


class PPO(PolicyGradient):
    """Schulman, Wolski, Dhariwal, Radford and Klimov (2017)."""

    by_minibatch = True

    def set_up(self) -> None:
        super().set_up()
        settings = self.settings
        self.optimiser = Optimiser(self.actor, settings.learning_rate, settings.gradient_clip_norm)

    def state(self) -> dict[str, Tensor]:
        return super().state() | self.optimiser.state()

    def improve(self, batch: Batch) -> None:
        trace = self.actor.forward(batch.inputs)
        policy = Softmax.of(trace[-1], batch.log_mask)
        _, slope = objective("ppo", policy, batch, self.settings.entropy, self.settings.clip)
        self.actor.backward(trace, slope.neg_(), self.optimiser.gradient)
        self.optimiser.step()


class TRPO(PolicyGradient):
    """Schulman, Levine, Moritz, Jordan and Abbeel (ICML 2015).

    Each rollout gives the longest step along the natural gradient that keeps within the KL
    limit and does not lower the objective.
    """

    by_minibatch = False
    lengths: tuple[float, ...] = tuple(0.9**shrunk for shrunk in range(10))

    def improve(self, batch: Batch) -> None:
        settings, actor = self.settings, self.actor
        trace, gradient = actor.forward(batch.inputs), actor.like()
        old = Softmax.of(trace[-1], batch.log_mask)
        before, slope = objective(settings.algorithm, old, batch, settings.entropy)
        actor.backward(trace, slope, gradient)
        fisher = self.fisher(trace, old.probs, batch.share)
        direction = conjugate_gradient(fisher, gradient.flat, settings.conjugate_steps)
        if not (curvature := _dot(direction, fisher(direction))) > 0:
            return
        full = (2 * settings.kl_limit / curvature) ** 0.5
        for length in self.lengths:
            moved = actor.like(actor.flat.add(direction, alpha=full * length))
            new = Softmax.of(moved(batch.inputs), batch.log_mask)
            after, _ = objective(settings.algorithm, new, batch, settings.entropy)
            if after >= before and old.divergence(new, batch.share) <= settings.kl_limit:
                actor.flat.copy_(moved.flat)
                return

    def fisher(self, trace: Trace, probs: Tensor, share: Tensor) -> Callable[[Tensor], Tensor]:
        """Return v ↦ (F + damping)·v, where F = Jᵀ(diag p - ppᵀ)J is the Hessian of the KL."""
        along, product = self.actor.like(), self.actor.like()

        def times(vector: Tensor) -> Tensor:
            along.flat.copy_(vector)
            change = self.actor.tangent(trace, along)
            centred = change - (probs * change).sum(-1, keepdim=True)
            self.actor.backward(trace, share * probs * centred, product)
            return product.flat.add(vector, alpha=self.settings.damping)

        return times


class NPG(TRPO):
    """Kakade (NeurIPS 2001): one step length, dropped if it breaks the limit or does harm.

    It aims at half the limit, since a step aimed at the limit itself would mostly be dropped.
    """

    lengths = (0.5**0.5,)


def conjugate_gradient(times: Callable[[Tensor], Tensor], goal: Tensor, steps: int) -> Tensor:
    """Return x with times(x) near `goal`, for a positive definite `times`."""
    found, residual, direction = torch.zeros_like(goal), goal.clone(), goal.clone()
    size = first = _dot(goal, goal)
    for _ in range(steps):
        if size <= RESIDUAL_TOLERANCE * first:
            break
        product = times(direction)
        if not (curvature := _dot(direction, product)) > 0:
            break
        found.add_(direction, alpha=size / curvature)
        residual.sub_(product, alpha=size / curvature)
        size, last = _dot(residual, residual), size
        direction.mul_(size / last).add_(residual)
    return found


def _dot(first: Tensor, second: Tensor) -> float:
    return float(torch.dot(first.view(-1), second.view(-1)))
