"""Untrained features with a kink where a source or coefficient steps, as at a heater's edge.

A smooth network can only approach such a kink, and its residual beside the step never falls. These
features are smooth on either side of a step, and across it keep just the derivatives that the
equations keep. They are the last layer of an ordinary tanh network, whose four layers hold:

1. nearly linear neurons, from which a step's level, a plane or a quadric, is fitted;
2. the level, and its sign from a neuron so steep that it is saturated at every point;
3. a ramp: a finite difference in the level, which the sign silences on one side;
4. random mixtures of the ramps and the coordinates.
"""

import math
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
import sympy as sp

from lampinn.network import Layers, Shape, input_features, periodic_axes
from lampinn.problem.family import Family
from lampinn.problem.geometry.patches import spread
from lampinn.problem.numeric import numeric
from lampinn.problem.probes import parameter_values
from lampinn.problem.structure import order_table, step_levels
from lampinn.problem.terms import Array
from lampinn.solvers.hideouts import level_along, zeros_of
from lampinn.solvers.subproblem import Subproblem
from lampinn.solvers.windows import Networks

_WIDTH = 32
_STEPS_EACH = 4  # in one network
_MOST_STEPS = 64  # more are a tabulated curve, which smooth features follow at less cost
_FEATURES = (32, 192, 256, 256)  # for each step, by the number of coordinates
_MOST_FEATURES = 512
# Of the first layer, by its inputs: the more monomials there are, the fewer it can cancel.
_SLOPES = (0.2, 0.05, 2e-3, 1e-4)
_MISFIT = 1e-6  # of a level, which misplaces its step by as much
_STEEP, _SATURATED, _BIAS = 1e9, 25, 0.5
_PASSED = 0.3  # the gain at which a coordinate passes through a layer


class _Step(NamedTuple):
    fit: Array  # of the level, from -1 to 1, over the first layer and a constant
    order: int  # of the lowest derivative across it that may jump


def has_steps(family: Family) -> bool:
    return bool(_levels(family))


def kinks(sub: Subproblem, share: float) -> list[Networks]:
    """Silent networks, with this share of the usual number of features."""
    if not has_steps(sub.family) or not (steps := _steps_within(sub)):
        return []
    family, shape = sub.family, _shape(sub.family)
    features = min(_FEATURES[len(family.coordinates) - 1] * len(steps), _MOST_FEATURES)
    members = math.ceil(max(share * features / _WIDTH, len(steps) / _STEPS_EACH))
    weights, (first, _, _, coordinates) = np.zeros((members, shape.size)), _first_layer(family)
    for member, row in enumerate(weights):
        start = member * _STEPS_EACH % len(steps)
        own = (steps[start:] + steps[:start])[:_STEPS_EACH]
        _wire(shape.split(row), first, coordinates, own, sub.rng)
    return [Networks(shape, weights)]


def _wire(
    layers: Layers,
    first: Array,
    coordinates: Array,
    steps: list[_Step],
    rng: np.random.Generator,
) -> None:
    """Each layer's leading neurons pass the coordinates on, and the steps take the next ones."""
    inputs = len(coordinates)
    second, third, fourth = np.zeros((3, _WIDTH, _WIDTH + 1))  # with the bias as a last column
    second[:inputs] = _PASSED * coordinates
    third[:inputs, :inputs] = np.eye(inputs)
    reach = rng.uniform(0.45, 1.5, (_WIDTH, 1)) / _PASSED
    fourth[:, :inputs] = reach * rng.standard_normal((_WIDTH, inputs))
    fourth[:, -1] = _PASSED * rng.uniform(-1, 1, _WIDTH) * np.linalg.norm(fourth, axis=1)
    level = rung = inputs
    for fit, order in steps:
        second[level : level + 2] = np.outer([0.5, _STEEP], fit * rng.choice([-1, 1]))
        rungs, offsets = rung + np.arange(order + 1), np.linspace(-1, 1, order + 1)
        third[rungs, level], third[rungs, level + 1] = offsets, -_SATURATED
        third[rungs, -1] = _SATURATED + _BIAS
        stencil = np.array([(-1) ** j * math.comb(order, j) for j in range(order + 1)])
        height = np.tanh(_BIAS + offsets * math.tanh(0.5)) @ stencil
        fourth[:, rungs] = np.outer(rng.normal(0, 0.5, _WIDTH), stencil / height)
        level, rung = level + 2, rung + order + 1
    hidden = (*layers.inputs[0], *layers.meta[:-1])
    for (weight, bias), values in zip(hidden, (first, second, third, fourth), strict=True):
        weight[:], bias[:] = values[:, :-1], values[:, -1]


