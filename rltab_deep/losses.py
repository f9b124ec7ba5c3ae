"""Targets and losses. Each loss comes with its slope: its derivative in the network's outputs.

Outputs are (K, U, A): K runs, U distinct inputs, A actions. A sample names its output by
`pair` = place·A + action, (K, B). A `barrier` is 0 where an action is available and -inf elsewhere.
"""

import torch
from torch import Tensor
from torch.nn import functional

CHOOSERS = ("double_dqn", "expected_sarsa")  # whose targets depend on the online network


def barrier_of(available: Tensor, dtype: torch.dtype) -> Tensor:
    """A state with no action at all is left open, so that nothing computed for it is NaN."""
    closed = ~available & available.any(-1, keepdim=True)
    return torch.zeros_like(available, dtype=dtype).masked_fill_(closed, -torch.inf)


def barred(outputs: Tensor, barrier: Tensor | None) -> Tensor:
    return outputs if barrier is None else outputs + barrier


def bootstraps(algorithm: str, target_q: Tensor, barrier: Tensor | None, epsilon: float) -> Tensor:
    """Return a next state's worth for each action that the online network may prefer there.

    DQN and CQL take the target network's maximum whatever it prefers, so they have one column.
    """
    if algorithm not in CHOOSERS:
        return barred(target_q, barrier).amax(-1, keepdim=True)
    if algorithm == "double_dqn":
        return target_q
    uniform = barred(torch.zeros_like(target_q), barrier).softmax(-1)
    return (1 - epsilon) * target_q + epsilon * (uniform * target_q).sum(-1, keepdim=True)


def preferred(targets: Tensor, q: Tensor, barrier: Tensor | None, next_place: Tensor) -> Tensor:
    """Pick from `targets`, (K, B, A), the column of the online network's best next action."""
    best = barred(q, barrier).max(-1).indices.gather(1, next_place)
    return targets.gather(2, best.unsqueeze(2)).squeeze(2)


def regression(
    outputs: Tensor, pair: Tensor, target: Tensor, weight: Tensor, *, huber: bool
) -> tuple[Tensor, Tensor]:
    """Return each run's weighted sum of Huber losses, or of half squared errors, and the slope."""
    error = outputs.flatten(1).gather(1, pair).sub_(target)
    pull = error.clamp(-1, 1) if huber else error
    weighted = pull * weight
    # pull·(error - pull/2) is error²/2 while pull = error, and |error| - 1/2 beyond.
    loss = torch.linalg.vecdot(weighted, error.sub(pull, alpha=0.5))
    return loss, collect(outputs, pair, weighted)


def conservative(
    q: Tensor, barrier: Tensor | None, pair: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor]:
    """Return CQL's weighted sum of logsumexp Q(s, ·) - Q(s, a), and the slope.

    Kumar, Zhou, Tucker and Levine (NeurIPS 2020). It is minus the log-likelihood under softmax Q.
    """
    log_probs = functional.log_softmax(barred(q, barrier), -1)
    against = -weight.expand(pair.shape)
    loss = torch.linalg.vecdot(log_probs.flatten(1).gather(1, pair), against)
    return loss, likelihood_slope(log_probs.exp(), pair, against)


def likelihood_slope(probs: Tensor, pair: Tensor, weight: Tensor) -> Tensor:
    """Return the derivative in the logits of the weighted sum of ln probs[pair]."""
    taken = collect(probs, pair, weight)
    return taken.addcmul_(probs, taken.sum(-1, keepdim=True), value=-1)


def collect(outputs: Tensor, pair: Tensor, values: Tensor) -> Tensor:
    """Add up the samples' values by pair, in the shape of `outputs`."""
    totals = torch.zeros_like(outputs)
    if outputs.is_cpu:
        totals.flatten(1).scatter_add_(1, pair, values)
    else:  # a GPU scatters in no fixed order, and the rounding would differ from run to run
        runs = torch.arange(len(pair), device=pair.device)[:, None]
        totals.flatten(1).index_put_((runs, pair), values, accumulate=True)
    return totals
