import numpy as np
import pytest
import sympy as sp
import torch

import lampinn as lp
from lampinn.problem.design import random_tasks
from lampinn.solvers.modules import Modules, Sizes
from lampinn.solvers.newton import NewtonSolver
from lampinn.solvers.scoring import score

x, t = lp.coordinates("x t")


def error_of(solution):
    return score(solution, solution.family)[1]


def cold(family, **options):
    return NewtonSolver(family, Modules(Sizes(width=10, interior=400))).solve({}, **options)


@pytest.mark.parametrize("name", ["front", "membrane"])
@pytest.mark.parametrize("tol", [1e-4, 1e-6])
def test_unseen_tasks_meet_the_tolerance(name, tol, request):
    model = request.getfixturevalue(name)
    for solution in model.solve_many(random_tasks(model.family, 3, seed=5), tol=tol):
        assert solution.status == "converged"
        assert error_of(solution) <= tol


def test_the_estimate_is_near_the_true_error_of_an_unfinished_solution(front):
    for task in random_tasks(front.family, 4, seed=6):
        solution = front.solve(task, steps=0)
        assert solution.status == "budget"
        assert solution.steps == 0
        assert "budget ran out" in solution.message
        assert 1 / 5 < solution.error_estimate / error_of(solution) < 5


def test_the_estimate_serves_a_solution_by_adam(front):
    solution = front.solve({"nu": 0.5, "shift": 0.1}, solver="adam", steps=200)
    assert 1 / 5 < front.newton.estimate(solution) / error_of(solution) < 5


def test_tasks_out_of_range_are_solved_and_marked(front, membrane):
    for model, task in (front, {"nu": 0.17, "shift": 0.3}), (membrane, {"tension": 1, "k": 14}):
        with pytest.warns(UserWarning, match="outside the trained range"):
            solution = model.solve(task)
        assert solution.extrapolated
        assert solution.status == "converged"
        assert error_of(solution) <= 1e-4


def test_tasks_that_differ_in_scale_share_a_module(membrane):
    assert len(membrane.trained.tasks) == 9
    assert len(membrane.modules.members) == 3


@pytest.mark.parametrize("name", ["front", "membrane"])
def test_a_table_depends_on_neither_order_nor_threads(name, request):
    model = request.getfixturevalue(name)
    tasks, threads = random_tasks(model.family, 3, seed=7), torch.get_num_threads()
    forwards = [each.error_estimate for each in model.solve_many(tasks)]
    torch.set_num_threads(threads + 1)
    try:
        solver = NewtonSolver(model.family, model.modules)
        backwards = [each.error_estimate for each in solver.solve_many(tasks[::-1])]
    finally:
        torch.set_num_threads(threads)
    assert forwards == backwards[::-1]


def test_a_task_that_cannot_be_posed_does_not_stop_the_others(membrane):
    tasks = [{"tension": tension, "k": 1.3} for tension in (2e3, 1e-320, 3e4)]
    first, broken, last = membrane.newton.solve_many(tasks)
    assert (first.status, broken.status, last.status) == ("converged", "diverged", "converged")
    assert "not finite" in broken.message


def logistic():
    u = lp.fields("u", t)
    return lp.Family(
        "logistic",
        domain=lp.Box({t: (0, 20)}),
        time=t,
        equations=[u.diff(t) - u * (1 - u)],
        conditions={"t_min": u - 0.001},
        reference={"u": 1 / (1 + 999 * sp.exp(-t))},
    )


def test_a_low_loss_near_zero_is_not_taken_for_logistic_growth():
    starved = cold(logistic(), steps=40)
    assert error_of(starved) > 0.1
    assert starved.status == "budget"
    assert "t_min" in starved.message


def test_logistic_growth_is_marched_in_time():
    solution = cold(logistic())
    assert solution.status == "converged"
    assert len(solution.windows) > 1
    assert error_of(solution) <= 1e-4


def test_marching_carries_the_velocity_of_an_oscillator():
    u = lp.fields("u", t)
    family = lp.Family(
        "oscillator",
        domain=lp.Box({t: (0, 40)}),
        time=t,
        equations=[u.diff(t, 2) + 4 * u],
        conditions={"t_min": [u - 1, u.diff(t)]},
        reference={"u": sp.cos(2 * t)},
    )
    solution = NewtonSolver(family, Modules(Sizes(10, activation="tanh", interior=400))).solve({})
    assert solution.status == "converged"
    assert len(solution.windows) > 1
    assert error_of(solution) <= 1e-4


def insulated(source):
    u = lp.fields("u", x)
    with pytest.warns(UserWarning, match="constant"):
        return lp.Family(
            "insulated",
            domain=lp.Box({x: (0, 1)}),
            equations=[u.diff(x, 2) + source],
            conditions={"x_min": u.diff(x), "x_max": u.diff(x)},
            reference={"u": sp.cos(sp.pi * x)},
        )


