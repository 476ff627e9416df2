"""What the two plates share: plane stress in a quarter of a square that is pulled along x."""

import sympy as sp

import lampinn as lp

SIDE = 10
POISSON = 0.3

x, y = lp.coordinates("x y")
u, v = lp.fields("u v", x, y)
E = lp.parameter("E", 50, 150)
f = lp.parameter("f", 0.1, 2, levels=(0.1, 1, 2))

square = lp.Box({x: (0, SIDE), y: (0, SIDE)})
sxx = E / (1 - POISSON**2) * (u.diff(x) + POISSON * v.diff(y))
syy = E / (1 - POISSON**2) * (v.diff(y) + POISSON * u.diff(x))
sxy = E / (2 * (1 + POISSON)) * (u.diff(y) + v.diff(x))
equilibrium = [sxx.diff(x) + sxy.diff(y), sxy.diff(x) + syy.diff(y)]
displacement = sp.sqrt(u**2 + v**2)


def edge_conditions(k: sp.Expr | float) -> dict[str, list[sp.Basic]]:
    """Rollers on the left and below, a free top, and the traction f·cos(πy/20) + k."""
    return {
        "x_min": [u, sxy],
        "y_min": [v, sxy],
        "y_max": [syy, sxy],
        "x_max": [sp.Eq(sxx, f * sp.cos(sp.pi * y / (2 * SIDE)) + k), sxy],
    }
