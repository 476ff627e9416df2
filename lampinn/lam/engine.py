"""Losses, gradients and Adam on flat weights, batched over a family's tasks and counted."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from lampinn.kernels.binding import Bound
from lampinn.kernels.kernel import Kernel
from lampinn.kernels.normal import gram
from lampinn.lam.progress import Advance
from lampinn.lam.settings import Settings
from lampinn.network import Shape
from lampinn.problem.family import Family
from lampinn.problem.measurements import Data
from lampinn.problem.point_sets import PointSets
from lampinn.problem.scaling import family_scales, reframed, sized
from lampinn.problem.terms import Array, Scales, Task

WARM_UP_STEPS = 10
# With more weight, Adam meets the scaled conditions first and then crawls along the equations.
CONDITION_WEIGHT = 0.1
FORWARD_COST = 1 / 3  # of a gradient evaluation: the backward pass makes two products for each
STEPS_PER_DRAW = 8
_WORK_PER_CALL = 1e10  # weights × points × steps; between calls, Ctrl-C and progress get through

Counts = Sequence[int] | None  # interior points for each task; by default, the settings'
_Values = tuple[tuple[str, float], ...]  # a task, as a cache's key


def schedule(steps: int) -> Array:
    """The factor on Adam's rates at each step: a short warm-up, then a straight line to zero."""
    step = np.arange(steps)
    return np.minimum(1, (step + 1) / min(WARM_UP_STEPS, 1 + steps // 4)) * (1 - step / steps)


class Engine:
    """Weights are [T, shape.size], one row for each of T tasks. `draw` numbers the point sets.

    With several `draws`, the numbers move on every few steps, so that no front can hide between
    the points of one set. Two numbers then give different points at any one step.
    """

    def __init__(
        self,
        family: Family,
        settings: Settings,
        scales: Scales | None = None,
        data: Data | None = None,
        draws: int = 1,
    ) -> None:
        self.family, self.settings, self.draws = family, settings, draws
        self.scales = scales or family_scales(family)
        self.dtype: torch.dtype = getattr(torch, settings.precision)
        self.spent = 0.0  # in gradient evaluations: one task, on the settings' points
        self.steps_taken = 0
        self.advance: Advance = lambda steps: None  # told of each step that a task takes
        self._points = PointSets(family, settings.interior, settings.boundary, data)
        self._bound = lru_cache(self._points.capacity)(self._bind)
        self._scales_of = lru_cache(self._points.capacity)(self._size_residuals)
        self._terms = tuple(self._points.of(family.centre, self._seed(0)))
        self._kernel = lru_cache(self._new_kernel)

    @property
    def kernel(self) -> Kernel:
        return self._kernel(self.dtype)

    @property
    def turn(self) -> int:
        """How far the draws' numbers have moved on."""
        return self.steps_taken // STEPS_PER_DRAW % self.draws

    def tensor(self, values: Tensor | Array) -> Tensor:
        """In the engine's precision and on its device."""
        return torch.as_tensor(values, dtype=self.dtype, device=self.kernel.device)

    def bounds(
        self,
        tasks: Sequence[Task],
        draw: int = 0,
        interior: Counts = None,
        dtype: torch.dtype | None = None,
    ) -> list[Bound]:
        counts = interior or [self.settings.interior] * len(tasks)
        return [
            self._bound(tuple(task.items()), draw + self.turn, count, dtype or self.dtype)
            for task, count in zip(tasks, counts, strict=True)
        ]

    def values(self, shape: Shape, weights: Tensor, tasks: Sequence[Task], draw: int = 0) -> Tensor:
        """The losses [T] alone."""
        self.spent += FORWARD_COST * len(tasks)
        return self.kernel.losses(shape, weights, self.bounds(tasks, draw)).sum(-1)

    def gradients(
        self,
        shape: Shape,
        weights: Tensor,
        tasks: Sequence[Task],
        draw: int = 0,
        interior: Counts = None,
    ) -> tuple[Tensor, Tensor]:
        """The losses [T] and their gradients [T, size], in the weights' own precision."""
        self.spent += self._cost(tasks, interior)
        bounds = self.bounds(tasks, draw, interior, weights.dtype)
        losses, gradients = self._kernel(weights.dtype).gradient(shape, weights, bounds)
        return losses.sum(-1), gradients

    def curvatures(
        self, shape: Shape, weights: Tensor, tasks: Sequence[Task]
    ) -> tuple[Tensor, Tensor]:
        """The losses [T] and their Gauss-Newton matrices [T, size, size]."""
        self.spent += len(tasks) * self.curvature_cost(shape)
        losses, matrices = [], []
        for row, bound in zip(weights, self.bounds(tasks), strict=True):
            residuals, slopes = self.kernel.jacobian(shape, row[None], [bound])
            losses.append(residuals.square().sum(-1))
            matrices.append(gram(slopes, self.kernel.backend))
        return torch.cat(losses), torch.cat(matrices)

    def curvature_cost(self, shape: Shape) -> float:
        """Of one task's: a backward pass for each residual, and a symmetric product."""
        rows = self.bounds([self.family.centre])[0].rows
        return rows / self.settings.interior + self.cost_of(rows * shape.size**2, shape)

    def cost_of(self, operations: float, shape: Shape) -> float:
        """Arithmetic in gradient evaluations, which take six operations a weight and derivative."""
        points = self.bounds([self.family.centre])[0].points
        jets = sum(len(at) * len(self.kernel.derivatives(term)) for term, at in points.items())
        return operations / (6 * shape.size * jets)

    def adam(
        self,
        shape: Shape,
        weights: Tensor,
        tasks: Sequence[Task],
        rates: float | Sequence[float],
        steps: int,
        *,
        draw: int = 0,
        interior: Counts = None,
        tied: bool = False,
    ) -> Array:
        """Trains the weights in place, natively, and returns the loss [T, steps] before each step.

        `rates` is one number, or one for each layer and the routing, where 0 freezes. If `tied`,
        every row follows the sum of the tasks' gradients.
        """
        if isinstance(rates, int | float):
            rates = [rates] * len(shape.group_sizes)
        factors, history, state = schedule(steps).tolist(), np.empty((len(tasks), steps)), None
        chunk = max(1, int(_WORK_PER_CALL / (weights.numel() * self.settings.interior)))
        start = 0
        while start < steps:
            until_turn = STEPS_PER_DRAW - self.steps_taken % STEPS_PER_DRAW
            stop = start + (min(chunk, until_turn) if self.draws > 1 else chunk)
            bounds, part = self.bounds(tasks, draw, interior), factors[start:stop]
            losses, state = self.kernel.adam(
                shape, weights, bounds, rates, part, state, tied, self.settings.betas
            )
            history[:, start:stop], start = losses.numpy(force=True), stop
            self.steps_taken += len(part)
            self.advance(losses.numel())
        self.spent += steps * self._cost(tasks, interior)
        return history

    def _cost(self, tasks: Sequence[Task], interior: Counts) -> float:
        return sum(interior) / self.settings.interior if interior else len(tasks)

    def _new_kernel(self, dtype: torch.dtype) -> Kernel:
        return Kernel(self.family, self._terms, dtype, self.settings.backend)

    def _seed(self, draw: int) -> int:
        return int(np.random.SeedSequence([self.settings.seed, draw]).generate_state(1)[0])

    def _size_residuals(self, values: _Values) -> Scales:
        """The fields keep the family's scale, and each residual is divided by this task's size."""
        family, task = self.family, dict(values)
        points = self._points.of(task, self._seed(0))
        return sized(reframed(self.scales, family, task), family, task, points)

    def _bind(self, values: _Values, draw: int, interior: int, dtype: torch.dtype) -> Bound:
        task, scales = dict(values), self._scales_of(values)
        points = self._points.of(task, self._seed(draw), interior)
        weight = self.settings.condition_weight or CONDITION_WEIGHT
        weights = dict.fromkeys(("condition", "data"), weight)
        return self._kernel(dtype).bind(task, points, scales, weights)
