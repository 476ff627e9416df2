"""Helmholtz on a cube."""

import sympy as sp

import lampinn as lp
from lampinn_plugins.families._manufactured import helmholtz_family

x, y, z = lp.coordinates("x y z")
A, B, C = (lp.parameter(name, 1, 5) for name in "ABC")

# A Latin hypercube over the ranges.
_TASKS = [
    *[(1.82, 3.31, 4.38), (1.11, 2.33, 2.56), (4.06, 1.77, 1.25), (3.62, 4.39, 3.73)],
    *[(4.66, 2.08, 1.6), (3.17, 3.44, 2.08), (2.47, 4.64, 3.94), (2.77, 3.88, 2.81)],
    *[(4.45, 2.95, 3.09), (1.79, 1.27, 4.64)],
]

family = helmholtz_family(
    "helmholtz-3d",
    (x, y, z),
    exact=sp.sin(A * x) * sp.sin(B * y) * sp.sin(C * z),
    benchmark=[{"A": A, "B": B, "C": C} for A, B, C in _TASKS],
)
