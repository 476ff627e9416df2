"""The nonlinear Schrödinger equation for h = u + iv: a pulse that focuses and spreads again."""

import sympy as sp

import lampinn as lp

x, t = lp.coordinates("x t")
u, v = lp.fields("u v", x, t)
density = u**2 + v**2

family = lp.Family(
    "schrodinger",
    domain=lp.Box({x: (-5, 5), t: (0, sp.pi / 2)}),
    time=t,
    periodic=[x],
    equations=[
        u.diff(t) + v.diff(x, 2) / 2 + density * v,
        v.diff(t) - u.diff(x, 2) / 2 - density * u,
    ],
    conditions={"t_min": [sp.Eq(u, 2 / sp.cosh(x)), v]},
    outputs={"modulus": sp.sqrt(density)},
)

if __name__ == "__main__":
    solution = lp.train(family).solve(tol=1e-3)
    solution.plot().savefig("schrodinger.png")
