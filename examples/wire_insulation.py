"""Finds the thickness of insulation at which a wire sheds the most heat, through scipy."""

import sympy as sp
from scipy.optimize import minimize

import lampinn as lp

x, y = lp.coordinates("x y")
T = lp.fields("T", x, y)
R = lp.parameter("R", 0.004, 0.012)  # the outer radius, m
wire, k, h = 0.002, 0.17, 25  # m, W/(m K), W/(m² K); the best R is k/h
outflow = -k * (T.diff(x) * lp.normal(x) + T.diff(y) * lp.normal(y))
fall = sp.log(sp.sqrt(x**2 + y**2) / wire) / (sp.log(R / wire) + k / (h * R))

family = lp.Family(
    "wire-insulation",
    domain=lp.Ball({x: 0, y: 0}, R, name="air") - lp.Ball({x: 0, y: 0}, wire, name="wire"),
    equations=[T.diff(x, 2) + T.diff(y, 2)],
    conditions={"wire": sp.Eq(T, 353), "air": sp.Eq(outflow, h * (T - 293))},
    outputs={"heat": lp.integral(h * (T - 293), over="air")},
    reference={"T": 353 - 60 * fall},
)

if __name__ == "__main__":
    model = lp.train(family)

    def loss_and_slope(millimetres):
        design = model.solve({"R": 1e-3 * millimetres[0]})
        return -design.integrals["heat"], -1e-3 * design.sensitivity("heat", "R")

    best = minimize(loss_and_slope, [10.0], jac=True, bounds=[(4, 12)], tol=1e-6)
    print(f"R = {best.x[0]:.3f} mm sheds {-best.fun:.3f} W/m, after {best.nfev} solves")
    solution = model.solve({"R": 1e-3 * best.x[0]})
    solution.plot().savefig("wire_insulation.png")
