"""The one form of every solution: windows of time, each a sum of networks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sympy as sp

from lampinn.arrays import Buffer, as_array
from lampinn.kernels import derivatives
from lampinn.network import Shape
from lampinn.problem.expressions import field_of, jets_of, orders_of
from lampinn.problem.family import Family
from lampinn.problem.numeric import numeric
from lampinn.problem.terms import Array, Points, Scales, Task

CHUNK = 1 << 15  # points evaluated at once, which bounds the memory


class Networks(NamedTuple):
    """Networks of one shape, whose outputs add."""

    shape: Shape
    weights: Array  # [M, shape.size]

    @classmethod
    def single(cls, shape: Shape, weights: Buffer) -> "Networks":
        """A float64 copy of one network's flat weights, such as Adam leaves in a tensor."""
        return cls(shape, as_array(weights).astype(float)[None])


@dataclass(frozen=True, eq=False)
class Window:
    """The fields from the time `start` up to `end`, which are infinite for a single window."""

    start: float
    end: float
    scales: Scales
    networks: tuple[Networks, ...]

    def jets(self, family: Family, xs: Array, orders: list[tuple[int, ...]], backend: str) -> Array:
        """The fields' derivatives [F, C, N] at the points [N, D], in the user's units."""
        scaled = self.scales.scaled(xs)
        total = np.zeros((len(family.fields), len(orders), len(xs)))
        for shape, weights in self.networks:
            found = derivatives(family, shape, weights, scaled, orders, backend=backend)
            total += found.sum(axis=0)
        stretch = np.prod(self.scales.half_width ** np.array(orders), axis=1)
        total *= (self.scales.amplitude[:, None] / stretch)[..., None]
        total[:, [not any(order) for order in orders]] += self.scales.offset[:, None, None]
        return total


def windows_of(family: Family, windows: Sequence[Window], xs: Array) -> np.ndarray:
    """The index of each point's window."""
    if len(windows) == 1:
        return np.zeros(len(xs), int)
    starts = [window.start for window in windows[1:]]
    return np.searchsorted(starts, xs[:, family.coordinates.index(family.time)], side="right")


def values_of(
    expressions: tuple[sp.Expr, ...],
    family: Family,
    task: Task,
    windows: Sequence[Window],
    points: Points,
    backend: str,
) -> Array:
    """[expressions, N]: any expressions in the fields, coordinates, parameters and point values."""
    jets = jets_of(expressions)
    wanted = [orders_of(jet, family.coordinates) for jet in jets]
    orders = sorted({(0,) * len(family.coordinates), *wanted}, key=lambda each: (sum(each), each))
    fields = [family.fields.index(field_of(jet)) for jet in jets]
    channels = [orders.index(order) for order in wanted]
    function = numeric(
        expressions, (*jets, *family.coordinates, *family.parameters, *points.values)
    )
    parameters = [np.float64(task[name]) for name in family.parameter_names]

    values = np.empty((len(expressions), len(points)))
    owners = windows_of(family, windows, points.coordinates)
    for index, window in enumerate(windows):
        owned = np.flatnonzero(owners == index)
        for start in range(0, len(owned), CHUNK):
            rows = owned[start : start + CHUNK]
            xs = points.coordinates[rows]
            found = window.jets(family, xs, orders, backend)[fields, channels]
            given = (column[rows] for column in points.values.values())
            with np.errstate(all="ignore"):
                results = function(*found, *xs.T, *parameters, *given)
            for row, result in zip(values, results, strict=True):
                row[rows] = result
    return values
