"""Changes to networks that keep the function which they stand for, or keep its character."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from lampinn.network import periodic_axes
from lampinn.problem.family import Family
from lampinn.problem.terms import Scales
from lampinn.solvers.windows import Networks


def rescaled(family: Family, networks: Networks, old: Scales, new: Scales) -> Networks:
    """Networks that each give, under `new`, the fields that they gave under `old`."""
    shape, weights = networks.shape, networks.weights.clone()
    layers, like = shape.split(weights), weights.new_tensor
    periodic = np.array(periodic_axes(family))
    stretch = np.where(periodic, 1, new.half_width / old.half_width).repeat(periodic + 1)
    shift = np.where(periodic, 0, old.scaled(new.centre)).repeat(periodic + 1)
    for (weight, bias), *_ in layers.inputs:
        bias += weight @ like(shift)
        weight *= like(stretch)
    weight, bias = layers.meta[-1]
    gain = like(old.amplitude / new.amplitude)
    weight *= gain[:, None]
    bias.mul_(gain).add_(like((old.offset - new.offset) / new.amplitude))
    return Networks(shape, weights)


def times(networks: Networks, factors: float | Tensor) -> Networks:
    """Each network's outputs multiplied by its factor."""
    shape, weights = networks.shape, networks.weights.clone()
    weights[:, shape.layers[-1].span] *= torch.as_tensor(factors).to(weights).reshape(-1, 1)
    return Networks(shape, weights)


def grown(network: Networks, width: int, rng: np.random.Generator) -> Networks:
    """The same function with more neurons: variations of the old ones, which nothing reads yet."""
    old = network.shape
    shape = replace(old, width=width)
    weights = network.weights.new_zeros(1, shape.size)
    weights[:, shape.routing] = network.weights[:, old.routing]
    for before, after in zip(old.layers, shape.layers, strict=True):
        weight = network.weights[0, before.weight].view(before.fan_out, before.fan_in)
        neurons = torch.column_stack([weight, network.weights[0, before.bias]])
        parents = rng.permutation(np.arange(after.fan_out - before.fan_out) % before.fan_out)
        neurons = torch.cat([neurons, _varied(neurons[parents], 0.5, rng)])
        weights[0, after.weight].view(after.fan_out, -1)[:, : before.fan_in] = neurons[:, :-1]
        weights[0, after.bias] = neurons[:, -1]
    return Networks(shape, weights)


def variations(networks: Networks, count: int, rng: np.random.Generator) -> Networks:
    """Networks with other features, of about the same frequencies and somewhat higher."""
    shape = networks.shape
    weights = _varied(networks.weights[np.arange(count) % len(networks.weights)], 0.3, rng)
    return Networks(shape, weights)


def _varied(values: Tensor, spread: float, rng: np.random.Generator) -> Tensor:
    return values * values.new_tensor(rng.normal(1, spread, values.shape))
