"""Problems typed as they stand in an engineer's notes, solved with the defaults."""

from xml.etree import ElementTree

import meshio
import numpy as np
import pytest
import sympy as sp
from sympy import cos, exp, pi, sin

import lampinn as lp

x, y, t, r = lp.coordinates("x y t r")
u = lp.fields("u", x)
UNIT = lp.Box({x: (0, 1)})
slow = pytest.mark.slow


def decaying_sine(length, capacity, conductivity, offset, amplitude):
    field, wave = lp.fields("T", x, t), amplitude * sin(pi * x / length)
    return lp.Family(
        "slab",
        lp.Box({x: (0, length), t: (0, 10)}),
        sp.Eq(capacity * field.diff(t), conductivity * field.diff(x, 2)),
        {"t_min": field - offset - wave, "x_min": field - offset, "x_max": field - offset},
        time=t,
        reference={"T": offset + wave * exp(-conductivity * pi**2 * t / (capacity * length**2))},
    )


@pytest.mark.parametrize(
    ("length", "factor"),
    [(0.02, 1), pytest.param(20, 1, marks=slow), pytest.param(0.02, 1e6, marks=slow)],
    ids=["metres", "millimetres", "multiplied"],
)
def test_large_si_values_and_their_time_series(length, factor, assert_right, tmp_path):
    family = decaying_sine(
        length, factor * 7800 * 500, factor * 50 * (length / 0.02) ** 2, 293, 500
    )
    solution = lp.train(family).solve()
    assert_right(solution, family)
    index = ElementTree.parse(solution.save(tmp_path / "slab.pvd", times=[0, 5, 10]))
    files = {float(each.get("timestep")): each.get("file") for each in index.iter("DataSet")}
    assert list(files) == [0, 5, 10]
    peak = meshio.read(tmp_path / files[10]).point_data["T"].max()
    assert peak == pytest.approx(314.142, abs=0.05)


def test_tiny_si_values(assert_right):
    family = decaying_sine(1e-6, 1, 1e-14, 0, 1e-6)
    solution = lp.train(family).solve()
    assert_right(solution, family)
    assert solution.evaluate({"x": 0.5e-6, "t": 10})["T"] == pytest.approx(3.72708e-7, 2e-4, 0)


def sine(waves):
    equation = sp.Eq(-u.diff(x, 2), (waves * pi) ** 2 * sin(waves * pi * x))
    ends = {"x_min": u, "x_max": u}
    return lp.Family("sine", UNIT, equation, ends, reference={"u": sin(waves * pi * x)})


def test_observations_never_broadcast(assert_right):
    model, xs = lp.train(sine(2)), (np.arange(40) + 0.5) / 40
    exact = np.sin(2 * np.pi * xs)
    flat, column = (model.solve(data={"x": xs, "u": each}) for each in (exact, exact[:, None]))
    assert flat.evaluate({"x": xs})["u"].tolist() == column.evaluate({"x": xs})["u"].tolist()
    assert_right(model.solve(data={"x": xs, "u": np.where(xs < 0.3, np.nan, exact)}), model.family)
    for wrong, shape in [(exact[1:], r"\(39,\)"), (np.column_stack([exact, exact]), r"\(40, 2\)")]:
        with pytest.raises(lp.InputError, match=rf"u has the shape {shape}.*\(40,\)"):
            model.solve(data={"x": xs, "u": wrong})
    with pytest.raises(lp.InputError, match="row 7"):
        model.solve(data={"x": np.where(np.arange(40) == 7, np.nan, xs), "u": exact})


def test_periodic_in_slope_too(assert_right):
    equation = sp.Eq(-u.diff(x, 2) + u, (1 + 4 * pi**2) * sin(2 * pi * x))
    family = lp.Family("ring", UNIT, equation, periodic=[x], reference={"u": sin(2 * pi * x)})
    assert_right(lp.train(family).solve(), family)
    with pytest.warns(UserWarning, match="periodic"):
        lp.Family("ring", UNIT, equation, {"x_min": u}, periodic=[x])


@slow
def test_periodic_in_two_directions(assert_right):
    w, start = lp.fields("w", x, y, t), sin(2 * pi * x) * cos(2 * pi * y)
    family = lp.Family(
        "torus",
        lp.Box({x: (0, 1), y: (0, 1), t: (0, 1)}),
        sp.Eq(w.diff(t), 0.01 * (w.diff(x, 2) + w.diff(y, 2))),
        {"t_min": w - start},
        time=t,
        periodic=[x, y],
        reference={"w": exp(-0.08 * pi**2 * t) * start},
    )
    assert_right(lp.train(family).solve(), family)


