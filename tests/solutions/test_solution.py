import csv
import pickle
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import meshio
import numpy as np
import pytest
import sympy as sp

import lampinn as lp
from lampinn.network import Shape
from lampinn.problem.scaling import task_scales
from lampinn.solvers.scoring import relative_l2
from lampinn.solvers.solution import Networks, Solution, Window

x, y, t = lp.coordinates("x y t")
k = lp.parameter("k", 1, 3)


def untrained(family, starts=(-np.inf,)):
    """Random networks obey calculus as well as trained ones do."""
    shape = Shape.of(family, width=6, input_depth=1, meta_depth=1, clusters=0)
    rng, scales = np.random.default_rng(0), task_scales(family, family.centre)
    weights = (np.stack([shape.initial(rng) for _ in range(2)]) for _ in starts)
    windows = tuple(
        Window(start, end, scales, (Networks(shape, each),))
        for start, end, each in zip(starts, [*starts[1:], np.inf], weights, strict=True)
    )
    return Solution(family, family.centre, windows, "budget", 1.0, 0, 0.0, "cpu")


@pytest.fixture(scope="module")
def plate():
    u = lp.fields("u", x, y)
    laplacian, outflow = (
        u.diff(x, 2) + u.diff(y, 2),
        u.diff(x) * lp.normal(x) + u.diff(y) * lp.normal(y),
    )
    domain = lp.Ball({x: 0, y: 0}, 40, "rim") - lp.Ball({x: 5, y: 0}, 10, "hole")
    outputs = {"q_x": -k * u.diff(x), "q_y": -k * u.diff(y), "source": lp.integral(laplacian)}
    outputs |= {f"{name}_flow": lp.integral(outflow, over=name) for name in ("rim", "hole")}
    return untrained(
        lp.Family("plate", domain, laplacian, {"rim": u - 293, "hole": u - 500}, outputs=outputs)
    )


@pytest.fixture(scope="module")
def rod():
    u = lp.fields("u", x, t)
    conditions = {"t_min": u - x * (1 - x), "x_min": u, "x_max": u}
    domain = lp.Box({t: (0, 10), x: (0, 1)})
    family = lp.Family("rod", domain, u.diff(t) - k * u.diff(x, 2), conditions, time=t)
    return untrained(family, starts=(-np.inf, 4.0))


def test_arrays_broadcast_and_outputs_are_in_the_users_units(plate):
    found = plate.evaluate({"x": [[-20 - 1e-4], [-20], [-20 + 1e-4]], y: np.arange(4)})
    assert {name: v.shape for name, v in found.items()} == dict.fromkeys(
        ("u", "q_x", "q_y"), (3, 4)
    )
    np.testing.assert_allclose(found["q_x"][1], -2 * (found["u"][2] - found["u"][0]) / 2e-4, 1e-6)
    assert plate.evaluate({"x": -20, "y": 1}, "u") == {"u": pytest.approx(found["u"][1, 1])}


def test_outside_is_nan_with_one_warning(plate):
    xs = np.linspace(-50, 50, 100_001)
    with pytest.warns(UserWarning, match="outside the domain") as caught:
        found = plate.evaluate({"x": xs, "y": 0})
    assert len(caught) == 1
    outside = (np.abs(xs) > 40.0001) | (np.abs(xs - 5) < 9.9999)
    np.testing.assert_array_equal(np.isnan(found["q_y"]), outside)


def test_the_seam_of_two_touching_holes_is_outside():
    u = lp.fields("u", x, y)
    left, right = (lp.Box({x: (a, a + 1), y: (1, 2)}, name) for a, name in ((1, "a"), (2, "b")))
    domain = lp.Box({x: (0, 4), y: (0, 3)}) - left - right
    conditions = dict.fromkeys(domain.boundaries, u - k * x)
    solution = untrained(lp.Family("slot", domain, u.diff(x, 2) + u.diff(y, 2), conditions))
    with pytest.warns(UserWarning, match="1 of 2 points"):
        found = solution.evaluate({x: 2, y: [1.5, 2]})["u"]
    assert np.isnan(found).tolist() == [True, False]


