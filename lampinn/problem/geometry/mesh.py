"""Domains given by a mesh. It only describes the shape: no unknown lives on it."""

import os
from collections.abc import Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from lampinn.errors import InputError
from lampinn.files.atomic import StrPath
from lampinn.files.meshes import SimplexMesh, read_mesh
from lampinn.problem.geometry.arguments import as_coordinates
from lampinn.problem.geometry.domain import Domain, Faces, Region
from lampinn.problem.geometry.patches import Indices, Patch, Simplices, chain
from lampinn.problem.symbols import finite_number
from lampinn.problem.terms import Array, Task

if TYPE_CHECKING:
    from scipy.spatial import KDTree

MAX_CELLS = 2_000_000
UNNAMED = "unnamed"
REACH = 1e-4  # distances are right up to this share of the size
CHUNK = 4096


class Mesh(Domain):
    """`Mesh("part.msh", [x, y])`, whose boundaries are the file's named groups.

    What belongs to no group is the boundary "unnamed". `scale` multiplies the file's lengths.
    """

    kind = "mesh"
    dimensions = ()

    def __init__(
        self, source: StrPath | SimplexMesh, coordinates: Sequence[sp.Symbol], scale: float = 1.0
    ) -> None:
        self.coordinates = as_coordinates(coordinates, "Mesh")
        if not isinstance(source, str | os.PathLike | SimplexMesh):
            raise InputError(f"a Mesh takes the path of a mesh file, not {source!r}")
        mesh = source if isinstance(source, SimplexMesh) else read_mesh(source)
        dimension = len(self.coordinates)
        if mesh.cells.shape[1] != dimension + 1:
            raise InputError(
                f"the mesh has cells of dimension {mesh.cells.shape[1] - 1}, and was given "
                f"{dimension} coordinates. Gmsh saves a surface or volume only in a physical group"
            )
        if len(mesh.cells) > MAX_CELLS:
            raise InputError(f"the mesh has over {MAX_CELLS:,} cells; a coarser one will do")
        used = mesh.points[np.flatnonzero(np.bincount(mesh.cells.ravel()))]
        if not np.isfinite(used).all():
            raise InputError("the mesh has a node whose coordinates are not finite")
        if (np.ptp(used[:, dimension:], axis=0) > 1e-9 * np.ptp(used, axis=0).max()).any():
            raise InputError(f"the mesh is not flat in its first {dimension} coordinates")
        if finite_number(scale, "the scale of a Mesh") <= 0:
            raise InputError(f"the scale of a Mesh must be positive, not {scale}")
        self.points = float(scale) * mesh.points[:, :dimension]
        # Gmsh repeats a cell for each of its groups.
        cells = np.sort(mesh.cells, axis=1)
        cells = cells[np.unique(_keys(cells), return_index=True)[1]]
        volumes = np.abs(np.linalg.det(np.diff(self.points[cells], axis=1)))
        self.cells: Indices = cells[volumes > 1e-14 * volumes.max()]
        if not len(self.cells):
            raise InputError("the mesh has no cell with a volume")
        self._facet_groups, self._node_groups = mesh.facet_groups, mesh.node_groups

    @cached_property
    def _facets(self) -> Indices:
        """[M, D + 1, D]: the facet opposite each corner."""
        corners = range(self.cells.shape[1])
        return np.stack([np.delete(self.cells, corner, axis=1) for corner in corners], axis=1)

    @cached_property
    def _exposed(self) -> np.ndarray:
        keys = _keys(self._facets.reshape(self.cells.size, -1))
        _, which, counts = np.unique(keys, return_inverse=True, return_counts=True)
        return (counts[which] == 1).reshape(self.cells.shape)

    @cached_property
    def _members(self) -> dict[str, np.ndarray]:
        """For each boundary, which of the exposed facets are in it."""
        outer = self._facets[self._exposed]
        groups: dict[str, Any] = {
            name: np.isin(outer, nodes).all(axis=1) for name, nodes in self._node_groups.items()
        }
        for name, facets in self._facet_groups.items():
            keys = _keys(np.vstack([outer, np.sort(facets, axis=1)]))
            groups[name] = np.isin(keys[: len(outer)], keys[len(outer) :])
        claimed = np.any([np.zeros(len(outer), bool), *groups.values()], axis=0)
        groups[UNNAMED] = groups.get(UNNAMED, False) | ~claimed
        return {name: members for name, members in groups.items() if members.any()}

    def region(self, task: Task) -> Region:
        corners = self.points[self.cells]
        outer = self.points[self._facets[self._exposed]]
        low, high = outer.min(axis=(0, 1)), outer.max(axis=(0, 1))
        locator = cache(lambda: _Locator(corners, self._exposed, (high - low).max()))

        def faces() -> Faces:
            cells, opposite = np.nonzero(self._exposed)
            normals = _planes(corners[cells])[0][np.arange(len(cells)), opposite]
            return {
                name: chain(_by_nearness(outer[members], normals[members]))
                for name, members in self._members.items()
            }

        def volume() -> list[Patch]:
            return chain(_by_nearness(corners, np.zeros((len(corners), len(low)))))

        return Region(low, high, lambda xs, size: locator().distance(xs, size), volume, faces)

    def arguments(self) -> list[Any]:
        outer = self._facets[self._exposed]
        groups = [[name, outer[members].tolist()] for name, members in self._members.items()]
        return [list(self.coordinates), self.points.tolist(), self.cells.tolist(), groups]

    @classmethod
    def from_arguments(cls, *arguments: Any) -> "Mesh":
        coordinates, points, cells, groups = arguments
        facets = {name: np.array(members, dtype=np.int64) for name, members in groups}
        return cls(SimplexMesh(np.array(points, float), np.array(cells), facets, {}), coordinates)


