"""Unseen tasks with their reference values, and the errors of any network on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lampinn.kernels.differentiable import layers_of
from lampinn.lam.engine import Engine
from lampinn.network import flatten
from lampinn.network.modules import framed
from lampinn.problem.design import tasks_at
from lampinn.problem.family import Family
from lampinn.problem.terms import Array, Task
from lampinn.solvers.scoring import score_against, scoring_points
from lampinn.solvers.solution import Networks, Solution, Window
from lampinn.solvers.windows import Orders

Row = dict[str, Any]

SCORED_POINTS = 4096
REACHES = (1.0, 1.1, 1.2, 1.3)


@dataclass(frozen=True, eq=False)
class Case:
    """It carries the reference as numbers, since a worker's copy of a family has none."""

    task: Task
    points: dict[str, Array]
    reference: dict[str, Array] | None

    def errors(self, solution: Solution) -> Row:
        if self.reference is None:
            return {}
        mse, rel_l2 = score_against(solution, self.points, self.reference)
        return {"mse": mse, "rel_l2": rel_l2}


def case_of(family: Family, task: Task) -> Case:
    points = scoring_points(family, task, SCORED_POINTS)
    known = family.reference is not None
    return Case(task, points, family.reference_values(task, points) if known else None)


def outlying_cases(engine: Engine, count: int) -> dict[float, list[Case]]:
    """Tasks on the edge of the ranges, and in the same directions on the widened ranges.

    A direction is left out if it leads to a task that cannot be posed, such as a hole that outgrows
    its plate, or that the reference does not cover.
    """
    family, reaches = engine.family, np.array(REACHES)
    if not family.parameters:
        return {}
    rng = np.random.default_rng(engine.settings.seed)
    rays: list[list[Case]] = []
    for direction in rng.uniform(-1, 1, (4 * count, len(family.parameters))):
        units = 0.5 + 0.5 * np.outer(reaches, direction / np.abs(direction).max())
        try:
            tasks = [family.task(task) for task in tasks_at(family, units)]
            engine.bounds(tasks)
            ray = [case_of(family, task) for task in tasks]
        except Exception:  # A reference is the user's code, and promises nothing out here.
            continue
        known = (values for case in ray for values in (case.reference or {}).values())
        if all(np.isfinite(values).all() for values in known):
            rays.append(ray)
        if len(rays) == count:
            break
    return dict(zip(REACHES, map(list, zip(*rays, strict=True)), strict=False))


def window_of(engine: Engine, network: nn.Module, task: Task) -> Window:
    scales = engine.bounds([task])[0].scales
    with torch.no_grad():
        layers = layers_of(network)
        if layers is None:
            return _ModuleWindow(-math.inf, math.inf, scales, (), module=network)
        shape, weights = flatten(layers)
    return Window(-math.inf, math.inf, scales, (Networks.single(shape, weights),))


def solution_of(family: Family, task: Task, window: Window, backend: str) -> Solution:
    """Only for evaluating the fields: it knows nothing of how they were found."""
    return Solution(family, task, (window,), "budget", math.nan, 0, 0.0, backend)


@dataclass(frozen=True, eq=False)
class _ModuleWindow(Window):
    """Any torch module from the user's coordinates to the user's fields."""

    module: nn.Module = field(kw_only=True)

    @torch.enable_grad()
    def jets(self, family: Family, xs: Array, orders: Orders, backend: str) -> Array:
        like = next(self.module.parameters(), torch.empty(0))
        inputs = torch.from_numpy(xs).to(like).requires_grad_()
        with framed(self.scales):
            fields = self.module(inputs).view(len(xs), -1).unbind(-1)
        jets = [[_derivative(field, inputs, order) for order in orders] for field in fields]
        return np.array([[jet.numpy(force=True) for jet in row] for row in jets], dtype=float)


def _derivative(values: Tensor, inputs: Tensor, order: Sequence[int]) -> Tensor:
    for axis in np.repeat(range(len(order)), order):
        values = torch.autograd.grad(values.sum(), inputs, create_graph=True)[0][:, axis]
    return values
