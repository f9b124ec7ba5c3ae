"""Targets and losses. Each loss comes with its slope: its derivative in the network's outputs.

Outputs are (K, U, A): K runs, U distinct inputs, A actions. A sample names its output by
`pair` = place·A + action, (K, B). A `log_mask` is 0 where an action is available, or else -inf.
"""

import torch
from torch import Tensor
from torch.nn import functional

ONLINE_TARGETS = ("double_dqn", "expected_sarsa")  # whose targets depend on the online network


def log_mask_of(available: Tensor, dtype: torch.dtype) -> Tensor:
    """Return 0 where an action is available, and -inf elsewhere.

    A state with no action at all is left open, so that nothing computed for it is NaN.
    """
    closed = ~available & available.any(-1, keepdim=True)
    return torch.zeros_like(available, dtype=dtype).masked_fill_(closed, -torch.inf)


def masked(outputs: Tensor, log_mask: Tensor | None) -> Tensor:
    """Return action values or logits with -inf where an action is not available."""
    return outputs if log_mask is None else outputs + log_mask


def next_state_values(
    algorithm: str, target_q: Tensor, log_mask: Tensor | None, epsilon: float
) -> Tensor:
    """Return a next state's value for each action b that the online network may prefer there.

    With Q the target network, it is max Q for DQN (Mnih et al., Nature 518, 2015) and CQL, which
    thus have one column; Q(b) for double DQN (van Hasselt, Guez and Silver, AAAI 2016); and
    (1 - ε)·Q(b) + ε·mean Q for Expected SARSA.
    """
    if algorithm not in ONLINE_TARGETS:
        return masked(target_q, log_mask).amax(-1, keepdim=True)
    if algorithm == "double_dqn":
        return target_q
    uniform = masked(torch.zeros_like(target_q), log_mask).softmax(-1)
    return (1 - epsilon) * target_q + epsilon * (uniform * target_q).sum(-1, keepdim=True)


def greedy_targets(
    targets: Tensor, q: Tensor, log_mask: Tensor | None, next_place: Tensor
) -> Tensor:
    """Pick from `targets`, (K, B, A), the column of the online network's best next action."""
    best = masked(q, log_mask).max(-1).indices.gather(1, next_place)
    return targets.gather(2, best.unsqueeze(2)).squeeze(2)


def regression_loss(
    outputs: Tensor, pair: Tensor, target: Tensor, weight: Tensor, *, huber: bool
) -> tuple[Tensor, Tensor]:
    """Return each run's weighted sum of Huber losses, or of half squared errors, and the slope."""
    error = outputs.flatten(1).gather(1, pair).sub_(target)
    pull = error.clamp(-1, 1) if huber else error
    weighted = pull * weight
    # pull·(error - pull/2) is error²/2 while pull = error, and |error| - 1/2 beyond.
    loss = torch.linalg.vecdot(weighted, error.sub(pull, alpha=0.5))
    return loss, sum_by_pair(outputs, pair, weighted)


def cql_penalty(
    q: Tensor, log_mask: Tensor | None, pair: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor]:
    """Return CQL's weighted sum of logsumexp Q(s, ·) - Q(s, a), and the slope.

    Kumar, Zhou, Tucker and Levine (NeurIPS 2020). It is minus the log-likelihood under softmax Q.
    """
    log_probs = functional.log_softmax(masked(q, log_mask), -1)
    against = -weight.expand(pair.shape)
    loss = torch.linalg.vecdot(log_probs.flatten(1).gather(1, pair), against)
    return loss, likelihood_slope(log_probs.exp(), pair, against)


def likelihood_slope(probs: Tensor, pair: Tensor, weight: Tensor) -> Tensor:
    """Return the derivative in the logits of the weighted sum of ln probs[pair]."""
    taken = sum_by_pair(probs, pair, weight)
    return taken.addcmul_(probs, taken.sum(-1, keepdim=True), value=-1)


def sum_by_pair(outputs: Tensor, pair: Tensor, values: Tensor) -> Tensor:
    """Add up the samples' values by pair, in the shape of `outputs`."""
    totals = torch.zeros_like(outputs)
    if outputs.is_cpu:
        totals.flatten(1).scatter_add_(1, pair, values)
    else:  # a GPU scatters in no fixed order, and the rounding would differ from run to run
        runs = torch.arange(len(pair), device=pair.device)[:, None]
        totals.flatten(1).index_put_((runs, pair), values, accumulate=True)
    return totals
