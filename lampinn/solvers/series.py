"""Chebyshev series, which stand in for smooth networks where many points are asked for.

A solution is a sum of dozens of networks, and its series is a few hundred numbers.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from lampinn.problem.terms import Array

_NODES = (48, 96)  # along an axis
_SAVING = 2  # points asked for, to a node
_TAIL = 4  # the last coefficients along an axis
# As shares of a function's largest coefficient: the most in the tail, and the least that is kept.
_CONVERGED, _KEPT = 1e-11, 1e-14
_CHUNK = 2048  # points whose polynomials stay in the cache


def worthwhile_nodes(scaled: Array) -> list[int]:
    """The sizes of grid to try for these points. In three dimensions a series saves nothing."""
    sizes = [nodes for nodes in _NODES if len(scaled) >= _SAVING * nodes**2]
    return sizes if sizes and scaled.shape[1] == 2 and np.abs(scaled).max() < 1 + 1e-5 else []


def series_of(function: Callable[[Array], Array], nodes: int) -> Array | None:
    """The coefficients [..., I, J] of a function [..., N] on the square from −1 to 1.

    None unless they have died away.
    """
    roots = chebpts1(nodes)
    values = function(np.column_stack([roots.repeat(nodes), np.tile(roots, nodes)]))
    transform = np.linalg.inv(chebvander(roots, nodes - 1))
    series = transform @ values.reshape(*values.shape[:-1], nodes, nodes) @ transform.T
    sizes = np.abs(series).reshape(-1, nodes, nodes)
    sizes = (sizes / (sizes.max(axis=(1, 2), keepdims=True) + np.finfo(float).tiny)).max(axis=0)
    if not max(sizes[-_TAIL:].max(), sizes[:, -_TAIL:].max()) <= _CONVERGED:
        return None
    rows, columns = np.argwhere(sizes > _KEPT).max(axis=0, initial=0) + 1
    return series[..., :rows, :columns].copy()


def summed(series: Array, scaled: Array) -> Array:
    """[..., N], at the points [N, 2]."""
    *functions, rows, columns = series.shape
    values = np.empty((series.size // (rows * columns), len(scaled)))
    for start in range(0, len(scaled), _CHUNK):
        first, second = scaled[start : start + _CHUNK].T.copy()
        partial = series.reshape(-1, columns) @ chebvander(second, columns - 1).T
        factors = partial.reshape(len(values), rows, -1), chebvander(first, rows - 1).T
        np.einsum("fin,in->fn", *factors, out=values[:, start : start + _CHUNK])
    return values.reshape(*functions, -1)
