"""Each task's fields as a file of its own: CSV at given points, or else VTU."""

from pathlib import Path

from lampinn.files.meshes import is_mesh_file
from lampinn.files.tables import Table
from lampinn.problem.family import Family
from lampinn.problem.geometry.cells import cells_of
from lampinn.solvers.export import space_of
from lampinn.solvers.solution import Solution

FIELD_FILES = "fields/task-[0-9]*"


def check_points(family: Family, at: Path | None) -> None:
    """So that a wrong file is refused before the solve that it would follow."""
    if at is not None and not is_mesh_file(at):
        Table(at, family.coordinate_names)


def save_fields(
    folder: Path, solution: Solution, number: int, count: int, at: Path | None = None
) -> str | None:
    """The file's path within `folder`; None if the solve diverged or VTU cannot hold the domain."""
    if solution.status == "diverged" or (at is None and len(space_of(solution.family)) > 3):
        return None
    name = f"fields/task-{number:0{len(str(count))}}{'.csv' if at else '.vtu'}"
    solution.save(folder / name, at)
    return name


def grid_bytes(family: Family) -> int:
    """About the size of a task's VTU file, which holds one time where time has no axis left."""
    if len(space_of(family)) > 3:
        return 0
    ends = dict(zip(family.coordinates, family.domain.bounds(family.centre)[1], strict=True))
    fixed = {family.time: float(ends[family.time])} if len(ends) > 3 else {}
    cells = cells_of(family.domain, family.centre, fixed)
    return cells.points.nbytes + cells.corners.nbytes
