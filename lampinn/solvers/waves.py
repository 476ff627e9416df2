"""Untrained features: plane waves, which span the smooth part of any field."""

import math
from collections.abc import Sequence

import numpy as np

from lampinn.network import Shape, periodic_axes
from lampinn.problem.family import Family
from lampinn.problem.geometry.patches import spread
from lampinn.solvers.windows import Networks

_WIDTH = 32
_MOST_PER_AXIS = 64
# The highest wavenumber for each wave along an axis. At π/2 the waves would be a Fourier series,
# which converges fast only for periodic fields; at half that they overlap as polynomials do.
_BANDWIDTH = 0.85


def waves(family: Family, count: int, rng: np.random.Generator, beside: int = 0) -> list[Networks]:
    """Silent sine networks of one layer, with about `count` neurons in all.

    They reach higher wavenumbers if they stand `beside` so many other waves.
    """
    if not count:
        return []
    axes = len(family.coordinates)
    most = _MOST_PER_AXIS**axes
    members = math.ceil(min(count, most) / _WIDTH)
    pairs = members * _WIDTH // 2
    # Evenly over half a ball, as a wave and its opposite are the same function.
    vectors = 2 * spread(2**axes * pairs, rng.random(axes)) - 1
    vectors[:, 0] = (vectors[:, 0] + 1) / 2
    vectors = vectors[np.linalg.norm(vectors, axis=1) <= 1][:pairs]
    vectors *= _BANDWIDTH * (2 * pairs + min(beside, most)) ** (1 / axes)

    columns = []
    for wavenumbers, periodic in zip(vectors.T, periodic_axes(family), strict=True):
        angles = rng.uniform(0, 2 * math.pi, pairs)
        turned = [wavenumbers / math.pi * turn(angles) for turn in (np.sin, np.cos)]
        columns += turned if periodic else [wavenumbers]
    shape = Shape.of(family, _WIDTH, input_depth=1, meta_depth=0, activation="sin")
    weights, first = np.zeros((members, shape.size)), shape.layers[0]
    weights[:, first.weight] = np.column_stack(columns).repeat(2, axis=0).reshape(members, -1)
    weights[:, first.bias] = np.tile([0, math.pi / 2], _WIDTH // 2)
    return [Networks(shape, weights)]


def count_waves(networks: Sequence[Networks]) -> int:
    return sum(_WIDTH * len(weights) for shape, weights in networks if shape.meta_depth == 0)
