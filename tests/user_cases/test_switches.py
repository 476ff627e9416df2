"""Steps, pulses and kinks, which sampled points and symbolic derivatives both tend to miss."""

import numpy as np
import pytest
import sympy as sp
from scipy.integrate import quad

import lampinn as lp
from lampinn.solvers.modules import Modules
from lampinn.solvers.needles import needles
from lampinn.solvers.newton import NewtonSolver

x, y, t = lp.coordinates("x y t")
T = lp.fields("T", x)
ROD = lp.Box({x: (0, 1)})
XS = {"x": np.linspace(0, 1, 21)}


def solved(family, task=None, **options):
    return NewtonSolver(family, Modules()).solve(task or {}, **options)


def step(near, condition, far):
    return sp.Piecewise((near, condition), (far, True))


def loaded_beam():
    """Simply supported, and loaded beyond x = 0.6."""
    exact = step((x - 0.6) ** 4 / 24, x > 0.6, 0) - 0.08 * x**3 / 6 + (0.08 / 6 - 0.4**4 / 24) * x
    ends = dict.fromkeys(ROD.boundaries, (T, T.diff(x, 2)))
    return lp.Family(
        "beam", ROD, T.diff(x, 4) - sp.SingularityFunction(x, 0.6, 0), ends, reference={T: exact}
    )


def layered_wall():
    q, k = lp.fields("q", x), step(0.5, abs(x - 0.005) < 0.005, 50)
    exact = step(300 + 2000 * x, x < 0.01, 320 + 20 * (x - 0.01))
    equations, ends = [q / k - T.diff(x), q.diff(x)], {"x_min": T - 300, "x_max": q - 1000}
    return lp.Family("wall", lp.Box({x: (0, 0.02)}), equations, ends, reference={T: exact})


def duty_cycle():
    """A source that is on for the first half of every quarter."""
    exact = sp.floor(4 * x) / 8 + sp.Min(sp.Mod(x, 0.25), 0.125)
    equation = T.diff(x) - step(1, sp.Mod(x, 0.25) < 0.125, 0)
    return lp.Family("duty", ROD, equation, {"x_min": T, "x_max": []}, reference={T: exact})


def heater_on_a_timer():
    u, rate, mode = lp.fields("u", x, t), sp.pi**2, sp.sin(sp.pi * x)
    exact = (sp.exp(-rate * sp.Max(t - 0.37, 0)) - sp.exp(-rate * t)) * mode / rate
    equation = u.diff(t) - u.diff(x, 2) - step(mode, t < 0.37, 0)
    domain, ends = lp.Box({x: (0, 1), t: (0, 1)}), dict.fromkeys(("t_min", "x_min", "x_max"), u)
    return lp.Family("timer", domain, equation, ends, time=t, reference={u: exact})


def disc_with_a_hot_core():
    u, square = lp.fields("u", x, y), x**2 + y**2
    exact = step(0.16 - square - 0.16 * sp.log(0.16), square < 0.16, -0.16 * sp.log(square))
    equation = u.diff(x, 2) + u.diff(y, 2) + step(4, sp.sqrt(square) < 0.4, 0)
    disc = lp.Ball({x: 0, y: 0}, 1, name="rim")
    return lp.Family("disc", disc, equation, {"rim": u}, reference={u: exact})


@pytest.mark.parametrize(
    "make", [loaded_beam, layered_wall, duty_cycle, heater_on_a_timer, disc_with_a_hot_core]
)
def test_a_step_costs_no_accuracy(make, assert_right):
    family = make()
    assert_right(solved(family, steps=60), family)


@pytest.mark.parametrize("end", [0.01, 0.43])
def test_the_sensitivity_to_the_end_of_a_heater(end):
    """Beyond the heater, T = a²(1 − x)/2."""
    a = lp.parameter("a", 0.01, 0.8)
    heater = sp.Piecewise((1, x < a), (0, True))
    family = lp.Family("heater", ROD, T.diff(x, 2) + heater, {"x_min": T, "x_max": T})
    solution = solved(family, {"a": end})
    assert solution.sensitivity(T, a, {"x": 0.6}) == pytest.approx(end * 0.4, rel=1e-3)


def test_a_sensitivity_keeps_to_the_measurements():
    """With T(0) = 0 and T(1/2) = 1, T = 2x + a(x − 2x²)/4."""
    a = lp.parameter("a", 1, 3)
    family = lp.Family("open", ROD, T.diff(x, 2) + a, {"x_min": T, "x_max": []}, check=False)
    solution = solved(family, {"a": 2}, data={"x": [0.5], "T": [1.0]})
    assert solution.sensitivity("T", "a", {"x": 1}) == pytest.approx(-0.25, abs=1e-3)


