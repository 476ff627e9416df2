"""Cells that fill a domain and leave its holes open, for export and plots."""

from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
import sympy as sp

from lampinn.files.meshes import as_simplices
from lampinn.problem.geometry.box import Box
from lampinn.problem.geometry.domain import Domain, Region, TaskKey
from lampinn.problem.geometry.mesh import Mesh
from lampinn.problem.geometry.operations import Product, SetOperation
from lampinn.problem.geometry.patches import NEGLIGIBLE, Indices, Mask, Patch, kept_intervals
from lampinn.problem.terms import Array, Task

CELLS_PER_AXIS = {1: 400, 2: 100, 3: 24}
SEGMENTS_PER_CURVE = 48  # at least, so that a small hole stays round
SIMPLICES = {1: "line", 2: "triangle", 3: "tetra"}
EXTRUDED = {"line": "quad", "quad": "hexahedron"}


class Cells(NamedTuple):
    points: Array  # [N, D]
    kind: str  # as meshio names it
    corners: Indices  # [M, corners of one cell]


def cells_of(
    domain: Domain,
    task: Task,
    fixed: dict[sp.Symbol, float] | None = None,
    resolution: int | None = None,
    own_nodes: bool = False,
) -> Cells:
    """Of the section where the `fixed` coordinates have those values, with one to three left.

    A coarse mesh is refined, unless it is to keep its `own_nodes`.
    """
    section = tuple((fixed or {}).items())
    return _section_cells(domain, domain.key(task), section, resolution, own_nodes)


@lru_cache(maxsize=8)
def _section_cells(
    domain: Domain,
    values: TaskKey,
    fixed: tuple[tuple[sp.Symbol, float], ...],
    resolution: int | None,
    own_nodes: bool,
) -> Cells:
    task, section = dict(values), domain
    for x, value in fixed:
        bounds = zip(section.coordinates, zip(*section.bounds(task), strict=True), strict=True)
        enclosing = Box({other: ends for other, ends in bounds if other != x})
        section = _section(section, x, value, task) or enclosing
    points, kind, corners = _cells(
        section, task, resolution or CELLS_PER_AXIS[len(section.coordinates)], own_nodes
    )
    columns = dict(zip(section.coordinates, points.T, strict=True)) | dict(fixed)
    points = np.column_stack(np.broadcast_arrays(*(columns[x] for x in domain.coordinates)))
    if fixed:
        corners = corners[domain.contains(points, task)[corners].all(axis=1)]
    used, corners = np.unique(corners, return_inverse=True)
    return Cells(points[used], kind, corners)


def _section(domain: Domain, x: sp.Symbol, value: float, task: Task) -> Domain | None:
    """None unless the shape is the same all along `x`, and reaches `value`."""
    low, high = (bound[domain.coordinates.index(x)] for bound in domain.bounds(task))
    if not low <= value <= high:
        return None
    if isinstance(domain, Box):
        return Box(
            {other: ends for other, ends in domain.intervals.items() if other != x}, domain.name
        )
    if not isinstance(domain, Product | SetOperation):
        return None
    sides = [side for side in (domain.first, domain.second) if side.coordinates != (x,)]
    found = [_section(side, x, value, task) if x in side.coordinates else side for side in sides]
    kept = [side for side in found if side is not None]
    return reduce(type(domain), kept) if len(kept) == len(sides) else None


def _cells(domain: Domain, task: Task, resolution: int, own_nodes: bool) -> Cells:
    if isinstance(domain, Mesh):
        mesh = domain.points, domain.cells
        return _oriented(*(mesh if own_nodes else _refined(*mesh, resolution)))
    if isinstance(domain, Product):
        return _extruded(
            *(_cells(side, task, resolution, own_nodes) for side in (domain.first, domain.second))
        )
    if isinstance(domain, Box):
        ends = zip(*domain.bounds(task), strict=True)
        axes = (np.linspace(low, high, resolution + 1)[:, None] for low, high in ends)
        return reduce(_extruded, (_oriented(axis, _segments(resolution)) for axis in axes))
    return _triangulated(domain.at(task), resolution)


