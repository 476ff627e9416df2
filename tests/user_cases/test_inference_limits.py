"""What inference and sensitivities do when the data or the model let them down."""

import numpy as np
import pytest
import sympy as sp

import lampinn as lp

x = lp.coordinates("x")
u = lp.fields("u", x)
XS = np.linspace(0.02, 0.98, 40)


@pytest.fixture(scope="module")
def model():
    """u = A sin(kx), whose misfit has many minima in k. Only an output depends on c."""
    A, c = (lp.parameter(name, 1, 2, levels=[1.5]) for name in "Ac")
    k = lp.parameter("k", 3, 30)
    wave = A * sp.sin(k * x)
    equation, ends = (u - wave).diff(x, 2), {"x_min": u, "x_max": u - wave}
    outputs = {"scaled": c * u, "mean": lp.integral(c * u)}
    return lp.train(lp.Family("wave", lp.Box({x: (0, 1)}), equation, ends, outputs=outputs))


def readings(amplitude, k):
    return {"x": XS, "u": np.random.default_rng(0).normal(amplitude * np.sin(k * XS), 0.01)}


def test_the_right_one_of_many_minima(model):
    found = model.infer(readings(1.4, 23.1), known={"c": 1})
    for name, truth in {"A": 1.4, "k": 23.1}.items():
        assert abs(found.parameters[name] - truth) < 3 * found.standard_errors[name] < 0.02


def test_a_rough_gauge_read_twice_does_not_outweigh_the_rest(model):
    data = {name: np.append(column, [np.nan] * 2) for name, column in readings(1.4, 7).items()}
    data["x"][-2:], data["scaled"] = 0.2, np.full(len(XS) + 2, np.nan)
    data["scaled"][-2:] = 1.4 * np.sin(1.4) * np.array([1.05, 1.051])
    found = model.infer(data, known={"k": 7, "c": 1})
    assert abs(found.parameters["A"] - 1.4) < 3 * found.standard_errors["A"] < 0.02


def test_noise_is_named_in_any_letter_case_as_columns_are(model):
    found = model.infer(readings(1.4, 7), known={"k": 7, "c": 1}, noise={"U": 0.1})
    expected = 0.1 / np.linalg.norm(np.sin(7 * XS))
    assert found.standard_errors["A"] == pytest.approx(expected, rel=0.01)


def test_an_unknown_that_the_data_do_not_feel(model):
    with pytest.warns(UserWarning, match="do not depend on c"):
        found = model.infer(readings(1.4, 7), known={"k": 7})
    assert found.undetermined == ("c",)
    assert found.parameters["A"] == pytest.approx(1.4, abs=0.01)


def test_a_value_far_beyond_its_range_is_no_success(model):
    with pytest.warns(UserWarning, match="A ended at its limit"):
        assert model.infer(readings(2.9, 7), known={"k": 7, "c": 1}).status == "budget"


def test_sensitivities_of_fields_outputs_and_integrals(model):
    solution = model.solve({"A": 1.5, "k": 5, "c": 2})
    by_k, by_c = (solution.sensitivity("scaled", name, {"x": XS}) for name in "kc")
    np.testing.assert_allclose(by_k, 3 * XS * np.cos(5 * XS), atol=1e-3)
    np.testing.assert_allclose(by_c, 1.5 * np.sin(5 * XS), atol=1e-3)
    assert solution.sensitivity("mean", "A") == pytest.approx(0.4 * (1 - np.cos(5)), abs=1e-4)
    with pytest.raises(lp.InputError, match="unknown parameter 'B'"):
        solution.sensitivity("mean", "B")


def test_a_misfit_beyond_the_stated_noise_widens_the_errors(model):
    data, known = readings(1.4, 7), {"k": 7, "c": 1}
    with pytest.warns(UserWarning, match="more than the stated noise"):
        found = model.infer(data, known, noise=1e-4)
    assert found.standard_errors == pytest.approx(
        model.infer(data, known).standard_errors, rel=0.01
    )


def test_a_probe_on_the_boundary_that_is_sought():
    length = lp.parameter("L", 1, 2)
    ends = {"x_min": u - 1, "x_max": u.diff(x)}
    fin = lp.train(lp.Family("fin", lp.Box({x: (0, length)}), u.diff(x, 2) - u, ends))
    xs = np.linspace(0.1, 1.5, 15)
    too_flat = np.cosh(1.499 - xs) / np.cosh(1.499) + 0.002 * (-1) ** np.arange(15)
    assert 1.49 < fin.infer({"x": xs, "u": too_flat}).parameters["L"] < 1.5
    with pytest.raises(lp.InputError, match="outside the domain"):
        fin.infer({"x": [*xs, 1.9], "u": [*too_flat, np.cosh(0.4) / np.cosh(1.5)]})


def test_a_value_at_the_low_end_of_a_wide_range():
    k = lp.parameter("k", 0.02, 400)
    ends, outputs = {"x_min": u, "x_max": u}, {"mean": lp.integral(u)}
    rod = lp.train(
        lp.Family("rod", lp.Box({x: (0, 1)}), u.diff(x, 2) + 1 / k, ends, outputs=outputs)
    )
    slope = rod.solve({"k": 0.04}).sensitivity("mean", "k")
    assert slope == pytest.approx(-1 / 12 / 0.04**2, rel=1e-3)
    found = rod.infer({"x": XS, "u": XS * (1 - XS) / 2 / 0.04})
    assert found.status == "converged"
    assert found.parameters["k"] == pytest.approx(0.04, rel=1e-3)
