"""One solved task: its fields and outputs anywhere, and how far they can be trusted."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from lampinn.errors import InputError
from lampinn.files.atomic import StrPath
from lampinn.problem.family import Family
from lampinn.problem.geometry.patches import Mask
from lampinn.problem.measurements import Data
from lampinn.problem.sampling import quadrature_points
from lampinn.problem.structure import switch_levels
from lampinn.problem.symbols import Integral, name_of
from lampinn.problem.terms import Array, Points, Task
from lampinn.solvers.queries import Outside, stacked
from lampinn.solvers.windows import CHUNK, Networks, Window, values_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lampinn.solvers.sensitivity import Neighbours

__all__ = ["Networks", "Solution", "Status", "Window"]

Status = Literal["converged", "budget", "diverged"]

_INWARD = 1e-3  # a share of the way to the middle of the domain


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """What a solve returns. A solution that diverged gives NaN everywhere."""

    family: Family
    parameters: Task
    windows: tuple[Window, ...]
    status: Status
    error_estimate: float  # of the relative L2 error
    steps: int
    seconds: float
    backend: str
    history: Any = None
    message: str = ""
    data: Data | None = None  # the measurements that it was fitted to

    def __repr__(self) -> str:
        task = "".join(f" {name}={value:g}" for name, value in self.parameters.items())
        return (
            f"<Solution of {self.family.name}{task}: {self.status}, "
            f"estimated error {self.error_estimate:.1e}>"
        )

    @property
    def extrapolated(self) -> bool:
        """Whether a parameter lies outside its trained range."""
        return bool(self.family.out_of_range(self.parameters))

    def evaluate(
        self, points: Mapping[Any, ArrayLike], names: Iterable[str] | str | None = None
    ) -> dict[str, Array]:
        """The fields and outputs, or those in `names`, where the coordinate arrays broadcast to.

        They are NaN outside the domain.
        """
        chosen = self._chosen(names)
        grid, outside = stacked(self.family, points), Outside(self.family)
        values = self.masked_values(
            tuple(chosen.values()), grid.reshape(-1, grid.shape[-1]), outside
        )
        outside.warn()
        return {
            name: row.reshape(grid.shape[:-1]) for name, row in zip(chosen, values, strict=True)
        }

    @cached_property
    def integrals(self) -> dict[str, float]:
        return {name: self._integral(each) for name, each in self.family.integrals.items()}

    def sensitivity(
        self, name: str, parameter: Any, points: Mapping[Any, ArrayLike] | None = None
    ) -> Array | float:
        """The derivative in a parameter of an integral, or of a field or output at fixed points."""
        name, parameter = name_of(name), str(parameter)
        self.family.task(self.parameters | {parameter: 1.0})
        if name in self.family.integrals:
            if points is not None:
                raise InputError(f"{name} is an integral, so its sensitivity takes no points")
            return self._derivative(lambda near: near.integrals[name], parameter)
        quantity = (self._chosen(name)[name],)
        grid, outside = stacked(self.family, points), Outside(self.family)
        xs = grid.reshape(-1, grid.shape[-1])
        inside, result = outside.inside(xs, self.parameters), np.full(len(xs), np.nan)
        places = Points(xs[inside], np.ones(inside.sum()))
        result[inside] = self._derivative(lambda near: near.values(quantity, places)[0], parameter)
        outside.warn()
        return result.reshape(grid.shape[:-1])

    def save(
        self,
        path: StrPath,
        at: StrPath | Mapping[Any, ArrayLike] | None = None,
        *,
        times: ArrayLike | None = None,
        residual: bool = False,
        resolution: int | None = None,
    ) -> Path:
        """Writes the fields and outputs as .vtu, .pvd or .csv, and returns the file to open.

        `at` chooses the points: a mapping, a table, whose other columns are kept, or a mesh file.
        `times` gives a time series; otherwise time is one more axis. `residual` adds those of the
        equations, and `resolution` sets the cells along an axis.
        """
        from lampinn.solvers.export import Export

        return Export(self, residual, resolution).save(Path(path), at, times)

    def plot(
        self, names: Iterable[str] | str | None = None, at: Mapping[Any, float] | None = None
    ) -> "Figure":
        """A Matplotlib figure of the fields and outputs. `at={"t": 0.5}` chooses a section."""
        from lampinn.solvers.plotting import plot

        return plot(self, self._chosen(names), at or {})

    def masked_values(
        self, expressions: tuple[sp.Expr, ...], xs: Array, outside: Outside | None = None
    ) -> Array:
        """[expressions, N], with NaN at the points outside the domain, which `outside` counts."""
        outside = outside or Outside(self.family)
        values = np.full((len(expressions), len(xs)), np.nan)
        for start in range(0, len(xs), CHUNK):
            chunk = xs[start : start + CHUNK]
            rows = np.flatnonzero(outside.inside(chunk, self.parameters))
            found = self.values(expressions, Points(chunk[rows], np.ones(len(rows))))
            if self.status != "diverged" and not np.isfinite(found).all():
                self._take_limits(expressions, chunk[rows], found)
            values[:, start + rows] = found
        return values

    def values(self, expressions: tuple[sp.Expr, ...], points: Points) -> Array:
        """[expressions, N], whether or not the points are in the domain."""
        if self.status == "diverged":
            return np.full((len(expressions), len(points)), np.nan)
        backend = self._local_backend
        return values_of(expressions, self.family, self.parameters, self.windows, points, backend)

    def _take_limits(self, expressions: tuple[sp.Expr, ...], xs: Array, values: Array) -> None:
        """Replaces what is not finite by its limit, if it has one, as u/r has on an axis."""
        lost = ~np.isfinite(values)
        rows = np.flatnonzero(lost.any(axis=0))
        step = _INWARD * (np.mean(self.family.domain.bounds(self.parameters), axis=0) - xs[rows])
        places = (Points(xs[rows] + count * step, np.ones(len(rows))) for count in (1, 2, 3))
        near = np.stack([self.values(expressions, points) for points in places], axis=-1)
        with np.errstate(all="ignore"):
            sizes = np.abs(np.where(lost, 0, values)).max(axis=1, keepdims=True)
            settles = np.ptp(near, axis=-1) < 0.02 * np.maximum(sizes, np.abs(near[..., 0]))
            # Exact for a + b r + c / r, where c is the solution's own error on the axis.
            limits = near @ [-2.5, 8, -4.5]
        values[:, rows] = np.where(lost[:, rows] & settles, limits, values[:, rows])

    def _integral(self, integral: Integral) -> float:
        def is_above(level: sp.Expr, points: Points) -> Mask:
            return self.values((level,), points)[0] > 0

        steps = [partial(is_above, level) for level in switch_levels((integral.expression,))]
        points = quadrature_points(self.family.domain, integral.over, self.parameters, steps)
        return float(self.values((integral.expression,), points)[0] @ points.weights)

    def _derivative(self, measure: Callable[["Solution"], Any], parameter: str) -> Any:
        if self.status == "diverged":
            return measure(self)
        from lampinn.solvers.sensitivity import neighbours_by_name

        if parameter not in self._neighbours:
            self._neighbours.update(neighbours_by_name(self, parameter, self._local_backend))
        return self._neighbours[parameter].derivative(measure, parameter)

    @cached_property
    def _neighbours(self) -> dict[str, "Neighbours"]:
        return {}

    @property
    def _local_backend(self) -> str:
        """A solution from a GPU may be read on a machine that has none."""
        return "auto" if self.backend == "cuda" else self.backend

    def _chosen(self, names: Iterable[str] | str | None) -> dict[str, sp.Expr]:
        known = self.family.quantities
        one = isinstance(names, str | sp.Basic)
        listed = [*map(name_of, known if names is None else [names] if one else names)]
        for name in listed:
            if name not in known:
                raise InputError(
                    f"{name!r} is not among the fields and outputs: {', '.join(known)}"
                )
        return {name: known[name] for name in listed}
