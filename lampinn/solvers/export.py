"""A solution's fields as files: VTU with cells, time series, and tables."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from lampinn.errors import InputError
from lampinn.files.atomic import StrPath
from lampinn.files.meshes import SimplexMesh, is_mesh_file, read_mesh
from lampinn.files.table_writing import write_columns
from lampinn.files.tables import Table, read_columns
from lampinn.files.vtk import write_pvd, write_vtu
from lampinn.problem.family import Family
from lampinn.problem.geometry.cells import SIMPLICES, Cells, cells_of
from lampinn.problem.geometry.mesh import Mesh
from lampinn.problem.geometry.operations import Pair
from lampinn.problem.terms import Array
from lampinn.solvers.queries import Outside, stacked
from lampinn.solvers.windows import CHUNK

if TYPE_CHECKING:
    from lampinn.solvers.solution import Solution

Places = StrPath | Mapping[Any, ArrayLike]

SERIES_LENGTH = 21


class Export:
    def __init__(self, solution: "Solution", residual: bool, resolution: int | None) -> None:
        if solution.status == "diverged":
            raise InputError("the solve diverged, so it has no fields to save")
        self.solution, self.family = solution, solution.family
        self.resolution = checked_resolution(resolution)
        self.outside = Outside(self.family)
        self.quantities = self.family.quantities
        if residual:
            equations = self.family.equations
            numbers = [f"_{i + 1}" for i in range(len(equations))] if len(equations) > 1 else [""]
            self.quantities |= {f"residual{n}": e for n, e in zip(numbers, equations, strict=True)}

    def save(self, path: Path, at: Places | None, times: ArrayLike | None) -> Path:
        suffix = path.suffix.lower()
        if suffix not in (".vtu", ".pvd", ".csv"):
            raise InputError(f"fields are saved as .vtu, .pvd or .csv, not as {path.name}")
        if times is None and suffix == ".pvd" and self.family.time is not None:
            times = np.linspace(*self._time_span(), SERIES_LENGTH)
        moments = None if times is None and suffix != ".pvd" else self._checked_times(times)
        if moments is not None and at is not None and not _is_mesh(at):
            raise InputError("points carry their own times, so give at= or times=, not both")

        if suffix == ".csv" and _is_table(at):
            self._extend_table(path, Table(str(at), self.family.coordinate_names))
        elif suffix == ".csv":
            self._write_table(path, self._grids(at, moments))
        elif moments is None or (len(moments) == 1 and suffix == ".vtu"):
            self._write_grid(path, next(self._grids(at, moments)), timeless=moments is not None)
        else:
            names = [f"{path.stem}_{index:04}.vtu" for index in range(len(moments))]
            for name, grid in zip(names, self._grids(at, moments), strict=True):
                self._write_grid(path.with_name(name), grid, timeless=True)
            path = path.with_suffix(".pvd")
            write_pvd(path, dict(zip(names, moments, strict=True)))
        self.outside.warn(stacklevel=4)
        return path

    def _grids(self, at: Places | None, moments: Array | None) -> Iterator[Cells]:
        """One for each moment; without moments, one through space and time where they fit."""
        family, task = self.family, self.solution.parameters
        if at is not None and not _is_mesh(at):
            given = read_columns(str(at), family.coordinate_names).values if _is_table(at) else at
            xs = stacked(family, given)
            xs = xs.reshape(-1, xs.shape[-1])
            yield Cells(xs, "vertex", np.arange(len(xs))[:, None])
            return
        if len(space_of(family)) > 3:
            raise InputError("cells have at most three coordinates; give points with at=")
        if moments is None and family.time is not None and (at or len(family.coordinates) > 3):
            moments = np.array(self._time_span()[1:])
        mesh = read_mesh(str(at)) if at else None
        for fixed in [{}] if moments is None else [{family.time: float(t)} for t in moments]:
            if mesh is not None:
                xs = stacked(family, _nodes_of(family, mesh) | fixed)
                if family.domain.contains(xs[:: 1 + len(xs) // 1000], task).mean() < 0.1:
                    raise InputError(
                        f"nearly all of {at} lies outside the domain; is it in the family's units?"
                    )
                yield Cells(xs, SIMPLICES[mesh.cells.shape[1] - 1], mesh.cells)
            elif fixed and len(family.coordinates) == 1:
                yield Cells(stacked(family, fixed)[None], "vertex", np.zeros((1, 1), int))
            else:
                yield cells_of(family.domain, task, fixed, self.resolution, self.resolution is None)

    def _values(self, xs: Array) -> Array:
        return self.solution.masked_values(tuple(self.quantities.values()), xs, self.outside)

    def _write_grid(self, path: Path, grid: Cells, timeless: bool) -> None:
        family = self.family
        arrays = dict(zip(self.quantities, self._values(grid.points), strict=True))
        arrays = _vectors(arrays, [x.name for x in space_of(family)]) | arrays
        points = grid.points
        if family.time is not None:
            axis = family.coordinates.index(family.time)
            times, points = points[:, axis].copy(), np.delete(points, axis, axis=1)
            arrays[family.time.name] = times
            if not timeless and np.ptp(times) > 0:
                points = np.column_stack([points, times])
        write_vtu(path, points[:, :3], grid.kind, grid.corners, arrays)

    def _write_table(self, path: Path, grids: Iterator[Cells]) -> None:
        chunks = (
            grid.points[start : start + CHUNK]
            for grid in grids
            for start in range(0, len(grid.points), CHUNK)
        )
        names = [*self.family.coordinate_names, *self.quantities]
        write_columns(path, names, ([*xs.T, *self._values(xs)] for xs in chunks))

    def _extend_table(self, path: Path, table: Table) -> None:
        chunks = (
            [*chunk.columns, *self._values(stacked(self.family, chunk.values))]
            for chunk in table.chunks()
        )
        given = [f"{name}_given" if name in self.quantities else name for name in table.columns]
        write_columns(path, [*given, *self.quantities], chunks)

    def _time_span(self) -> tuple[float, float]:
        axis = self.family.coordinates.index(self.family.time)
        low, high = self.family.domain.bounds(self.solution.parameters)
        return float(low[axis]), float(high[axis])

    def _checked_times(self, times: Any) -> Array:
        if self.family.time is None:
            raise InputError(f"{self.family.name} has no time, so it has no time series")
        start, end = self._time_span()
        try:
            moments = np.array(times, dtype=float).ravel()
        except (TypeError, ValueError):
            moments = np.empty(0)
        slack = 1e-6 * (end - start)
        if not len(moments) or not ((moments >= start - slack) & (moments <= end + slack)).all():
            raise InputError(f"times must be numbers from {start:g} to {end:g}, not {times!r}")
        return np.clip(moments, start, end)


def space_of(family: Family) -> list[sp.Symbol]:
    return [x for x in family.coordinates if x != family.time]


def checked_resolution(resolution: Any) -> int | None:
    if resolution is not None and not (isinstance(resolution, int) and 2 <= resolution <= 10_000):
        raise InputError(f"resolution counts cells an axis, 2 to 10,000, not {resolution!r}")
    return resolution


def _nodes_of(family: Family, mesh: SimplexMesh) -> dict[sp.Symbol, Array]:
    """The file that gave the family its shape keeps the scale that it was given there."""
    parts = [family.domain]
    for part in parts:
        parts += [part.first, part.second] if isinstance(part, Pair) else []
        if isinstance(part, Mesh) and len(part.points) == len(mesh.points):
            own, given = part.points, mesh.points[:, : len(part.coordinates)]
            if np.allclose(own / np.abs(own).max(), given / np.abs(given).max()):
                return dict(zip(part.coordinates, own.T, strict=True))
    return dict(zip(space_of(family), mesh.points.T, strict=False))


def _is_mesh(at: Places | None) -> bool:
    return isinstance(at, str | os.PathLike) and is_mesh_file(at)


def _is_table(at: Places | None) -> bool:
    return isinstance(at, str | os.PathLike) and not is_mesh_file(at)


def _vectors(arrays: dict[str, Array], axes: list[str]) -> dict[str, Array]:
    """`flux_x` and `flux_y` make `flux`, as `qx` and `qy` make `q`; `u` and `v` make `uv`."""
    if len(axes) < 2:
        return {}
    stems = [name.removesuffix(axes[0]) for name in arrays if name.endswith(axes[0])]
    groups = {stem.rstrip("_"): [stem + axis for axis in axes] for stem in stems}
    groups["uvw"[: len(axes)]] = list("uvw"[: len(axes)])
    return {
        name: np.column_stack([arrays[each] for each in components])
        for name, components in groups.items()
        if name and all(each in arrays for each in components)
    }
