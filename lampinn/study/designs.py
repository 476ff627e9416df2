"""The tasks that a command is to solve: values set once, and a table's rows."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lampinn.errors import InputError
from lampinn.files.tables import Table
from lampinn.lam.model import warn_out_of_range
from lampinn.problem.family import Family
from lampinn.problem.terms import Task


class Design(NamedTuple):
    task: Task
    cells: list[str | float]  # one for each of `Designs.columns`


class Designs:
    """Checks every row at once, so that no bad one ends a long job, and keeps none in memory."""

    def __init__(self, family: Family, table: Path | None, fixed: Task) -> None:
        self._family, self._fixed = family, fixed
        self._varied = [name for name in family.parameter_names if name not in fixed]
        family.task(fixed if table is None else family.centre | fixed)
        self._table = None if table is None else Table(table, self._varied, list(fixed))
        listed = self._table.columns if self._table else []
        if twice := [name for name in fixed if name in listed]:
            raise InputError(f"{twice[0]} is given by --set and by a column of {table}.")
        self.columns = [*listed, *fixed]
        self.count = 0
        warn_out_of_range(family, self._counted_tasks())

    def __iter__(self) -> Iterator[Design]:
        table, fixed = self._table, self._fixed
        if table is None:
            yield Design(self._family.task(fixed), list(fixed.values()))
            return
        positions = {name: table.columns.index(name) for name in self._varied}
        for chunk in table.chunks():
            columns = [c.tolist() if isinstance(c, np.ndarray) else c for c in chunk.columns]
            for line, *cells in zip(chunk.lines, *columns, strict=True):
                given = {name: cells[position] for name, position in positions.items()}
                try:
                    task = self._family.task(given | fixed)
                except InputError as error:
                    raise InputError(f"{table.path}, line {line}: {error}") from None
                yield Design(task, [*cells, *fixed.values()])

    def _counted_tasks(self) -> Iterator[Task]:
        for design in self:
            self.count += 1
            yield design.task
