"""The default solver: from a family's modules to a solution with an error estimate."""

import math
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import cached_property, reduce
from itertools import islice, pairwise
from operator import add
from typing import Any

import numpy as np

from lampinn.errors import InputError
from lampinn.kernels.threads import thread_count
from lampinn.problem.design import unit_coordinates
from lampinn.problem.family import Family
from lampinn.problem.measurements import Data, measurement_terms
from lampinn.problem.terms import Task
from lampinn.solvers import marching, threads
from lampinn.solvers.branches import continued, may_branch
from lampinn.solvers.budget import Budget
from lampinn.solvers.estimate import Estimate, Linearisation, estimate
from lampinn.solvers.floating import centred
from lampinn.solvers.modules import Module, Modules, nearest_first
from lampinn.solvers.reduction import Reduction
from lampinn.solvers.solution import Solution
from lampinn.solvers.subproblem import Problem, Subproblem, kernel_for
from lampinn.solvers.superposition import Superposition, can_superpose
from lampinn.solvers.verdict import MARGIN, verdict
from lampinn.solvers.windows import Window

TOLERANCE = 1e-4
WORK = 2e12  # for a task without a limit on its steps
_BATCH = 32
_BASES = 3  # that a task tries
_LEVELS = 2  # of superposition, each over a larger pool


