"""Reduced bases: a task as a combination of a few stored solutions."""

from dataclasses import replace

import numpy as np
import pytest
import sympy as sp

import lampinn as lp
from lampinn.problem.design import random_tasks
from lampinn.solvers.scoring import score

x = lp.coordinates("x")
u = lp.fields("u", x)


@pytest.fixture(scope="module")
def fin():
    """A cooling fin in SI, whose length is a parameter."""
    h, length = lp.parameter("h", 5, 500, scale="log"), lp.parameter("L", 0.02, 0.1)
    m = sp.sqrt(h / 0.15)
    shape = sp.cosh(m * (length - x)) + h / (200 * m) * sp.sinh(m * (length - x))
    family = lp.Family(
        "fin",
        lp.Box({x: (0, length)}),
        sp.Eq(0.15 * u.diff(x, 2), h * (u - 298)),
        {"x_min": u - 373, "x_max": sp.Eq(-200 * u.diff(x), h * (u - 298))},
        reference={"u": 298 + 75 * shape / shape.subs(x, 0)},
    )
    return lp.train(family, width=10, interior=256, activation="tanh")


@pytest.fixture(scope="module")
def pellet():
    """A reaction of second order."""
    a = lp.parameter("a", 0.5, 2)
    exact = (1 + a * x) ** -2
    ends = {"x_min": u - exact, "x_max": u - exact}
    equation = u.diff(x, 2) - 6 * (a * u) ** 2
    family = lp.Family("pellet", lp.Box({x: (0, 1)}), equation, ends, reference={"u": exact})
    return lp.train(family, width=10, interior=256, activation="tanh")


def without_modules(model):
    """Whatever this solves in one step, a basis has solved."""
    return replace(model, modules=replace(model.modules, members=()))


@pytest.mark.parametrize("name", ["fin", "pellet"])
def test_bases_solve_most_tasks_with_an_honest_estimate(name, request):
    model = request.getfixturevalue(name)
    solutions = without_modules(model).solve_many(random_tasks(model.family, 10, seed=8), steps=1)
    solved = [each for each in solutions if each.status == "converged"]
    assert len(solved) >= 7
    for solution in solved:
        assert score(solution, model.family)[1] < min(1e-4, 5 * solution.error_estimate)


def test_a_basis_is_not_used_on_a_shape_beyond_its_points(fin):
    bases = tuple(replace(each, reach=each.reach.clip(max=0.5)) for each in fin.modules.bases)
    model = without_modules(replace(fin, modules=replace(fin.modules, bases=bases)))
    assert model.solve({"h": 50, "L": 0.05}, steps=1).status == "converged"
    assert model.solve({"h": 50, "L": 0.07}, steps=1).status == "budget"


def test_bases_are_saved_and_checked(fin, tmp_path):
    task, path = {"h": 31, "L": 0.05}, tmp_path / "fin.lampinn"
    fin.save(path)
    assert lp.load(path).solve(task).error_estimate == fin.solve(task).error_estimate
    broken = replace(fin.modules.bases[0], solutions=np.ones((2, 3)))
    replace(fin, modules=replace(fin.modules, bases=(broken,))).save(path)
    with pytest.raises(lp.InputError, match="basis's solutions"):
        lp.load(path)


@pytest.mark.slow
def test_no_task_beside_a_resonance_converges_wrongly():
    k = lp.parameter("k", 2, 4)
    family = lp.Family(
        "resonance",
        lp.Box({x: (0, 1)}),
        u.diff(x, 2) + k**2 * u - (k**2 - 4 * sp.pi**2) * sp.sin(2 * sp.pi * x),
        {"x_min": u, "x_max": u - 1e-5},
        reference={"u": sp.sin(2 * sp.pi * x) + 1e-5 * sp.sin(k * x) / sp.sin(k)},
    )
    tasks = [{"k": np.pi + 10.0**power} for power in range(-6, 0)]
    for solution in lp.train(family).solve_many(tasks):
        assert solution.status == "budget" or score(solution, family)[1] < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("lowest", [1, 5.5])
def test_a_faint_load_on_a_resonant_mode_is_not_overlooked(lowest):
    k, e = lp.parameter("k", lowest, 8), lp.parameter("e", 1e-7, 1e-2, scale="log")
    even = sp.cos(k * (x - 0.5)) / sp.cos(k / 2) - 1
    family = lp.Family(
        "faint",
        lp.Box({x: (0, 1)}),
        u.diff(x, 2) + k**2 * u + 1 + e * x,
        {"x_min": u, "x_max": u},
        reference={"u": (even + e * (sp.sin(k * x) / sp.sin(k) - x)) / k**2},
    )
    tasks = [{"k": 2 * np.pi + 10.0**-n, "e": 10.0**-m} for n in (1, 2, 3, 4, 6) for m in (5, 7)]
    for solution in lp.train(family).solve_many(tasks, steps=12):
        assert solution.status == "budget" or score(solution, family)[1] < 1e-4
