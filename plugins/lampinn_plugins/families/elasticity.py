"""The plate in tension of the LAM-PINN paper."""

from collections.abc import Mapping

import numpy as np

import lampinn as lp
from lampinn_plugins.families import _plate as plate


def finite_elements(
    task: Mapping[str, float], points: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    from lampinn_plugins.families._plate_elements import solved_plate

    u, v = solved_plate(radius=0, cells=80).displacement(task["E"], task["f"], task["k"], points)
    return {"u": u, "v": v}


# The paper's ten unseen tasks.
_TASKS = [
    *[(55, 1.8, 9.2), (60, 1.9, 9), (134, 1.954, 0.772), (55, 1.7, 9.8), (79, 0.84, 2.302)],
    *[(82, 1.847, 6.759), (79, 1, 2.1), (80, 1.91, 7), (51, 1.9, 9.5), (79, 1, 2.4)],
]

family = lp.Family(
    "elasticity",
    domain=plate.square,
    equations=plate.equilibrium,
    conditions=plate.edge_conditions(k=lp.parameter("k", 0, 10)),
    reference=finite_elements,
    benchmark=[{"E": E, "f": f, "k": k} for E, f, k in _TASKS],
    metric=plate.displacement,
)
