"""Families that nothing was tuned to, for timing the features."""

import sympy as sp

import lampinn as lp

x, y, t = lp.coordinates("x y t")


def fin_on(domain):
    """Linear: a plate with a hot spot, held at its edge and cooled through its faces."""
    T = lp.fields("T", x, y)
    power, spot = lp.parameter("power", 1e6, 5e6), lp.parameter("spot", 0.03, 0.06)
    source = power * sp.exp(-((x - spot) ** 2 + y**2) / 0.02**2)
    return lp.Family(
        "fin",
        domain=domain,
        equations=[40 * (T.diff(x, 2) + T.diff(y, 2)) - 2e4 * (T - 293) + source],
        conditions={name: sp.Eq(T, 293) for name in domain.boundaries},
        outputs={"flux_x": -40 * T.diff(x), "flux_y": -40 * T.diff(y)},
    )


def front_with(levels=None):
    """Nonlinear: a Fisher-KPP front."""
    u = lp.fields("u", x, t)
    spread = lp.parameter("spread", 0.01, 0.05, scale="log")
    growth = lp.parameter("growth", 2, 6, levels=levels)
    return lp.Family(
        "front",
        domain=lp.Box({x: (0, 1), t: (0, 1)}),
        time=t,
        equations=[sp.Eq(u.diff(t), spread * u.diff(x, 2) + growth * u * (1 - u))],
        conditions={
            "t_min": sp.Eq(u, sp.cos(sp.pi * x / 2) ** 8),
            "x_min": u.diff(x),
            "x_max": u.diff(x),
        },
    )


def chain_of(count):
    """Species that each decay into the next, fed by a source of as many modes."""
    species = sp.flatten([lp.fields(" ".join(f"c{i}" for i in range(count)), x, y)])
    feed = sum(sp.sin((i + 1) * sp.pi * x) for i in range(count))
    square = lp.Box({x: (0, 1), y: (0, 1)})
    equations = [
        c.diff(x, 2) + c.diff(y, 2) - c**2 + parent
        for c, parent in zip(species, [feed, *species], strict=False)
    ]
    return lp.Family("chain", square, equations, dict.fromkeys(square.boundaries, species))


fin = fin_on(lp.Polygon([x, y], [(0, -0.03), (0.1, -0.02), (0.1, 0.02), (0, 0.03)], names="edge"))
front = front_with()
