"""Re-entrant corners, mixed conditions and jumps in boundary values, against closed forms."""

import numpy as np
import pytest
import sympy as sp
from scipy.optimize import brentq

import lampinn as lp
from lampinn.solvers.corners import corners_of, is_singular
from lampinn.solvers.edges import has_singular_edges
from lampinn.solvers.holes import holes_of
from lampinn.solvers.modules import Modules
from lampinn.solvers.newton import NewtonSolver
from lampinn.solvers.powers import Powers

x, y = lp.coordinates("x y")
u, v = lp.fields("u v", x, y)
nx, ny = lp.normal(x), lp.normal(y)
LAPLACE = u.diff(x, 2) + u.diff(y, 2)
OUTWARD = u.diff(x) * nx + u.diff(y) * ny
SQUARE = lp.Box({x: (0, 1), y: (0, 1)})
slow = pytest.mark.slow


def ell(at=0):
    """Without its lower right quarter; and the polar coordinates about its corner's bisector."""
    vertices = [(at, 0), (1, 0), (1, 1), (-1, 1), (-1, -1), (at, -1)]
    domain = lp.Polygon([x, y], vertices, names=["notch", *["rim"] * 4, "notch"])
    return domain, sp.sqrt((x - at) ** 2 + y**2), sp.atan2(at - x - y, at - x + y)


def test_powers_have_their_derivatives():
    kinds = np.array([(0, 0, 0), (0, 1, 1), (0.4, 0, 0), (1.3, 2, 2), (0.7, 0, 1)], float)
    axes, at = np.array([[0.8, 0.3], [-0.2, 1.1]]), np.array([[0.4, 0.7]])
    powers = Powers(np.array([0.1, -0.2]), axes, kinds, np.zeros((1, 10)))
    for order in [(0, 0), (1, 0), (0, 1), (1, 1)]:
        for step in np.eye(2, dtype=int):
            ahead, behind = (powers.features(at + h * step, [order]) for h in (1e-6, -1e-6))
            found = powers.features(at, [tuple(order + step)])
            np.testing.assert_allclose(found, (ahead - behind) / 2e-6, atol=1e-7)
    assert np.isfinite(powers.features(powers.apex[None], [(0, 0), (2, 0)])).all()


@pytest.mark.parametrize(
    ("changes", "apexes"),
    [
        ({}, []),
        ({"y_max": OUTWARD}, []),
        ({"y_max": u - sp.sin(2 * sp.pi * x)}, []),
        ({"y_max": u - lp.parameter("hot", -1, 1)}, [(0, 1), (1, 1)]),
        (
            {"y_max": u - lp.parameter("a", 1, 2), "x_max": u - lp.parameter("b", 1, 2)},
            [(0, 1), (1, 0), (1, 1)],
        ),
        ({lp.Part("y_min", x > 0.3): OUTWARD - 1}, [(0.3, 0)]),
        ({"y_max": OUTWARD - sp.Heaviside(x - 0.6)}, [(0.6, 1)]),
        ({"y_max": OUTWARD - sp.Heaviside(x - lp.parameter("end", 0.2, 0.6))}, [(0.4, 1)]),
    ],
)
def test_where_a_square_is_singular(changes, apexes):
    family = lp.Family("square", SQUARE, LAPLACE + 1, dict.fromkeys(SQUARE.boundaries, u) | changes)
    found = [each.apex for each in corners_of(family, family.centre) if each.exponent < 0.9]
    assert sorted(tuple(apex.round(6)) for apex in found) == apexes
    assert is_singular(family, family.centre) == bool(apexes)


@pytest.mark.parametrize("wall", [1e-3, 0.005, 0.015])
def test_no_power_jumps_within_a_thin_wall(wall):
    frame = SQUARE - lp.Box({x: (wall, 1 - wall), y: (wall, 0.7)}, "inner")
    family = lp.Family("frame", frame, LAPLACE + 1, dict.fromkeys(frame.boundaries, u))
    for corner in corners_of(family, {}):
        shares = np.linspace(1e-3, 1, 10_000)[:, None]
        cut = corner.apex - shares * corner.clearance * corner.towards(np.array([0.5]))
        assert not frame.contains(cut, {}).any()


def test_a_periodic_cell_gets_no_powers():
    cell = SQUARE - lp.Ball({x: 0.6, y: 0.5}, 0.2, name="hole")
    edges = {"y_min": u - 1, "y_max": u - 1, lp.Part("y_min", abs(x - 0.5) < 0.2): OUTWARD}
    family = lp.Family("cell", cell, LAPLACE, edges | {"hole": u}, periodic=x)
    assert not corners_of(family, {})
    assert not holes_of(family)