def test_a_parameter_in_equation_and_condition_then_out_of_range():
    k = lp.parameter("k", 1, 3)
    ends = {"x_min": sp.Eq(u.diff(x), -k), "x_max": sp.Eq(u, exp(-k))}
    model = lp.train(lp.Family("decay", UNIT, -u.diff(x, 2) + k**2 * u, ends))
    solution = model.solve({"k": 2.2})
    assert solution.evaluate({"x": 0.5})["u"] == pytest.approx(0.332871, abs=3e-5)
    assert solution.sensitivity("u", "k", {"x": 0.5}) == pytest.approx(-0.5 * 0.332871, rel=1e-3)
    with pytest.warns(UserWarning, match=r"k = 6 .*\[1, 3\]"):
        assert model.solve({"k": 6}).evaluate({"x": 0.5})["u"] == pytest.approx(0.0497871, abs=3e-5)
    with pytest.raises(lp.InputError, match=r"'K'.*are: k"):
        model.solve({"K": 2})


def test_a_solve_says_why_it_ended(assert_right):
    model = lp.train(sine(1), precision="float32")
    first_order = model.solve(solver="adam", steps=200)
    assert (first_order.status, first_order.steps) == ("budget", 200)
    assert_right(model.solve(tol=1e-6), model.family, 1e-6)
    beyond_reach = model.solve(tol=1e-15, steps=30)
    assert beyond_reach.status == "budget"
    assert beyond_reach.steps <= 30
    assert "precision" in beyond_reach.message
    assert beyond_reach.error_estimate <= model.solve().error_estimate


def string(start):
    w = lp.fields("w", x, t)
    return lp.Family(
        "string",
        lp.Box({x: (0, 1), t: (0, 1)}),
        sp.Eq(w.diff(t, 2), 4 * w.diff(x, 2)),
        {"t_min": [w - sin(pi * x), *start(w)], "x_min": w, "x_max": w},
        time=t,
        reference={"w": sin(pi * x) * cos(2 * pi * t)},
    )


@slow
def test_a_wave_with_its_initial_velocity(assert_right):
    family = string(lambda w: [w.diff(t)])
    assert_right(lp.train(family).solve(), family)


def test_a_missing_or_idle_initial_velocity_is_refused():
    with pytest.raises(lp.InputError, match=r"order.* in t"):
        string(lambda w: [])
    with pytest.raises(lp.InputError, match="normal"):
        string(lambda w: [w.diff(x) * lp.normal(x)])


def test_two_materials_need_the_flux_as_a_field():
    T, q = lp.fields("T q", x)
    wall, k = lp.Box({x: (0, 0.02)}), sp.Piecewise((0.5, x < 0.01), (50, True))
    with pytest.raises(lp.InputError, match="interface"):
        lp.Family(
            "wall", wall, (k * T.diff(x)).diff(x), {"x_min": T - 300, "x_max": k * T.diff(x) - 1000}
        )
    equations = [sp.Eq(q, k * T.diff(x)), q.diff(x)]
    family = lp.Family("wall", wall, equations, {"x_min": T - 300, "x_max": q - 1000})
    found = lp.train(family).solve().evaluate({"x": [0.01, 0.02]})
    np.testing.assert_allclose(found["T"], [320, 320.2], atol=0.2)


def test_the_equation_is_not_evaluated_on_the_axis(assert_right):
    w = lp.fields("w", r)
    equation, ends = sp.Eq(-(w.diff(r, 2) + w.diff(r) / r), 4), {"r_min": w.diff(r), "r_max": w}
    family = lp.Family("pipe", lp.Box({r: (0, 1)}), equation, ends, reference={"w": 1 - r**2})
    assert_right(lp.train(family).solve(), family)


def test_a_value_that_is_not_finite_names_its_term_and_point():
    with pytest.raises(lp.InputError, match=r"x_min.* x = 0"):
        lp.train(lp.Family("pole", UNIT, u.diff(x, 2), {"x_min": u - 1 / x, "x_max": u}))


def test_an_activation_without_curvature_is_refused():
    with pytest.raises(lp.InputError, match=r"activation.*relu"):
        lp.train(sine(1), activation="relu")


@slow
def test_a_field_name_is_not_a_derivative(assert_right):
    fields = lp.fields("vel_x vel_y", x, y)
    exact = dict(zip(fields, [x**2 + 3 * y**2, x**3 * y], strict=True))
    laplacians = [each.diff(x, 2) + each.diff(y, 2) for each in fields]
    square = lp.Box({x: (0, 1), y: (0, 1)})
    family = lp.Family(
        "names",
        square,
        [laplacians[0] - 8, laplacians[1] - 6 * x * y],
        {edge: [field - value for field, value in exact.items()] for edge in square.boundaries},
        outputs={"first": laplacians[0], "second": laplacians[1]},
        reference=exact,
    )
    solution = lp.train(family).solve()
    assert_right(solution, family)
    found = solution.evaluate({"x": 0.5, "y": 0.4})
    assert [found["first"], found["second"]] == pytest.approx([8, 1.2], abs=1e-2)
