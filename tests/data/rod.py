"""A family that trains in a moment: -u'' + k²u = 0, whose solution is u = A exp(-kx)."""

import sympy as sp

import lampinn as lp

x = lp.coordinates("x")
u = lp.fields("u", x)
k = lp.parameter("k", 1, 3)
A = lp.parameter("A", 1, 2, levels=(1, 2))

rod = lp.Family(
    "rod",
    domain=lp.Box({x: (0, 1)}),
    equations=[-u.diff(x, 2) + k**2 * u],
    conditions={"x_min": sp.Eq(u.diff(x), -A * k), "x_max": sp.Eq(u, A * sp.exp(-k))},
    outputs={"flux": -u.diff(x), "total": lp.integral(u)},
    reference={"u": A * sp.exp(-k * x)},
    benchmark=[{"k": 1.3, "A": 1.5}, {"k": 2.2, "A": 1.0}, {"k": 2.9, "A": 1.9}],
)
