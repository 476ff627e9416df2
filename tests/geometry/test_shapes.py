import math

import numpy as np
import pytest
import sympy as sp

import lampinn as lp
from lampinn.files.meshes import as_simplices
from lampinn.problem.geometry import Domain
from lampinn.problem.geometry.cells import cells_of
from lampinn.problem.geometry.quadrature import quadrature
from lampinn.problem.sampling import sample

x, y, z, t = lp.coordinates("x y z t")
r = lp.parameter("r", 0.2, 0.6)
PI = math.pi
TASK = {"r": 0.25}
ELL = [(0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)]
SQUARE = lp.Box({x: (0, 1), y: (0, 1)})
CUBE = lp.Box({x: (0, 1), y: (0, 1), z: (0, 1)})
RING = lp.Ball({x: 0, y: 0}, 1, "rim") - lp.Ball({y: 0, x: 0}, r, "hole")
NOTCHED = SQUARE - lp.Box({x: (0.7, 1), y: (0.4, 0.63)}, "slot")

# The volume, then the size of the whole boundary.
SHAPES = {
    "interval": (lp.Box({x: (-1, 2)}), 3, 2),
    "two intervals": (lp.Box({x: (0, 3)}) - lp.Ball({x: 1}, 0.5), 2, 4),
    "ring": (RING, PI * 15 / 16, 2.5 * PI),
    "anticlockwise": (lp.Polygon([x, y], ELL), 3, 8),
    "clockwise": (lp.Polygon([x, y], [*ELL, ELL[0]][::-1], "wall"), 3, 8),
    "quarter hole": (SQUARE - lp.Ball({x: 0, y: 0}, r), 1 - PI / 64, 3.5 + PI / 8),
    "notch": (NOTCHED, 1 - 0.3 * 0.23, 4.6),
    "quarter disc": (lp.Ball({x: 0, y: 0}, 1) & SQUARE, PI / 4, 2 + PI / 2),
    "abutting": (SQUARE | lp.Box({y: (0, 0.5), x: (1, 2)}, "arm"), 1.5, 6),
    "overlapping": (lp.Polygon([x, y], ELL, "wall") | lp.Box({x: (1, 3), y: (0, 1)}), 4, 10),
    "micrometres": (lp.Box({x: (0, 1e-6), t: (0, 10)}), 1e-5, 20 + 2e-6),
    "sphere": (lp.Ball({x: 1, y: 0, z: 0}, 2), 32 * PI / 3, 16 * PI),
    "void": (CUBE - lp.Ball({x: 0.5, y: 0.5, z: 0.5}, r), 1 - PI / 48, 6 + PI / 4),
    "bore": (
        CUBE - lp.Ball({x: 0.5, y: 0.5}, r) * lp.Box({z: (-1, 2)}),
        1 - PI / 16,
        6 + 3 * PI / 8,
    ),
    "ring in time": (lp.Box({t: (0, 2)}) * RING, PI * 15 / 8, 5 * PI + PI * 15 / 8),
}
every_shape = pytest.mark.parametrize(("domain", "volume", "surface"), SHAPES.values(), ids=SHAPES)


@every_shape
def test_quadrature_obeys_the_divergence_theorem(domain, volume, surface):
    tolerance = 1e-6 if len(domain.coordinates) < 3 else 3e-4
    inner = quadrature(domain.patches(None, TASK))
    faces = [quadrature(domain.patches(name, TASK)) for name in domain.boundaries]
    assert inner.weights.sum() == pytest.approx(volume, rel=tolerance)
    assert sum(face.weights.sum() for face in faces) == pytest.approx(surface, rel=tolerance)
    flux = sum(face.weights @ (np.exp(face.coordinates) * face.normals) for face in faces)
    np.testing.assert_allclose(flux, inner.weights @ np.exp(inner.coordinates), 10 * tolerance)


