"""Helmholtz on a square, with up to four waves along each side."""

import sympy as sp

import lampinn as lp
from lampinn_plugins.families._manufactured import helmholtz_family

x, y = lp.coordinates("x y")
A = lp.parameter("A", 1, 13)
B = lp.parameter("B", 2, 12)
C = lp.parameter("C", 3, 11)

# A Latin hypercube over the ranges.
_TASKS = [
    *[(11.6, 2.49, 3.37), (6.29, 9.98, 9.45), (10.1, 12.0, 10.7), (1.03, 5.72, 7.68)],
    *[(3.1, 4.54, 5.87), (4.05, 8.28, 4.81), (7.4, 6.16, 8.47), (12.7, 11.0, 9.01)],
    *[(8.56, 7.52, 4.21), (5.14, 3.12, 6.8)],
]

family = helmholtz_family(
    "helmholtz",
    (x, y),
    exact=A * sp.sin(B * x) * sp.sin(C * y),
    benchmark=[{"A": A, "B": B, "C": C} for A, B, C in _TASKS],
)