def test_the_sensitivity_of_a_floating_field_has_a_mean_of_zero():
    a = lp.parameter("a", 1, 3)
    ends = {"x_min": T.diff(x), "x_max": T.diff(x) - a}
    solution = solved(lp.Family("floating", ROD, T.diff(x, 2) - a, ends, check=False), {"a": 2})
    expected = XS["x"] ** 2 / 2 - 1 / 6
    np.testing.assert_allclose(solution.sensitivity("T", "a", XS), expected, atol=1e-3)


def test_the_sensitivity_to_a_period():
    period = lp.parameter("period", 1, 3)
    wave, cycle = sp.cos(2 * sp.pi * x / period), lp.Box({x: (0, period)})
    family = lp.Family("cycle", cycle, T - T.diff(x, 2) - wave, {}, periodic=[x])
    exact = (wave / (1 + (2 * sp.pi / period) ** 2)).diff(period).subs({period: 2, x: 0.3})
    found = solved(family, {"period": 2}).sensitivity(T, period, {"x": 0.3})
    assert found == pytest.approx(float(exact), rel=1e-3)


@pytest.mark.parametrize(
    "blow",
    [
        step(1e6, (x > 0.3) & (x < 0.300001), 0),
        step(1e6, abs(x - 0.3) < 5e-7, 0),
        step(1e7, x < 1e-7, 0),
        1e8 * sp.exp(-1e8 * x),
    ],
    ids=["two steps", "one level", "at the start", "a skin"],
)
def test_a_source_between_the_points_of_the_scan_is_never_overlooked(blow):
    family = lp.Family("blow", ROD, T.diff(x) - 1 - blow, {"x_min": T, "x_max": []})
    solution = solved(family, steps=50)
    assert solution.status == "budget" or solution.evaluate({"x": 1})["T"] == pytest.approx(2, 1e-4)


def test_a_tiny_heater_is_found():
    u, cube = lp.fields("u", x, y), lp.Box({x: (0, 1), y: (0, 1)})
    for spot in (
        (abs(x - 0.3) < 1e-5) & (abs(y - 0.6) < 1e-5),
        (x - 0.3) ** 2 + (y - 0.6) ** 2 < 1e-10,
    ):
        equation = u.diff(x, 2) + u.diff(y, 2) + step(1e9, spot, 1)
        family = lp.Family("spot", cube, equation, dict.fromkeys(cube.boundaries, u))
        found = needles(family, family.terms[0], {}, np.zeros(1))
        np.testing.assert_allclose(found.coordinates[0], [0.3, 0.6], atol=1e-5)


def test_a_power_law_fluid():
    """The stress |T′|^½ T′ is 2 − x."""
    stress = abs(T.diff(x)) ** 0.5 * T.diff(x)
    family = lp.Family("paste", ROD, stress.diff(x) + 1, {"x_min": T, "x_max": stress - 1})
    expected = [quad(lambda s: (2 - s) ** (2 / 3), 0, end)[0] for end in XS["x"]]
    np.testing.assert_allclose(solved(family).evaluate(XS)["T"], expected, atol=1e-4)


def test_a_source_under_a_condition_on_both_a_parameter_and_a_place():
    on = lp.parameter("on", 0, 1)
    source = sp.Piecewise((2, (on > 0.5) & (x < 2)), (0, (on < 0) | (x < 2)))
    family = lp.Family("switch", ROD, T.diff(x, 2) + source, {"x_min": T, "x_max": T})
    assert solved(family, {"on": 1}).evaluate({"x": 0.5})["T"] == pytest.approx(0.25, rel=1e-4)


def test_a_flash_on_a_boundary_is_never_overlooked():
    """It leaves the insulated rod 3 degrees warmer."""
    u = lp.fields("u", x, t)
    flash = sp.Piecewise((15_000, (t > 0.1) & (t < 0.1002)), (0, True))
    conditions = {"t_min": u - 300, "x_min": u.diff(x) + flash, "x_max": u.diff(x)}
    domain = lp.Box({x: (0, 1), t: (0, 1)})
    solution = solved(
        lp.Family("flash", domain, u.diff(t) - u.diff(x, 2), conditions, time=t), steps=40
    )
    error = abs(solution.evaluate({"x": 1, "t": 1})["u"] - 303) / 3
    assert error < 1e-3 or (solution.status == "budget" and solution.error_estimate > 0.1)
