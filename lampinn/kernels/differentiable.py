"""The loss of torch modules, as a node of torch's autograd graph."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lampinn.errors import InputError
from lampinn.kernels import oracle
from lampinn.kernels.binding import Bound
from lampinn.kernels.kernel import Kernel
from lampinn.network import Groups, Layers, Shape, input_features, shape_of
from lampinn.network.modules import LayeredNetwork, framed
from lampinn.problem.structure import order_table

aten = torch.ops.aten


def module_losses(kernel: Kernel, networks: Sequence[nn.Module], bounds: Sequence[Bound]) -> Tensor:
    """[T], differentiable. Networks that have `layers()` run fused, any others in autograd."""
    layered = [layers for layers in map(layers_of, networks) if layers is not None]
    if kernel.backend != "torch" and len(layered) == len(networks):
        shape, *others = set(map(shape_of, layered))
        if not others:
            tensors = [layers.tensors() for layers in layered]
            problem = kernel, shape, bounds, _trained_groups(shape, tensors)
            losses: Tensor = _FusedLoss.apply(problem, *chain(*tensors))
            return losses
        pairs = zip(networks, bounds, strict=True)
        return torch.cat([module_losses(kernel, [network], [bound]) for network, bound in pairs])
    with oracle.differentiating():
        pairs = zip(networks, bounds, strict=True)
        losses = torch.stack([_autograd_loss(kernel, layers_of(n) or n, b) for n, b in pairs])
    return losses if torch.is_grad_enabled() else losses.detach()


def layers_of(network: nn.Module) -> Layers | None:
    """The network's layers as tensors, if it hands them over and they are all that it does."""
    if isinstance(network, LayeredNetwork) and type(network).forward is not LayeredNetwork.forward:
        return None  # as where a subclass builds a condition into the output
    method = getattr(network, "layers", None)
    layers = method() if callable(method) and not isinstance(method, nn.Module) else None
    return layers if isinstance(layers, Layers) else None


def _trained_groups(shape: Shape, networks: Sequence[Sequence[Tensor]]) -> Groups:
    trained = [False] * len(shape.group_sizes)
    for tensors in networks if torch.is_grad_enabled() else ():
        for index, tensor in enumerate(tensors):
            trained[index // 2] |= tensor.requires_grad  # a weight and its bias are one group
    return tuple(trained)


class _FusedLoss(torch.autograd.Function):
    """The kernel gives the gradient with the loss, so the backward pass only scales it.

    It takes the layers' own tensors, as a graph that joined them would cost a small network as
    much as its kernel.
    """

    @staticmethod
    def forward(
        ctx: Any, problem: tuple[Kernel, Shape, Sequence[Bound], Groups], *tensors: Tensor
    ) -> Tensor:
        kernel, shape, bounds, groups = ctx.problem = problem
        weights = aten.flatten_dense_tensors.default(tensors).view(len(bounds), -1)
        losses, gradient = kernel.gradient(shape, weights, bounds, groups)
        ctx.tensors, ctx.gradient = tensors, gradient.to(weights)
        return losses.sum(-1).to(weights)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        tensors, gradient = ctx.tensors, ctx.gradient
        if torch.is_grad_enabled():  # create_graph=True: only autograd can differentiate again
            kernel, shape, bounds, _ = ctx.problem
            weights = aten.flatten_dense_tensors.default(tensors).view(len(bounds), -1)
            rows = zip(weights, bounds, strict=True)
            gradient = torch.stack([_autograd_gradient(kernel, shape, *row) for row in rows])
        flat = (gradient * upstream[:, None]).view(-1)
        return None, *aten.unflatten_dense_tensors.default(flat, tensors)


def _autograd_gradient(kernel: Kernel, shape: Shape, weights: Tensor, bound: Bound) -> Tensor:
    loss = _autograd_loss(kernel, shape.split(weights), bound)
    return torch.autograd.grad(loss, weights, create_graph=True)[0]


def _autograd_loss(kernel: Kernel, network: nn.Module | Layers, bound: Bound) -> Tensor:
    program, scales = kernel.program, bound.scales
    if isinstance(network, Layers):
        like = network.meta[-1][0]
    else:
        like = next(
            network.parameters(), torch.empty(0, dtype=getattr(torch, kernel.precision.name))
        )

    def scaled_fields(scaled: Tensor) -> Tensor:
        if isinstance(network, Layers):
            return network(input_features(scaled.to(like), program.periodic)).to(scaled)
        new, needed = scaled.new_tensor, (len(scaled), program.fields)
        with framed(scales):
            fields = network((new(scales.centre) + new(scales.half_width) * scaled).to(like))
        if fields.reshape(len(fields), -1).shape != needed:
            raise InputError(f"The network returns the shape {tuple(fields.shape)}, not {needed}.")
        return (fields.reshape(needed).to(scaled) - new(scales.offset)) / new(scales.amplitude)

    rows = [oracle.residuals(program, block, scaled_fields) for block in bound.blocks.values()]
    if not isinstance(network, Layers):
        rows += _periodic_gaps(kernel, bound, scaled_fields, rows[0])
    return torch.stack([residuals.square().sum() for residuals in rows]).sum().to(like)


def _periodic_gaps(
    kernel: Kernel, bound: Bound, network: oracle.Network, like: Tensor
) -> Iterator[Tensor]:
    """How a plain module's fields, and their derivatives, differ between periodic sides."""
    family = kernel.family
    interior = bound.scales.scaled(bound.points[family.terms[0]].coordinates)
    for axis in map(family.coordinates.index, family.periodic):
        sides = like.new_tensor(np.stack([interior[:: 1 + len(interior) // 500]] * 2))
        sides[0, :, axis], sides[1, :, axis] = -1, 1
        scaled = sides.flatten(0, 1).requires_grad_()
        orders = order_table(family, family.equations, axis).max(axis=0)
        for values, order in zip(network(scaled).unbind(-1), orders, strict=True):
            for _ in range(max(1, int(order))):
                yield values.view(2, -1).diff(dim=0) / math.sqrt(sides.shape[1])
                values = oracle.summed_gradient(values, scaled)[:, axis] / math.pi
