"""Adam over a whole stack in one fused call, with each run's gradient clipped alone."""

import torch
from torch import Tensor

from rltab_deep.networks import Networks
from rltab_deep.torch_internals import adam_step

ADAM = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8}
TIDY_EVERY = 200
NEGLIGIBLE = 1e-25  # and still a normal float32 after TIDY_EVERY more decays by 0.9


class Optimiser:
    """Adam, which moves `networks` against `gradient`. The caller fills that."""

    def __init__(
        self, networks: Networks, learning_rate: float, clip_norm: float | None = None
    ) -> None:
        flat = networks.flat
        self.networks, self.gradient, self.clip_norm = networks, networks.like(), clip_norm
        self.moments = flat.new_zeros((2, *flat.shape))
        self.count = torch.zeros((), dtype=torch.float32, device=flat.device)
        self._lists = [flat], [self.gradient.flat], [self.moments[0]], [self.moments[1]]
        self.learning_rate, self._untidy = learning_rate, 0

    def step(self, share: float = 1.0) -> None:
        """Take one step, at a share of the learning rate."""
        if self.clip_norm is not None:
            clip_each(self.gradient.flat, self.clip_norm)
        adam_step(self._lists, self.count, {"lr": share * self.learning_rate, **ADAM})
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
