"""The plates' reference solutions, by quadratic finite elements.

The mesh is the image of a grid on the unit square, so a point's cell needs no search.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np
import skfem
from scipy.sparse import block_array
from scipy.sparse.linalg import splu
from skfem.models.poisson import unit_load

from lampinn_plugins.families._plate import POISSON, SIDE

Points = Mapping[str, np.ndarray]

_SHEAR = 1 / (2 * (1 + POISSON))
_LAME = POISSON / (1 - POISSON**2)  # of plane stress; both are for E = 1


class _Grid:
    """All that plates with so many cells a side share, whatever the radius of their hole."""

    def __init__(self, cells: int, has_hole: bool) -> None:
        lines = np.linspace(0, 1, cells + 1)
        self.square = skfem.MeshQuad.init_tensor(lines, lines)
        self.curved = skfem.MeshQuad2.from_mesh(self.square)
        self.cell_at = np.empty((cells, cells), dtype=int)
        centres = self.square.p[:, self.square.t].mean(axis=1)
        self.cell_at[*(centres * cells).astype(int)] = np.arange(cells**2)

        basis = self.basis(float(has_hole))
        right = basis.boundary(lambda p: np.isclose(p[0], SIDE))
        cosine = skfem.LinearForm(lambda test, w: np.cos(np.pi * w.x[1] / (2 * SIDE)) * test)
        pulls = np.column_stack([cosine.assemble(right), unit_load.assemble(right)])
        self.loads = np.vstack([pulls, np.zeros_like(pulls)])  # on u, then on v
        self.free = np.flatnonzero(~np.isclose(basis.mesh.doflocs, 0))  # of the rollers

    def basis(self, radius: float) -> skfem.Basis:
        mesh = replace(self.curved, doflocs=_to_plate(radius, *self.curved.doflocs))
        return skfem.Basis(mesh, skfem.ElementQuad2(), intorder=4, disable_doflocs=True)


_grid = lru_cache(maxsize=4)(_Grid)


class SolvedPlate:
    """The response to each of the two tractions at E = 1, of which every task is a sum."""

    def __init__(self, radius: float, cells: int) -> None:
        """`cells` a side is even, so that the far corner is a node of the polar grid."""
        self._radius, self._cells, self._grid = radius, cells, _grid(cells, radius > 0)
        self._basis = self._grid.basis(radius)
        self._responses = self._solve()

    def displacement(self, E: float, f: float, k: float, points: Points) -> np.ndarray:
        return self._interpolate(f, k, points)[0] / E

    def von_mises(self, f: float, k: float, points: Points) -> np.ndarray:
        (ux, uy), (vx, vy) = self._interpolate(f, k, points)[1]
        sxx = 2 * _SHEAR * ux + _LAME * (ux + vy)
        syy = 2 * _SHEAR * vy + _LAME * (ux + vy)
        return np.sqrt(sxx**2 - sxx * syy + syy**2 + 3 * (_SHEAR * (uy + vx)) ** 2)

    def _solve(self) -> np.ndarray:
        """Three scalar forms assemble several times as fast as the one vector form."""
        xx, xy, yy = (
            skfem.BilinearForm(lambda a, b, _, i=i, j=j: a.grad[i] * b.grad[j]).assemble(
                self._basis
            )
            for i, j in ((0, 0), (0, 1), (1, 1))
        )
        normal, coupling = 2 * _SHEAR + _LAME, _LAME * xy + _SHEAR * xy.T
        blocks = [[normal * xx + _SHEAR * yy, coupling.T], [coupling, normal * yy + _SHEAR * xx]]
        free, responses = self._grid.free, np.zeros_like(self._grid.loads)
        stiffness = block_array(blocks, format="csc")[free][:, free]
        factors = splu(stiffness, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        responses[free] = factors.solve(self._grid.loads[free])
        return responses

    def _interpolate(self, f: float, k: float, points: Points) -> tuple[np.ndarray, np.ndarray]:
        """The displacement [2, N] and its gradient [2, 2, N] at E = 1."""
        basis, grid, nodal = self._basis, self._grid, (self._responses @ (f, k)).reshape(2, -1)
        on_grid = self._to_grid(points["x"], points["y"]).clip(0, 1)
        cells = grid.cell_at[*(on_grid * self._cells).astype(int).clip(max=self._cells - 1)]
        local = grid.square.mapping().invF(on_grid[:, :, None], tind=cells)
        value, gradient = np.zeros((2, len(cells))), np.zeros((2, 2, len(cells)))
        for index, dofs in enumerate(basis.element_dofs[:, cells]):
            (shape,) = basis.elem.gbasis(basis.mapping, local, index, tind=cells)
            value += nodal[:, dofs] * np.asarray(shape)[..., 0]
            gradient += nodal[:, None, dofs] * shape.grad[..., 0]
        return value, gradient

    def _to_grid(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        if not self._radius:
            return np.stack([x, y]) / SIDE
        distance = np.hypot(x, y)
        edge = SIDE * distance / np.maximum(x, y)
        s = np.log(distance / self._radius) / np.log(edge / self._radius)
        return np.stack([s, np.arctan2(y, x) * 2 / np.pi])


def _to_plate(radius: float, s: np.ndarray, t: np.ndarray) -> np.ndarray:
    if not radius:
        return SIDE * np.stack([s, t])
    direction = np.stack([np.cos(t * np.pi / 2), np.sin(t * np.pi / 2)])
    # Geometric spacing puts the small cells at the hole.
    return direction * radius ** (1 - s) * (SIDE / direction.max(axis=0)) ** s


solved_plate = lru_cache(maxsize=4)(SolvedPlate)
