"""A hot steel slab cools, typed in SI units. Writes a time series for ParaView."""

import sympy as sp

import lampinn as lp

x, t = lp.coordinates("x t")
T = lp.fields("T", x, t)
k = lp.parameter("k", 15, 60)  # W/(m K)
thickness, capacity = 0.02, 7800 * 500
excess = 500 * sp.sin(sp.pi * x / thickness)

family = lp.Family(
    "steel-slab",
    domain=lp.Box({x: (0, thickness), t: (0, 10)}),
    time=t,
    equations=[sp.Eq(capacity * T.diff(t), k * T.diff(x, 2))],
    conditions={"t_min": sp.Eq(T, 293 + excess), "x_min": sp.Eq(T, 293), "x_max": sp.Eq(T, 293)},
    outputs={"flux": -k * T.diff(x)},
    reference={"T": 293 + excess * sp.exp(-k * sp.pi**2 * t / (capacity * thickness**2))},
)

if __name__ == "__main__":
    solution = lp.train(family).solve({"k": 50})
    print(solution.evaluate({"x": 0.01, "t": 10}))
    solution.save("steel_slab.pvd", times=[0, 5, 10])
    solution.plot().savefig("steel_slab.png")
