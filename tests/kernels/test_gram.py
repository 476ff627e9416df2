"""The matrix of the normal equations, against products in extended precision."""

import numpy as np
import pytest

from lampinn.kernels import gram

PRECISIONS = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def features(count, length):
    """Smooth and nearly dependent, as a Jacobian's columns are."""
    rng = np.random.default_rng(count)
    points = np.sort(rng.uniform(-1, 1, length))
    return np.tanh(rng.normal(size=(count, 1)) * points + rng.normal(size=(count, 1)))


@PRECISIONS
@pytest.mark.parametrize(
    ("count", "length"), [(1, 1), (3, 0), (5, 7), (16, 256), (23, 257), (49, 1500), (211, 519)]
)
def test_each_entry_is_accurate_for_the_sizes_of_its_own_two_rows(count, length, dtype):
    sizes = 10 ** np.random.default_rng(0).uniform(-12, 12, (count, 1))
    rows = (sizes * features(count, length)).astype(dtype)
    wide = rows.astype(np.longdouble)
    true = wide @ wide.T
    norms = np.sqrt(true.diagonal())

    found = gram(rows, "cpu")

    assert (abs(found - true) <= 16 * np.finfo(dtype).eps * np.outer(norms, norms)).all()
    assert (found == found.T).all()


@PRECISIONS
def test_a_row_of_zeros_or_with_a_nan_affects_only_its_own_entries(dtype):
    rows = features(30, 300).astype(dtype)
    expected = gram(rows, "cpu")
    rows[4], rows[17, 280] = 0, np.nan
    expected[4] = expected[:, 4] = 0
    expected[17] = expected[:, 17] = np.nan
    np.testing.assert_array_equal(gram(rows, "cpu"), expected)
