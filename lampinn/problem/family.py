"""A family of problems: equations and conditions over a domain, with parameter ranges."""

import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike
from sympy.core.function import AppliedUndef

from lampinn.errors import InputError
from lampinn.problem.columns import as_column
from lampinn.problem.expressions import residuals_of, worked_out
from lampinn.problem.geometry import Domain, Part, Point
from lampinn.problem.numeric import numeric
from lampinn.problem.posedness import doubts_about
from lampinn.problem.symbols import Integral, Parameter, finite_number, name_of
from lampinn.problem.terms import Array, Task, Term
from lampinn.problem.validation import validate

ReferenceSolver = Callable[[Task, Mapping[str, Array]], Mapping[str, ArrayLike]]


class Family:
    """A PDE with its conditions, for every value of its parameters.

    An equation is an `sp.Eq` or an expression that equals zero. `conditions` gives one, a list or
    `[]` for each boundary, and for any `Part` or `Point`. Fields and parameters are found in the
    expressions and kept in alphabetical order. A mistaken or ill-posed declaration raises
    `InputError`, and a doubtful one warns; `check=False` leaves out the search for the ill-posed.
    """

    def __init__(
        self,
        name: str,
        domain: Domain,
        equations: Any,
        conditions: Mapping[Any, Any] | None = None,
        *,
        time: sp.Symbol | None = None,
        periodic: Iterable[sp.Symbol] | sp.Symbol = (),
        outputs: Mapping[str, Any] | None = None,
        reference: Mapping[Any, Any] | ReferenceSolver | None = None,
        benchmark: Iterable[Mapping[str, float]] = (),
        metric: Any = None,
        check: bool = True,
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"a family's first argument is its name, not {name!r}")
        if not isinstance(domain, Domain):
            raise InputError(f"the domain must be a shape such as lp.Box, not {domain!r}")
        self.name = name
        self.domain = domain
        self.coordinates: tuple[sp.Symbol, ...] = tuple(domain.coordinates)
        self.time = time
        self.periodic = tuple(periodic) if isinstance(periodic, Iterable) else (periodic,)
        self.equations = residuals_of(equations, "an equation")
        self.conditions = {
            place: residuals_of(value, f"the condition on {place}")
            for place, value in _items(conditions, "conditions")
        }
        declared = dict(_items(outputs, "outputs"))
        self.integrals = {
            key: Integral(worked_out(value.expression, f"the output {key}"), value.over)
            for key, value in declared.items()
            if isinstance(value, Integral)
        }
        self.outputs = {
            key: worked_out(value, f"the output {key}")
            for key, value in declared.items()
            if key not in self.integrals
        }
        self.metric = None if metric is None else worked_out(metric, "the metric")
        self.reference = _reference(reference)

        functions = set().union(*(equation.atoms(AppliedUndef) for equation in self.equations))
        self.fields: tuple[sp.Expr, ...] = _alphabetical(functions)
        moving = _parameters_of([domain, *self.conditions])
        self.moving_parameters = _alphabetical(moving)  # those that move a boundary or a place
        self.has_fixed_domain = not moving
        self.parameters: tuple[Parameter, ...] = _alphabetical(
            moving
            | _parameters_of(expression for _, expression in self.expressions())
            | _parameters_of(integral.over for integral in self.integrals.values())
        )
        self.coordinate_names = tuple(x.name for x in self.coordinates)
        self.field_names = tuple(field.name for field in self.fields)
        self.parameter_names = tuple(parameter.name for parameter in self.parameters)
        self.terms = (
            Term("interior", "equation", self.equations),
            *(
                Term(str(place), "condition", residuals, place)
                for place, residuals in self.conditions.items()
                if residuals
            ),
        )
        validate(self)
        self.benchmark = [self.task(task) for task in benchmark or ()]
        for doubt in doubts_about(self) if check else ():
            warnings.warn(f"{name}: {doubt}", stacklevel=2)

    def __repr__(self) -> str:
        fields = ", ".join(map(str, self.fields))
        return f"<Family {self.name!r}: {fields}; parameters {_listed(self.parameter_names)}>"

    def expressions(self) -> list[tuple[str, sp.Expr]]:
        """Every expression in the fields, with the words by which a message names it."""
        return [
            *((f"equation {i}", residual) for i, residual in enumerate(self.equations, start=1)),
            *(
                (f"the condition on {place}", residual)
                for place, residuals in self.conditions.items()
                for residual in residuals
            ),
            *((f"the output {name}", value) for name, value in self.outputs.items()),
            *((f"the output {name}", value.expression) for name, value in self.integrals.items()),
            *([] if self.metric is None else [("the metric", self.metric)]),
        ]

    @property
    def quantities(self) -> dict[str, sp.Expr]:
        """The fields and pointwise outputs, by name."""
        return dict(zip(self.field_names, self.fields, strict=True)) | self.outputs

    @property
    def centre(self) -> Task:
        """The task at each parameter's middle level."""
        return {p.name: p.levels[len(p.levels) // 2] for p in self.parameters}

    def task(self, values: Mapping[Any, Any] | None) -> Task:
        """The values, keyed by parameter or by name, as a complete and valid task."""
        given = {str(key): value for key, value in _items(values, "a task")}
        if given.keys() != set(self.parameter_names):
            unknown = [name for name in given if name not in self.parameter_names]
            missing = [name for name in self.parameter_names if name not in given]
            faults = [f"unknown parameter {name!r}" for name in unknown]
            faults += [f"missing parameter {name!r}" for name in missing]
            raise InputError(
                f"{', '.join(faults)}; the parameters of {self.name} are: "
                f"{_listed(self.parameter_names)}"
            )
        task = {name: finite_number(given[name], name) for name in self.parameter_names}
        for p in self.parameters:
            if p.scale == "log" and task[p.name] <= 0:
                raise InputError(
                    f"{p.name} is on a log scale and must be positive, not {task[p.name]:g}"
                )
        return task

    def out_of_range(self, task: Task) -> list[str]:
        """A sentence for each parameter whose value lies outside its range."""
        return [
            f"{p.name} = {task[p.name]:g} is outside the trained range [{p.low:g}, {p.high:g}]"
            for p in self.parameters
            if not -1e-9 <= p.unit(task[p.name]) <= 1 + 1e-9
        ]

    def reference_values(self, task: Task, points: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """The reference solution, by name, in the shape to which the points broadcast."""
        if self.reference is None:
            raise InputError(f"{self.name} has no reference solution")
        task = self.task(task)
        grids = np.broadcast_arrays(*(np.asarray(points[x], float) for x in self.coordinate_names))
        columns = [grid.flatten() for grid in grids]
        if callable(self.reference):
            try:
                values = self.reference(
                    task, dict(zip(self.coordinate_names, columns, strict=True))
                )
            except Exception as error:
                # The frame after this one is the reference's own, unless the call itself failed.
                frames = traceback.extract_tb(error.__traceback__)[1:2]
                where = "".join(f" ({frame.filename}:{frame.lineno})" for frame in frames)
                raise InputError(
                    f"the reference of {self.name}, called with a task and points, raised "
                    f"{type(error).__name__}: {error}{where}"
                ) from error
        else:
            exact = numeric(tuple(self.reference.values()), self.coordinates + self.parameters)
            with np.errstate(all="ignore"):
                found = exact(*columns, *map(np.float64, task.values()))
            values = dict(zip(self.reference, found, strict=True))
        result = {}
        for name, value in _items(values, "the reference's result"):
            if name not in self.quantities:
                raise InputError(
                    f"the reference gives {name!r}, and the fields are {_listed(self.field_names)}"
                )
            column = as_column(value, grids[0].size, f"the reference for {name}")
            result[name] = column.reshape(grids[0].shape)
        return result


def _items(mapping: Any, what: str) -> list[tuple[Any, Any]]:
    if mapping is None:
        return []
    if not hasattr(mapping, "items"):
        raise InputError(f"{what} must be a mapping, not a {type(mapping).__name__}")
    return list(mapping.items())


def _reference(reference: Any) -> dict[str, sp.Expr] | ReferenceSolver | None:
    if reference is None or (callable(reference) and not isinstance(reference, sp.Basic)):
        return reference
    return {
        name_of(field): worked_out(exact, f"the reference for {field}")
        for field, exact in _items(reference, "a reference that is not a function")
    }


def _parameters_of(items: Iterable[Any]) -> set[Parameter]:
    symbolic = (item for item in items if isinstance(item, sp.Basic | Domain | Part | Point))
    return {s for item in symbolic for s in item.free_symbols if isinstance(s, Parameter)}


def _alphabetical(symbols: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(sorted(symbols, key=lambda symbol: (symbol.name.casefold(), str(symbol))))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names) or "none"
