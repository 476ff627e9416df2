"""Kinds of problem that no setting was chosen for, in SI and with the defaults."""

import numpy as np
import pytest
import sympy as sp
from scipy.integrate import solve_ivp
from sympy import cos, exp, log, pi, sin, sqrt

import lampinn as lp
from lampinn.problem.design import random_tasks

pytestmark = pytest.mark.slow

x, y, t, r, z = lp.coordinates("x y t r z")


def cantilever():
    w, stiffness, tip = lp.fields("w", x), 210e9 * 8e-6, 5e3
    length, q = lp.parameter("L", 1, 6), lp.parameter("q", 1e3, 2e4)
    moments = q * (6 * length**2 - 4 * length * x + x**2) / 24 + tip * (3 * length - x) / 6
    return lp.Family(
        "cantilever",
        lp.Box({x: (0, length)}),
        sp.Eq(stiffness * w.diff(x, 4), q),
        {"x_min": [w, w.diff(x)], "x_max": [w.diff(x, 2), stiffness * w.diff(x, 3) + tip]},
        reference={"w": x**2 * moments / stiffness},
    )


def boundary_layer():
    c, peclet = lp.fields("c", x), lp.parameter("Pe", 1, 1000, scale="log")
    return lp.Family(
        "boundary-layer",
        lp.Box({x: (0, 1)}),
        peclet * c.diff(x) - c.diff(x, 2),
        {"x_min": c, "x_max": c - 1},
        reference={"c": (exp(peclet * (x - 1)) - exp(-peclet)) / (1 - exp(-peclet))},
    )


def stiff_reactions():
    """Robertson's."""
    species = a, b, c = lp.fields("a b c", t)

    def rates(a, b, c):
        return [1e4 * b * c - 0.04 * a, 0.04 * a - 1e4 * b * c - 3e7 * b**2, 3e7 * b**2]

    def integrated(_, at):
        options = {"dense_output": True, "rtol": 1e-10, "atol": 1e-14}
        found = solve_ivp(lambda _, state: rates(*state), (0, 40), [1, 0, 0], "Radau", **options)
        return dict(zip("abc", found.sol(at["t"]), strict=True))

    equations = [each.diff(t) - rate for each, rate in zip(species, rates(a, b, c), strict=True)]
    start = {"t_min": [a - 1, b, c]}
    return lp.Family("stiff", lp.Box({t: (0, 40)}), equations, start, time=t, reference=integrated)


def wave_of_varying_speed():
    u, mode = lp.fields("u", x, t), sqrt(x) * sin(pi * log(x) / log(2))
    return lp.Family(
        "wave",
        lp.Box({x: (1, 2), t: (0, 3)}),
        u.diff(t, 2) - x**2 * u.diff(x, 2),
        {"t_min": [u - mode, u.diff(t)], "x_min": u, "x_max": u},
        time=t,
        reference={"u": mode * cos(np.hypot(np.pi / np.log(2), 0.5) * t)},
    )


def fuel_pin():
    """Axisymmetric, twenty times as long as its radius, in a coolant that warms along it."""
    T, radius = lp.fields("T", r, z), 0.005
    q, h = lp.parameter("q", 1e6, 5e7), lp.parameter("h", 1e3, 1e4)
    axial = 550 + 2000 * (z**2 - r**2 / 2)
    return lp.Family(
        "pin",
        lp.Box({r: (0, radius), z: (0, 0.1)}),
        3 * ((r * T.diff(r)).diff(r) / r + T.diff(z, 2)) + q,
        {
            "r_min": T.diff(r),
            "r_max": sp.Eq(-3 * T.diff(r), h * (T - axial) + 6000 * radius),
            "z_min": T.diff(z),
            "z_max": T.diff(z) - 400,
        },
        reference={"T": axial + q * radius / (2 * h) + q * (radius**2 - r**2) / 12},
    )


def stokes_channel():
    (u, v, p), mu = lp.fields("u v p", x, y), lp.parameter("mu", 1e-3, 1, scale="log")
    momentum = [mu * (w.diff(x, 2) + w.diff(y, 2)) - p.diff(s) for w, s in ((u, x), (v, y))]
    return lp.Family(
        "channel",
        lp.Box({x: (0, 1e-2), y: (0, 1e-3)}),
        [*momentum, u.diff(x) + v.diff(y)],
        {"x_min": [p - 101_425, v], "x_max": [p - 101_325, v], "y_min": [u, v], "y_max": [u, v]},
        reference={"u": 5e3 / mu * y * (1e-3 - y), "v": 0, "p": 101_425 - 1e4 * x},
    )


def bent_plate():
    w, side = lp.fields("w", x, y), lp.parameter("a", 1, 2)
    load = 1e4 * sin(pi * x / side) * sin(pi * y)
    return lp.Family(
        "bent-plate",
        lp.Box({x: (0, side), y: (0, 1)}),
        2e4 * (w.diff(x, 4) + 2 * w.diff(x, 2, y, 2) + w.diff(y, 4)) - load,
        {f"{s}_{end}": [w, w.diff(s, 2)] for s in (x, y) for end in ("min", "max")},
        reference={"w": load / (2e4 * pi**4 * (1 / side**2 + 1) ** 2)},
    )


@pytest.mark.parametrize(
    "declared",
    [
        cantilever,
        boundary_layer,
        stiff_reactions,
        wave_of_varying_speed,
        fuel_pin,
        stokes_channel,
        bent_plate,
    ],
)
def test_the_answer_is_right(declared, assert_right):
    family = declared()
    tasks = random_tasks(family, 5, seed=3) if family.parameters else [{}]
    for solution in lp.train(family).solve_many(tasks):
        assert_right(solution, family)
