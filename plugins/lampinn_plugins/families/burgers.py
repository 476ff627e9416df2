"""Viscous Burgers: a sine wave that steepens into a front at x = 0."""

from collections.abc import Mapping

import numpy as np
import sympy as sp

import lampinn as lp

_POINTS_AT_ONCE = 2048


def cole_hopf(task: Mapping[str, float], points: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The exact solution, as a mean of the initial values weighted by the heat kernel."""
    nu, speed, end = task["nu"], task["alpha"] * task["A"], points["t"].max(initial=0)
    depth = speed / (2 * np.pi * nu)
    # The trapezoid rule converges spectrally once it spans the weight and resolves its peaks.
    span = np.sqrt(40 + 2 * abs(depth))
    step = 0.5 / np.sqrt(2 + 2 * np.pi * abs(speed) * end + 4 * np.pi**2 * nu * end)
    z = np.arange(-span, span, step)
    values = np.empty(len(points["x"]))
    for start in range(0, len(values), _POINTS_AT_ONCE):
        rows = slice(start, start + _POINTS_AT_ONCE)
        width = np.sqrt(4 * nu * points["t"][rows, None].clip(min=0))
        phase = np.pi * (points["x"][rows, None] - width * z)
        exponent = -(z**2) - depth * np.cos(phase)
        weight = np.exp(exponent - exponent.max(axis=1, keepdims=True))
        values[rows] = -task["A"] * np.average(np.sin(phase), axis=1, weights=weight)
    return {"u": values}


x, t = lp.coordinates("x t")
u = lp.fields("u", x, t)
alpha = lp.parameter("alpha", 0.5, 1.5)
nu = lp.parameter("nu", 0.003, 0.1, scale="log")
A = lp.parameter("A", 0.5, 1.5)

# The field's standard test, then a Latin hypercube over the ranges.
_TASKS = [
    *[(1, 0.01 / np.pi, 1), (1.01, 0.0213, 1.45), (1.14, 0.015, 0.868), (0.783, 0.0125, 0.665)],
    *[(1.27, 0.00386, 1.15), (0.924, 0.0583, 0.826), (1.39, 0.00759, 1.32)],
    *[(1.37, 0.0999, 0.564), (0.504, 0.00649, 0.98), (0.692, 0.0406, 1.23)],
]

family = lp.Family(
    "burgers",
    domain=lp.Box({x: (-1, 1), t: (0, 1)}),
    time=t,
    equations=[sp.Eq(u.diff(t) + alpha * u * u.diff(x), nu * u.diff(x, 2))],
    conditions={"t_min": sp.Eq(u, -A * sp.sin(sp.pi * x)), "x_min": u, "x_max": u},
    reference=cole_hopf,
    benchmark=[{"alpha": alpha, "nu": nu, "A": A} for alpha, nu, A in _TASKS],
)
