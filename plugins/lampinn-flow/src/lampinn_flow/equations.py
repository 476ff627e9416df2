"""The steady Navier-Stokes equations in the plane, at unit density."""

import sympy as sp

import lampinn as lp

x, y = lp.coordinates("x y")
u, v, p = lp.fields("u v p", x, y)
speed = sp.sqrt(u**2 + v**2)
vorticity = v.diff(x) - u.diff(y)


def navier_stokes(viscosity: sp.Expr | float) -> list[sp.Eq]:
    momentum = [
        sp.Eq(
            u * w.diff(x) + v * w.diff(y) + p.diff(along),
            viscosity * (w.diff(x, 2) + w.diff(y, 2)),
        )
        for w, along in ((u, x), (v, y))
    ]
    return [*momentum, sp.Eq(u.diff(x) + v.diff(y), 0)]
