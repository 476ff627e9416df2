"""Measured values of fields and outputs, as terms of the loss."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from lampinn.errors import InputError
from lampinn.files.tables import read_columns
from lampinn.problem.columns import as_column, as_numbers
from lampinn.problem.family import Family
from lampinn.problem.symbols import name_of
from lampinn.problem.terms import Array, Points, Task, Term

MEASURED = sp.Symbol("measured()", real=True)  # no declared name holds brackets


@dataclass(frozen=True, eq=False)
class Measurements:
    """Columns of one length, read once for any number of tasks."""

    columns: dict[str, Array]
    source: str | None = None
    lines: Any = None  # in the source, of each row

    def place(self, row: int) -> str:
        if self.source is None:
            return f"row {row} of the data (counting from 0)"
        return f"{self.source}, line {self.lines[row]}"


Data = Mapping[Any, Any] | str | os.PathLike[str] | Measurements


def measurement_terms(
    family: Family, data: Data, task: Task | None, *others: Task
) -> dict[Term, Points]:
    """A term named `measured <name>` for each field or output that has values.

    NaN or an empty cell means "not measured". The points must lie in the task's domain, if a task
    is given, or in that of one of the `others`.
    """
    quantities = family.quantities
    data = measurements_of(family, data)
    columns, place = data.columns, data.place
    measured = {name: ~np.isnan(columns[name]) for name in quantities if name in columns}
    if not any(rows.any() for rows in measured.values()):
        raise InputError(f"the data hold no measured value of {' or '.join(quantities)}")
    for name, column in columns.items():
        bad = np.isinf(column) if name in quantities else ~np.isfinite(column)
        if bad.any():
            row = int(bad.argmax())
            raise InputError(f"{place(row)}: {name} must be a finite number, not {column[row]}")
    xs = np.stack([columns[name] for name in family.coordinate_names], axis=1)
    if task is not None:
        inside = np.any([_is_inside(family, xs, each) for each in (task, *others)], axis=0)
        outside = ~inside & np.any(list(measured.values()), axis=0)
        if outside.any():
            row = int(outside.argmax())
            at = ", ".join(f"{x} = {columns[x][row]:.9g}" for x in family.coordinate_names)
            raise InputError(
                f"{place(row)}: {at} lies outside the domain, as do {outside.sum() - 1} more "
                "points; are they in the family's units?"
            )
    return {
        Term(f"measured {name}", "data", (quantities[name] - MEASURED,)): Points(
            xs[rows], np.ones(rows.sum()), {MEASURED: columns[name][rows]}
        )
        for name, rows in measured.items()
        if rows.any()
    }


def measurements_of(family: Family, data: Data) -> Measurements:
    if isinstance(data, Measurements):
        return data
    quantities = list(family.quantities)
    if isinstance(data, str | os.PathLike):
        table = read_columns(data, family.coordinate_names, quantities)
        return Measurements(table.values, str(data), table.lines)
    if not hasattr(data, "items"):
        raise InputError(f"data must be a CSV path or a mapping, not a {type(data).__name__}")
    given = {name_of(key): value for key, value in data.items()}
    faults = [f"no column {name!r}" for name in family.coordinate_names if name not in given]
    known = (*family.coordinate_names, *quantities)
    faults += [f"an unknown column {name!r}" for name in given if name not in known]
    if faults:
        raise InputError(
            f"the data have {' and '.join(faults)}; they need "
            f"{', '.join(family.coordinate_names)} and any of {', '.join(quantities)}"
        )
    arrays = {name: as_numbers(value, f"the data column {name}") for name, value in given.items()}
    shapes = {array.shape for array in arrays.values()}
    if len(shapes) == 1:  # such as a meshgrid and the values on it
        arrays = {name: array.ravel() for name, array in arrays.items()}
    count = max(len(np.atleast_1d(arrays[name])) for name in family.coordinate_names)
    columns = {name: as_column(arrays[name], count, f"the data column {name}") for name in arrays}
    return Measurements({name: column.copy() for name, column in columns.items()})


def _is_inside(family: Family, xs: Array, task: Task) -> Any:
    low, high = family.domain.bounds(task)
    periodic = [x in family.periodic for x in family.coordinates]
    return family.domain.contains(np.where(periodic, low + (xs - low) % (high - low), xs), task)
