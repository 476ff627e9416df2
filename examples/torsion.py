"""Prandtl's stress function in a twisted triangular bar, whose size is a parameter."""

import sympy as sp

import lampinn as lp

x, y = lp.coordinates("x y")
phi = lp.fields("phi", x, y)
h = lp.parameter("h", 0.02, 0.05)  # the triangle's height, m
twist = 80e9 * 0.01  # shear modulus times twist per metre
half_side = h / sp.sqrt(3)

family = lp.Family(
    "torsion",
    domain=lp.Polygon([x, y], [(-half_side, 0), (half_side, 0), (0, h)], names="surface"),
    equations=[sp.Eq(phi.diff(x, 2) + phi.diff(y, 2), -2 * twist)],
    conditions={"surface": phi},
    outputs={
        "shear": sp.sqrt(phi.diff(x) ** 2 + phi.diff(y) ** 2),
        "torque": lp.integral(2 * phi),
    },
    reference={"phi": twist * y * ((h - y) ** 2 - 3 * x**2) / (2 * h)},
)

if __name__ == "__main__":
    solution = lp.train(family).solve({"h": 0.03})
    print(solution.integrals)
    solution.plot().savefig("torsion.png")
