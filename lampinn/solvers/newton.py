"""The default solver: from a family's modules to a solution with an error estimate."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from lampinn.kernels import Kernel
from lampinn.problem.design import unit_coordinates
from lampinn.problem.family import Family
from lampinn.problem.measurements import Data, measurement_terms
from lampinn.problem.terms import Task
from lampinn.solvers import marching
from lampinn.solvers.budget import Budget
from lampinn.solvers.modules import Module, Modules
from lampinn.solvers.solution import Solution, Status
from lampinn.solvers.subproblem import Problem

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
        problem = Problem(family, task, self.modules.sizes, self.backend, terms)
        budget = Budget(work=WORK) if steps is None else Budget(steps)
        modules = nearest_first(family, self.modules.members, task)
        if start is not None and all(
            len(w.networks[0].weights) == len(w.networks) == 1 for w in start.windows
        ):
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


def nearest_first(family: Family, modules: Iterable[Module], task: Task) -> list[Module]:
    modules = list(modules)
    here, *places = unit_coordinates(family, [task, *(module.task for module in modules)])
    order = np.argsort([np.linalg.norm(place - here) for place in places], kind="stable")
    return [modules[index] for index in order]
