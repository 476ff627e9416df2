"""MAML (Finn et al., arXiv 1703.03400): weights from which a few gradient steps solve any task."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

import lampinn as lp
from lampinn_plugins.methods.plain import centre_weights

SUPPORT, QUERY = 0, 1  # the draws of the inner and the outer loss
DIFFERENCE_STEP = 1e-5  # near the cube root of float64's precision


@dataclass(frozen=True)
class Maml(lp.Method):
    name: str = "maml"
    second_order: bool = True
    batch: int = 1
    inner_steps: int = 1
    inner_rate: float = 1e-2
    warm_share: float = 0.15  # of the budget, spent first on the centre task

    def train(self, context: lp.Context) -> Tensor:
        weights = nn.Parameter(centre_weights(context, self.warm_share))
        cost = 1 + self.inner_steps * (3 if self.second_order else 1)
        batches = context.batches(self.batch, cost)

        def surrogate(step: int) -> Tensor:
            """Its gradient is the meta-gradient."""
            tasks = [context.tasks[index] for index in batches[step]]
            return weights @ self.meta_gradient(context, weights.detach(), tasks).to(weights)

        context.minimise([weights], surrogate, len(batches))
        return weights.detach()

    def start(self, context: lp.Context, state: Tensor, task: lp.Task) -> nn.Module:
        return context.network(self.inner_path(context, state, [task])[-1][0])

    def inner_path(
        self, context: lp.Context, weights: Tensor, tasks: Sequence[lp.Task]
    ) -> list[Tensor]:
        """The weights [T, size] before and after each step of plain gradient descent."""
        path = [weights.repeat(len(tasks), 1)]
        for _ in range(self.inner_steps):
            _, gradients = context.gradients(context.shape, path[-1], tasks, SUPPORT)
            path.append(path[-1] - self.inner_rate * gradients)
        return path

    def meta_gradient(
        self, context: lp.Context, weights: Tensor, tasks: Sequence[lp.Task]
    ) -> Tensor:
        """The gradient, in the starting weights, of the mean query loss after the inner steps."""
        *earlier, adapted = self.inner_path(context, weights, tasks)
        _, vectors = context.gradients(context.shape, adapted, tasks, QUERY)
        for iterate in reversed(earlier if self.second_order else []):
            vectors = vectors - self.inner_rate * _hessian_times(context, iterate, vectors, tasks)
        return vectors.mean(dim=0)


@dataclass(frozen=True)
class FirstOrderMaml(Maml):
    name: str = "fomaml"
    second_order: bool = False


def _hessian_times(
    context: lp.Context, weights: Tensor, vectors: Tensor, tasks: Sequence[lp.Task]
) -> Tensor:
    """The support loss's Hessian-vector products, as central differences of float64 gradients."""
    weights, vectors = weights.double(), vectors.double()
    lengths = vectors.norm(dim=1, keepdim=True).clamp_min(torch.finfo(torch.float64).tiny)
    shifts = DIFFERENCE_STEP * vectors / lengths
    shifted = torch.cat([weights + shifts, weights - shifts])
    ahead, behind = context.gradients(context.shape, shifted, [*tasks] * 2, SUPPORT)[1].chunk(2)
    return (ahead - behind) * lengths / (2 * DIFFERENCE_STEP)
