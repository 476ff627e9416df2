"""DATS (Toloubidokhti et al., ICLR 2024): MAD, with effort moved to the tasks that need it."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

import lampinn as lp
from lampinn_plugins.methods.mad import Mad, Manifold

TRAINING, VALIDATION = 0, 1  # draws of points
POINT_LEVELS = 8  # counts are multiples of this part of the usual one, so that sets are used again


@dataclass(frozen=True)
class Dats(Mad):
    """Effort is residual points, as the authors give MAD, or in the other variant loss weights."""

    name: str = "dats"
    variant: str = "published"
    reviews: int = 8  # of the tasks' shares, evenly spaced after a first stretch at equal shares
    sharpness: float = 1.0  # η, for scores in units of the largest

    def variants(self) -> list[lp.Method]:
        return [self, replace(self, variant="weights")]

    def train(self, context: lp.Context) -> Manifold:
        manifold = Manifold(context, self.code_size, self.code_penalty)
        count = len(context.tasks)
        # A review takes two gradients a task. The last pass may meet only its costly tasks.
        batches = context.batches(self.batch, reserve=(2 * self.reviews + 4) * count)
        period = len(batches) // (self.reviews + 1) + 1
        efforts = [1.0] * count

        def objective(step: int) -> Tensor:
            if step and step % period == 0:
                shares = self.shares(
                    context, list(manifold.parameters()), manifold.weights(manifold.codes)
                )
                efforts[:] = (count * shares).tolist()
            batch = batches[step]
            if self.variant == "weights":
                losses = manifold.losses(batch)
                return losses * losses.new_tensor([efforts[index] for index in batch])
            levels = (max(1, round(POINT_LEVELS * efforts[index])) for index in batch)
            usual = context.settings.interior
            return manifold.losses(batch, [max(1, own * usual // POINT_LEVELS) for own in levels])

        context.minimise(manifold.parameters(), objective, len(batches))
        return manifold

    def shares(self, context: lp.Context, parameters: list[Tensor], weights: Tensor) -> Tensor:
        """More for a task whose gradient does more to lower all the tasks' validation losses.

        The tasks' `weights` [T, size] are computed from the `parameters`.
        """

        def directions(draw: int) -> Tensor:
            """[T, parameters]: each gradient, at the length of its loss's root."""
            losses, slopes = context.gradients(context.shape, weights.detach(), context.tasks, draw)
            rows = [
                nn.utils.parameters_to_vector(
                    torch.autograd.grad(own, parameters, slope, retain_graph=True)
                )
                for own, slope in zip(weights, slopes, strict=True)
            ]
            return losses.sqrt()[:, None] * nn.functional.normalize(torch.stack(rows))

        scores = directions(TRAINING) @ directions(VALIDATION).sum(dim=0)
        return (self.sharpness * scores / scores.abs().max()).nan_to_num().softmax(dim=0)
