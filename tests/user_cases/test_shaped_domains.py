"""Holes, polygons and shapes that change with a parameter, solved with the defaults."""

import meshio
import numpy as np
import pytest
import sympy as sp

import lampinn as lp

x, y = lp.coordinates("x y")
u = lp.fields("u", x, y)
LAPLACE = u.diff(x, 2) + u.diff(y, 2)
OUTWARD = u.diff(x) * lp.normal(x) + u.diff(y) * lp.normal(y)
RADIUS = sp.sqrt(x**2 + y**2)
STRIP = lp.Box({x: (0, 2), y: (0, 1)})
STRIP_EDGES = {"x_min": u, "x_max": u - 1, "y_min": OUTWARD, "y_max": OUTWARD}
slow = pytest.mark.slow


def annulus(inner):
    return lp.Ball({x: 0, y: 0}, 1, name="rim") - lp.Ball({x: 0, y: 0}, inner, name="hole")


@pytest.mark.parametrize("place", ["right", lp.Part("x_max", x < 1.5), lp.Point({x: 3})], ids=str)
def test_a_condition_that_selects_no_points_is_refused(place):
    with pytest.raises(lp.InputError, match=r"x_min, x_max, y_min, y_max|outside the domain"):
        lp.Family("strip", STRIP, LAPLACE, STRIP_EDGES | {place: u - 1})


def test_every_edge_gets_points_in_single_precision():
    domain = STRIP - lp.Ball({x: 1, y: 0.5}, 0.3, name="hole")
    family = lp.Family("strip", domain, LAPLACE, STRIP_EDGES | {"hole": u - x / 2})
    loss = lp.PhysicsLoss(family, interior=50, boundary=3)(lp.RoutedNetwork(family).float(), {})
    assert 0 < loss.item() < np.inf


@slow
def test_a_hole_in_single_precision(assert_right):
    domain, edges = STRIP - lp.Ball({x: 1, y: 0.5}, 0.3, "hole"), STRIP_EDGES | {"hole": u - x / 2}
    family = lp.Family("strip", domain, LAPLACE, edges, reference={"u": x / 2})
    assert_right(lp.train(family, precision="float32").solve(), family)


def test_the_normal_on_a_hole_and_its_export(assert_right, tmp_path):
    family = lp.Family(
        "annulus",
        annulus(0.5),
        LAPLACE,
        {"rim": u, "hole": sp.Eq(OUTWARD, 2)},
        outputs={"flow": lp.integral(OUTWARD, over="hole"), "rim": lp.integral(1, over="rim")},
        reference={"u": -sp.log(RADIUS)},
    )
    solution = lp.train(family).solve()
    assert_right(solution, family)
    assert solution.integrals == pytest.approx({"flow": 2 * np.pi, "rim": 2 * np.pi}, rel=2e-4)

    mesh = meshio.read(solution.save(tmp_path / "annulus.vtu"))
    corners = mesh.points[mesh.cells_dict["triangle"], :2]
    assert np.linalg.det(np.diff(corners, axis=1)).sum() / 2 == pytest.approx(2.35619, rel=1e-3)
    assert np.hypot(*corners.mean(axis=1).T).min() > 0.5
    values = mesh.point_data["u"]
    assert [values.min(), values.max()] == pytest.approx([0, 0.693147], abs=3e-4)


@pytest.mark.parametrize("clockwise", [True, pytest.param(False, marks=slow)])
def test_the_normals_of_a_polygon(clockwise, assert_right):
    vertices = [(0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)]
    names = ["wall", "wall", "step", "riser", "wall", "wall"]
    if clockwise:
        vertices, names = vertices[:1] + vertices[:0:-1], names[::-1]
    family = lp.Family(
        "ell",
        lp.Polygon([x, y], vertices, names=names),
        LAPLACE,
        {"wall": sp.Eq(u, x**2 - y**2), "step": sp.Eq(OUTWARD, -2), "riser": sp.Eq(OUTWARD, 2)},
        outputs={"area": lp.integral(1)},
        reference={"u": x**2 - y**2},
    )
    solution = lp.train(family).solve()
    assert_right(solution, family)
    assert solution.integrals["area"] == pytest.approx(3)
    xs, ys = np.transpose(vertices)
    np.testing.assert_allclose(solution.evaluate({"x": xs, "y": ys})["u"], xs**2 - ys**2, atol=3e-3)


def test_a_radius_as_a_parameter(assert_right):
    a = lp.parameter("a", 0.2, 0.6)
    family = lp.Family(
        "pipe",
        annulus(a),
        LAPLACE,
        {"rim": u, "hole": u - 1},
        outputs={"heat": lp.integral(OUTWARD, over="hole")},
        reference={"u": sp.log(RADIUS) / sp.log(a)},
    )
    solution = lp.train(family).solve({"a": 0.25})
    assert_right(solution, family)
    assert solution.integrals["heat"] == pytest.approx(4.53236, rel=1e-3)
    assert solution.sensitivity("heat", "a") == pytest.approx(8 * np.pi / np.log(4) ** 2, rel=1e-2)
    assert solution.sensitivity("u", "a", {"x": 0.5, "y": 0}) == pytest.approx(2 / np.log(4), 1e-2)
    with pytest.warns(UserWarning, match="outside the domain"):
        assert np.isnan(solution.evaluate({"x": 0.1, "y": 0})["u"])


def test_a_range_that_empties_the_domain_is_refused():
    with pytest.raises(lp.InputError, match="empty when a = 1"):
        lp.Family("pipe", annulus(lp.parameter("a", 0.2, 1)), LAPLACE, {"rim": u, "hole": u - 1})
