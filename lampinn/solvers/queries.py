"""The points at which users ask for a solution."""

import warnings
from functools import lru_cache
from typing import Any

import numpy as np

from lampinn.errors import InputError
from lampinn.problem.family import Family
from lampinn.problem.geometry.domain import Domain, TaskKey
from lampinn.problem.geometry.patches import Mask
from lampinn.problem.terms import Array, Task


class Outside:
    """Counts the points outside the domain, so that any number of batches gives one warning."""

    def __init__(self, family: Family) -> None:
        self._family, self._seen, self._count, self._first = family, 0, 0, ""

    def inside(self, xs: Array, task: Task) -> Mask:
        domain = self._family.domain
        inside = _contained(domain, domain.key(task), np.asarray(xs, float).tobytes())
        self._seen += len(xs)
        self._count += len(xs) - int(np.count_nonzero(inside))
        if self._count and not self._first:
            first = zip(self._family.coordinate_names, xs[np.argmin(inside)], strict=True)
            self._first = ", ".join(f"{name} = {value:g}" for name, value in first)
        return inside

    def warn(self, stacklevel: int = 3) -> None:
        if self._count:
            warnings.warn(
                f"{self._count} of {self._seen} points lie outside the domain and get NaN; "
                f"the first is {self._first}",
                stacklevel=stacklevel,
            )


@lru_cache(maxsize=8)
def _contained(domain: Domain, values: TaskKey, points: bytes) -> Mask:
    """Remembered, since the rows of a table ask for the same points."""
    xs = np.frombuffer(points).reshape(-1, len(domain.coordinates))
    inside = np.asarray(np.isfinite(xs).all(axis=1))
    inside[inside] = domain.contains(xs[inside], dict(values))
    inside.flags.writeable = False
    return inside


def stacked(family: Family, points: Any) -> Array:
    """[..., D], from a mapping of coordinates to arrays that broadcast."""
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