@pytest.mark.parametrize("steepness", [0.3, 1, 2, 300])
def test_many_points_get_the_values_that_few_do(plate, steepness):
    (window,) = plate.windows
    ((shape, weights),) = window.networks
    networks = (Networks(shape, weights * steepness),)
    solution = replace(plate, windows=(replace(window, networks=networks),))
    xs, ys = np.random.default_rng(0).uniform([[-35], [-18]], [[-6], [18]], (2, 20_000))
    many, few = solution.evaluate({x: xs, y: ys}), solution.evaluate({x: xs[:500], y: ys[:500]})
    for name, values in few.items():
        np.testing.assert_allclose(many[name][:500], values, rtol=0, atol=1e-9 * np.ptp(values))


def test_an_output_takes_its_limit_on_an_axis_unless_it_has_none():
    u = lp.fields("u", x)
    outputs = {"sinc": sp.sin(x) / x, "hoop": (x + 1e-7) / x, "pole": u / x, "log": sp.log(x)}
    outputs |= {"mean": -(2 * k * lp.integral(x) / 4)}
    ends = {"x_min": u - 1, "x_max": u - 2}
    solution = untrained(
        lp.Family("disc", lp.Box({x: (0, 1)}), u.diff(x, 2), ends, outputs=outputs)
    )
    found = solution.evaluate({x: [0, 0.5]})
    assert [found[name][0] for name in ("sinc", "hoop")] == pytest.approx([1, 1], rel=1e-6)
    assert np.isinf([found["pole"][0], found["log"][0]]).all()
    assert solution.integrals == {"mean": pytest.approx(-0.5)}
    with pytest.raises(lp.InputError, match="put it inside"):
        u * lp.integral(u)


def test_the_mesh_of_the_shape_keeps_its_scale_as_a_place_to_save(tmp_path):
    u, nodes = lp.fields("u", x, y), np.array([[0.0, 0, 0], [40, 0, 0], [0, 30, 0]])
    meshio.write(tmp_path / "part.vtu", meshio.Mesh(nodes, [("triangle", [[0, 1, 2]])]))
    domain = lp.Mesh(tmp_path / "part.vtu", [x, y], scale=1e-3)
    solution = untrained(lp.Family("part", domain, u.diff(x, 2) + u.diff(y, 2), {"unnamed": u - x}))
    saved = meshio.read(solution.save(tmp_path / "out.vtu", at=tmp_path / "part.vtu"))
    np.testing.assert_allclose(saved.points, nodes / 1000)
    assert np.isfinite(saved.point_data["u"]).all()


def test_integrals_follow_steps_in_place_and_in_the_field():
    u, square = lp.fields("u", x, y), lp.Box({x: (0, 1), y: (0, 1)})
    outputs = {
        "sensor": lp.integral(sp.Piecewise((x, abs(x - 0.3) < 0.001), (0, True)), over="y_min"),
        "disc": lp.integral(sp.Heaviside(k / 10 - (x - 0.5) ** 2 - (y - 0.5) ** 2)),
        "below": lp.integral(sp.Heaviside(u - 10 * x + 5) * (u.diff(x) - 10), over="y_min"),
    }
    conditions = dict.fromkeys(square.boundaries, u - x / 10)
    family = lp.Family("square", square, u.diff(x, 2) + u.diff(y, 2), conditions, outputs=outputs)
    solution = untrained(family)
    below = -5 - solution.evaluate({x: 0, y: 0})["u"]
    expected = {"sensor": 0.3 * 0.002, "disc": 0.2 * np.pi, "below": below}
    assert solution.integrals == pytest.approx(expected, rel=1e-6)


def test_integrals_obey_the_divergence_theorem(plate):
    found = plate.integrals
    assert found["source"] == pytest.approx(found["rim_flow"] + found["hole_flow"], rel=1e-5)


def test_each_time_belongs_to_its_window(rod):
    points = {"x": 0.5, "t": np.array([5, 0, 4, 3.9, 10])}
    early, late = (replace(rod, windows=(each,)).evaluate(points)["u"] for each in rod.windows)
    np.testing.assert_allclose(rod.evaluate(points)["u"], np.where(points["t"] < 4, early, late))


def test_a_solution_survives_pickling(plate):
    point = {"x": 30, "y": 2}
    assert pickle.loads(pickle.dumps(plate)).evaluate(point) == plate.evaluate(point)