class NewtonSolver:
    """A task's solution depends on nothing that was solved before it."""

    def __init__(self, family: Family, modules: Modules, backend: str = "auto") -> None:
        self.family, self.modules, self.backend = family, modules, backend
        self._superpositions: dict[int, Superposition] = {}
        self._reductions: dict[int, Reduction] = {}
        self._lock = threading.Lock()

    @threads.solving()
    def solve(
        self,
        task: Mapping[Any, Any],
        tol: float = TOLERANCE,
        steps: int | None = None,
        data: Data | None = None,
        start: Solution | None = None,
    ) -> Solution:
        """On every core. `start` is the solution of a nearby task."""
        task = self.family.task(task)
        found = self._superposed([task], tol, 1)[0] if self._superposes(steps, data) else None
        return found or self._solved(task, tol, steps, data, start)

    def solve_many(
        self,
        tasks: Iterable[Mapping[Any, Any]],
        tol: float = TOLERANCE,
        steps: int | None = None,
        data: Data | None = None,
    ) -> Iterator[Solution]:
        """In order, a core to a task. One that cannot be posed has diverged, with the cause."""
        remaining, superposes = map(self.family.task, tasks), self._superposes(steps, data)
        ahead = 4 * thread_count()
        under_way: deque[Future[list[Solution | Task]]] = deque()
        with threads.pool() as pool:

            def finished(found: list[Solution | Task]) -> Iterator[Solution]:
                rest = [
                    pool.submit(threads.on_one_thread, self._guarded, each, tol, steps, data)
                    if isinstance(each, dict)
                    else each
                    for each in found
                ]
                return (each.result() if isinstance(each, Future) else each for each in rest)

            def first_try(batch: list[Task]) -> list[Solution | Task]:
                if not superposes:
                    return [self._guarded(task, tol, steps, data) for task in batch]
                found = self._superposed(batch, tol, _BATCH)
                return [each or task for each, task in zip(found, batch, strict=True)]

            while batch := list(islice(remaining, _BATCH if superposes else 1)):
                under_way.append(pool.submit(threads.on_one_thread, first_try, batch))
                if len(under_way) > ahead:
                    yield from finished(under_way.popleft().result())
            while under_way:
                yield from finished(under_way.popleft().result())

    @threads.solving()
    def estimate(self, solution: Solution) -> float:
        """The relative L2 error of any solution, such as one by Adam."""
        found: list[Estimate] = []
        problem = self._problem(solution.parameters, solution.data)
        for sub, window in self._subproblems(problem, solution.windows):
            found.append(estimate(sub, window.pool, earlier=found[-1] if found else None))
        return float(reduce(add, (each.whole for each in found)).relative)

    @threads.solving()
    def linearised(self, solution: Solution, tasks: Sequence[Task]) -> list[Solution]:
        """Solutions of nearby tasks, each one Gauss-Newton step from `solution`.

        They share points and features, so their differences are derivatives free of noise.
        """
        problem = self._problem(solution.parameters, solution.data)
        found: list[list[Window]] = [[] for _ in tasks]
        for sub, window in self._subproblems(problem, solution.windows):
            linearisation = Linearisation(sub, window.pool)
            for task, windows in zip(tasks, found, strict=True):
                windows.append(linearisation.moved(task, windows[-1] if windows else None))
        return [
            replace(
                solution, parameters=task, windows=centred(replace(problem, task=task), windows)
            )
            for task, windows in zip(tasks, found, strict=True)
        ]

    def _problem(self, task: Task, data: Data | None = None) -> Problem:
        terms = {} if data is None else measurement_terms(self.family, data, task)
        return Problem(self.family, task, self.modules.sizes, self.backend, terms)

    def _solved(
        self, task: Task, tol: float, steps: int | None, data: Data | None, start: Solution | None
    ) -> Solution:
        found = self._reduced(task, tol) if data is None and steps != 0 else None
        return found or self._iterated(task, tol, steps, data, start)

    def _reduced(self, task: Task, tol: float) -> Solution | None:
        """By one of the nearest bases. Their estimates are checked only within the ranges."""
        began, family = time.perf_counter(), self.family
        if not self.modules.bases or family.out_of_range(task):
            return None
        place = unit_coordinates(family, [task])
        gaps = [np.linalg.norm(basis.reach - place, axis=1).min() for basis in self.modules.bases]
        for index in np.argsort(gaps)[:_BASES]:
            reduction = self._reduction(index)
            if not reduction.covers(task):
                continue
            found = reduction.solve(task)
            if reduction.vouches_for(found) and found.error <= MARGIN * tol:
                windows = centred(self._problem(task), [found.window])
                cost = (1, time.perf_counter() - began, self._backend_name)
                return Solution(family, task, windows, "converged", found.error, *cost)
        return None

    def _reduction(self, index: int) -> Reduction:
        with self._lock:
            if index not in self._reductions:
                sub = Subproblem(self._problem(self.family.centre))
                self._reductions[index] = Reduction(sub, self.modules.bases[index])
            return self._reductions[index]

    def _iterated(
        self, task: Task, tol: float, steps: int | None, data: Data | None, start: Solution | None
    ) -> Solution:
        began, family = time.perf_counter(), self.family
        problem = replace(self._problem(task, data), recipe=self.modules.recipe.for_one_guide())
        budget = Budget(work=WORK) if steps is None else Budget(steps)
        modules = nearest_first(family, self.modules.members, task)
        if start is not None and start.status != "diverged":
            modules.insert(0, Module.of(family, start.parameters, start.windows))
        elif modules and family.out_of_range(task) and may_branch(family):
            modules = [continued(problem, modules[0], budget.share(0.5))]
        outcome = marching.solve(problem, modules, MARGIN * tol, budget)
        windows = centred(problem, [attempt.window for attempt in outcome.attempts])
        error = outcome.error
        if error > MARGIN * tol and self._superposes(steps, data):
            # Superposition missed the tolerance too, but may have come nearer.
            for level in range(_LEVELS):
                ((window, superposed),) = self._superposition(level).solve([task])
                if superposed < error:
                    windows, error = (window,), superposed
        status, message = verdict(outcome, error, tol, budget)
        return Solution(
            family,
            task,
            windows,
            status,
            error,
            len(budget.losses),
            time.perf_counter() - began,
            self._backend_name,
            np.array(budget.losses),
            message,
            data,
        )

    def _guarded(self, task: Task, tol: float, steps: int | None, data: Data | None) -> Solution:
        try:
            return self._solved(task, tol, steps, data, None)
        except InputError as error:
            failure = (math.nan, 0, 0.0, self._backend_name, None, str(error))
            return Solution(self.family, task, (), "diverged", *failure)

    def _superposes(self, steps: int | None, data: Data | None) -> bool:
        return data is None and steps != 0 and self._has_one_operator

    @cached_property
    @threads.solving()
    def _has_one_operator(self) -> bool:
        return can_superpose(self._problem(self.family.centre), self.modules.members)

    def _superposed(self, tasks: Sequence[Task], tol: float, batch: int) -> list[Solution | None]:
        """None for each task that this does not solve."""
        solutions: list[Solution | None] = [None] * len(tasks)
        unsolved = list(range(len(tasks)))
        for level in range(_LEVELS):
            if not unsolved:
                break
            superposition, began = self._superposition(level), time.perf_counter()
            found = superposition.solve([tasks[index] for index in unsolved], batch)
            cost = (level + 1, (time.perf_counter() - began) / len(found), self._backend_name)
            for index, (window, error) in zip(unsolved, found, strict=True):
                if error <= MARGIN * tol:
                    solutions[index] = Solution(
                        self.family, tasks[index], (window,), "converged", error, *cost
                    )
            unsolved = [index for index in unsolved if solutions[index] is None]
        return solutions

    def _superposition(self, level: int) -> Superposition:
        with self._lock:
            if level not in self._superpositions:
                arguments = (self._problem(self.family.centre), self.modules.members)
                recipe = self.modules.recipe
                self._superpositions[level] = (
                    Superposition(*arguments, replace(recipe.enlarged(), corners=True), density=2.5)
                    if level
                    else Superposition(*arguments, recipe)
                )
            return self._superpositions[level]

    @cached_property
    def _backend_name(self) -> str:
        return kernel_for(self.family, self.backend).backend

    def _subproblems(
        self, problem: Problem, windows: Sequence[Window]
    ) -> Iterator[tuple[Subproblem, Window]]:
        spans, previous = pairwise((0.0, *Module.of(self.family, problem.task, windows).ends)), None
        for span, window in zip(spans, windows, strict=True):
            yield Subproblem(problem, *span, previous, window.scales), window
            previous = window
