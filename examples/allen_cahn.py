"""Allen–Cahn: two phases separate, and the fronts between them sharpen."""

import sympy as sp

import lampinn as lp

x, t = lp.coordinates("x t")
u = lp.fields("u", x, t)

family = lp.Family(
    "allen-cahn",
    domain=lp.Box({x: (-1, 1), t: (0, 1)}),
    time=t,
    periodic=[x],
    equations=[sp.Eq(u.diff(t), 1e-4 * u.diff(x, 2) + 5 * u - 5 * u**3)],
    conditions={"t_min": sp.Eq(u, x**2 * sp.cos(sp.pi * x))},
)

if __name__ == "__main__":
    solution = lp.train(family).solve(tol=1e-3)
    solution.plot().savefig("allen_cahn.png")
