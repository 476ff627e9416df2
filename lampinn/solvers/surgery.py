"""Changes to networks that keep the function which they stand for, or keep its character."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import cycle, islice

import numpy as np

from lampinn.network import periodic_axes
from lampinn.problem.family import Family
from lampinn.problem.terms import Array, Scales
from lampinn.solvers.windows import Networks

_SPREADS = (0.02, 0.1)


def rescaled(family: Family, networks: Networks, old: Scales, new: Scales) -> Networks:
    """Networks that each give, under `new`, the fields that they gave under `old`."""
    shape, weights = networks.shape, networks.weights.copy()
    layers = shape.split(weights)
    periodic = np.array(periodic_axes(family))
    stretch = np.where(periodic, 1, new.half_width / old.half_width).repeat(periodic + 1)
    shift = np.where(periodic, 0, old.scaled(new.centre)).repeat(periodic + 1)
    for (weight, bias), *_ in layers.inputs:
        bias += weight @ shift
        weight *= stretch
    weight, bias = layers.meta[-1]
    gain = old.amplitude / new.amplitude
    weight *= gain[:, None]
    bias[:] = gain * bias + (old.offset - new.offset) / new.amplitude
    return Networks(shape, weights)


def silenced(networks: Networks) -> Networks:
    """The same features under heads of zero."""
    weights = networks.weights.copy()
    weights[:, networks.shape.layers[-1].span] = 0
    return Networks(networks.shape, weights)


def stacked(networks: Iterable[Networks]) -> list[Networks]:
    """One stack for each shape, in order of first appearance."""
    by_shape = defaultdict(list)
    for shape, weights in networks:
        by_shape[shape].append(weights)
    return [Networks(shape, np.concatenate(rows)) for shape, rows in by_shape.items()]


def grown(network: Networks, width: int, rng: np.random.Generator) -> Networks:
    """The same function with more neurons: variations of the old ones, which nothing reads yet."""
    old = network.shape
    shape = replace(old, width=width)
    weights = np.zeros((1, shape.size))
    weights[:, shape.routing] = network.weights[:, old.routing]
    for before, after in zip(old.layers, shape.layers, strict=True):
        weight = network.weights[0, before.weight].reshape(before.fan_out, before.fan_in)
        neurons = np.column_stack([weight, network.weights[0, before.bias]])
        parents = rng.permutation(np.arange(after.fan_out - before.fan_out) % before.fan_out)
        neurons = np.concatenate([neurons, _varied(neurons[parents], 0.5, rng)])
        weights[0, after.weight].reshape(after.fan_out, -1)[:, : before.fan_in] = neurons[:, :-1]
        weights[0, after.bias] = neurons[:, -1]
    return Networks(shape, weights)


def variations(
    parents: Sequence[Networks], features: int, rng: np.random.Generator
) -> list[Networks]:
    """Silent copies of the parents, in turn, with slightly different weights.

    Their features span the ways in which a parent's fronts can move and steepen, so a linear head
    over them does much of what training all its weights would.
    """
    if not features:
        return []
    count = math.ceil(features / parents[0].shape.width)
    found = []
    for shape, weights in stacked(islice(cycle(parents), count)):
        spreads = rng.permutation(np.geomspace(*_SPREADS, len(weights)))[:, None]
        found.append(silenced(Networks(shape, _varied(weights, spreads, rng))))
    return found


def _varied(values: Array, spread: float | Array, rng: np.random.Generator) -> Array:
    return values * (1 + spread * rng.standard_normal(values.shape))
