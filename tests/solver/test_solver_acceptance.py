"""Default settings on the benchmark families and on published solutions. `-s` shows the figures."""

import itertools
from functools import cache

import numpy as np
import pytest

import lampinn as lp
from lampinn.problem.design import random_tasks, tasks_at
from lampinn.solvers.scoring import relative_l2, score

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*outside the trained range")]

FAMILIES = ["elasticity", "helmholtz", "burgers"]


@cache
def trained(name):
    return lp.train(name)


def scored(name, label, tasks, **options):
    """The true errors, the estimates, and which tasks converged."""
    solutions = trained(name).solve_many(tasks, **options)
    errors = np.array([score(each, lp.family(name))[1] for each in solutions])
    estimates = np.array([each.error_estimate for each in solutions])
    converged = np.array([each.status == "converged" for each in solutions])
    ratios = estimates / errors
    print(
        f"\n{name}, {label}: {converged.sum()} of {len(tasks)} converged, median error "
        f"{np.median(errors):.1e}, worst {errors.max():.1e}, estimate over error "
        f"{ratios.min():.2f} to {ratios.max():.2f}"
    )
    assert (errors[converged] <= 10 * options.get("tol", 1e-4)).all()
    return errors, estimates, converged


def error_against(solution, path):
    table, family = np.genfromtxt(path, delimiter=",", names=True), solution.family
    found = solution.evaluate({name: table[name] for name in family.coordinate_names})
    error = relative_l2(found, {name: table[name] for name in family.field_names})
    print(f"\n{path.name}: error {error:.1e}, {solution}")
    return error


@pytest.mark.parametrize("name", FAMILIES)
def test_the_ten_tasks(name):
    errors, _, converged = scored(name, "ten tasks", lp.family(name).benchmark)
    assert converged.all()
    assert errors.max() <= 1e-4


@pytest.mark.parametrize("name", FAMILIES)
def test_a_hundred_fresh_tasks_with_the_corners(name):
    family = lp.family(name)
    tasks = tasks_at(family, itertools.product((0, 1), repeat=3)) + random_tasks(family, 92, 2024)
    errors, estimates, _ = scored(name, "fresh tasks", tasks)
    assert np.sum(errors <= 1e-4) >= 95
    assert np.sum(np.abs(np.log(estimates / errors)) <= np.log(5)) >= 95


@pytest.mark.parametrize("name", FAMILIES)
def test_six_digits(name):
    tasks = [task for task in lp.family(name).benchmark if task.get("nu", 1) > 0.02]
    errors, _, converged = scored(name, "tol=1e-6", tasks, tol=1e-6)
    assert converged.all()
    assert errors.max() <= 1e-6


@pytest.mark.parametrize("name", FAMILIES)
def test_nothing_wrong_converges_out_of_range_or_on_a_starved_budget(name):
    family = lp.family(name)
    beyond = tasks_at(family, [[u, v, u] for u in (-0.05, 1.15) for v in (-0.05, 1.15)])
    errors, _, _ = scored(name, "110 to 130%", beyond)
    assert np.median(errors) <= 1e-4
    scored(name, "far beyond", tasks_at(family, [[3, 3, 3], [2, 2, -0.3]]), steps=30)
    for steps in 0, 1, 3:
        scored(name, f"{steps} steps", family.benchmark[:5], steps=steps)


def test_the_published_elasticity_solutions(reference_dir):
    folder = reference_dir / "elasticity"
    for case, *values in np.genfromtxt(folder / "tasks.csv", delimiter=",", skip_header=1):
        solution = trained("elasticity").solve(dict(zip("Efk", values, strict=True)))
        assert error_against(solution, folder / f"case-{int(case):02}.csv") <= 1e-4


def test_the_published_burgers_shock(reference_dir):
    solution = trained("burgers").solve({"alpha": 1, "nu": 0.01 / np.pi, "A": 1})
    assert error_against(solution, reference_dir / "burgers_shock.csv") <= 1e-4
