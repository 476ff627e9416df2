"""Nested torch autograd: the oracle and the fallback. It shares no derivative code."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from lampinn.arrays import Buffer, as_tensor
from lampinn.kernels import ir
from lampinn.kernels.binding import Block
from lampinn.kernels.call import AdamPlan, AdamState, Call, Output
from lampinn.kernels.torch_adam import Moments, adam_step
from lampinn.kernels.torch_printer import evaluate
from lampinn.network import Groups, input_features

Network = Callable[[Tensor], Tensor]  # scaled coordinates [N, D] to scaled outputs [N, F]


@contextmanager
def differentiating() -> Iterator[None]:
    """Derivatives in the coordinates need autograd, even where the caller has turned it off.

    Tensors made in inference mode must still be cloned before autograd can use them.
    """
    with torch.inference_mode(False), torch.enable_grad():
        yield


def _tensors(block: Block) -> Block:
    """Of its own: a task may have been bound for the CPU backend, in NumPy."""
    return replace(block, values=as_tensor(block.values).clone())


def _known(block: Block) -> dict[sp.Basic, Tensor]:
    values = (*block.columns, *block.values[: block.code.constants])
    return {ir.value(index): tensor for index, tensor in enumerate(values)}


def jets(program: ir.Program, block: Block, network: Network) -> Tensor:
    """The network's channels [F, C, N] on the block's points."""
    block = _tensors(block)
    jet, known = block.code.jet, _known(block)
    coordinates = _scaled_coordinates(program, block).requires_grad_()
    outputs = []
    for values in network(coordinates).unbind(-1):
        derivatives = {jet.plain[0]: values}
        gradients: dict[ir.MultiIndex, Tensor] = {}
        for index in jet.derivatives[1:]:
            axis = max(axis for axis, order in enumerate(index) if order)
            lower = tuple(order - (a == axis) for a, order in enumerate(index))
            if lower not in gradients:
                gradients[lower] = summed_gradient(derivatives[lower], coordinates)
            derivatives[index] = gradients[lower][:, axis]
        channels = [derivatives[index] for index in jet.plain]
        channels += [torch.zeros_like(values)] * len(jet.sums)
        for mix, (channel, index) in zip(block.code.mixes, jet.mixed, strict=True):
            channels[channel] = channels[channel] + known[ir.value(mix)] * derivatives[index]
        outputs.append(torch.stack(channels))
    return torch.stack(outputs)


def residuals(program: ir.Program, block: Block, network: Network) -> Tensor:
    """The weighted residuals [R, N]."""
    block = _tensors(block)
    outputs = jets(program, block, network)
    known = _known(block) | {ir.output(k): row for k, row in enumerate(outputs.flatten(0, 1))}
    rows = [evaluate(residual, known, outputs) for residual in block.code.residuals]
    return torch.stack([row.expand(block.count) for row in rows])


def _scaled_coordinates(program: ir.Program, block: Block) -> Tensor:
    features = iter(block.columns[1:])
    columns = [
        torch.atan2(next(features), next(features)) / math.pi if periodic else next(features)
        for periodic in program.periodic
    ]
    return torch.stack(columns, -1)


def summed_gradient(values: Tensor, of: Tensor, create_graph: bool = True) -> Tensor:
    if not values.requires_grad:
        return torch.zeros_like(of)
    return torch.autograd.grad(
        values.sum(), of, retain_graph=True, create_graph=create_graph, materialize_grads=True
    )[0]


def _network(call: Call, weights: Tensor, hidden: bool = False) -> Network:
    layers = call.shape.split(weights)
    forward = layers.hidden if hidden else layers
    return lambda scaled: forward(input_features(scaled, call.program.periodic))


class TorchBackend:
    name = "torch"

    def __init__(self, device: str) -> None:
        self.device = device

    def array(self, values: Buffer, dtype: np.dtype) -> Tensor:
        return as_tensor(values, self.device, dtype)

    @differentiating()
    def evaluate(self, call: Call, output: Output) -> Tensor:
        compute = residuals if output == "residuals" else jets
        all_weights = as_tensor(call.weights)
        results = all_weights.new_empty(len(call.blocks), call.rows(output))
        for result, weights, blocks in zip(results, all_weights, call.blocks, strict=True):
            network = _network(call, weights.clone(), output == "hidden")
            parts = [compute(call.program, block, network).detach().flatten() for block in blocks]
            torch.cat(parts, out=result)
        return results

    @differentiating()
    def gradient(self, call: Call, groups: Groups) -> tuple[Tensor, Tensor]:
        losses, gradients = [], []
        for row, blocks in zip(as_tensor(call.weights), call.blocks, strict=True):
            weights = row.clone().requires_grad_()
            network = _network(call, weights)
            terms = torch.stack(
                [residuals(call.program, b, network).square().sum() for b in blocks]
            )
            losses.append(terms.detach())
            gradients.append(summed_gradient(terms, weights, create_graph=False))
        trained = as_tensor(call.shape.spread(groups), self.device)
        return torch.stack(losses), torch.stack(gradients).where(trained, 0)

    @differentiating()
    def jacobian(self, call: Call, groups: Groups) -> tuple[Tensor, Tensor]:
        jacobians = []
        for row, blocks in zip(as_tensor(call.weights), call.blocks, strict=True):
            parts = []
            for block in blocks:
                # With a copy of the weights for each point, one gradient holds a row a point.
                copies = row.expand(block.count, -1).clone().requires_grad_()
                rows = residuals(call.program, block, _network(call, copies))
                parts += [
                    summed_gradient(residual, copies, create_graph=False) for residual in rows
                ]
            jacobians.append(torch.cat(parts).T[call.shape.columns(groups)])
        return self.evaluate(call, "residuals"), torch.stack(jacobians)

    def adam(self, call: Call, plan: AdamPlan, state: AdamState) -> Tensor:
        shape, weights = call.shape, as_tensor(call.weights)
        groups = tuple(rate != 0 for rate in plan.rates)
        rates = self.array(shape.spread(plan.rates), call.precision)
        moments, history = as_tensor(state.moments), []
        for step, factor in enumerate(plan.schedule, state.steps):
            losses, gradient = self.gradient(call, groups)
            if plan.tied:
                gradient = gradient.sum(0).repeat(len(gradient), 1)
            # torch's Adam has one rate for a tensor, so it gives the move at a rate of 1.
            move, updated = torch.zeros_like(weights), moments.clone()
            own = Moments(updated[0], updated[1], weights.new_tensor(step, dtype=torch.float32))
            adam_step([move], [gradient], [own], 1.0, plan.betas)
            moments.copy_(updated.where(rates != 0, moments))
            weights += factor * rates * move
            if groups[-1]:
                weights[:, shape.routing].clamp_(0, 1)
            history.append(losses)
        return torch.stack(history, 1)

    def gram(self, rows: Buffer) -> Buffer:
        return rows @ rows.mT
