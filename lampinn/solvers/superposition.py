"""Linear families whose tasks differ only in their loads: every factorisation is done once.

A task and its error estimate are then matrix products.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lampinn.errors import InputError
from lampinn.kernels import Bound
from lampinn.network import Shape
from lampinn.problem.geometry.domain import probe_tasks
from lampinn.problem.scaling import task_scales
from lampinn.problem.structure import switching_parameters
from lampinn.problem.terms import Array, Scales, Task
from lampinn.solvers.collocation import Collocation
from lampinn.solvers.composition import DAMPING, collocation_for, is_linear, pooled
from lampinn.solvers.estimate import Linearisation
from lampinn.solvers.floating import floating
from lampinn.solvers.marquardt import NormalEquations
from lampinn.solvers.modules import Module, Recipe
from lampinn.solvers.needles import has_needles
from lampinn.solvers.spaces import features, heads_of, with_heads
from lampinn.solvers.subproblem import Problem, Subproblem
from lampinn.solvers.windows import Window

_MOST_MODULES = 24


class Superposition:
    def __init__(
        self, problem: Problem, modules: Sequence[Module], recipe: Recipe, density: float = 1.4
    ) -> None:
        self._sub = sub = Subproblem(problem)
        every = -(-len(modules) // _MOST_MODULES)
        guides = [module.networks[0] for module in modules[::every]]
        self._pool = pool = pooled(sub, guides, recipe)
        self._bound = collocation_for(sub, pool, guides, density).bound
        space = features(sub, pool, self._bound)
        jacobian = space.jacobian(self._bound, space.jets(heads_of(pool)))
        self._equations = NormalEquations(jacobian, equalise=1)
        self._equations.damp(DAMPING)
        self._check = Linearisation(sub, pool, guides, density)
        self._operator = _responses(sub, [self._check.bound])[1]

    def solve(self, tasks: Sequence[Task], batch: int = 1) -> list[tuple[Window, float]]:
        """Each task's solution and estimated error, which is infinite if its operator is another.

        Products have at least `batch` rows, so that their round-off ignores the other tasks.
        """
        sub, check, equations = self._sub, self._check, self._equations
        try:
            scales = [task_scales(sub.family, task) for task in tasks]
            bounds = [_bound(sub, like, tasks, scales) for like in (self._bound, check.bound)]
        except InputError:
            if len(tasks) == 1:
                return [(sub.window([]), math.inf)]
            return [self.solve([task], batch)[0] for task in tasks]
        loads = _loads(sub, bounds[0])
        checks, operators = _responses(sub, bounds[1])
        loads, checks = (
            np.concatenate([each, np.zeros((max(0, batch - len(each)), each.shape[1]))])
            for each in (loads, checks)
        )
        heads = equations.step(loads)
        heads += equations.step(loads + heads @ equations.jacobian)  # undoes most of the damping
        embedded = check.features.embedded(heads)
        correction = check.correct(checks + embedded @ check.equations.jacobian)
        errors = check.spread(check.features.values(embedded), correction.errors).relative
        errors = np.where(_agree(operators, self._operator), errors[: len(tasks)], math.inf)
        return [
            (replace(sub.window(with_heads(self._pool, row)), scales=own), float(error))
            for row, own, error in zip(heads, scales, errors, strict=False)
        ]


def can_superpose(problem: Problem, modules: Sequence[Module]) -> bool:
    """Whether the scaled operator is the same at the corners of the ranges."""
    family = problem.family
    if not (modules and family.has_fixed_domain and is_linear(family)):
        return False
    if any(len(module.ends) > 1 for module in modules) or floating(problem).any():
        return False
    if switching_parameters(family) or has_needles(family):  # Points and features do not follow.
        return False
    sub, tasks = Subproblem(problem), probe_tasks(family.parameters)[:9]
    try:
        scales = [task_scales(family, task) for task in tasks]
        bounds = _bound(sub, Collocation(sub, density=0.1).bound, tasks, scales)
    except InputError:
        return False
    operators = _responses(sub, bounds)[1]
    return all(_agree(operators, operators[0]))


def _bound(
    sub: Subproblem, like: Bound, tasks: Sequence[Task], scales: Sequence[Scales]
) -> list[Bound]:
    return [sub.bind(like.points, *pair) for pair in zip(tasks, scales, strict=True)]


def _loads(sub: Subproblem, bounds: Sequence[Bound], gain: float = 0) -> Array:
    """The residuals [T, rows] of a tiny arbitrary network times `gain`."""
    shape = Shape.of(sub.family, width=3, input_depth=1, meta_depth=0, activation="sin")
    weights = shape.initial(np.random.default_rng(0))
    weights[shape.layers[-1].span] *= gain
    return sub.kernel.residuals(shape, np.tile(weights, (len(bounds), 1)), bounds)


def _responses(sub: Subproblem, bounds: Sequence[Bound]) -> tuple[Array, Array]:
    """Each task's load, and what its operator makes of one fixed function."""
    loads = _loads(sub, bounds)
    return loads, _loads(sub, bounds, gain=1) - loads


def _agree(responses: Array, known: Array) -> list[bool]:
    return (np.linalg.norm(responses - known, axis=-1) <= 1e-10 * np.linalg.norm(known)).tolist()
