"""results.csv, with a row for each task."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np

from lampinn.errors import InputError
from lampinn.files.table_writing import row_writer
from lampinn.files.tables import read_columns
from lampinn.problem.family import Family
from lampinn.problem.geometry.cells import cells_of
from lampinn.problem.terms import Array, Task
from lampinn.solvers.inference import Inferred
from lampinn.solvers.queries import stacked
from lampinn.solvers.scoring import score
from lampinn.solvers.solution import Solution
from lampinn.study.field_files import FIELD_FILES, save_fields

RESULTS = "results.csv"
WRITES = (RESULTS, FIELD_FILES)
OUTCOME_COLUMNS = ("status", "error_estimate", "steps", "seconds", "backend", "fields")
SCORE_COLUMNS = ("mse", "rel_l2")
REMARK_COLUMNS = ("extrapolated", "message")
MAX_CHOSEN_COLUMNS = 10_000

Row = list[Any]


@dataclass(frozen=True, eq=False)
class Layout:
    """The columns of results.csv that follow the input's own."""

    family: Family
    chosen: tuple[str, ...] = ()  # fields and pointwise outputs
    points: Array | None = None  # where to give them; None for their least and greatest values

    @classmethod
    def choosing(cls, family: Family, names: Sequence[str], at: Path | None) -> Self:
        pointwise = tuple(family.quantities)
        known = (*pointwise, *family.integrals)
        if unknown := [name for name in names if name not in known]:
            raise InputError(f"{unknown[0]!r} is not a field or output: {', '.join(known)}.")
        chosen = tuple(dict.fromkeys(name for name in names if name in pointwise))
        if at is None or not chosen:
            return cls(family, chosen)
        points = stacked(family, read_columns(at, family.coordinate_names).values)
        if len(points) * len(chosen) > MAX_CHOSEN_COLUMNS:
            raise InputError(
                f"--output gives at most {MAX_CHOSEN_COLUMNS:,} columns, and {at} has "
                f"{len(points):,} points. Without --output, each task gets a file of its own."
            )
        return cls(family, chosen, points)

    @property
    def columns(self) -> list[str]:
        places = ("min", "max") if self.points is None else range(1, len(self.points) + 1)
        own = (*OUTCOME_COLUMNS, *SCORE_COLUMNS, *REMARK_COLUMNS)
        return [
            *OUTCOME_COLUMNS,
            *(() if self.family.reference is None else SCORE_COLUMNS),
            *(f"{name}_output" if name in own else name for name in self.family.integrals),
            *(f"{name}[{place}]" for name in self.chosen for place in places),
            *REMARK_COLUMNS,
        ]

    def row(self, solution: Solution, field_file: str | None) -> Row:
        outcome = [
            solution.status,
            solution.error_estimate,
            solution.steps,
            round(solution.seconds, 6),
            solution.backend,
            field_file,
        ]
        remarks = [str(solution.extrapolated).lower(), solution.message]
        if solution.status == "diverged":
            return outcome + [np.nan] * (len(self.columns) - len(outcome + remarks)) + remarks
        scores = () if self.family.reference is None else score(solution, self.family)
        values = [*scores, *solution.integrals.values(), *self._chosen_values(solution)]
        return outcome + values + remarks

    def _chosen_values(self, solution: Solution) -> list[float]:
        if not self.chosen:
            return []
        expressions = tuple(self.family.quantities[name] for name in self.chosen)
        if self.points is not None:
            return solution.masked_values(expressions, self.points).ravel().tolist()
        values = solution.masked_values(expressions, _covering(self.family, solution.parameters))
        return np.column_stack([np.nanmin(values, 1), np.nanmax(values, 1)]).ravel().tolist()


def write_estimate(folder: Path, found: Inferred, at: Path | None) -> None:
    layout = Layout(found.family)
    extra = {f"{name}_standard_error": error for name, error in found.standard_errors.items()}
    extra |= {f"{name}_misfit": misfit for name, misfit in found.misfit.items()}
    row = layout.row(found, save_fields(folder, found, 1, 1, at))
    whole = [*found.parameters.values(), *row, *extra.values()]
    write_results(folder, list(found.parameters), [*layout.columns, *extra], [[whole]])


def write_results(
    folder: Path, given: Sequence[str], added: Sequence[str], pieces: Iterable[Iterable[Row]]
) -> None:
    """Each piece can be read as soon as it is solved, and there is no file before the first."""
    columns = [f"{name}_given" if name in added else name for name in given]
    remaining = iter(pieces)
    first = next(remaining)
    with (folder / RESULTS).open("w", encoding="utf-8", newline="") as file:
        write = row_writer(file, [*columns, *added])
        for piece in chain([first], remaining):
            for row in piece:
                write(row)
            file.flush()
        os.fsync(file.fileno())


def _covering(family: Family, task: Task) -> Array:
    """Points throughout the domain, with its corners where it has cells."""
    if len(family.coordinates) <= 3:
        return cells_of(family.domain, task).points
    return family.domain.interior(100_000, task, np.random.default_rng(0)).coordinates
