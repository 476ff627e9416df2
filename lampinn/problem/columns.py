"""Users' arrays as columns of numbers, without the broadcasting that hides a wrong shape."""

import numpy as np
from numpy.typing import ArrayLike

from lampinn.errors import InputError
from lampinn.problem.terms import Array


def as_numbers(values: ArrayLike, what: str) -> Array:
    """Floats, with NaN for what is masked."""
    try:
        array: np.ma.MaskedArray = np.ma.asarray(values)
        if np.iscomplexobj(array):
            raise TypeError("they are complex")
        return np.ma.filled(array.astype(float), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be real numbers: {error}") from None


def as_column(values: ArrayLike, count: int, what: str) -> Array:
    """`count` numbers from a scalar or a shape of (count,) or (count, 1), and from no other."""
    array = as_numbers(values, what)
    if array.shape not in ((), (count,), (count, 1)):
        raise InputError(f"{what} has the shape {array.shape}, and needs ({count},)")
    return np.full(count, array.ravel())