def test_an_ell_whose_corner_moves(assert_right):
    at = lp.parameter("at", -0.1, 0.1)
    domain, r, angle = ell(at)
    exact = r ** sp.Rational(2, 3) * sp.cos(2 * angle / 3)
    family = lp.Family(
        "ell", domain, LAPLACE, {"notch": u, "rim": u - exact}, reference={"u": exact}
    )
    solution = NewtonSolver(family, Modules()).solve({"at": 0.05})
    assert_right(solution, family)
    assert solution.evaluate({"x": 0.05, "y": 0})["u"] == pytest.approx(0, abs=1e-4)
    slope = float(exact.diff(at).subs({at: 0.05, x: -0.1, y: 0.1}))
    assert solution.sensitivity("u", "at", {"x": -0.1, "y": 0.1}) == pytest.approx(slope, rel=1e-3)


def test_a_thin_wire(assert_right):
    thin, square = 0.003, x**2 + y**2
    domain = lp.Ball({x: 0, y: 0}, 1, name="rim") - lp.Ball({x: 0, y: 0}, thin, name="wire")
    exact = x * (1 + thin**2 / square) / (1 + thin**2) - 50 * thin * sp.log(square)
    edges = {"rim": u - x, "wire": OUTWARD - 100}
    family = lp.Family("wire", domain, LAPLACE, edges, reference={"u": exact})
    assert_right(NewtonSolver(family, Modules()).solve({}, steps=60), family)


@pytest.mark.parametrize(
    ("removed", "expected"),
    [
        (lp.Ball({x: 0.5, y: 0.5}, 0.02, "a"), False),
        (lp.Box({x: (0.4, 0.6), y: (0.9, 2)}, "a"), True),
    ],
)
def test_a_notch_has_singular_edges_in_time_and_a_hole_has_none(removed, expected):
    t = lp.coordinates("t")
    w, domain = lp.fields("w", x, y, t), (SQUARE - removed) * lp.Box({t: (0, 1)})
    held = dict.fromkeys(set(domain.boundaries) - {"t_max"}, w)
    family = lp.Family("notch", domain, w.diff(t) - w.diff(x, 2) - w.diff(y, 2) - 1, held, time=t)
    assert has_singular_edges(family) == expected


@slow
def test_a_hot_edge(assert_right):
    hot = lp.parameter("hot", 50, 100)
    images = (
        sign * sp.atan2(sp.sin(sp.pi * x), sp.sinh(sp.pi * (2 * k + 1 - sign * y)))
        for k in range(5)
        for sign in (1, -1)
    )
    edges = dict.fromkeys(SQUARE.boundaries, u) | {"y_max": u - hot}
    family = lp.Family(
        "hot", SQUARE, LAPLACE, edges, reference={"u": 2 * hot / sp.pi * sum(images)}
    )
    assert_right(lp.train(family).solve({"hot": 60}), family)


@slow
def test_a_mixed_edge_has_bases_that_are_saved(assert_right, tmp_path):
    """The root singularity of a screened potential, where a held edge becomes a free one."""
    k, r = lp.parameter("k", 0.5, 3), sp.sqrt(x**2 + y**2)
    exact = sp.sinh(k * r) / r * sp.sqrt(r + x)
    edges = dict.fromkeys(["x_min", "x_max", "y_max"], u - exact)
    edges |= {"y_min": u, lp.Part("y_min", x > 0): OUTWARD}
    domain = lp.Box({x: (-1, 1), y: (0, 1)})
    family = lp.Family("mixed", domain, LAPLACE - k**2 * u, edges, reference={"u": exact})
    lp.train(family).save(tmp_path / "mixed.lampinn")
    model = lp.load(tmp_path / "mixed.lampinn")
    assert model.modules.bases[0].powers
    for value in (0.6, 1.7, 2.9):
        assert_right(model.solve({"k": value}), family)


@slow
def test_a_bracket_has_the_displacement_of_williams(assert_right):
    domain, r, angle = ell()
    half, nu = 3 * np.pi / 4, 0.3
    power = brentq(lambda p: np.sin(2 * half * p) + p * np.sin(2 * half), 0.5, 0.7)
    kappa, ratio = (3 - nu) / (1 + nu), np.cos((power - 1) * half) / np.cos((power + 1) * half)
    inner, outer = (power - 1) * angle, (power + 1) * angle
    radial = (kappa - power) * sp.cos(inner) + (power + 1) * ratio * sp.cos(outer)
    around = (kappa + power) * sp.sin(inner) - (power + 1) * ratio * sp.sin(outer)
    exact = [
        r ** (power - 1) * (radial * x - around * y),
        r ** (power - 1) * (radial * y + around * x),
    ]
    sxx, syy = u.diff(x) + nu * v.diff(y), v.diff(y) + nu * u.diff(x)
    sxy = (1 - nu) / 2 * (u.diff(y) + v.diff(x))
    family = lp.Family(
        "bracket",
        domain,
        [sxx.diff(x) + sxy.diff(y), sxy.diff(x) + syy.diff(y)],
        {"notch": [sxx * nx + sxy * ny, sxy * nx + syy * ny], "rim": [u - exact[0], v - exact[1]]},
        reference=dict(zip("uv", exact, strict=True)),
    )
    assert_right(lp.train(family).solve(), family)
