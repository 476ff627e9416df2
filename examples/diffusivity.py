"""Estimates a diffusivity and an initial amplitude from 90 noisy readings."""

import numpy as np
import sympy as sp

import lampinn as lp

x, t = lp.coordinates("x t")
u = lp.fields("u", x, t)
D = lp.parameter("D", 0.02, 0.5, scale="log")
A = lp.parameter("A", 0.5, 2)

family = lp.Family(
    "diffusivity",
    domain=lp.Box({x: (0, 1), t: (0, 1)}),
    time=t,
    equations=[sp.Eq(u.diff(t), D * u.diff(x, 2))],
    conditions={"t_min": sp.Eq(u, A * sp.sin(sp.pi * x)), "x_min": u, "x_max": u},
    reference={"u": A * sp.exp(-D * sp.pi**2 * t) * sp.sin(sp.pi * x)},
)

if __name__ == "__main__":
    xs, ts = np.meshgrid(np.linspace(0.1, 0.9, 9), np.linspace(0.1, 1, 10))
    truth = family.reference_values({"D": 0.13, "A": 1.1}, {"x": xs, "t": ts})["u"]
    readings = np.random.default_rng(0).normal(truth, 0.02)

    solution = lp.train(family).infer({"x": xs, "t": ts, "u": readings})
    for name, error in solution.standard_errors.items():
        print(f"{name} = {solution.parameters[name]:.4f} ± {error:.4f}")
    solution.plot().savefig("diffusivity.png")
