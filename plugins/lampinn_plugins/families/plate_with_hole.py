"""The plate in tension with a traction-free hole, whose radius is a parameter."""

from collections.abc import Mapping

import numpy as np
import sympy as sp

import lampinn as lp
from lampinn_plugins.families import _plate as plate
from lampinn_plugins.families._plate import sxx, sxy, syy, x, y

_UNIFORM_TRACTION = 5


def finite_elements(
    task: Mapping[str, float], points: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    from lampinn_plugins.families._plate_elements import solved_plate

    solved = solved_plate(task["r"], cells=48)
    u, v = solved.displacement(task["E"], task["f"], _UNIFORM_TRACTION, points)
    return {"u": u, "v": v, "von_mises": solved.von_mises(task["f"], _UNIFORM_TRACTION, points)}


nx, ny = lp.normal(x), lp.normal(y)

# A Latin hypercube over the ranges.
_TASKS = [
    *[(145, 0.537, 2.72), (112, 1.3, 1.07), (57.3, 1.6, 2.15), (71.1, 0.401, 2.4)],
    *[(63.9, 0.76, 3.9), (95.2, 1.96, 1.85), (124, 1.06, 2.93), (106, 0.994, 1.53)],
    *[(87.4, 1.69, 3.66), (140, 0.117, 3.13)],
]

family = lp.Family(
    "plate-with-hole",
    domain=plate.square - lp.Ball({x: 0, y: 0}, lp.parameter("r", 1, 4), name="hole"),
    equations=plate.equilibrium,
    conditions={
        **plate.edge_conditions(k=_UNIFORM_TRACTION),
        "hole": [sxx * nx + sxy * ny, sxy * nx + syy * ny],
    },
    outputs={"von_mises": sp.sqrt(sxx**2 - sxx * syy + syy**2 + 3 * sxy**2)},
    reference=finite_elements,
    benchmark=[{"E": E, "f": f, "r": r} for E, f, r in _TASKS],
    metric=plate.displacement,
)