def _refined(points: Array, simplices: Indices, resolution: int) -> tuple[Array, Indices]:
    """A mesh need only follow its shape, which takes far fewer cells than a field does."""
    dimension = points.shape[1]
    halvings = int(np.log2(resolution**dimension / 2 / len(simplices)) // dimension)
    if halvings < 1:
        return points, simplices
    import skfem

    kind = (skfem.MeshLine1, skfem.MeshTri1, skfem.MeshTet1)[dimension - 1]
    finer = kind(points.T.copy(), simplices.T.copy()).refined(halvings)
    return finer.p.T, finer.t.T.astype(np.int64)


def _segments(count: int) -> Indices:
    return np.arange(count)[:, None] + np.arange(2)


def _oriented(points: Array, simplices: Indices) -> Cells:
    inverted = np.linalg.det(np.diff(points[simplices], axis=1)) < 0
    swapped = simplices[:, [1, 0, *range(2, simplices.shape[1])]]
    corners = np.where(inverted[:, None], swapped, simplices)
    return Cells(points, SIMPLICES[points.shape[1]], corners)


def _extruded(base: Cells, line: Cells) -> Cells:
    if line.kind != "line":
        points, kind, corners = _extruded(line, base)
        return Cells(np.roll(points, 1, axis=1), kind, corners)
    count = len(base.points)
    points = np.hstack([np.tile(base.points, (len(line.points), 1)), line.points.repeat(count, 0)])
    bottom, top = (count * ends[:, None, None] + base.corners for ends in line.corners.T)
    corners = np.concatenate([bottom, top[..., ::-1] if base.kind == "line" else top], axis=2)
    corners = corners.reshape(-1, corners.shape[2])
    if base.kind == "triangle":  # readers disagree on which way a wedge turns
        return _oriented(points, as_simplices("wedge", corners))
    return Cells(points, EXTRUDED[base.kind], corners)


def _triangulated(region: Region, resolution: int) -> Cells:
    """Delaunay's simplices on a lattice and the boundary, without those that lie outside."""
    dimension, size = len(region.low), region.size
    lattice = region.low + size * _lattice(resolution, dimension)
    clear = region.distance(lattice, size) < -0.3 / resolution * size.min() / size.max()
    patches = (patch for face in region.faces.values() for patch in face)
    outline = np.vstack([_nodes(patch, size, resolution) for patch in patches])
    rounded = np.round((outline - region.low) / size / (4 * NEGLIGIBLE))
    outline = outline[np.unique(rounded, axis=0, return_index=True)[1]]
    points = np.vstack([lattice, outline])
    unit, nodes = (points - region.low) / size, np.append(clear, np.ones(len(outline), bool))
    if dimension == 1:
        simplices = np.flatnonzero(nodes)[np.argsort(unit[nodes, 0])][_segments(nodes.sum() - 1)]
    elif dimension == 2:
        simplices = _triangles(unit, nodes, resolution)
    else:
        simplices = _delaunay(unit, nodes)
    inside = region.distance(points[simplices].mean(axis=1), size) < 1e-12  # 0 on a union's seam
    return _oriented(points, simplices[inside])


def _triangles(unit: Array, nodes: Mask, cells: int) -> Indices:
    """Squares of the lattice far from the boundary are halved, which leaves Qhull only a band."""
    count = (cells + 1) ** 2

    def squares_of(points: Array) -> tuple[Indices, ...]:
        return tuple((points * cells).astype(int).clip(0, cells - 1).T)

    def throughout(mask: Mask, width: int) -> Mask:
        shifts = np.ndindex(width, width)
        return np.all(
            [mask[i : i - width + 1 or None, j : j - width + 1 or None] for i, j in shifts], 0
        )

    untouched = np.ones((cells, cells), bool)
    untouched[squares_of(unit[count:])] = False
    plain = throughout(nodes[:count].reshape(cells + 1, -1), 2) & throughout(
        np.pad(untouched, 1), 3
    )
    enclosed = np.append(throughout(np.pad(plain, 1), 2), np.zeros(len(unit) - count, bool))
    band = _delaunay(unit, nodes & ~enclosed)
    squares = np.add.outer(np.argwhere(plain).dot([cells + 1, 1]), [0, cells + 1, cells + 2, 1])
    halves = as_simplices("quad", squares)
    return np.vstack([band[~plain[squares_of(unit[band].mean(axis=1))]], halves])


def _delaunay(unit: Array, nodes: Mask) -> Indices:
    from scipy.spatial import Delaunay

    # A lattice is full of ties, which Qhull is slow to break by itself.
    shaken = unit[nodes] + 1e-8 * np.random.default_rng(0).random(unit[nodes].shape)
    simplices = np.flatnonzero(nodes)[Delaunay(shaken).simplices]
    return simplices[np.abs(np.linalg.det(np.diff(unit[simplices], axis=1))) > 1e-13]


def _lattice(cells: int, dimension: int) -> Array:
    nodes = np.indices((cells + 1,) * dimension).reshape(dimension, (cells + 1) ** dimension)
    return nodes.T / cells


def _nodes(patch: Patch, size: Array, resolution: int) -> Array:
    """Points of a boundary patch about a cell apart, with its corners and its cut edges."""
    if patch.dimension == 0:
        return patch.place(np.empty((1, 0)))[0]
    if patch.simplices and patch.dimension == 1:
        return np.vstack(
            [
                np.linspace(start, end, int(np.linalg.norm((end - start) / size) * resolution) + 2)
                for start, end in patch.simplices.corners
            ]
        )
    diagonal = patch.place(np.linspace(0, 1, 65)[:, None].repeat(patch.dimension, axis=1))[0]
    length = np.linalg.norm(np.diff(diagonal, axis=0) / size, axis=1).sum() / patch.dimension**0.5
    least = SEGMENTS_PER_CURVE // patch.dimension**2
    count = int(np.clip(round(length * resolution), least, 8 * resolution // patch.dimension**2))
    unit = _lattice(count, patch.dimension)
    if patch.keep:
        lines = np.clip(_lattice(count, 1), NEGLIGIBLE, 1 - NEGLIGIBLE)
        line, starts, ends = kept_intervals(patch, lines, 4 * count)
        rims = np.column_stack([np.hstack([starts, ends]), np.tile(line / count, 2)])
        unit = np.vstack([unit[patch.holds(np.clip(unit, NEGLIGIBLE, 1 - NEGLIGIBLE))], rims])
    return patch.place(unit)[0]
