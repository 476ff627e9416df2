"""Derivatives of a solution in its parameters, from the equations linearised about it."""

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
    """The solution just above and just below its value of one parameter."""

    above: Solution
    below: Solution
    step: float

    def slope(self, measure: Callable[[Solution], Array | float]) -> Array | float:
        """The change of `measure` over the parameter's whole range, at its present rate."""
        return (measure(self.above) - measure(self.below)) / (2 * self.step)

    def derivative(self, measure: Callable[[Solution], Array | float], name: str) -> Array | float:
        gap = self.above.parameters[name] - self.below.parameters[name]
        return self.slope(measure) * 2 * self.step / gap


def neighbours(
    solver: NewtonSolver,
    solution: Solution,
    parameters: Sequence[Parameter],
) -> list[Neighbours]:
    switching = switching_parameters(solution.family)
    smooth = [p for p in parameters if p not in switching]
    tasks = [task for p in smooth for task in _either_side(solution, p, STEP)]
    near = iter(solver.linearised(solution, tasks) if tasks else ())
    return [
        _solved_anew(solver, solution, p)
        if p in switching
        else Neighbours(next(near), next(near), STEP)
        for p in parameters
    ]


def neighbours_by_name(solution: Solution, name: str, backend: str) -> dict[str, Neighbours]:
    """In this parameter, and in any others that share its linearisation, the most of the cost."""
    family, switching = solution.family, switching_parameters(solution.family)
    chosen = [p for p in switching if p.name == name]
    chosen = chosen or [p for p in family.parameters if p not in switching]
    found = neighbours(NewtonSolver(family, Modules(), backend), solution, chosen)
    return {p.name: each for p, each in zip(chosen, found, strict=True)}


def _solved_anew(solver: NewtonSolver, solution: Solution, parameter: Parameter) -> Neighbours:
    """No linearisation on points sees a step move between them."""
    tol = max(TOLERANCE, min(1e-2, 2 * solution.error_estimate))
    above, below = (
        solver.solve(task, tol, data=solution.data, start=solution)
        for task in _either_side(solution, parameter, WIDE_STEP)
    )
    return Neighbours(above, below, WIDE_STEP)


def _either_side(solution: Solution, parameter: Parameter, step: float) -> list[Task]:
    task = solution.parameters
    unit = parameter.unit(task[parameter.name])
    return [task | {parameter.name: parameter.at(unit + sign * step)} for sign in (1, -1)]
