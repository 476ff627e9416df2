"""Residuals by nested autograd in the user's units, sharing no code with lampinn's kernels."""

import math
import operator
from functools import cache, reduce

import sympy as sp
import torch

OPERATIONS = {
    sp.Add: lambda *parts: sum(parts),
    sp.Mul: lambda *parts: math.prod(parts),
    sp.Max: lambda *parts: reduce(torch.maximum, parts),
    sp.Min: lambda *parts: reduce(torch.minimum, parts),
    sp.StrictGreaterThan: operator.gt,
    sp.StrictLessThan: operator.lt,
}


def network(family, shape, weights, scaled, hidden=False):
    """The outputs [N, F], or the last hidden layer, at scaled coordinates [N, D]."""
    activation = getattr(torch, shape.activation)
    features = []
    for coordinate, x in zip(family.coordinates, scaled.T, strict=True):
        periodic = coordinate in family.periodic
        features += [torch.sin(math.pi * x), torch.cos(math.pi * x)] if periodic else [x]

    def dense(layer, values):
        return values @ weights[layer.weight].view(layer.fan_out, -1).T + weights[layer.bias]

    def through(branch, values):
        for layer in shape.layers[:-1]:
            values = activation(dense(layer, values)) if layer.branch == branch else values
        return values

    shares, inputs = [1, *weights[shape.routing]], torch.stack(features, 1)
    last = through(None, sum(share * through(j, inputs) for j, share in enumerate(shares)))
    return last if hidden else dense(shape.layers[-1], last)


def slopes(values, coordinates):
    """The gradient [N, D] of values [N], each of which depends on its own point alone."""
    return torch.autograd.grad(values.sum(), coordinates, create_graph=True)[0]


def derivative(values, coordinates, index):
    for axis, order in enumerate(index):
        for _ in range(order):
            values = slopes(values, coordinates)[:, axis]
    return values


def rows(family, term, task, points, scales, weight, outputs):
    """A term's weighted residuals, where `outputs` maps scaled coordinates to scaled fields."""
    xs = torch.tensor(points.coordinates, requires_grad=True)
    scaled = (xs - torch.tensor(scales.centre)) / torch.tensor(scales.half_width)
    fields = torch.tensor(scales.offset) + torch.tensor(scales.amplitude) * outputs(scaled)
    known = {
        **dict(zip(family.coordinates, xs.detach().T, strict=True)),
        **dict(zip(family.fields, fields.T, strict=True)),
        **{symbol: xs.new_tensor(task[symbol.name]) for symbol in family.parameters},
        **{symbol: torch.tensor(values) for symbol, values in points.values.items()},
    }

    @cache
    def gradient(field, axes):
        return slopes(along(field, axes), xs)

    def along(field, axes):
        return gradient(field, axes[:-1])[:, axes[-1]] if axes else known[field]

    def value(expression):
        if expression in known:
            return known[expression]
        if expression is sp.true:
            return torch.tensor(True)
        if expression.is_number:
            return xs.new_tensor(float(expression))
        if expression.is_Derivative:
            return along(
                expression.expr, tuple(map(family.coordinates.index, expression.variables))
            )
        if expression.is_Pow:
            base, power = expression.args
            return value(base) ** (float(power) if power.is_number else value(power))
        if expression.is_Piecewise:
            result = xs.new_tensor(math.nan)
            for piece, condition in reversed(expression.args):
                result = torch.where(value(condition), value(piece), result)
            return result
        function = OPERATIONS.get(expression.func)
        function = function or getattr(torch, expression.func.__name__.lower())
        return function(*map(value, expression.args))

    root = torch.tensor(weight * points.weights / points.weights.sum()).sqrt()
    sized = zip(term.residuals, scales.sizes[term.name], strict=True)
    return torch.cat([root * value(residual) / size for residual, size in sized])