def test_a_diverged_solution_gives_no_result(plate, tmp_path):
    lost = replace(plate, status="diverged")
    assert np.isnan([lost.evaluate({"x": 30, "y": 2})["u"], lost.integrals["source"]]).all()
    with pytest.raises(lp.InputError, match="diverged"):
        lost.save(tmp_path / "a.vtu")


def test_vtu_holds_vectors_and_the_residual(plate, tmp_path):
    mesh = meshio.read(plate.save(tmp_path / "plate.vtu", residual=True))
    found = plate.evaluate({"x": mesh.points[:, 0], "y": mesh.points[:, 1]})
    np.testing.assert_allclose(mesh.point_data["q"].T, [found["q_x"], found["q_y"], 0 * found["u"]])
    assert np.isfinite(mesh.point_data["residual"]).all()


def test_fields_go_onto_another_solvers_mesh(plate, tmp_path):
    points = np.array([[20.0, 0, 0], [30, 0, 0], [25, 9, 0]])
    meshio.Mesh(points, [("triangle", [[0, 1, 2]])]).write(tmp_path / "theirs.vtk")
    mesh = meshio.read(plate.save(tmp_path / "ours.vtu", at=tmp_path / "theirs.vtk"))
    np.testing.assert_array_equal(mesh.points, points)
    assert mesh.point_data["u"][2] == pytest.approx(plate.evaluate({"x": 25, "y": 9})["u"])


def test_a_series_carries_its_times(rod, tmp_path):
    index = ElementTree.parse(rod.save(tmp_path / "rod & <co>.vtu", times=[0, 2.5, 10]))
    for entry, time in zip(index.iter("DataSet"), [0, 2.5, 10], strict=True):
        mesh = meshio.read(tmp_path / entry.get("file"))
        assert float(entry.get("timestep")) == time
        expected = rod.evaluate({"x": mesh.points[:, 0], "t": time})["u"]
        np.testing.assert_allclose(mesh.point_data["u"], expected)


def test_a_table_of_points_keeps_its_other_columns(plate, tmp_path):
    (tmp_path / "in.csv").write_text("probe;Y;x;u\n=A1;0,5;-20;7\nin the hole;0;5;8\n")
    with pytest.warns(UserWarning, match="1 of 2 points"):
        plate.save(tmp_path / "out.csv", at=tmp_path / "in.csv")
    with (tmp_path / "out.csv").open() as file:
        first, second = csv.DictReader(file)
    assert (first["probe"], first["y"], first["u_given"], second["u"]) == (
        "'=A1",
        "0.5",
        "7",
        "nan",
    )
    assert float(first["u"]) == pytest.approx(plate.evaluate({"x": -20, "y": 0.5})["u"])


def test_plots_have_a_panel_for_each_quantity(plate, rod):
    assert [axes.get_title() for axes in plate.plot().axes if axes.get_title()] == [
        "u",
        "q_x",
        "q_y",
    ]
    xs, values = rod.plot(at={"t": 5}).axes[0].lines[0].get_data()
    assert values[1] == pytest.approx(rod.evaluate({"x": xs[1], "t": 5})["u"])
    plt.close("all")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.evaluate({"x": 0}), "no 't'"),
        (lambda s: s.evaluate({"x": [0, 1], "t": [0, 1, 2]}), r"t \(3,\), x \(2,\)"),
        (lambda s: s.evaluate({"x": 0, "t": 0, "k": 2}), "k is a parameter"),
        (lambda s: s.evaluate({"x": 0, "t": 0}, "v"), "'v' is not among"),
        (lambda s: s.save("a.xlsx"), r"\.vtu, \.pvd or \.csv"),
        (lambda s: s.save("a.vtu", times=[11]), "from 0 to 10"),
    ],
)
def test_mistakes_are_named(rod, call, message):
    with pytest.raises(lp.InputError, match=message):
        call(rod)


def test_neither_an_offset_nor_a_large_field_hides_an_error():
    wave = np.array([1.0, -1.0])
    exact = {"T": 293 + wave, "p": 1e9 * wave, "c": np.zeros(2)}
    assert relative_l2(exact | {"T": 293.1 + wave}, exact) == pytest.approx(0.1)
    assert relative_l2(exact | {"c": wave}, exact, {"c": 50.0}) == pytest.approx(0.02)