class _Locator:
    """Finds the simplices near a point. Each size has its own tree, as meshes are often graded."""

    def __init__(self, corners: Array, exposed: np.ndarray, size: float) -> None:
        self.exposed, self.reach = exposed, REACH * size
        self.centres = _centres(corners)
        self.normals, self.clearances = _planes(corners)
        radii = np.linalg.norm(corners - self.centres[:, None], axis=2).max(axis=1)
        levels = np.floor(2 * np.log2(radii))
        groups = [np.flatnonzero(levels == level) for level in np.unique(levels)]
        self.whole = _tree(self.centres)
        self.trees = [(each, _tree(self.centres[each]), radii[each].max()) for each in groups]

    def distance(self, xs: Array, size: Array) -> Array:
        found = self._distances(xs, self.whole.query(xs)[1])
        unsettled = np.flatnonzero(found > 0)
        for start in range(0, len(unsettled), CHUNK):
            rows = unsettled[start : start + CHUNK]
            queries = _tree(xs[rows])
            for members, tree, radius in self.trees:
                near = queries.sparse_distance_matrix(
                    tree, radius + self.reach, output_type="ndarray"
                )
                asked = rows[near["i"]]
                np.minimum.at(found, asked, self._distances(xs[asked], members[near["j"]]))
        return found / size.max()

    def _distances(self, xs: Array, cells: Indices) -> Array:
        """Inside a simplex, only its facets on the boundary count."""
        beyond = np.einsum("nfd,nd->nf", self.normals[cells], xs - self.centres[cells])
        beyond -= self.clearances[cells]
        outside = beyond.max(axis=1)
        depth = np.where(self.exposed[cells], beyond, -self.reach / REACH).max(axis=1)
        return np.where(outside > 1e-8 * self.reach, outside, depth)


def _planes(corners: Array) -> tuple[Array, Array]:
    """For the facet opposite each corner: its outward normal, and its distance from the centre."""
    slopes = np.linalg.inv(corners[:, 1:] - corners[:, :1]).transpose(0, 2, 1)
    slopes = np.concatenate([-slopes.sum(axis=1, keepdims=True), slopes], axis=1)
    steepness = np.linalg.norm(slopes, axis=2)  # of each barycentric coordinate
    return -slopes / steepness[..., None], 1 / (steepness * corners.shape[1])


def _centres(corners: Array) -> Array:
    return np.einsum("mcd->md", corners) / corners.shape[1]  # far quicker than a mean


def _by_nearness(corners: Array, normals: Array) -> Simplices:
    """In a tree's order, points spread evenly along the chain are spread evenly in space."""
    from scipy.spatial import KDTree

    order = KDTree(_centres(corners), leafsize=1).indices
    return Simplices(corners[order], normals[order])


def _tree(points: Array) -> "KDTree":
    """Of the kind that is quickest to build."""
    from scipy.spatial import KDTree

    return KDTree(points, compact_nodes=False, balanced_tree=False)


def _keys(rows: Indices) -> Indices:
    """One number a row of nodes, in the rows' alphabetical order."""
    keys, nodes = np.zeros(len(rows), np.int64), int(rows.max()) + 1
    for column in rows.T:
        if int(keys.max()) >= 2**62 // nodes:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * nodes + column
    return keys
