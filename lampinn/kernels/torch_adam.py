"""torch's fused Adam without `torch.optim`, whose wrappers outlast a small kernel."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from lampinn.kernels.call import ADAM_EPSILON, Betas


class Moments(NamedTuple):
    mean: Tensor
    square: Tensor
    steps: Tensor  # one float32


@torch.no_grad()
def adam_step(
    tensors: Sequence[Tensor],
    gradients: Sequence[Tensor | None],
    moments: Sequence[Moments],
    rate: float,
    betas: Betas,
) -> None:
    """Updates the tensors and their moments in place."""
    means, squares, steps = zip(*moments, strict=True)
    torch._foreach_add_(steps, 1)
    torch.ops.aten._fused_adam_.default(
        *(tensors, gradients, means, squares, [], steps),
        lr=rate,
        beta1=betas[0],
        beta2=betas[1],
        weight_decay=0.0,
        eps=ADAM_EPSILON,
        amsgrad=False,
        maximize=False,
    )


class Adam:
    """For tensors that are not a network's own layers, which the native loop cannot train."""

    def __init__(self, groups: Sequence[tuple[Iterable[Tensor], float]], betas: Betas) -> None:
        """Each group of tensors comes with its rate."""
        self._groups = [([own] if isinstance(own, Tensor) else list(own), r) for own, r in groups]
        self._betas = betas
        self._moments = {
            own: Moments(torch.zeros_like(own), torch.zeros_like(own), own.new_zeros(()).float())
            for tensors, _ in self._groups
            for own in tensors
        }

    def step(self, values: Tensor, factor: float) -> None:
        """Lowers the sum of `values`, at `factor` times the rates. An unused tensor stays."""
        for tensor in self._moments:
            tensor.grad = None
        values.sum().backward()
        for tensors, rate in self._groups:
            if used := [tensor for tensor in tensors if tensor.grad is not None]:
                gradients, moments = [own.grad for own in used], [self._moments[t] for t in used]
                adam_step(used, gradients, moments, factor * rate, self._betas)
