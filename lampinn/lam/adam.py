"""Adam for tensors that are not a network's own layers, which the native loop cannot train."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from lampinn.kernels.call import ADAM_BETAS, ADAM_EPSILON


class Adam:
    """torch's fused update without `torch.optim`, whose wrappers outlast a small kernel."""

    def __init__(self, groups: Sequence[tuple[Iterable[Tensor], float]]) -> None:
        """Each group of tensors comes with its rate."""
        self._groups = [([own] if isinstance(own, Tensor) else list(own), r) for own, r in groups]
        self._states = {
            tensor: (
                torch.zeros_like(tensor),
                torch.zeros_like(tensor),
                tensor.new_zeros(()).float(),
            )
            for tensors, _ in self._groups
            for tensor in tensors
        }

    def step(self, values: Tensor, factor: float) -> None:
        """Lowers the sum of `values`, at `factor` times the rates. An unused tensor stays."""
        for tensor in self._states:
            tensor.grad = None
        values.sum().backward()
        for tensors, rate in self._groups:
            if used := [tensor for tensor in tensors if tensor.grad is not None]:
                self._update(used, factor * rate)

    @torch.no_grad()
    def _update(self, tensors: list[Tensor], rate: float) -> None:
        means, squares, counts = zip(*(self._states[tensor] for tensor in tensors), strict=True)
        torch._foreach_add_(counts, 1)
        torch.ops.aten._fused_adam_.default(
            *(tensors, [tensor.grad for tensor in tensors], means, squares, [], counts),
            lr=rate,
            beta1=ADAM_BETAS[0],
            beta2=ADAM_BETAS[1],
            weight_decay=0.0,
            eps=ADAM_EPSILON,
            amsgrad=False,
            maximize=False,
        )
