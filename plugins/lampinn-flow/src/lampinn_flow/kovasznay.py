"""Kovasznay's flow: the wake behind a grid, which is known in closed form."""

import sympy as sp

import lampinn as lp
from lampinn_flow.equations import navier_stokes, p, speed, u, v, vorticity, x, y

Re = lp.parameter("Re", 10, 100, scale="log", levels=(10, 18, 32, 56, 100))
decay = Re / 2 - sp.sqrt(Re**2 / 4 + 4 * sp.pi**2)
exact = {
    "u": 1 - sp.exp(decay * x) * sp.cos(2 * sp.pi * y),
    "v": decay / (2 * sp.pi) * sp.exp(decay * x) * sp.sin(2 * sp.pi * y),
    "p": (1 - sp.exp(2 * decay * x)) / 2,
}
domain = lp.Box({x: (-0.5, 1), y: (-0.5, 1.5)})

family = lp.Family(
    "kovasznay",
    domain=domain,
    equations=navier_stokes(1 / Re),
    conditions={
        **{side: [sp.Eq(u, exact["u"]), sp.Eq(v, exact["v"])] for side in domain.boundaries},
        lp.Point({x: 0, y: 0}): p,
    },
    outputs={"vorticity": vorticity},
    reference=exact,
    benchmark=[{"Re": value} for value in (12, 20, 40, 65, 90)],
    metric=speed,
)
