"""Tasks, designs and references."""

import pickle

import numpy as np
import pytest

import lampinn as lp
from lampinn.problem.design import design_tasks, random_tasks, unit_coordinates

x = lp.coordinates("x")
u = lp.fields("u", x)
k = lp.parameter("k", 1, 3)
nu = lp.parameter("nu", 1e-9, 1e-5, scale="log")


def ramp(*parameters, **options):
    conditions = {"x_min": u - 1, "x_max": []}
    return lp.Family(
        "ramp", lp.Box({x: (0, 1)}), u.diff(x) - sum(parameters), conditions, **options
    )


def test_a_parameter_keeps_its_own_range():
    other = lp.parameter("k", 0, 9)
    assert (k.high, other.high, k == other) == (3, 9, False)
    assert pickle.loads(pickle.dumps(nu)) == nu


def test_a_task_takes_names_or_symbols_and_any_kind_of_number():
    assert ramp(nu, k).task({nu: np.float32(0.5), "k": 2}) == {"k": 2.0, "nu": 0.5}


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"k": 1}, "missing parameter 'nu'; the parameters of ramp are: k, nu"),
        ({"k": 1, "nu": 1, "mu": 1}, "unknown parameter 'mu'"),
        ({"k": np.nan, "nu": 1}, "k must be a finite number"),
        ({"k": "2", "nu": 1}, "k must be a finite number"),
        ({"k": 1, "nu": 0}, "nu is on a log scale"),
        ([1, 1], "must be a mapping"),
    ],
)
def test_a_bad_task_is_refused(task, message):
    with pytest.raises(lp.InputError, match=message):
        ramp(k, nu).task(task)


def test_only_values_outside_the_range_are_marked():
    marks = ramp(k, nu).out_of_range({"k": 6, "nu": 1e-5})
    assert marks == ["k = 6 is outside the trained range [1, 3]"]


def test_the_factorial_design_is_even_on_each_parameter_s_scale():
    family = ramp(k, nu)
    tasks = design_tasks(family)
    expected = [[a, b] for a in (0, 0.5, 1) for b in (0, 0.5, 1)]
    np.testing.assert_allclose(unit_coordinates(family, tasks), expected, atol=1e-12)
    assert tasks[4] == family.centre == {"k": 2, "nu": pytest.approx(1e-7, rel=1e-12, abs=0)}


def test_no_parameters_make_one_task():
    assert design_tasks(ramp()) == [{}]


def test_ten_parameters_get_a_small_design_that_spans_every_range():
    family = ramp(*(lp.parameter(f"p{i}", 0, i + 1) for i in range(10)))
    tasks = design_tasks(family)
    units = unit_coordinates(family, tasks)
    assert (len(tasks), tasks[0], tasks) == (81, family.centre, design_tasks(family))
    np.testing.assert_allclose(
        [units.min(axis=0), units.max(axis=0)], [[0] * 10, [1] * 10], atol=1e-12
    )
    assert abs(np.corrcoef(units.T) - np.eye(10)).max() < 0.2


def test_random_tasks_fill_the_ranges():
    family = ramp(k, nu)
    units = unit_coordinates(family, random_tasks(family, 200, seed=0))
    assert 0.45 < abs(units - 0.5).max() <= 0.5


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_a_reference_may_be_flat_or_a_column(shape):
    family = ramp(reference=lambda task, at: {"u": at["x"].reshape(shape)})
    np.testing.assert_array_equal(family.reference_values({}, {"x": np.eye(2)})["u"], np.eye(2))


def test_a_reference_of_another_shape_is_refused():
    family = ramp(reference=lambda task, at: {"u": np.ones((40, 2))})
    with pytest.raises(lp.InputError, match=r"for u has the shape \(40, 2\), and needs \(40,\)"):
        family.reference_values({}, {"x": np.ones(40)})


def test_a_reference_that_raises_is_named_with_its_line():
    family = ramp(reference=lambda task, at: {"u": at["X"]})
    with pytest.raises(lp.InputError, match=r"reference of .* KeyError: 'X' .*test_tasks.py:\d+"):
        family.reference_values({}, {"x": np.ones(4)})
