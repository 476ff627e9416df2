"""The CPU's own tanh and sine, against NumPy's in extended precision."""

import numpy as np
import pytest

import lampinn as lp
from lampinn.kernels import derivatives
from lampinn.network import Shape

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def activated(activation, arguments):
    """By a single neuron, whose pre-activation is the first coordinate."""
    family = lp.family("burgers")
    sizes = {"width": 1, "input_depth": 1, "meta_depth": 0, "clusters": 0}
    shape = Shape.of(family, **sizes, activation=activation)
    weights = np.eye(1, shape.size, dtype=arguments.dtype)
    points = np.column_stack([arguments, np.zeros_like(arguments)])
    return derivatives(family, shape, weights, points, [(0, 0)], hidden=True, backend="cpu").ravel()


def test_tanh_has_a_small_relative_error_at_every_size(dtype):
    sizes = np.concatenate([np.geomspace(1e-30, 1e30, 2_000), np.linspace(0, 25, 50_000)])
    arguments = np.concatenate([sizes, -sizes]).astype(dtype)
    found, true = activated("tanh", arguments), np.tanh(arguments.astype(np.longdouble))
    assert (abs(found - true) <= 3 * np.finfo(dtype).eps * abs(true)).all()
    assert abs(found).max() <= 1


def test_tanh_saturates_exactly_and_keeps_a_nan(dtype):
    arguments = np.array([-np.inf, -21, 21, np.inf, np.nan], dtype)
    np.testing.assert_array_equal(activated("tanh", arguments), [-1, -1, 1, 1, np.nan])


def test_sine_has_a_small_absolute_error_over_many_periods(dtype):
    arguments = np.linspace(-1_000, 1_000, 100_000, dtype=dtype)
    error = activated("sin", arguments) - np.sin(arguments.astype(np.longdouble))
    assert abs(error).max() <= 3 * np.finfo(dtype).eps