@every_shape
def test_samples_lie_where_they_should(domain, volume, surface):
    rng, (low, high) = np.random.default_rng(0), domain.bounds(TASK)
    inner = domain.interior(500, TASK, rng)
    assert len(inner.weights) == 500
    assert inner.weights.sum() == pytest.approx(volume, rel=0.01)
    assert (domain.at(TASK).distance(inner.coordinates, high - low) < 0).all()
    for name in domain.boundaries:
        xs, normals, _ = domain.boundary(name, 20, TASK, rng)
        np.testing.assert_allclose(np.linalg.norm(normals, axis=1), 1)
        step = 1e-4 * (high - low) * normals
        assert domain.contains(xs, TASK).all()
        assert domain.contains(xs - step, TASK).all()
        assert not domain.contains(xs + step, TASK).any()


@every_shape
def test_cells_fill_the_shape_and_leave_holes_open(domain, volume, surface):
    points, kind, corners = cells_of(domain, TASK, resolution=20)
    edges = np.diff(points[as_simplices(kind, corners)], axis=1)
    total = np.abs(np.linalg.det(edges)).sum() / math.factorial(points.shape[1])
    assert total == pytest.approx(volume, rel=0.01)
    assert domain.contains(points, TASK).all()
    assert domain.contains(points[corners].mean(axis=1), TASK).all()


@pytest.mark.parametrize("resolution", [2, 7, 40])
def test_triangles_join_edge_to_edge_around_a_hole_smaller_than_a_cell(resolution):
    points, _, corners = cells_of(
        SQUARE - lp.Ball({x: 0.512, y: 0.41}, 0.004), {}, None, resolution
    )
    sides = np.sort(corners[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2), axis=1)
    edges, uses = np.unique(sides, axis=0, return_counts=True)
    assert len(points) - len(edges) + len(corners) == 0  # Euler's formula, with one hole
    outline = np.linalg.norm(np.diff(points[edges[uses == 1]], axis=1), axis=2).sum()
    assert outline == pytest.approx(4 + 0.008 * PI, rel=1e-4)


@every_shape
def test_a_shape_is_rebuilt_from_its_data(domain, volume, surface):
    copy = Domain.from_data(domain.to_data())
    assert copy.boundaries == domain.boundaries
    first, second = (each.interior(9, TASK, np.random.default_rng(1)) for each in (domain, copy))
    np.testing.assert_array_equal(first.coordinates, second.coordinates)


def test_set_operations_agree_with_plain_logic():
    rng = np.random.default_rng(2)
    xs = rng.uniform(-2, 2, (2000, 2))
    for _ in range(10):
        centres = rng.uniform(-0.4, 0.4, (3, 2))
        a, b, c = (lp.Ball({x: p, y: q}, 1 - i / 3, f"b{i}") for i, (p, q) in enumerate(centres))
        in_a, in_b, in_c = (np.hypot(*(xs - p).T) < 1 - i / 3 for i, p in enumerate(centres))
        np.testing.assert_array_equal(((a | b) - c).contains(xs, {}), (in_a | in_b) & ~in_c)
        np.testing.assert_array_equal((a - (b & c)).contains(xs, {}), in_a & ~(in_b & in_c))


def test_a_removed_boundary_needs_no_name():
    assert (lp.Ball({x: 0, y: 0}, 1) & SQUARE).boundaries == ("ball", "x_min", "y_min")
    assert "slot_x_max" not in NOTCHED.boundaries


def test_a_millionth_of_the_size_counts_as_inside():
    slab = lp.Box({x: (0, 1e-6), t: (0, 10)})
    xs = np.array([[1.0000005e-6, 10.000005], [1.00001e-6, 5], [0, -1e-4]])
    assert slab.contains(xs, {}).tolist() == [True, False, False]
    assert lp.Polygon([x, y], ELL).contains(np.array(ELL, float), {}).all()


def test_the_mouth_of_a_notch_is_outside_but_its_corners_are_in():
    assert NOTCHED.contains(np.array([[1, 0.5], [1, 0.4], [0.7, 0.5]]), {}).tolist() == [0, 1, 1]


