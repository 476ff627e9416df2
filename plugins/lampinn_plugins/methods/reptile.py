"""Reptile (Nichol et al., arXiv 1803.02999), and ConML (Wu et al., arXiv 2410.05975) upon it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

import lampinn as lp
from lampinn_plugins.methods.plain import centre_weights


@dataclass(frozen=True)
class Reptile(lp.Method):
    """Moves the starting weights towards those that a few Adam steps on a task reach."""

    name: str = "reptile"
    batch: int = 1
    inner_steps: int = 100
    outer_rate: float = 1.0  # at first; it falls linearly to zero
    warm_share: float = 0.15  # of the budget, spent first on the centre task

    @property
    def cost(self) -> float:
        """Gradient evaluations for each task of a batch."""
        return self.inner_steps

    def train(self, context: lp.Context) -> Tensor:
        weights = centre_weights(context, self.warm_share)
        batches = context.batches(self.batch, self.cost)
        for step, batch in enumerate(batches):
            direction = self.direction(context, weights, [context.tasks[i] for i in batch])
            weights = weights + self.outer_rate * (1 - step / len(batches)) * direction
        return weights

    def start(self, context: lp.Context, state: Tensor, task: lp.Task) -> nn.Module:
        return context.network(state)

    def direction(self, context: lp.Context, weights: Tensor, tasks: Sequence[lp.Task]) -> Tensor:
        return self.adapted(context, weights, tasks).mean(dim=0) - weights

    def adapted(
        self, context: lp.Context, weights: Tensor, tasks: Sequence[lp.Task], share: float = 1
    ) -> Tensor:
        """[T, size], after the inner steps on this share of the interior points."""
        rows = weights.repeat(len(tasks), 1)
        interior = [max(1, int(share * context.settings.interior))] * len(tasks)
        context.adam(context.shape, rows, tasks, context.rate, self.inner_steps, interior=interior)
        return rows


@dataclass(frozen=True)
class ConMl(Reptile):
    """Also draws together a task's models from different data, and parts different tasks'."""

    name: str = "conml"
    batch: int = 2
    inner_steps: int = 50
    subset: float = 0.25  # of a task's interior points
    contrast_weight: float = 0.1

    @property
    def cost(self) -> float:
        return self.inner_steps * (1 + self.subset)

    def direction(self, context: lp.Context, weights: Tensor, tasks: Sequence[lp.Task]) -> Tensor:
        whole = self.adapted(context, weights, tasks)
        partial = self.adapted(context, weights, tasks, self.subset)
        # To first order, a shift of the starting weights shifts every adapted model alike.
        shift = torch.zeros_like(weights, dtype=torch.float64, requires_grad=True)
        (gradient,) = torch.autograd.grad(contrast(partial + shift, whole + shift), shift)
        return whole.mean(dim=0) - weights - self.contrast_weight * gradient.to(weights)


def contrast(partial: Tensor, whole: Tensor) -> Tensor:
    """The mean cosine distance within tasks, less that between tasks, of models [T, size]."""
    partial, whole = (nn.functional.normalize(models, dim=1) for models in (partial, whole))
    # 1 - cos as half a squared distance, which does not cancel for nearly parallel weights.
    within = (partial - whole).square().sum(1).mean() / 2
    pairs = max(1, len(whole) * (len(whole) - 1))
    return within - (whole[:, None] - whole).square().sum() / (2 * pairs)
