import pickle
from dataclasses import replace

import numpy as np
import pytest
import sympy as sp

import lampinn as lp
from lampinn.problem.design import random_tasks
from lampinn.solvers import superposition
from lampinn.solvers.scoring import score
from lampinn.solvers.windows import Window

x = lp.coordinates("x")
SMALL = {"width": 10, "interior": 256, "activation": "tanh"}


@pytest.fixture(scope="module")
def rod():
    """A temperature about an offset, which strains a rod that is also pulled."""
    T, u = lp.fields("T u", x)
    k, heat = lp.parameter("k", 1, 100, scale="log"), lp.parameter("heat", -1, 2, levels=[1])
    wave, pull = lp.parameter("wave", 1, 3), lp.parameter("pull", 1, 2, levels=[1.5])
    rise = heat * sp.sin(wave * x) / k
    exact = {"T": 300 + rise, "u": sp.integrate(rise, x, conds="none") + pull * x**2}
    equations = [
        k * T.diff(x, 2) + heat * wave**2 * sp.sin(wave * x),
        u.diff(x, 2) - T.diff(x) - 2 * pull,
    ]
    ends = dict.fromkeys(("x_min", "x_max"), (T - exact["T"], u - exact["u"]))
    return lp.train(
        lp.Family("rod", lp.Box({x: (0, 1)}), equations, ends, reference=exact), **SMALL
    )


def errors_of(solutions):
    return np.array([score(each, each.family)[1] for each in solutions])


def test_tasks_within_and_beyond_the_load_cases_meet_the_tolerance(rod):
    tasks = random_tasks(rod.family, 12, seed=5)
    tasks += [task | {"wave": 4.5} for task in tasks[:3]]
    solutions = list(rod.solutions(tasks))
    assert {each.status for each in solutions} == {"converged"}
    assert errors_of(solutions).max() < 1e-4
    assert [each.steps for each in solutions[:12]] == [1] * 12
    backwards = list(rod.solutions(tasks[::-1]))[::-1]
    assert errors_of(backwards).tolist() == errors_of(solutions).tolist()


def test_load_cases_change_neither_solutions_nor_estimates(rod, monkeypatch):
    tasks = random_tasks(rod.family, 5, seed=6)
    combined = rod.solve_many(tasks)
    monkeypatch.setattr(superposition, "_SAMPLES", 0)
    for own, other in zip(pickle.loads(pickle.dumps(rod)).solve_many(tasks), combined, strict=True):
        assert own.error_estimate == pytest.approx(other.error_estimate, rel=0.01, abs=1e-9)
        for name, values in own.evaluate({x: [0.4, 0.9]}).items():
            np.testing.assert_allclose(values, other.evaluate({x: [0.4, 0.9]})[name], rtol=1e-9)


def test_a_faint_field_is_not_taken_for_a_constant(rod):
    solution = rod.solve(rod.family.centre | {"heat": 1e-5})
    assert solution.status == "converged"
    assert errors_of([solution]) < 1e-4


def test_a_table_of_the_cases_gives_the_values_of_the_networks(rod):
    (solution,) = rod.solve_many([rod.family.centre])
    xs = np.linspace(0, 1, 3001)
    slope = (solution.family.fields[1].diff(x),)
    (window,) = solution.windows
    plain = Window(window.start, window.end, window.scales, tuple(window.networks))
    expected = replace(solution, windows=(plain,)).masked_values(slope, xs[:, None])
    found = pickle.loads(pickle.dumps(solution)).masked_values(slope, xs[:, None])
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_family_without_parameters_and_a_reference_that_is_singular():
    u, h = lp.fields("u", x), lp.parameter("h", 0, 1)
    ends, line = {"x_min": u, "x_max": u - 1}, lp.Box({x: (0, 1)})
    solution = lp.train(lp.Family("line", line, u.diff(x, 2) - 2, ends), **SMALL).solve()
    assert solution.evaluate({x: 0.5})["u"] == pytest.approx(0.25, abs=1e-5)
    singular = lp.Family("line", line, u.diff(x, 2) - 2 + h, ends, reference={"u": x / h})
    assert np.isnan(score(replace(solution, parameters={"h": 0.0}), singular)).all()
