import numpy as np
import pytest

import lampinn as lp
from lampinn.files.tables import read_columns
from lampinn.problem.design import design_tasks, unit_coordinates

NAMES = ["burgers", "elasticity", "helmholtz", "helmholtz-3d", "plate-with-hole"]


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("name", NAMES)
def test_the_reference_and_the_kernel_agree_with_the_equations(name):
    lp.check_family(name)


@pytest.mark.parametrize("name", NAMES)
def test_ten_unseen_tasks_lie_in_range(name):
    family = lp.family(name)
    design = design_tasks(family)
    assert (len(design), len(family.benchmark)) == (27, 10)
    assert not any(task in design for task in family.benchmark)
    assert abs(unit_coordinates(family, family.benchmark) - 0.5).max() <= 0.5


def test_elasticity_matches_the_authors_solutions(reference_dir):
    family, folder = lp.family("elasticity"), reference_dir / "elasticity"
    tasks = read_columns(folder / "tasks.csv", family.parameter_names).values
    for index, task in enumerate(family.benchmark):
        assert task == {name: column[index] for name, column in tasks.items()}
        table = read_columns(folder / f"case-{index + 1:02}.csv", list("xyuv")).values
        found = family.reference_values(task, table)
        assert max(relative_error(found[name], table[name]) for name in "uv") < 2e-7


def test_uniform_tension_stretches_the_plate_evenly():
    x, y = np.meshgrid([0, 3.3, 10], [0, 7.1, 10])
    found = lp.family("elasticity").reference_values({"E": 50, "f": 0, "k": 5}, {"x": x, "y": y})
    np.testing.assert_allclose([found["u"], found["v"]], [x / 10, -0.3 * y / 10], atol=1e-9)


def test_a_small_hole_triples_the_stress_as_kirsch_found():
    task, top = {"E": 100, "f": 0, "r": 0.2}, {"x": 0, "y": 0.2}
    peak = lp.family("plate-with-hole").reference_values(task, top)["von_mises"]
    assert peak == pytest.approx(3 * 5, rel=5e-3)


def test_burgers_matches_the_published_shock(reference_dir):
    family = lp.family("burgers")
    table = read_columns(reference_dir / "burgers_shock.csv", list("xtu")).values
    found = family.reference_values(family.benchmark[0], table)["u"]
    np.testing.assert_allclose(found, table["u"], atol=1e-8)


def test_the_steepest_slope_of_burgers_is_basdevant_s():
    family, step = lp.family("burgers"), 1e-6
    found = family.reference_values(family.benchmark[0], {"x": step, "t": 1.6037 / np.pi})
    assert found["u"] / step == pytest.approx(-152.00516, rel=1e-6)


def test_burgers_does_not_overflow_far_beyond_its_range():
    points = {"x": np.linspace(-1, 1, 101), "t": 1}
    found = lp.family("burgers").reference_values({"A": 3, "alpha": 3, "nu": 1e-4}, points)["u"]
    np.testing.assert_allclose(found, -found[::-1], atol=1e-8, equal_nan=False)
    assert 0 < found.max() < 3
