"""The lid-driven cavity, with a lid that comes to rest at the corners."""

from collections.abc import Mapping

import numpy as np
import sympy as sp

import lampinn as lp
from lampinn_flow.equations import navier_stokes, p, speed, u, v, vorticity, x, y

VISCOSITY = 0.01


def finite_elements(
    task: Mapping[str, float], points: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    from lampinn_flow.elements import solved_cavity

    return solved_cavity(task["a"], VISCOSITY).at(points["x"], points["y"])


a = lp.parameter("a", 2, 16, scale="log", levels=(2, 3.4, 5.7, 9.5, 16))

family = lp.Family(
    "cavity",
    domain=lp.Box({x: (0, 1), y: (0, 1)}),
    equations=navier_stokes(VISCOSITY),
    conditions={
        **{wall: [u, v] for wall in ("x_min", "x_max", "y_min")},
        "y_max": [sp.Eq(u, a * x * (1 - x)), v],
        lp.Point({x: 0, y: 0}): p,
    },
    outputs={
        "vorticity": vorticity,
        "lid_force": lp.integral(VISCOSITY * u.diff(y), over="y_max"),
    },
    reference=finite_elements,
    benchmark=[{"a": value} for value in (2.5, 4, 8, 10, 14)],
    metric=speed,
)
