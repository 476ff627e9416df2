import pytest
import sympy as sp

import lampinn as lp

SMALL = {"width": 10, "interior": 256, "activation": "tanh"}


@pytest.fixture(scope="session")
def front():
    """A steady viscous front: nonlinear, and with a closed form."""
    x = lp.coordinates("x")
    u = lp.fields("u", x)
    nu, shift = lp.parameter("nu", 0.2, 1, scale="log"), lp.parameter("shift", -0.2, 0.2)
    exact = -sp.tanh((x - shift) / (2 * nu))
    family = lp.Family(
        "front",
        domain=lp.Box({x: (-1, 1)}),
        equations=[u * u.diff(x) - nu * u.diff(x, 2)],
        conditions={"x_min": u - exact, "x_max": u - exact},
        reference={"u": exact},
    )
    return lp.train(family, **SMALL)


@pytest.fixture(scope="session")
def membrane():
    """Linear, with a parameter that only scales the operator and one in the load."""
    x, y = lp.coordinates("x y")
    u = lp.fields("u", x, y)
    tension, k = lp.parameter("tension", 1e3, 1e5, scale="log"), lp.parameter("k", 1, 2)
    exact = sp.sin(k * x) * sp.exp(y) / tension
    square = lp.Box({x: (0, 1), y: (0, 1)})
    load = (1 - k**2) * sp.sin(k * x) * sp.exp(y)
    family = lp.Family(
        "membrane",
        domain=square,
        equations=[tension * (u.diff(x, 2) + u.diff(y, 2)) - load],
        conditions=dict.fromkeys(square.boundaries, u - exact),
        reference={"u": exact},
    )
    return lp.train(family, **SMALL)
