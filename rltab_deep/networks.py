"""Stacks of small networks, with their derivatives written out.

At these sizes autograd's bookkeeping costs more than the arithmetic, so the backward and
forward derivatives are plain batched products. The tests hold them to autograd.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor

from rltab.core.limits import check_dense
from rltab_deep.torch_internals import relu_backward

COPIES = 5  # the weights, a target, the gradient and Adam's two moments
ROWS_AT_ONCE = 8192
Trace = list[Tensor]  # the input of each layer, and then the output


def parameter_count(sizes: Sequence[int]) -> int:
    """Return one network's length in `flat`, rounded up to whole rows of its first layer."""
    needed = sum((width + 1) * following for width, following in pairwise(sizes))
    return -(-needed // sizes[1]) * sizes[1]


def check_size(sizes: Sequence[int]) -> None:
    """Refuse layers whose weights, gradient and moments would not fit in memory."""
    check_dense(
        COPIES * parameter_count(sizes),
        f"training a network with layers {', '.join(f'{size:,}' for size in sizes)}",
        "use smaller hidden_sizes, or features in place of one-hot states",
    )


class Networks:
    """K ReLU networks with layers `sizes`. Row k of `flat` holds all of network k's weights.

    Inputs are features (K, U, F), or codes (K, U) that stand for one-hot rows and are looked up.
    Where a gradient is taken, one network's codes must be distinct.
    """

    def __init__(self, flat: Tensor, sizes: Sequence[int]) -> None:
        self.flat, self.sizes = flat, tuple(sizes)
        self.layers: list[tuple[Tensor, Tensor]] = []
        first = 0
        for width, following in pairwise(sizes):
            stop = first + (width + 1) * following
            block = flat[:, first:stop].unflatten(1, (width + 1, following))
            self.layers.append((block[:, :width], block[:, width:]))
            first = stop
        self._transposed = [weight.mT for weight, _ in self.layers]
        self._table = flat.view(-1, sizes[1])
        starts = torch.arange(len(flat), device=flat.device)[:, None]
        self._first_rows = starts * (flat.shape[1] // sizes[1])

    @classmethod
    def drawn(
        cls,
        sizes: Sequence[int],
        rngs: Sequence[np.random.Generator],
        device: torch.device,
        dtype: torch.dtype = torch.float32,
    ) -> Self:
        """Draw each network from its own generator, uniform within 1/sqrt(inputs) as torch does."""
        check_size(sizes)
        made = cls(torch.zeros((len(rngs), parameter_count(sizes)), dtype=dtype), sizes)
        for run, rng in enumerate(rngs):
            for width, layer in zip(sizes, made.layers, strict=False):
                for part in layer:
                    drawn = rng.uniform(-1, 1, part.shape[1:]) / width**0.5
                    part[run] = torch.from_numpy(drawn)
        return cls(made.flat.to(device), sizes)

    def like(self, flat: Tensor | None = None) -> Self:
        """Return a stack of this shape over other numbers, or over zeros."""
        return type(self)(torch.zeros_like(self.flat) if flat is None else flat, self.sizes)

    def __call__(self, inputs: Tensor) -> Tensor:
        """Return the outputs, (K, U, A), with bounded memory for any number of rows."""
        if inputs.shape[1] <= ROWS_AT_ONCE:
            return self.forward(inputs)[-1]
        return torch.cat([self.forward(part)[-1] for part in inputs.split(ROWS_AT_ONCE, 1)], 1)

    def forward(self, inputs: Tensor) -> Trace:
        trace = [inputs, self._first_layer(inputs)]
        for weight, bias in self.layers[1:]:
            trace.append(torch.baddbmm(bias, trace[-1].relu_(), weight))
        return trace

    def backward(self, trace: Trace, slope: Tensor, gradient: "Networks") -> None:
        """Fill `gradient` with that of a loss whose derivative in the outputs is `slope`."""
        for depth in reversed(range(len(self.layers))):
            inputs, (weight, bias) = trace[depth], gradient.layers[depth]
            torch.sum(slope, 1, keepdim=True, out=bias)
            if inputs.ndim == 3:
                torch.bmm(inputs.mT, slope, out=weight)
            else:
                weight.zero_()
                # Not index_copy_, which torch 2.6 lacks on MPS.
                gradient._table.index_put_((self._rows(inputs),), slope.flatten(0, 1))
            if depth:
                slope = relu_backward(torch.bmm(slope, self._transposed[depth]), inputs)

    def tangent(self, trace: Trace, direction: "Networks") -> Tensor:
        """Return how fast the outputs change as the weights move along `direction`."""
        change = direction._first_layer(trace[0])
        for depth in range(1, len(self.layers)):
            inputs, (weight, bias) = trace[depth], direction.layers[depth]
            moved = torch.baddbmm(bias, inputs, weight)
            change = moved.baddbmm_(relu_backward(change, inputs), self.layers[depth][0])
        return change

    def _first_layer(self, inputs: Tensor) -> Tensor:
        weight, bias = self.layers[0]
        if inputs.ndim == 3:
            return torch.baddbmm(bias, inputs, weight)
        return self._table.index_select(0, self._rows(inputs)).view(*inputs.shape, -1).add_(bias)

    def _rows(self, codes: Tensor) -> Tensor:
        return (codes if len(codes) == 1 else codes + self._first_rows).reshape(-1)
