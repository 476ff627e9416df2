"""The loss of torch modules, as a node of torch's autograd graph."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from lampinn.errors import InputError
from lampinn.kernels import oracle
from lampinn.kernels.binding import Bound
from lampinn.network import Layers, Shape, input_features, shape_of

if TYPE_CHECKING:
    from lampinn.kernels.kernel import Kernel


def module_losses(
    kernel: "Kernel", networks: Sequence[nn.Module], bounds: Sequence[Bound]
) -> Tensor:
    layered = [layers for layers in map(layers_of, networks) if layers is not None]
    if kernel.backend != "torch" and len(layered) == len(networks):
        shape, *others = {shape_of(layers) for layers in layered}
        if not others:
            tensors = [t for layers in layered for t in layers.tensors() if t.numel()]
            wanted = [torch.is_grad_enabled() and tensor.requires_grad for tensor in tensors]
            losses: Tensor = _FusedLoss.apply(kernel, shape, bounds, wanted, *tensors)
            return losses
        pairs = zip(networks, bounds, strict=True)
        return torch.cat([module_losses(kernel, [network], [bound]) for network, bound in pairs])
    with oracle.differentiating():
        pairs = zip(networks, bounds, strict=True)
        losses = torch.stack([_autograd_loss(kernel, layers_of(n) or n, b) for n, b in pairs])
    return losses if torch.is_grad_enabled() else losses.detach()


def layers_of(network: nn.Module) -> Layers | None:
    """The network's layers as tensors, if it hands them over."""
    method = getattr(network, "layers", None)
    layers = method() if callable(method) and not isinstance(method, nn.Module) else None
    return layers if isinstance(layers, Layers) else None


class _FusedLoss(torch.autograd.Function):
    """The kernel gives the gradient with the loss, so the backward pass only scales it."""

    @staticmethod
    def forward(
        ctx: Any,
        kernel: "Kernel",
        shape: Shape,
        bounds: Sequence[Bound],
        wanted: list[bool],
        *tensors: Tensor,
    ) -> Tensor:
        weights = _joined(tensors, len(bounds))
        # A layer's weight and bias are one group, and the routing weights the last.
        each = len(tensors) // len(bounds)
        in_any_task = [any(wanted[k::each]) for k in range(each)]
        groups = tuple(any(in_any_task[k : k + 2]) for k in range(0, 2 * len(shape.layers) + 1, 2))
        losses, gradient = kernel.gradient(shape, weights, bounds, groups)
        ctx.gradient, ctx.shapes = gradient.to(weights), [tensor.shape for tensor in tensors]
        ctx.problem = kernel, shape, bounds
        ctx.save_for_backward(*tensors)
        return losses.sum(-1).to(weights)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        gradient = ctx.gradient
        if torch.is_grad_enabled():  # create_graph=True: only autograd can differentiate again
            kernel, shape, bounds = ctx.problem
            rows = zip(_joined(ctx.saved_tensors, len(bounds)), bounds, strict=True)
            gradient = torch.stack([_autograd_gradient(kernel, shape, *row) for row in rows])
        flat = (gradient * upstream[:, None]).view(-1)
        parts = flat.split([shape.numel() for shape in ctx.shapes])
        gradients = (part.view(shape) for part, shape in zip(parts, ctx.shapes, strict=True))
        return None, None, None, None, *gradients


def _joined(tensors: Sequence[Tensor], tasks: int) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors]).view(tasks, -1)


def _autograd_gradient(kernel: "Kernel", shape: Shape, weights: Tensor, bound: Bound) -> Tensor:
    loss = _autograd_loss(kernel, shape.split(weights), bound)
    return torch.autograd.grad(loss, weights, create_graph=True)[0]


def _autograd_loss(kernel: "Kernel", network: nn.Module | Layers, bound: Bound) -> Tensor:
    program, scales = kernel.program, bound.scales
    if isinstance(network, Layers):
        like = network.meta[-1][0]
    elif any(program.periodic):
        raise InputError(
            "A periodic family needs a network that is periodic by construction: use "
            "RoutedNetwork, or derive from LayeredNetwork."
        )
    else:
        like = next(network.parameters(), torch.empty(0, dtype=kernel.dtype))

    def scaled_fields(scaled: Tensor) -> Tensor:
        if isinstance(network, Layers):
            return network(input_features(scaled.to(like), program.periodic)).to(scaled)
        new, needed = scaled.new_tensor, (len(scaled), program.fields)
        fields = network((new(scales.centre) + new(scales.half_width) * scaled).to(like))
        if fields.reshape(len(fields), -1).shape != needed:
            raise InputError(f"The network returns the shape {tuple(fields.shape)}, not {needed}.")
        return (fields.reshape(needed).to(scaled) - new(scales.offset)) / new(scales.amplitude)

    rows = [oracle.residuals(program, block, scaled_fields) for block in bound.blocks.values()]
    return torch.stack([residuals.square().sum() for residuals in rows]).sum().to(like)
