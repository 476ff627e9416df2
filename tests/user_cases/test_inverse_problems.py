"""Unknown parameters from measurements, with the defaults."""

import numpy as np
import pytest
import sympy as sp

import lampinn as lp

x, t = lp.coordinates("x t")
u, w = lp.fields("u", x, t), lp.fields("w", x)
XS, TS = (grid.ravel() for grid in np.meshgrid(np.arange(1, 10) / 10, np.arange(1, 11) / 10))
slow = pytest.mark.slow


def rod(capacity, conductivity, duration=1, **more):
    return lp.Family(
        "rod",
        lp.Box({x: (0, 1), t: (0, duration)}),
        sp.Eq(capacity * u.diff(t), conductivity * u.diff(x, 2)),
        {"t_min": sp.Eq(u, sp.sin(sp.pi * x)), "x_min": u, "x_max": u},
        time=t,
        **more,
    )


def exact(diffusivity):
    return np.exp(-diffusivity * np.pi**2 * TS) * np.sin(np.pi * XS)


def probes(seed, duration=1):
    noise = np.random.default_rng(seed).normal(0, 0.02, len(XS))
    return {"x": XS, "t": duration * TS, "u": exact(0.1) + noise}


def closed_form_fit(data):
    from scipy.optimize import curve_fit

    value, variance = curve_fit(lambda _, diffusivity: exact(diffusivity), XS, data["u"], [0.2])
    return value.item(), np.sqrt(variance.item())


@pytest.fixture(scope="module")
def diffusion():
    return lp.train(rod(1, lp.parameter("D", 0.02, 1, scale="log")))


def test_noisy_data_give_what_the_closed_form_gives(diffusion):
    found, (value, error) = diffusion.infer(probes(0)), closed_form_fit(probes(0))
    assert found.status == "converged"
    assert found.parameters["D"] == pytest.approx(value, abs=0.05 * error)
    assert found.standard_errors["D"] == pytest.approx(error, rel=0.02)
    assert found.misfit["u"] == pytest.approx(0.02, rel=0.15)
    stated = diffusion.infer(probes(0), noise=0.02)
    assert stated.standard_errors["D"] == pytest.approx(0.00096, rel=0.05)


@slow
def test_the_unit_of_time_does_not_matter():
    model = lp.train(rod(1, lp.parameter("D", 2e-8, 2e-6), duration=1e6))
    found = model.infer(probes(0, duration=1e6))
    assert 1e6 * found.parameters["D"] == pytest.approx(closed_form_fit(probes(0))[0], rel=1e-3)


@slow
def test_the_intervals_hold_the_truth_95_times_in_100(diffusion):
    trials = [diffusion.infer(probes(seed)) for seed in range(100)]
    held = sum(abs(f.parameters["D"] - 0.1) < 1.96 * f.standard_errors["D"] for f in trials)
    print(f"{held} of 100 intervals hold the true value")
    assert 90 <= held <= 99  # the binomial's own 98% interval


def test_an_unknown_in_a_condition_only():
    ends = {"x_min": sp.Eq(w.diff(x), lp.parameter("q", -5, 1)), "x_max": w}
    model = lp.train(lp.Family("flux", lp.Box({x: (0, 1)}), w.diff(x, 2), ends))
    found = model.infer({"x": [0.5], "w": [1.5]})
    assert found.parameters["q"] == pytest.approx(-3, abs=1e-3)
    assert np.isnan(found.standard_errors["q"])
    assert model.infer({"x": [0.5], "w": [1.5]}, noise=0.1).standard_errors == {
        "q": pytest.approx(0.2, 1e-3)
    }


@slow
def test_unknowns_that_the_data_cannot_separate():
    model = lp.train(rod(lp.parameter("C", 0.5, 2), lp.parameter("k", 0.05, 0.3)))
    with pytest.warns(UserWarning, match="C and k .*not separately identifiable"):
        found = model.infer(probes(0))
    assert found.parameters["k"] / found.parameters["C"] == pytest.approx(0.1, abs=0.004)
    assert found.standard_errors == {"C": np.inf, "k": np.inf}
    assert model.infer(probes(0), known={"C": 2}).parameters["k"] == pytest.approx(0.2, abs=0.008)


def test_an_unknown_that_appears_nowhere_is_refused(diffusion):
    with pytest.raises(lp.InputError, match="unknown parameter 'E'"):
        diffusion.infer(probes(0), known={"E": 1})
    with pytest.raises(lp.InputError, match="no unknown parameter"):
        diffusion.infer(probes(0), known={"D": 1})


def test_an_eigenvalue_from_one_observation():
    equation = sp.Eq(-w.diff(x, 2), lp.parameter("lam", 1, 4) * w)
    with pytest.warns(UserWarning, match="zero satisfies every equation and condition"):
        family = lp.Family("mode", lp.Box({x: (0, 2)}), equation, {"x_min": w, "x_max": w})
    found = lp.train(family).infer({"x": [1.0], "w": [1.0]})
    assert found.parameters["lam"] == pytest.approx(np.pi**2 / 4, abs=1e-3)
    assert found.evaluate({"x": 0.5})["w"] == pytest.approx(np.sqrt(0.5), abs=1e-3)


@slow
def test_a_length_from_two_kinds_of_measurement():
    length, load = lp.parameter("L", 1, 2), lp.parameter("f", 1, 10)
    ends, outputs = {"x_min": w - 293, "x_max": w - 293}, {"slope": 1e6 * w.diff(x)}
    family = lp.Family("bar", lp.Box({x: (0, length)}), w.diff(x, 2) + load, ends, outputs=outputs)
    xs, noise = np.linspace(0.05, 0.95, 40), np.random.default_rng(1).normal(size=(2, 40))
    data = {"x": xs, "w": 293 + 2 * xs * (1.3 - xs) + 1e-3 * noise[0]}
    found = lp.train(family).infer(data | {"slope": 2e6 * (1.3 - 2 * xs) + 1e5 * noise[1]})
    for name, truth in {"L": 1.3, "f": 4}.items():
        assert abs(found.parameters[name] - truth) < 3 * found.standard_errors[name] < 0.01 * truth


@slow
def test_measurements_stand_in_for_a_missing_condition():
    equation = w.diff(x, 2) - lp.parameter("k", 1, 5) ** 2 * w
    declaration = "fin", lp.Box({x: (0, 1)}), equation, {"x_min": w - 1, "x_max": []}
    with pytest.raises(lp.InputError, match="If measurements stand in"):
        lp.Family(*declaration)
    family = lp.Family(*declaration, check=False)
    xs = np.linspace(0.1, 1, 30)
    values = (
        np.cosh(2.5 * xs) - 0.9 * np.sinh(2.5 * xs) + np.random.default_rng(0).normal(0, 2e-3, 30)
    )
    found = lp.train(family).infer({"x": xs, "w": values})
    assert abs(found.parameters["k"] - 2.5) < 3 * found.standard_errors["k"] < 0.1
