"""The one form of every solution: windows of time, each a sum of networks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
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
from lampinn.solvers.powers import Powers
from lampinn.solvers.series import series_of, summed, worthwhile_nodes

CHUNK = 1 << 15  # points evaluated at once, which bounds the memory

Orders = Sequence[tuple[int, ...]]  # of derivatives, along each coordinate


class Networks(NamedTuple):
    """Networks of one shape, whose outputs add."""

    shape: Shape
    weights: Array  # [M, shape.size]

    @classmethod
    def single(cls, shape: Shape, weights: Buffer) -> "Networks":
        """A float64 copy of one network's flat weights, such as Adam leaves in a tensor."""
        return cls(shape, as_array(weights).astype(float)[None])


Pool = Sequence[Networks | Powers]  # whose outputs add; any powers come last


def by_kind(pool: Pool) -> tuple[tuple[Networks, ...], tuple[Powers, ...]]:
    networks = tuple(each for each in pool if isinstance(each, Networks))
    return networks, tuple(each for each in pool if isinstance(each, Powers))


def has_corners(pool: Pool) -> bool:
    return any(isinstance(each, Powers) and each.is_corner for each in pool)


@dataclass(frozen=True, eq=False)
class Window:
    """The fields from the time `start` up to `end`, which are infinite for a single window."""

    start: float
    end: float
    scales: Scales
    networks: Sequence[Networks]
    powers: tuple[Powers, ...] = ()  # about corners and holes

    @property
    def pool(self) -> Pool:
        return (*self.networks, *self.powers)

    def jets(self, family: Family, xs: Array, orders: Orders, backend: str) -> Array:
        """The fields' derivatives [F, C, N] at the points [N, D], in the user's units."""
        scales = self.scales
        total = self.scaled_jets(family, scales.scaled(xs), orders, backend)
        total *= (scales.amplitude[:, None] / (scales.half_width**orders).prod(axis=1))[..., None]
        for channel, order in enumerate(orders):
            if not any(order):
                total[:, channel] += scales.offset[:, None]
        return total

    def scaled_jets(self, family: Family, scaled: Array, orders: Orders, backend: str) -> Array:
        smooth = _quick_jets(self, family, tuple(orders), backend, scaled)
        return sum((powers.jets(scaled, orders) for powers in self.powers), smooth)


def _quick_jets(window: Window, family: Family, orders: Orders, backend: str, xs: Array) -> Array:
    """Of the window's networks, at scaled points: by a series where that is quicker."""
    for nodes in worthwhile_nodes(xs):
        if (series := _series(window, family, orders, backend, nodes)) is not None:
            return summed(series, xs)
    return _network_jets(window, family, orders, backend, xs)


def _network_jets(window: Window, family: Family, orders: Orders, backend: str, xs: Array) -> Array:
    total = np.zeros((len(family.fields), len(orders), len(xs)))
    for shape, weights in window.networks:
        total += derivatives(family, shape, weights, xs, orders, backend=backend).sum(axis=0)
    return total


@lru_cache(maxsize=32)
def _series(
    window: Window, family: Family, orders: Orders, backend: str, nodes: int
) -> Array | None:
    return series_of(partial(_network_jets, window, family, orders, backend), nodes)


def values_of(
    expressions: tuple[sp.Expr, ...],
    family: Family,
    task: Task,
    windows: Sequence[Window],
    points: Points,
    backend: str,
) -> Array:
    """[expressions, N]: any expressions in the fields, coordinates, parameters and point values."""
    orders, places, function = _compiled(expressions, family, tuple(points.values))
    parameters = [np.float64(task[name]) for name in family.parameter_names]
    values = np.empty((len(expressions), len(points)))
    for window, rows in _chunks(family, windows, points.coordinates):
        xs, given = points.coordinates[rows], (column[rows] for column in points.values.values())
        jets = window.jets(family, xs, orders, backend)
        with np.errstate(all="ignore"):
            results = function(*(jets[place] for place in places), *xs.T, *parameters, *given)
        for row, result in zip(values, results, strict=True):
            row[rows] = result
    return values


@lru_cache(maxsize=256)
def _compiled(
    expressions: tuple[sp.Expr, ...], family: Family, given: tuple[sp.Symbol, ...]
) -> tuple[Orders, list[tuple[int, int]], Callable[..., list[Array]]]:
    """The derivatives needed, each jet's field and place among them, and a function of the jets."""
    jets = jets_of(expressions)
    wanted = [orders_of(jet, family.coordinates) for jet in jets]
    orders = sorted({(0,) * len(family.coordinates), *wanted}, key=lambda each: (sum(each), each))
    fields = [family.fields.index(field_of(jet)) for jet in jets]
    places = list(zip(fields, map(orders.index, wanted), strict=True))
    arguments = (*jets, *family.coordinates, *family.parameters, *given)
    return orders, places, numeric(expressions, arguments)


def _chunks(
    family: Family, windows: Sequence[Window], xs: Array
) -> list[tuple[Window, slice | np.ndarray]]:
    """Each window with its points' rows, a few at a time."""
    if len(windows) == 1:
        return [(windows[0], slice(start, start + CHUNK)) for start in range(0, len(xs), CHUNK)]
    times = xs[:, family.coordinates.index(family.time)]
    owners = np.searchsorted([window.start for window in windows[1:]], times, side="right")
    owned = [(window, np.flatnonzero(owners == index)) for index, window in enumerate(windows)]
    return [(w, rows[i : i + CHUNK]) for w, rows in owned for i in range(0, len(rows), CHUNK)]
