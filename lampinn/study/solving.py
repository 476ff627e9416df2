"""Streams designs through a model into results.csv and field files, in flat memory."""

import math
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, tee
from pathlib import Path
from typing import NamedTuple, Self

from lampinn.errors import InputError
from lampinn.files.atomic import atomic_path
from lampinn.lam.model import Model
from lampinn.lam.progress import Advance
from lampinn.lam.request import Request
from lampinn.lam.work import Arguments, Work
from lampinn.problem.terms import Task
from lampinn.solvers.solution import Solution
from lampinn.study.designs import Design, Designs
from lampinn.study.field_files import grid_bytes, save_fields
from lampinn.study.results import Layout, Row, write_results

# A piece is the most that an interruption loses, and the least that shares work between tasks.
PIECE_TASKS = (8, 512)
PIECE_TASKS_WITH_FILES = 32
PIECE_FILE_BYTES = 2**25  # A piece holds its field files in memory.


class CarriedFile(NamedTuple):
    """An input that travels to the workers, which have no disk in common with the caller."""

    path: Path
    content: bytes

    @classmethod
    def of(cls, path: Path | None) -> Self | None:
        return None if path is None else cls(path, path.read_bytes())


@dataclass(frozen=True, eq=False)
class Order:
    """What is wanted for every design."""

    model: Model
    request: Request
    layout: Layout
    field_files: bool = True
    at: CarriedFile | None = None
    data: CarriedFile | None = None


def solve_designs(order: Order, designs: Designs, folder: Path, work: Work) -> int:
    """Returns how many tasks missed their tolerance."""

    def write_files(_: str, solved: tuple[list[Row], dict[str, bytes]]) -> list[Row]:
        rows, files = solved
        for name, content in files.items():
            with atomic_path(folder / name) as draft:
                draft.write_bytes(content)
        return rows

    # One reading serves both, so that a row keeps its own result even if the table is edited.
    to_solve, to_write = tee(designs)
    pieces = _pieces(to_solve, _piece_size(order, designs.count))
    solved = work.stream("Solving", _solve_piece, pieces, (order, designs.count), write_files)
    missed = 0

    def rows(advance: Advance) -> Iterator[list[Row]]:
        nonlocal missed
        for piece in solved:
            given = islice(to_write, len(piece))
            yield [[*design.cells, *row] for design, row in zip(given, piece, strict=True)]
            missed += sum(not order.request.is_met_by(row[0]) for row in piece)
            advance(len(piece))

    with work.progress.stage("Solving", designs.count) as advance:
        write_results(folder, designs.columns, order.layout.columns, rows(advance))
    return missed


def _piece_size(order: Order, designs: int) -> int:
    """A power of two near twice the root of the count, whatever the number of workers."""
    fewest, most = PIECE_TASKS
    if order.field_files and designs > 1:
        file_bytes = len(order.at.content) if order.at else grid_bytes(order.model.family)
        most = min(PIECE_TASKS_WITH_FILES, 1 + PIECE_FILE_BYTES // (1 + file_bytes))
    return min(most, max(fewest, 2 ** round(1 + math.log2(designs) / 2)))


def _pieces(designs: Iterator[Design], size: int) -> Iterator[tuple[str, Arguments]]:
    first = 1
    while tasks := [design.task for design in islice(designs, size)]:
        yield str(first), (first, tasks)
        first += size


def _solve_piece(
    order: Order, total: int, first: int, tasks: list[Task]
) -> tuple[list[Row], dict[str, bytes]]:
    model, rows, files = order.model, [], {}
    with _on_disk(order.at) as at, _on_disk(order.data) as data, _scratch() as scratch:
        solutions: Iterable[Solution] = (
            [model.solution(tasks[0], order.request, data)]
            if total == 1
            else model.solutions(tasks, order.request, data)
        )
        for number, solution in enumerate(solutions, start=first):
            name = save_fields(scratch, solution, number, total, at) if order.field_files else None
            if name:
                files[name] = (scratch / name).read_bytes()
            rows.append(order.layout.row(solution, name))
    return rows, files


@contextmanager
def _on_disk(file: CarriedFile | None) -> Iterator[Path | None]:
    """A temporary copy. Errors in it name the user's own file."""
    if file is None:
        yield None
        return
    with _scratch() as scratch:
        copy = scratch / file.path.name
        copy.write_bytes(file.content)
        try:
            yield copy
        except InputError as error:
            raise InputError(str(error).replace(str(copy), str(file.path))) from None


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="lampinn-") as folder:
        yield Path(folder)
