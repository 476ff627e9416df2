"""Simple polygons, convex or not."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import sympy as sp

from lampinn.errors import InputError
from lampinn.problem.geometry.arguments import as_coordinates, as_name, as_pair, values_at
from lampinn.problem.geometry.domain import Domain, Faces, Region
from lampinn.problem.geometry.patches import Indices, Patch, Simplices, chain, cuboid, cut
from lampinn.problem.terms import Array, Task

MAX_VERTICES = 10_000
_REACH = (1e-4, 0.02)  # the least and most, as shares of the size
_PAIRS = 1 << 14  # of an edge and a point, held at once


class Polygon(Domain):
    """`Polygon([x, y], vertices, names=[...])`, listed clockwise or anticlockwise.

    Edge i runs from vertex i to the next. Edges of one name form one boundary, and a single
    name serves them all. Without names they are edge_0, edge_1 and so on.
    """

    kind = "polygon"

    def __init__(
        self,
        coordinates: Sequence[sp.Symbol],
        vertices: Iterable[Any],
        names: Sequence[str] | str | None = None,
    ) -> None:
        self.coordinates = as_coordinates(coordinates, "Polygon")
        if len(self.coordinates) != 2:
            raise InputError("a Polygon has two coordinates; multiply it by a Box for more")
        listed_vertices = enumerate(islice(vertices, MAX_VERTICES + 2))
        self.vertices = [as_pair(vertex, f"vertex {i}") for i, vertex in listed_vertices]
        if len(self.vertices) > 1 and self.vertices[0] == self.vertices[-1]:
            self.vertices.pop()
        count = len(self.vertices)
        if not 3 <= count <= MAX_VERTICES:
            found = count if count < 3 else "more"
            raise InputError(f"a Polygon has 3 to {MAX_VERTICES:,} vertices, not {found}")
        if names is None:
            names = [f"edge_{index}" for index in range(count)]
        listed = [names] * count if isinstance(names, str) else names
        self.names = [as_name(name, "Polygon") for name in listed]
        if len(self.names) != count:
            raise InputError(f"the Polygon has {count} edges but {len(self.names)} names")
        self.dimensions = tuple(value for vertex in self.vertices for value in vertex)
        if not self.parameters:
            self.at({})

    def region(self, task: Task) -> Region:
        starts = values_at(self.dimensions, task).reshape(-1, 2)
        ends = np.roll(starts, -1, axis=0)
        _refuse_crossings(starts, ends)
        low, high = starts.min(axis=0), starts.max(axis=0)

        def distance(xs: Array, size: Array) -> Array:
            return _signed_distance(xs / size, starts / size, ends / size)

        def volume() -> list[Patch]:
            return cut([cuboid(low, high)], lambda xs, _: distance(xs, high - low) < 0)

        def faces() -> Faces:
            edges = ends - starts
            turning = np.sign(_cross(starts - low, edges).sum())
            normals = turning * edges[:, ::-1] * [1, -1] / np.hypot(*edges.T)[:, None]
            corners, names = np.stack([starts, ends], axis=1), np.array(self.names)
            return {
                name: chain(Simplices(corners[names == name], normals[names == name]))
                for name in dict.fromkeys(self.names)
            }

        return Region(low, high, distance, volume, faces)

    def arguments(self) -> list[Any]:
        return [list(self.coordinates), [list(vertex) for vertex in self.vertices], self.names]


def _cross(first: Array, second: Array) -> Array:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def _signed_distance(xs: Array, starts: Array, ends: Array) -> Array:
    """Right within an edge's length of it, and ±1 beyond. An edge sees the points level with it."""
    order = np.argsort(xs[:, 1])
    x, y = xs[:, 0][order], xs[:, 1][order]
    (x0, y0), (x1, y1) = starts.T.copy(), ends.T.copy()
    reach = np.clip(np.hypot(x1 - x0, y1 - y0), *_REACH)
    firsts = np.searchsorted(y, np.minimum(y0, y1) - reach)
    lasts = np.searchsorted(y, np.maximum(y0, y1) + reach)
    squares, crossings = np.ones(len(xs)), np.zeros(len(xs), int)
    for edges, points in _pairs(firsts, lasts):
        dx, dy, limits = (x1 - x0)[edges], (y1 - y0)[edges], reach[edges] ** 2
        px, py = x[points] - x0[edges], y[points] - y0[edges]
        along = np.clip((px * dx + py * dy) / (dx * dx + dy * dy), 0, 1)
        found = (px - along * dx) ** 2 + (py - along * dy) ** 2
        np.minimum.at(squares, points, np.where(found < limits, found, 1))
        level = (py < 0) != (y[points] < y1[edges])
        np.add.at(crossings, points[level & ((px * dy < py * dx) == (dy > 0))], 1)
    distances = np.empty(len(xs))
    distances[order] = np.sqrt(squares) * (1 - 2 * (crossings & 1))
    return distances


def _refuse_crossings(starts: Array, ends: Array) -> None:
    edges, count = ends - starts, len(starts)
    following = np.roll(edges, -1, axis=0)
    for i in np.flatnonzero(~edges.any(axis=1)):
        raise InputError(f"vertices {i} and {(i + 1) % count} of the Polygon are the same point")
    for i in np.flatnonzero((_cross(edges, following) == 0) & ((edges * following).sum(1) < 0)):
        raise InputError(
            f"the Polygon crosses itself: edge {(i + 1) % count} runs back on edge {i}"
        )
    (left, bottom), (right, top) = np.minimum(starts, ends).T, np.maximum(starts, ends).T
    order = np.argsort(left)
    beyond = np.searchsorted(left[order], right[order], side="right")
    for pair in _pairs(np.arange(1, count + 1), beyond):  # that overlap along the first axis
        i, j = np.sort(order[np.array(pair)], axis=0)
        near = (bottom[i] <= top[j]) & (bottom[j] <= top[i]) & (j - i > 1) & (j - i < count - 1)
        i, j = i[near], j[near]
        theirs = _cross(edges[i], starts[j] - starts[i]) * _cross(edges[i], ends[j] - starts[i])
        ours = _cross(edges[j], starts[i] - starts[j]) * _cross(edges[j], ends[i] - starts[j])
        for met in np.flatnonzero((theirs <= 0) & (ours <= 0)):
            raise InputError(f"the Polygon crosses itself: edges {i[met]} and {j[met]} meet")


def _pairs(firsts: Indices, lasts: Indices) -> Iterator[tuple[Indices, Indices]]:
    """Each index beside each number from its first to before its last, a few at a time."""
    ends = np.cumsum(lasts - firsts)
    for start in range(0, ends[-1], _PAIRS):
        stop = min(start + _PAIRS, ends[-1])
        owners = np.repeat(np.arange(len(ends)), np.diff(ends.clip(start, stop), prepend=start))
        yield owners, np.arange(start, stop) + (lasts - ends)[owners]
