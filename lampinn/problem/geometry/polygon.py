"""Simple polygons, convex or not."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np
import sympy as sp

from lampinn.errors import InputError
from lampinn.problem.geometry.arguments import as_coordinates, as_name, as_pair, values_at
from lampinn.problem.geometry.domain import Domain, Faces, Region
from lampinn.problem.geometry.patches import Patch, Simplices, chain, cuboid, cut
from lampinn.problem.terms import Array, Task

MAX_VERTICES = 10_000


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
    """Each edge looks only at the points level with it, so many edges cost little more."""
    reach = 0.02
    order = np.argsort(xs[:, 1])
    x, y = xs[order].T
    nearest, inside = np.full(len(xs), reach), np.zeros(len(xs), bool)
    firsts = np.searchsorted(y, np.minimum(starts[:, 1], ends[:, 1]) - reach)
    lasts = np.searchsorted(y, np.maximum(starts[:, 1], ends[:, 1]) + reach)
    for edge in np.flatnonzero(lasts > firsts):
        level = slice(firsts[edge], lasts[edge])
        (x0, y0), (x1, y1) = starts[edge], ends[edge]
        dx, dy, px, py = x1 - x0, y1 - y0, x[level] - x0, y[level] - y0
        along = np.clip((px * dx + py * dy) / (dx * dx + dy * dy), 0, 1)
        nearest[level] = np.minimum(nearest[level], np.hypot(px - along * dx, py - along * dy))
        inside[level] ^= ((y0 > y[level]) != (y1 > y[level])) & ((px * dy < py * dx) == (dy > 0))
    distances = np.empty(len(xs))
    distances[order] = np.where(inside, -nearest, nearest)
    return distances


def _refuse_crossings(starts: Array, ends: Array) -> None:
    edges, count = ends - starts, len(starts)
    lows, highs = np.minimum(starts, ends).T.copy(), np.maximum(starts, ends).T.copy()
    for i, edge in enumerate(edges):
        following = (i + 1) % count
        if not edge.any():
            raise InputError(f"vertices {i} and {following} of the Polygon are the same point")
        if _cross(edge, edges[following]) == 0 and edge @ edges[following] < 0:
            raise InputError(f"the Polygon crosses itself: edge {following} runs back on edge {i}")
        near = np.flatnonzero(np.logical_and(*((lows <= highs[:, [i]]) & (highs >= lows[:, [i]]))))
        j = near[(near > i + 1) & (near < count - (i == 0))]
        theirs = _cross(edge, starts[j] - starts[i]) * _cross(edge, ends[j] - starts[i])
        ours = _cross(edges[j], starts[i] - starts[j]) * _cross(edges[j], ends[i] - starts[j])
        if len(met := j[(theirs <= 0) & (ours <= 0)]):
            raise InputError(f"the Polygon crosses itself: edges {i} and {met[0]} meet")
