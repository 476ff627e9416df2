"""A trained family, which solves new tasks."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

from lampinn.errors import InputError
from lampinn.files.atomic import StrPath
from lampinn.lam.model_file import Learned, read_model, write_model
from lampinn.lam.modules import routed_modules
from lampinn.lam.request import Request
from lampinn.lam.settings import Settings
from lampinn.lam.trained import Trained
from lampinn.lam.transfer import transfer
from lampinn.problem.family import Family
from lampinn.problem.measurements import Data
from lampinn.problem.terms import Task
from lampinn.solvers.modules import Modules
from lampinn.solvers.newton import NewtonSolver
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
        if isinstance(tasks, Mapping | str) or not isinstance(tasks, Iterable):
            raise InputError("solve_many takes a list of tasks, each a mapping of name to value.")
        request = Request.of(self.settings, tol, solver, steps)
        return list(self.solutions(self._checked(tasks), request, data))

    def solution(self, task: Task, request: Request, data: Data | None = None) -> Solution:
        """One task on every core, where a stream gives each task a core."""
        if request.solver == "newton":
            return self.newton.solve(task, request.tol, request.steps, data)
        return next(self.solutions([task], request, data))

    def solutions(
        self, tasks: Iterable[TaskLike], request: Request | None = None, data: Data | None = None
    ) -> Iterator[Solution]:
        """`solve_many` as a stream, which draws tasks only as it needs them and does not warn."""
        request = request or Request.of(self.settings)
        remaining = map(self.family.task, tasks)
        if request.solver == "newton":
            yield from self.newton.solve_many(remaining, request.tol, request.steps, data)
            return
        while batch := list(islice(remaining, ADAM_BATCH)):
            yield from transfer(
                self.family, self.settings, self.trained, batch, request.steps, data
            )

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
        more = f" ({others:,} more tasks lie outside the ranges)" if others else ""
        warnings.warn(f"{'; '.join(first)}{more}; solving anyway", stacklevel=4)
