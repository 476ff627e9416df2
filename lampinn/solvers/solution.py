"""One solved task: its fields and outputs anywhere, and how far they can be trusted."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from lampinn.errors import InputError
from lampinn.problem.family import Family
from lampinn.problem.geometry.quadrature import quadrature
from lampinn.problem.sampling import as_points, patches_of
from lampinn.problem.terms import Array, Points, Task
from lampinn.solvers.windows import Networks, Window, values_of

__all__ = ["Networks", "Solution", "Status", "Window"]

Status = Literal["converged", "budget", "diverged"]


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

    @property
    def quantities(self) -> dict[str, sp.Expr]:
        """The fields and pointwise outputs, by name."""
        family = self.family
        return dict(zip(family.field_names, family.fields, strict=True)) | family.outputs

    def evaluate(
        self, points: Mapping[Any, ArrayLike], names: Iterable[str] | str | None = None
    ) -> dict[str, Array]:
        """The fields and outputs, or those in `names`, where the coordinate arrays broadcast to.

        They are NaN outside the domain.
        """
        chosen = self._chosen(names)
        inside, found = self._located(points)
        values = self.values(tuple(chosen.values()), found)
        return {name: _filled(inside, row) for name, row in zip(chosen, values, strict=True)}

    @cached_property
    def integrals(self) -> dict[str, float]:
        found = {}
        for name, integral in self.family.integrals.items():
            points = quadrature_points(self.family, integral.over, self.parameters)
            found[name] = float(self.values((integral.expression,), points)[0] @ points.weights)
        return found

    def values(self, expressions: tuple[sp.Expr, ...], points: Points) -> Array:
        """[expressions, N], whether or not the points are in the domain."""
        if self.status == "diverged":
            return np.full((len(expressions), len(points)), np.nan)
        # A solution from a GPU may be read on a machine that has none.
        backend = "auto" if self.backend == "cuda" else self.backend
        return values_of(expressions, self.family, self.parameters, self.windows, points, backend)

    def _chosen(self, names: Iterable[str] | str | None) -> dict[str, sp.Expr]:
        known = self.quantities
        listed = list(known if names is None else [names] if isinstance(names, str) else names)
        for name in listed:
            if name not in known:
                raise InputError(
                    f"{name!r} is not among the fields and outputs: {', '.join(known)}"
                )
        return {name: known[name] for name in listed}

    def _located(self, points: Mapping[Any, ArrayLike]) -> tuple[np.ndarray, Points]:
        """Which points are inside, in their broadcast shape, and those points."""
        grid = _stacked(self.family, points)
        xs = grid.reshape(-1, grid.shape[-1])
        inside = np.isfinite(xs).all(axis=1)
        inside[inside] = self.family.domain.contains(xs[inside], self.parameters)
        if not inside.all():
            first = zip(self.family.coordinate_names, xs[np.argmin(inside)], strict=True)
            warnings.warn(
                f"{np.count_nonzero(~inside)} of {len(xs)} points lie outside the domain and get "
                f"NaN; the first is {', '.join(f'{name} = {value:g}' for name, value in first)}",
                stacklevel=3,
            )
            xs = xs[inside]
        return inside.reshape(grid.shape[:-1]), Points(xs, np.ones(len(xs)))


def quadrature_points(family: Family, over: Any, task: Task) -> Points:
    """A rule for the domain (None), a whole boundary or a Part."""
    return as_points(family.domain, quadrature(patches_of(family.domain, over, task)), over)


def _stacked(family: Family, points: Mapping[Any, ArrayLike]) -> Array:
    """[..., D]"""
    names = family.coordinate_names
    if not hasattr(points, "keys"):
        raise InputError(f"points are a mapping from {', '.join(names)} to arrays")
    given = {str(key): points[key] for key in points}
    for name in names:
        if name not in given:
            raise InputError(f"the points have no {name!r}; the coordinates are {', '.join(names)}")
    for name in family.parameter_names:
        if name in given:
            raise InputError(f"{name} is a parameter, not a coordinate: solve for another value")
    try:
        columns = [np.asarray(given[name], dtype=float) for name in names]
    except (TypeError, ValueError) as error:
        raise InputError(f"coordinates must be numbers: {error}") from None
    try:
        return np.stack(np.broadcast_arrays(*columns), axis=-1)
    except ValueError:
        shapes = (f"{name} {each.shape}" for name, each in zip(names, columns, strict=True))
        raise InputError(f"the shapes do not broadcast: {', '.join(shapes)}") from None


def _filled(inside: np.ndarray, values: Array) -> Array:
    result = np.full(inside.shape, np.nan)
    result[inside] = values
    return result
