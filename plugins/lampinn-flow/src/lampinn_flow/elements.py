"""The cavity's reference solution, by Taylor-Hood elements and Newton's method."""

from functools import lru_cache

import numpy as np
import skfem
from skfem.helpers import ddot, div, dot, grad, mul

_CELLS = 40
_POINTS_AT_ONCE = 512  # scikit-fem may compare every point with every cell


@skfem.BilinearForm
def _convection(trial, test, w):  # type: ignore[no-untyped-def]
    return dot(mul(grad(trial), w.flow) + mul(grad(w.flow), trial), test)


class SolvedCavity:
    def __init__(self, a: float, viscosity: float) -> None:
        lines = (1 - np.cos(np.linspace(0, np.pi, _CELLS + 1))) / 2  # finest at the walls
        mesh = skfem.MeshQuad.init_tensor(lines, lines)
        self._velocity = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementQuad2()), intorder=4)
        self._pressure = self._velocity.with_element(skfem.ElementQuad1())
        self._flow, self._p = np.split(self._solve(a, viscosity), [self._velocity.N])

    def at(self, x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        u, v = self._velocity.split(self._flow)
        points = np.stack([x, y]).clip(1e-12, 1 - 1e-12)
        batches = np.array_split(points, 1 + len(x) // _POINTS_AT_ONCE, axis=1)
        return {
            name: np.concatenate([basis.probes(batch) @ values for batch in batches])
            for name, (values, basis) in {"u": u, "v": v, "p": (self._p, self._pressure)}.items()
        }

    def _solve(self, a: float, viscosity: float) -> np.ndarray:
        velocity, pressure = self._velocity, self._pressure
        friction = skfem.BilinearForm(lambda trial, test, _: ddot(grad(trial), grad(test)))
        divergence = skfem.BilinearForm(lambda trial, test, _: -div(trial) * test)
        stokes = viscosity * friction.assemble(velocity)
        constraint = divergence.assemble(velocity, pressure)
        lid = velocity.get_dofs(lambda point: np.isclose(point[1], 1)).all("u^1")
        profile = velocity.doflocs[0, lid] * (1 - velocity.doflocs[0, lid])
        origin = velocity.N + np.linalg.norm(pressure.doflocs, axis=0).argmin()
        fixed = np.append(velocity.get_dofs().all(), origin)
        state = np.zeros(velocity.N + pressure.N)
        for step in range(30):
            flow = state[: velocity.N].copy()
            convection = _convection.assemble(velocity, flow=velocity.interpolate(flow))
            matrix = skfem.bmat([[stokes + convection, constraint.T], [constraint, None]], "csr")
            load = np.append(convection @ flow / 2, pressure.zeros())
            # Newton's method needs the lid to gather speed: by a Reynolds number of 100 a step.
            lid_speed = min(abs(a), 400 * viscosity * (step + 1))
            state[lid] = np.sign(a) * lid_speed * profile
            state = skfem.solve(*skfem.condense(matrix, load, x=state, D=fixed))
            if abs(state[: velocity.N] - flow).max() <= 1e-5 * abs(a):
                return state
        raise RuntimeError(f"the finite elements do not converge at a = {a:g}")


solved_cavity = lru_cache(maxsize=8)(SolvedCavity)
