"""Adam and RMSprop over a whole stack in one fused call, with each run's gradient clipped alone."""

from typing import Any, Self

import torch
from torch import Tensor

from rltab_deep.networks import Networks
from rltab_deep.torch_internals import adam_step

TIDY_EVERY = 200
NEGLIGIBLE = 1e-25  # and still a normal float32 after TIDY_EVERY more decays by 0.9


class Optimiser:
    """Moves `networks` against `gradient`, which the caller fills. By default it is Adam."""

    def __init__(
        self,
        networks: Networks,
        learning_rate: float,
        clip_norm: float | None = None,
        *,
        decays: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-8,
    ) -> None:
        flat = networks.flat
        self.networks, self.gradient, self.clip_norm = networks, networks.like(), clip_norm
        self.moments = flat.new_zeros((2, *flat.shape))
        self.count = torch.zeros((), dtype=torch.float32, device=flat.device)
        self._lists = [flat], [self.gradient.flat], [self.moments[0]], [self.moments[1]]
        self._rates: dict[str, Any] = {
            "lr": learning_rate,
            "beta1": decays[0],
            "beta2": decays[1],
            "eps": epsilon,
        }
        self._untidy = 0

    @classmethod
    def rmsprop(cls, networks: Networks, learning_rate: float) -> Self:
        """RMSprop is Adam with no momentum, at an age where bias correction has died away."""
        made = cls(networks, learning_rate, decays=(0.0, 0.95), epsilon=0.01)
        made.count.fill_(1e6)
        return made

    def step(self) -> None:
        if self.clip_norm is not None:
            clip_each(self.gradient.flat, self.clip_norm)
        adam_step(self._lists, self.count, self._rates)
        self._untidy += 1
        if self._untidy == TIDY_EVERY:
            # The moments of idle weights decay into subnormal numbers, which are slow on a CPU.
            self.moments.masked_fill_(self.moments.abs() < NEGLIGIBLE, 0)
            self._untidy = 0

    def state(self) -> dict[str, Tensor]:
        """Return the live tensors that a checkpoint must hold."""
        return {"weights": self.networks.flat, "moments": self.moments, "count": self.count}


def clip_each(gradients: Tensor, most: float) -> None:
    """Shrink each row whose norm is above `most` to that norm."""
    norms = torch.linalg.vector_norm(gradients, dim=1, keepdim=True)
    if not gradients.is_cpu or norms.max().item() > most:  # on a GPU, asking costs more than doing
        gradients.div_(norms.div_(most).clamp_(min=1))