def _steps_within(sub: Subproblem) -> list[_Step]:
    """Those that cross the window's bounds, and that the first layer can follow."""
    _, scaled, neurons, _ = _first_layer(sub.family)
    found: dict[tuple[float, ...], tuple[Array, int]] = {}
    for level, (axis, order) in _levels(sub.family).items():
        for values in _branches(sub, level, axis, scaled):
            unit = np.nan_to_num(values / np.abs(values).max())
            if unit.min() < -_MISFIT and unit.max() > _MISFIT:
                found[tuple(np.abs(unit[:16]).round(8))] = unit, order
    if not 0 < len(found) <= _MOST_STEPS:
        return []
    fits = _fitted(neurons, np.array([unit for unit, _ in found.values()]))
    return [
        _Step(fit, order)
        for fit, (unit, order) in zip(fits, found.values(), strict=True)
        if np.abs(neurons @ fit - unit).max() < _MISFIT
    ]


def _branches(sub: Subproblem, level: sp.Expr, axis: int | None, scaled: Array) -> Array:
    """[B, N]: the level at these points or, if it varies along one axis, a plane at each zero."""
    family, task = sub.family, sub.task
    if axis is None:
        function = numeric((level,), (*family.coordinates, *family.parameters))
        return np.array(function(*sub.unscaled(scaled).T, *parameter_values(family, task)))
    centre, half = sub.scales.centre[axis], sub.scales.half_width[axis]
    zeros = zeros_of(level_along(family, task, level, axis), centre - half, centre + half)
    return scaled[:, axis] - (zeros[:, None] - centre) / half


@lru_cache(maxsize=64)
def _first_layer(family: Family) -> tuple[Array, Array, Array, Array]:
    """Its weights; some scaled points, with its neurons there; and the fits of its own inputs."""
    rng, axes, count = np.random.default_rng(0), len(family.coordinates), _shape(family).inputs
    slopes = rng.normal(0, _SLOPES[min(count, 4) - 1], (_WIDTH, count))
    weights = np.column_stack([slopes, rng.uniform(-1, 1, _WIDTH)])
    corners = np.array(list(product((-1.0, 1.0), repeat=axes)))
    scaled = np.concatenate([corners, 2 * spread(1024, np.full(axes, 0.5)) - 1])
    inputs = input_features(scaled, periodic_axes(family))
    neurons = np.column_stack([np.tanh(inputs @ slopes.T + weights[:, -1]), np.ones(len(inputs))])
    return weights, scaled, neurons, _fitted(neurons, inputs.T)


def _fitted(neurons: Array, targets: Array) -> np.ndarray:
    return np.linalg.lstsq(neurons, targets.T, rcond=1e-13)[0].T


def _shape(family: Family) -> Shape:
    return Shape.of(family, _WIDTH, input_depth=1, meta_depth=3)


@lru_cache(maxsize=64)
def _levels(family: Family) -> dict[sp.Expr, tuple[int | None, int]]:
    """Each step's level, with its axis if it has just one, and the equations' order across it."""
    found, xs = {}, family.coordinates
    for level in step_levels(family, family.equations):
        first, *others = (axis for axis, x in enumerate(xs) if level.has(x))
        axis = None if others else first
        if (order := int(order_table(family, family.equations, axis).max())) > 0:
            found[_without_root(level, xs) if others else level] = axis, order
    return found


def _without_root(level: sp.Expr, coordinates: tuple[sp.Symbol, ...]) -> sp.Expr:
    """A distance less a radius as the difference of their squares, which is a quadric."""
    radius, distance = level.as_independent(*coordinates, as_Add=True)
    is_root = any(power.exp == sp.S.Half for power in sp.Mul.make_args(distance) if power.is_Pow)
    return distance**2 - radius**2 if is_root else level
