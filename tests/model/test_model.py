import copy
from itertools import count, islice

import numpy as np
import pytest
import sympy as sp

import lampinn as lp

XS = np.linspace(0, 1, 50)
TASK = {"k": 2.2, "A": 1.5}


def error_of(solution):
    exact = solution.parameters["A"] * np.exp(-solution.parameters["k"] * XS)
    return np.sqrt(np.mean((solution.evaluate({"x": XS})["u"] - exact) ** 2)) / exact.std()


@pytest.fixture(scope="module")
def model(rod_models):
    return lp.load(rod_models["default"])


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_both_solvers_work_on_both_presets(rod_models, preset):
    model = lp.load(rod_models[preset])
    newton, adam = model.solve(TASK, solver="newton"), model.solve(TASK, solver="adam", steps=1000)
    assert (newton.status, adam.status, adam.steps) == ("converged", "budget", 1000)
    assert error_of(newton) < 1e-4
    assert error_of(adam) < 3e-2
    assert adam.error_estimate == pytest.approx(error_of(adam), rel=0.5)
    assert model.solve(TASK).status == {"default": "converged", "paper": "budget"}[preset]


def test_a_tolerance_chooses_the_solver_that_can_meet_it(rod_models):
    assert error_of(lp.load(rod_models["paper"]).solve(TASK, tol=1e-5)) < 1e-5


@pytest.mark.parametrize("solver", ["newton", "adam"])
def test_many_tasks_come_back_in_order_and_as_they_would_alone(model, solver):
    tasks = [{"A": 1.0, "k": k} for k in (2.5, 1.1, 1.9)]
    solutions = model.solve_many(iter(tasks), solver=solver)
    assert [solution.parameters for solution in solutions] == tasks
    alone = copy.copy(model).solve_many(tasks[2:], solver=solver)[0]
    assert error_of(solutions[2]) == pytest.approx(error_of(alone), abs=1e-7)
    assert model.solve_many([]) == []


def test_an_endless_stream_of_tasks_is_solved_as_it_is_read(model):
    tasks = ({"A": 1.0, "k": 1 + 1 / number} for number in count(1))
    assert [each.parameters["k"] for each in islice(model.solutions(tasks), 2)] == [2, 1.5]


@pytest.mark.parametrize("solver", ["newton", "adam"])
def test_a_task_that_cannot_be_posed_does_not_stop_the_others(small_settings, solver):
    x, c = lp.coordinates("x"), lp.parameter("c", 1, 2)
    u = lp.fields("u", x)
    family = lp.Family(
        "root", lp.Box({x: (0, 1)}), u.diff(x) - sp.sqrt(c), {"x_min": u, "x_max": []}
    )
    model = lp.train(family, preset="paper", **small_settings | {"clusters": 1})
    with pytest.warns(UserWarning, match="c = -1 is outside"):
        solutions = model.solve_many([{"c": 1}, {"c": -1}, {"c": 1.44}], solver=solver, steps=2000)
    assert solutions[1].status == "diverged"
    assert solutions[1].message
    assert solutions[2].evaluate({"x": 1})["u"] == pytest.approx(1.2, abs=0.03)


def test_a_task_out_of_range_is_solved_and_marked(model):
    with pytest.warns(UserWarning, match=r"k = 6 is outside the trained range \[1, 3\]") as caught:
        solution = model.solve({"k": 6, "A": 1})
    assert caught[0].filename == __file__
    assert solution.extrapolated
    assert solution.evaluate({"x": 0.5})["u"] == pytest.approx(0.0497871, rel=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"task": {"K": 2, "A": 1}}, "unknown parameter 'K'.*A, k"),
        ({"task": TASK, "solver": "lbfgs"}, "newton, adam"),
        ({"task": TASK, "tol": 0}, "tol must be"),
        ({"task": TASK, "steps": 10**12}, "steps must be"),
        ({"task": TASK, "data": {"x": [0.5], "v": [1]}}, "unknown column 'v'"),
    ],
)
def test_bad_requests_are_named(model, arguments, message):
    with pytest.raises(lp.InputError, match=message):
        model.solve(**arguments)


def test_one_task_is_not_taken_for_many(model):
    with pytest.raises(lp.InputError, match="list of tasks"):
        model.solve_many(TASK)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_saving_changes_no_answer_and_checkpoints_no_weight(
    rod_file, rod_models, small_settings, tmp_path, preset
):
    for _ in range(2):
        trained = lp.train(rod_file, preset=preset, checkpoints=tmp_path, **small_settings)
    loaded = lp.load(rod_models[preset])
    assert np.array_equal(loaded.trained.weights, trained.trained.weights)
    assert error_of(loaded.solve(TASK)) == error_of(trained.solve(TASK))


def test_checkpoints_of_another_setting_are_not_used(rod_file, small_settings, tmp_path):
    first, second = (
        lp.train(rod_file, preset="paper", seed=seed, checkpoints=tmp_path, **small_settings)
        for seed in (0, 1)
    )
    assert not np.array_equal(first.trained.curves["reference"], second.trained.curves["reference"])