def test_a_field_fixed_up_to_a_constant_gets_a_mean_of_zero():
    solution = cold(insulated(sp.pi**2 * sp.cos(sp.pi * x)))
    assert solution.status == "converged"
    assert error_of(solution) <= 1e-4


def test_a_problem_without_a_solution_is_never_solved():
    solution = cold(insulated(1))
    assert solution.status == "budget"
    assert solution.error_estimate > 1e-2
    assert "no solution" in solution.message


def test_near_resonance_the_estimate_follows_the_error_and_not_the_residual():
    u, k = lp.fields("u", x), 3.1415
    family = lp.Family(
        "resonance",
        domain=lp.Box({x: (0, 1)}),
        equations=[u.diff(x, 2) + k**2 * u],
        conditions={"x_min": u, "x_max": u - 1},
        reference={"u": sp.sin(k * x) / sp.sin(k)},
    )
    for steps in 20, 45, None:
        solution = NewtonSolver(family, Modules()).solve({}, steps=steps)
        assert solution.status == "budget" or error_of(solution) <= 1e-4
    assert solution.status == "converged"


def test_a_thin_layer_is_found():
    u = lp.fields("u", x)
    family = lp.Family(
        "layer",
        domain=lp.Box({x: (0, 1)}),
        equations=[u.diff(x) - u.diff(x, 2) / 200 - 1],
        conditions={"x_min": u, "x_max": u},
        reference={"u": x - sp.exp(200 * (x - 1))},
    )
    solution = cold(family)
    assert solution.status == "converged"
    assert error_of(solution) <= 1e-4


def test_a_source_between_the_points_is_not_overlooked():
    y, width = lp.coordinates("y"), sp.Rational(1, 500)
    u, square = lp.fields("u", x, y), lp.Box({x: (0, 1), y: (0, 1)})
    source = sp.exp(-((x - 0.31) ** 2 + (y - 0.6) ** 2) / width**2) / width**2
    family = lp.Family(
        "needle",
        domain=square,
        equations=[u.diff(x, 2) + u.diff(y, 2) + source],
        conditions=dict.fromkeys(square.boundaries, u - x),
    )
    solution = cold(family, steps=50)
    assert solution.status == "budget"
    assert solution.error_estimate > 1e-2


def test_a_constant_field_is_measured_against_its_scale():
    temperature, flux = lp.fields("T q", x)
    family = lp.Family(
        "wall",
        domain=lp.Box({x: (0, 0.02)}),
        equations=[flux - 50 * (1 + 40 * x) * temperature.diff(x), flux.diff(x)],
        conditions={"x_min": temperature - 300, "x_max": flux - 1000},
        reference={"T": 300 + sp.log(1 + 40 * x) / 2, "q": 1000},
    )
    solution = cold(family)
    assert solution.status == "converged"
    assert error_of(solution) <= 1e-4


def test_linearised_solutions_differ_by_the_derivative(front):
    task, step, xs = {"nu": 0.4, "shift": 0.05}, 1e-4, np.linspace(-1, 1, 9)
    nearby = [task | {"shift": task["shift"] + change} for change in (step, -step)]
    above, below = front.newton.linearised(front.solve(task), nearby)
    slope = (above.evaluate({"x": xs})["u"] - below.evaluate({"x": xs})["u"]) / (2 * step)
    np.testing.assert_allclose(slope, 1.25 / np.cosh((xs - 0.05) / 0.8) ** 2, rtol=1e-3)


def test_a_network_too_large_for_normal_equations_is_refused(front):
    with pytest.raises(lp.InputError, match="paper preset"):
        lp.train(front.family, width=64)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_training_keeps_to_the_branch_of_the_centre():
    """In one leap from the centre, the highest rate lands on a negative concentration."""
    c, rate = lp.fields("c", x), lp.parameter("rate", 0.1, 1000, scale="log")
    ends = {"x_min": c.diff(x), "x_max": c.diff(x) - 5 * (1 - c)}
    model = lp.train(lp.Family("pellet", lp.Box({x: (0, 1)}), c.diff(x, 2) - rate * c**2, ends))
    assert model.solve({"rate": 1000}).evaluate({"x": 0})["c"] == pytest.approx(0.006704, abs=2e-5)


@pytest.mark.slow
def test_training_warns_of_a_second_branch():
    slope, load = lp.fields("slope", x), lp.parameter("load", 0, 6)
    equation = slope.diff(x, 2) + load * sp.sin(slope) + 0.05 * sp.cos(slope)
    ends = {"x_min": slope, "x_max": slope.diff(x)}
    with pytest.warns(UserWarning, match="more than one solution"):
        lp.train(lp.Family("column", lp.Box({x: (0, 1)}), equation, ends))
