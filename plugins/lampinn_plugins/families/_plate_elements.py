"""The plates' reference solutions, by quadratic finite elements.

The mesh is the image of a grid on the unit square, so a point's cell needs no search.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np
import skfem
from scipy.sparse.linalg import splu
from skfem.models.elasticity import linear_elasticity

from lampinn_plugins.families._plate import POISSON, SIDE

Points = Mapping[str, np.ndarray]

_SHEAR = 1 / (2 * (1 + POISSON))
_LAME = POISSON / (1 - POISSON**2)  # of plane stress; both are for E = 1


class SolvedPlate:
    """The response to each of the two tractions at E = 1, of which every task is a sum."""

    def __init__(self, radius: float, cells: int) -> None:
        """`cells` a side is even, so that the far corner is a node of the polar grid."""
        self._radius, self._cells = radius, cells
        lines = np.linspace(0, 1, self._cells + 1)
        self._grid = skfem.MeshQuad.init_tensor(lines, lines)
        self._cell_at = np.empty((self._cells, self._cells), dtype=int)
        centres = self._grid.p[:, self._grid.t].mean(axis=1)
        self._cell_at[*(centres * self._cells).astype(int)] = np.arange(self._cells**2)
        mesh = skfem.MeshQuad2.from_mesh(self._grid)
        mesh = replace(mesh, doflocs=self._to_plate(*mesh.doflocs))
        self._basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementQuad2()), intorder=4)
        self._responses = self._solve()

    def displacement(self, E: float, f: float, k: float, points: Points) -> np.ndarray:
        return self._interpolate(f, k, points)[0] / E

    def von_mises(self, f: float, k: float, points: Points) -> np.ndarray:
        (ux, uy), (vx, vy) = self._interpolate(f, k, points)[1]
        sxx = 2 * _SHEAR * ux + _LAME * (ux + vy)
        syy = 2 * _SHEAR * vy + _LAME * (ux + vy)
        return np.sqrt(sxx**2 - sxx * syy + syy**2 + 3 * (_SHEAR * (uy + vx)) ** 2)

    def _solve(self) -> np.ndarray:
        basis = self._basis
        right = basis.boundary(lambda p: np.isclose(p[0], SIDE))
        cosine = skfem.LinearForm(lambda test, w: np.cos(np.pi * w.x[1] / (2 * SIDE)) * test[0])
        uniform = skfem.LinearForm(lambda test, w: test[0])
        loads = np.stack([cosine.assemble(right), uniform.assemble(right)], axis=1)
        rollers = np.concatenate(
            [
                basis.get_dofs(lambda p: np.isclose(p[0], 0)).all("u^1"),
                basis.get_dofs(lambda p: np.isclose(p[1], 0)).all("u^2"),
            ]
        )
        free = basis.complement_dofs(rollers)
        stiffness = linear_elasticity(_LAME, _SHEAR).assemble(basis)[free][:, free]
        responses = np.zeros_like(loads)
        responses[free] = splu(stiffness.tocsc(), permc_spec="MMD_AT_PLUS_A").solve(loads[free])
        return responses

    def _interpolate(self, f: float, k: float, points: Points) -> tuple[np.ndarray, np.ndarray]:
        """The displacement [2, N] and its gradient [2, 2, N] at E = 1."""
        basis, nodal = self._basis, self._responses @ (f, k)
        on_grid = self._to_grid(points["x"], points["y"]).clip(0, 1)
        cells = self._cell_at[*(on_grid * self._cells).astype(int).clip(max=self._cells - 1)]
        local = self._grid.mapping().invF(on_grid[:, :, None], tind=cells)
        value, gradient = np.zeros((2, len(cells))), np.zeros((2, 2, len(cells)))
        for index, dofs in enumerate(basis.element_dofs[:, cells]):
            (shape,) = basis.elem.gbasis(basis.mapping, local, index, tind=cells)
            value += nodal[dofs] * np.asarray(shape)[..., 0]
            gradient += nodal[dofs] * shape.grad[..., 0]
        return value, gradient

    def _to_plate(self, s: np.ndarray, t: np.ndarray) -> np.ndarray:
        if not self._radius:
            return SIDE * np.stack([s, t])
        direction = np.stack([np.cos(t * np.pi / 2), np.sin(t * np.pi / 2)])
        # Geometric spacing puts the small cells at the hole.
        return direction * self._radius ** (1 - s) * (SIDE / direction.max(axis=0)) ** s

    def _to_grid(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        if not self._radius:
            return np.stack([x, y]) / SIDE
        distance = np.hypot(x, y)
        edge = SIDE * distance / np.maximum(x, y)
        s = np.log(distance / self._radius) / np.log(edge / self._radius)
        return np.stack([s, np.arctan2(y, x) * 2 / np.pi])


solved_plate = lru_cache(maxsize=4)(SolvedPlate)
