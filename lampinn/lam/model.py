"""A trained family, which solves new tasks."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from math import nan
from typing import Any

from lampinn.errors import InputError
from lampinn.files.atomic import StrPath
from lampinn.lam.model_file import Learned, read_model, write_model
from lampinn.lam.modules import routed_modules
from lampinn.lam.request import Request
from lampinn.lam.settings import Settings
from lampinn.lam.trained import Trained
from lampinn.problem.counting import open_boundaries
from lampinn.problem.family import Family
from lampinn.problem.measurements import Data, measurement_terms, measurements_of
from lampinn.problem.terms import Task
from lampinn.solvers.inference import Inferred, infer
from lampinn.solvers.modules import Modules
from lampinn.solvers.newton import NewtonSolver
from lampinn.solvers.observations import Noise
from lampinn.solvers.solution import Solution

ADAM_BATCH = 64

TaskLike = Mapping[Any, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `train` and `load` return."""

    family: Family
    settings: Settings
    trained: Trained
    modules: Modules | None = None  # the paper preset has none

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy leaves the solver's caches behind."""
        return Model, (self.family, self.settings, self.trained, self.modules)

    def __repr__(self) -> str:
        return f"<Model of {self.family.name}: {self.settings.preset} preset>"

    @cached_property
    def newton(self) -> NewtonSolver:
        modules = self.modules or routed_modules(self.family, self.settings, self.trained)
        return NewtonSolver(self.family, modules, self.settings.backend)

    def save(self, path: StrPath) -> None:
        write_model(path, self.family, Learned(self.settings, self.trained, self.modules))

    def solve(
        self,
        task: TaskLike | None = None,
        *,
        tol: float | None = None,
        solver: str | None = None,
        steps: int | None = None,
        data: Data | None = None,
    ) -> Solution:
        """Solves for these values of the parameters, and fits `data` too if it is given.

        `solver` is "newton", which stops at the relative L2 error `tol` or after `steps`, or
        "adam", which runs its `steps`. A model of the paper preset uses Adam unless it is given a
        `tol`.
        """
        request = Request.of(self.settings, tol, solver, steps)
        return self.solution(self._checked([task])[0], request, data)

    def solve_many(
        self,
        tasks: Iterable[TaskLike],
        *,
        tol: float | None = None,
        solver: str | None = None,
        steps: int | None = None,
        data: Data | None = None,
    ) -> list[Solution]:
        """`solve` for each task, in order, sharing work between them."""
        if hasattr(tasks, "keys") or isinstance(tasks, str) or not isinstance(tasks, Iterable):
            raise InputError(
                "solve_many takes a list of tasks, each a mapping of name to value, such as "
                "a data frame's to_dict('records')."
            )
        request = Request.of(self.settings, tol, solver, steps)
        if (data := self._read(data)) is not None:
            measurement_terms(self.family, data, None)
        return list(self.solutions(self._checked(tasks), request, data))

    def infer(
        self,
        data: Data,
        known: TaskLike | None = None,
        *,
        noise: Noise = None,
        tol: float | None = None,
    ) -> Inferred:
        """Estimates the parameters that are not `known`, with their `standard_errors`.

        `noise` is the measurements' standard deviation, by column; the misfit stands in for it.
        """
        data = measurements_of(self.family, data)
        return infer(self.newton, data, known, noise, Request.of(self.settings, tol).tol)

    def solution(self, task: Task, request: Request, data: Data | None = None) -> Solution:
        """One task on every core, where a stream gives each task a core."""
        data = self._read(data)
        if request.solver == "newton":
            return self.newton.solve(task, request.tol, request.steps, data)
        return self._transfer([task], request.steps, data)[0]

    def solutions(
        self, tasks: Iterable[TaskLike], request: Request | None = None, data: Data | None = None
    ) -> Iterator[Solution]:
        """`solve_many` as a stream, which draws tasks only as it needs them and does not warn."""
        request, data = request or Request.of(self.settings), self._read(data)
        if request.solver == "newton":
            yield from self.newton.solve_many(tasks, request.tol, request.steps, data)
            return
        remaining = map(self.family.task, tasks)
        while batch := list(islice(remaining, ADAM_BATCH)):
            yield from self._transfer_each(batch, request.steps, data)

    def _transfer(self, tasks: list[Task], steps: int | None, data: Data | None) -> list[Solution]:
        from lampinn.lam.transfer import transfer  # Only Adam needs torch.

        found = transfer(self.family, self.settings, self.trained, tasks, steps, data)
        solutions = [replace(each, data=data) for each in found]
        return [
            each
            if each.status == "diverged"
            else replace(each, error_estimate=self.newton.estimate(each))
            for each in solutions
        ]

    def _transfer_each(
        self, tasks: list[Task], steps: int | None, data: Data | None
    ) -> list[Solution]:
        """A task that cannot be posed, as where its domain is empty, does not stop the others."""
        try:
            return self._transfer(tasks, steps, data)
        except InputError as error:
            if len(tasks) > 1:
                return [self._transfer_each([task], steps, data)[0] for task in tasks]
            backend, cause = self.settings.backend, str(error)
            return [
                Solution(self.family, tasks[0], (), "diverged", nan, 0, 0, backend, None, cause)
            ]

    def _read(self, data: Data | None) -> Data | None:
        if data is None and (places := open_boundaries(self.family)):
            warnings.warn(
                f"[] imposes nothing on {', '.join(places)}, so without measurements this is one "
                "of many solutions; an insulated or unloaded side needs its flux set to zero",
                stacklevel=1,
            )
        return None if data is None else measurements_of(self.family, data)

    def _checked(self, tasks: Iterable[TaskLike | None]) -> list[Task]:
        """The tasks, once all prove valid."""
        valid = [self.family.task(task) for task in tasks]
        warn_out_of_range(self.family, valid)
        return valid


def load(path: StrPath, backend: str = "auto") -> Model:
    """Opens a saved model. It needs no plugin, and nothing in the file is run."""
    family, learned = read_model(path)
    settings = replace(learned.settings, backend=backend)
    return Model(family, settings, learned.trained, learned.modules)


def warn_out_of_range(family: Family, tasks: Iterable[Task]) -> None:
    """One warning, however many of the tasks lie outside the trained ranges."""
    faults = filter(None, map(family.out_of_range, tasks))
    if first := next(faults, None):
        others = sum(1 for _ in faults)
        more = f" (and {others:,} more outside the ranges)" if others else ""
        warnings.warn(f"{'; '.join(first)}{more}; solving anyway", stacklevel=4)
