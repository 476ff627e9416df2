"""Steady flow in a lid-driven cavity, trained once for Reynolds numbers from 50 to 400."""

import sympy as sp

import lampinn as lp

x, y = lp.coordinates("x y")
u, v, p = lp.fields("u v p", x, y)
a = lp.parameter("a", 2, 16)  # the lid's peak speed is a/4


def momentum(w, along):
    viscous = 0.01 * (w.diff(x, 2) + w.diff(y, 2))
    return sp.Eq(u * w.diff(x) + v * w.diff(y) + p.diff(along), viscous)


family = lp.Family(
    "cavity",
    domain=lp.Box({x: (0, 1), y: (0, 1)}),
    equations=[momentum(u, x), momentum(v, y), u.diff(x) + v.diff(y)],
    conditions={
        "y_max": [sp.Eq(u, a * x * (1 - x)), v],
        **{wall: [u, v] for wall in ("x_min", "x_max", "y_min")},
        lp.Point({x: 0, y: 0}): p,
    },
)

if __name__ == "__main__":
    model = lp.train(family)
    solution = model.solve({"a": 10}, tol=5e-3)
    solution.plot().savefig("cavity.png")