def test_boundary_points_follow_a_parameter_smoothly():
    plate = SHAPES["quarter hole"][0]
    for name in plate.boundaries:
        near, far = (
            plate.boundary(name, 50, {"r": value}, np.random.default_rng(0)).coordinates
            for value in (0.3, 0.3001)
        )
        assert np.abs(far - near).max() < 1.01e-4


def test_parts_share_a_boundary_with_the_rest_of_it():
    u = lp.fields("u", x, y, t)
    inlet, pin = lp.Part("y_max", (x > 0.1) & (x < r)), lp.Point({x: 0, y: 0})
    conditions = {"y_max": u, inlet: u - 1, lp.Part("y_max", x > 0.9): [], pin: u}
    conditions |= {"x_min": u, "x_max": u, "y_min": u, "t_min": u}
    domain = SQUARE * lp.Box({t: (0, 1)})
    family = lp.Family("duct", domain, u.diff(t) - u.diff(x, 2), conditions, time=t, check=False)
    points = {term.where: found for term, found in sample(family, TASK, 50, 200, 0).items()}
    along = points[inlet].coordinates[:, 0]
    assert 0.1 < along.min() < 0.11 < 0.24 < along.max() < 0.25
    assert points["y_max"].weights.sum() == pytest.approx(0.75, rel=0.01)
    assert np.ptp(points[pin].coordinates, axis=0) == pytest.approx([0, 0, 1], abs=0.01)
    assert (points[inlet].values[lp.normal(y)] == 1).all()


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: lp.Box({x: (1, 0)}), "x runs from 1 to 0"),
        (lambda: lp.Box({x: (0, sp.oo)}), "finite"),
        (lambda: lp.Box({"x": (0, 1)}), "lp.coordinates"),
        (lambda: lp.Box({x: (0, "1")}), "must be a number"),
        (lambda: lp.Ball({x: 0, y: 0}, 1 + t), "t is not one"),
        (lambda: lp.Ball({x: 0, y: 0}, r - 0.3).boundaries, "positive.*when r = 0.2"),
        (lambda: (lp.Ball({x: 0}, 0.5) - lp.Ball({x: 0}, r, "h")).boundaries, "empty when r = 0.6"),
        (lambda: lp.Polygon([x, y], [(0, 0), (1, 1), (1, 0), (0, 1)]), "edges 0 and 2 meet"),
        (lambda: lp.Polygon([x, y], [(0, 0), (1, 0), (2, 0)]), "crosses itself"),
        (lambda: lp.Polygon([x, y], ELL, ["a", "b"]), "6 edges but 2 names"),
        (lambda: (SQUARE - lp.Box({x: (0.2, 0.4), y: (0.2, 0.4)})).boundaries, "both keep.*x_min"),
        (lambda: CUBE - SQUARE, "same coordinates"),
        (lambda: CUBE * SQUARE, "both sides"),
        (lambda: lp.Point({x: 0, y: 0}).patches(RING, TASK), "outside"),
        (lambda: lp.Part("x_max", y > 2).patches(SQUARE, {}), "matches no part.*y_max"),
        (lambda: lp.Part("x_max", y == 2), "inequality"),
    ],
)
def test_mistakes_are_named(declare, message):
    with pytest.raises(lp.InputError, match=message):
        declare()


def test_the_seam_of_two_cavities_is_outside():
    left, right = (
        lp.Box({x: (a, a + 0.2), y: (0.3, 0.6)}, name) for name, a in (("l", 0.3), ("r", 0.5))
    )
    points = np.array([[0.5, 0.45], [0.5, 0.3], [0.3, 0.45]])
    assert (SQUARE - (left | right)).contains(points, {}).tolist() == [False, True, True]


def test_many_holes_that_each_have_a_radius_of_their_own():
    plate = SQUARE
    for index in range(12):
        centre = {x: 0.2 + 0.2 * (index % 4), y: 0.25 + 0.25 * (index // 4)}
        plate -= lp.Ball(centre, lp.parameter(f"r{index}", 0.02, 0.08), f"hole{index}")
    assert len(plate.boundaries) == 16
