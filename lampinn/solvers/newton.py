"""The default solver: from a family's modules to a solution with an error estimate."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Any

import numpy as np

from lampinn.kernels import Kernel
from lampinn.problem.design import unit_coordinates
from lampinn.problem.family import Family
from lampinn.problem.measurements import Data, measurement_terms
from lampinn.problem.terms import Task
from lampinn.solvers import marching
from lampinn.solvers.budget import Budget
from lampinn.solvers.estimate import Estimate, Linearisation, estimate
from lampinn.solvers.modules import Module, Modules
from lampinn.solvers.solution import Solution, Status
from lampinn.solvers.spaces import residuals_of
from lampinn.solvers.subproblem import Problem, Subproblem
from lampinn.solvers.windows import Networks, Window

TOLERANCE = 1e-4
MARGIN = 0.4  # the estimate must fall to this share of the tolerance
WORK = 2e12


class NewtonSolver:
    def __init__(self, family: Family, modules: Modules, backend: str = "auto") -> None:
        self.family, self.modules, self.backend = family, modules, backend

    def solve(
        self,
        task: Mapping[Any, Any],
        tol: float = TOLERANCE,
        steps: int | None = None,
        data: Data | None = None,
        start: Solution | None = None,
    ) -> Solution:
        began = time.perf_counter()
        family = self.family
        task = family.task(task)
        terms = {} if data is None else measurement_terms(family, data, task)
        problem = Problem(
            family, task, self.modules.sizes, self.backend, terms, self.modules.recipe
        )
        budget = Budget(work=WORK) if steps is None else Budget(steps)
        modules = nearest_first(family, self.modules.members, task)
        if start is not None and start.status != "diverged":
            modules.insert(0, Module.of(family, start.parameters, start.windows))
        outcome = marching.solve(problem, modules, MARGIN * tol, budget)
        error = outcome.error
        status: Status = "converged" if error <= MARGIN * tol else "budget"
        return Solution(
            family,
            task,
            tuple(attempt.window for attempt in outcome.attempts),
            status if math.isfinite(error) else "diverged",
            error,
            len(budget.losses),
            time.perf_counter() - began,
            Kernel(family, backend=self.backend).backend,
            np.array(budget.losses),
        )

    def solve_many(
        self,
        tasks: Iterable[Mapping[Any, Any]],
        tol: float = TOLERANCE,
        steps: int | None = None,
        data: Data | None = None,
    ) -> Iterator[Solution]:
        for task in tasks:
            yield self.solve(task, tol, steps, data)

    def estimate(self, solution: Solution) -> float:
        """The relative L2 error of any solution, such as one by Adam."""
        found: list[Estimate] = []
        for sub, window in self._subproblems(solution, None):
            found.append(estimate(sub, window.networks, earlier=found[-1] if found else None))
        return float(reduce(add, (each.whole for each in found)).relative)

    def linearised(
        self, solution: Solution, tasks: Sequence[Task], data: Data | None = None
    ) -> list[Solution]:
        """Solutions of nearby tasks, each one Gauss-Newton step from `solution`.

        They share points and features, so their differences are derivatives free of noise.
        """
        moved: list[list[Window]] = [[] for _ in tasks]
        for sub, window in self._subproblems(solution, data):
            linearisation = Linearisation(sub, window.networks, density=1.5)
            for task, windows in zip(tasks, moved, strict=True):
                bound = linearisation.collocation.rebound(task, windows[-1] if windows else None)
                if self.family.has_fixed_domain:
                    residuals = residuals_of(bound, linearisation.jets)
                else:
                    residuals = sub.residuals(window.networks, bound)
                windows.append(
                    linearisation.corrected(linearisation.correct(residuals[None])[0][0])
                )
        return [
            replace(solution, parameters=task, windows=tuple(windows))
            for task, windows in zip(tasks, moved, strict=True)
        ]

    def _subproblems(
        self, solution: Solution, data: Data | None
    ) -> Iterator[tuple[Subproblem, Window]]:
        family, task = self.family, solution.parameters
        terms = {} if data is None else measurement_terms(family, data, task)
        problem = Problem(family, task, self.modules.sizes, self.backend, terms)
        spans = pairwise((0.0, *Module.of(family, task, solution.windows).ends))
        previous = None
        for span, window in zip(spans, solution.windows, strict=True):
            sub = Subproblem(problem, *span, previous, window.scales)
            networks = tuple(Networks(shape, w.double()) for shape, w in window.networks)
            previous = replace(window, networks=networks)
            yield sub, previous


def nearest_first(family: Family, modules: Iterable[Module], task: Task) -> list[Module]:
    modules = list(modules)
    here, *places = unit_coordinates(family, [task, *(module.task for module in modules)])
    order = np.argsort([np.linalg.norm(place - here) for place in places], kind="stable")
    return [modules[index] for index in order]
