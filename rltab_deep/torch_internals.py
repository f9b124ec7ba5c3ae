"""The only calls into torch's private kernels, each with the public route that it shortens.

On small networks the public routes' wrappers take longer than the arithmetic. The private calls
are used only up to the last release of torch that they were tested with.
"""

from typing import Any

import torch
from torch import Tensor

LAST_TESTED = (2, 13)
IS_TESTED = tuple(map(int, torch.__version__.split(".")[:2])) <= LAST_TESTED


def adam_step(tensors: tuple[list[Tensor], ...], count: Tensor, rates: dict[str, Any]) -> None:
    """Add 1 to `count`, and take that step of Adam (Kingma and Ba, ICLR 2015) in place.

    `tensors` lists the weights, their gradients and the two moments. `rates` has `lr`, `beta1`,
    `beta2` and `eps`.
    """
    plain: dict[str, Any] = {"weight_decay": 0.0, "amsgrad": False, "maximize": False}
    weights, gradients, means, squares = tensors
    if IS_TESTED:
        torch._fused_adam_(
            weights, gradients, means, squares, [], [count.add_(1)], **rates, **plain
        )
    else:
        from torch.optim.adam import adam

        adam(weights, gradients, means, squares, [], [count], fused=True, **rates, **plain)


def relu_backward(slope: Tensor, activations: Tensor) -> Tensor:
    """Return the slope with zeros where a ReLU is off."""
    if IS_TESTED:
        return torch.ops.aten.threshold_backward.default(slope, activations, 0)
    return slope.masked_fill(activations <= 0, 0)
