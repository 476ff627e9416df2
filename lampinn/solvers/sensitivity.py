"""Derivatives of a solution in its parameters, from the equations linearised about it."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lampinn.problem.structure import switching_parameters
from lampinn.problem.symbols import Parameter
from lampinn.problem.terms import Array, Task
from lampinn.solvers.modules import Modules
from lampinn.solvers.newton import TOLERANCE, NewtonSolver
from lampinn.solvers.solution import Solution

# As a share of the range. Both sides share one linearisation, so the solution's error cancels.
STEP = 1e-4
WIDE_STEP = 3e-2  # between separate solves, whose errors do not


class Neighbours(NamedTuple):
    """Solutions for nearby values of one parameter, with their weights in a finite difference."""

    solutions: Sequence[Solution]
    weights: Sequence[float]

    def slope(self, measure: Callable[[Solution], Array | float]) -> Array | float:
        """The change of `measure` over the parameter's whole range, at its present rate."""
        pairs = zip(self.weights, self.solutions, strict=True)
        return sum(weight * measure(solution) for weight, solution in pairs)

    def derivative(self, measure: Callable[[Solution], Array | float], name: str) -> Array | float:
        return self.slope(measure) / self.slope(lambda near: near.parameters[name])


def neighbours(
    solver: NewtonSolver,
    solution: Solution,
    parameters: Sequence[Parameter],
) -> list[Neighbours]:
    switching = switching_parameters(solution.family)
    steps = {p: _step(p, solution.parameters[p.name]) for p in parameters if p not in switching}
    tasks = [_moved(solution, p, side * step) for p, step in steps.items() for side in (1, -1)]
    near = iter(solver.linearised(solution, tasks) if tasks else ())
    return [
        _solved_anew(solver, solution, p)
        if p in switching
        else Neighbours((next(near), next(near)), (0.5 / steps[p], -0.5 / steps[p]))
        for p in parameters
    ]


def neighbours_by_name(solution: Solution, name: str, backend: str) -> dict[str, Neighbours]:
    """In this parameter, and in any others that share its linearisation, the most of the cost."""
    family, switching = solution.family, switching_parameters(solution.family)
    chosen = [p for p in switching if p.name == name]
    chosen = chosen or [p for p in family.parameters if p not in switching]
    found = neighbours(NewtonSolver(family, Modules(), backend), solution, chosen)
    return {p.name: each for p, each in zip(chosen, found, strict=True)}


def _step(parameter: Parameter, value: float) -> float:
    """Small beside the value too, which may be a conductivity at the low end of a wide range."""
    if parameter.low * parameter.high <= 0 or not value:
        return STEP
    return min(STEP, abs(parameter.unit(value * (1 + 10 * STEP)) - parameter.unit(value)))


def _solved_anew(solver: NewtonSolver, solution: Solution, parameter: Parameter) -> Neighbours:
    """No linearisation on points sees a step move between them.

    The difference stays within the range, beyond which the step may leave the domain.
    """
    tol = max(TOLERANCE, min(1e-2, 2 * solution.error_estimate))
    unit = parameter.unit(solution.parameters[parameter.name])
    if WIDE_STEP <= unit <= 1 - WIDE_STEP:
        step, stencil = WIDE_STEP, {1: 0.5, -1: -0.5}
    else:
        step, stencil = math.copysign(WIDE_STEP, 0.5 - unit), {0: -1.5, 1: 2, 2: -0.5}
    tasks = (_moved(solution, parameter, count * step) for count in stencil)
    near = [solver.solve(task, tol, data=solution.data, start=solution) for task in tasks]
    if any(each.status != "converged" for each in near):
        warnings.warn(
            f"the sensitivity to {parameter} rests on solves that missed their tolerance",
            stacklevel=2,
        )
    return Neighbours(near, [weight / step for weight in stencil.values()])


def _moved(solution: Solution, parameter: Parameter, share: float) -> Task:
    task = solution.parameters
    return task | {parameter.name: parameter.at(parameter.unit(task[parameter.name]) + share)}
