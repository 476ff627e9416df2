"""Derivatives of a solution in its parameters, from the equations linearised about it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lampinn.problem.measurements import Data
from lampinn.problem.symbols import Parameter
from lampinn.problem.terms import Array
from lampinn.solvers.modules import Modules
from lampinn.solvers.newton import NewtonSolver
from lampinn.solvers.solution import Solution

# As a share of the range. Both sides share one linearisation, so the solution's error cancels.
STEP = 1e-4


class Neighbours(NamedTuple):
    """The solution just above and just below its value of one parameter."""

    above: Solution
    below: Solution

    def slope(self, measure: Callable[[Solution], Array | float]) -> Array | float:
        """The change of `measure` over the parameter's whole range, at its present rate."""
        return (measure(self.above) - measure(self.below)) / (2 * STEP)

    def derivative(self, measure: Callable[[Solution], Array | float], name: str) -> Array | float:
        gap = self.above.parameters[name] - self.below.parameters[name]
        return self.slope(measure) * 2 * STEP / gap


def neighbours(
    solver: NewtonSolver,
    solution: Solution,
    parameters: Sequence[Parameter],
    data: Data | None = None,
) -> list[Neighbours]:
    task = solution.parameters
    tasks = [
        task | {p.name: p.at(p.unit(task[p.name]) + step)}
        for p in parameters
        for step in (STEP, -STEP)
    ]
    found = solver.linearised(solution, tasks, data)
    return [Neighbours(*pair) for pair in zip(found[::2], found[1::2], strict=True)]


def neighbours_by_name(solution: Solution, backend: str) -> dict[str, Neighbours]:
    """In every parameter at once, since the linearisation is most of the cost."""
    family = solution.family
    found = neighbours(NewtonSolver(family, Modules(), backend), solution, family.parameters)
    return dict(zip(family.parameter_names, found, strict=True))
