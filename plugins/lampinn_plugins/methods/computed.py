"""What the conditioned methods share: plain networks whose weights are computed from other tensors.

They compute the flat weights of many tasks at once, since torch would otherwise take longer than
the kernel does.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

import lampinn as lp


class Computed(lp.LayeredNetwork):
    """Its flat weights are `compute(*tensors)`, which also takes them stacked by task."""

    def __init__(
        self, context: lp.Context, compute: Callable[..., Tensor], *tensors: Tensor
    ) -> None:
        super().__init__(context.family, context.scales)
        self.compute, self.shape = compute, context.shape
        self.tensors = nn.ParameterList(map(trainable, tensors))

    def layers(self) -> lp.Layers:
        return self.shape.split(self.compute(*self.tensors))


@dataclass(frozen=True)
class Conditioned(lp.Method):
    """Trains one model on all the tasks, and starts each new one as a `Computed` network."""

    batch: int = 2

    def learn(
        self, context: lp.Context, model: nn.Module, penalty: Callable[[], Tensor | float] = float
    ) -> None:
        """`model` turns the tasks' parameters [T, P] into their weights."""
        places, batches = context.places(context.tasks), context.batches(self.batch)

        def objective(step: int) -> Tensor:
            tasks = [context.tasks[index] for index in batches[step]]
            weights = model(places[batches[step]])
            return context.flat_losses(context.shape, weights, tasks) + penalty()

        context.minimise(model.parameters(), objective, len(batches))

    def adapt(
        self,
        context: lp.Context,
        networks: Sequence[Any],
        tasks: Sequence[lp.Task],
        steps: int,
        rate: float,
    ) -> None:
        """Adam treats each number alone, so the stacked tensors take the steps that each would."""
        by_role = list(zip(*(network.tensors for network in networks), strict=True))
        stacks = [nn.Parameter(torch.stack(own).detach(), own[0].requires_grad) for own in by_role]

        def objective(_: int) -> Tensor:
            return context.flat_losses(context.shape, networks[0].compute(*stacks), tasks)

        context.minimise(stacks, objective, steps, rate)
        for own, stack in zip(by_role, stacks, strict=True):
            for tensor, learned in zip(own, stack.detach(), strict=True):
                tensor.detach().copy_(learned)


def shifted(weights: Tensor, span: slice, shifts: Tensor) -> Tensor:
    """Weights [..., size] with `shifts` added within the span."""
    return weights + nn.functional.pad(shifts, (span.start, weights.shape[-1] - span.stop))


def trainable(tensor: Tensor) -> nn.Parameter:
    return nn.Parameter(tensor.detach().clone())


def normal(context: lp.Context, *size: int, deviation: float) -> nn.Parameter:
    return nn.Parameter(context.tensor(deviation * torch.randn(size, generator=context.generator)))


class Encoder(nn.Module):
    """A tanh network of the task's parameters, with a linear last layer that starts at zero."""

    def __init__(self, context: lp.Context, outputs: int, depth: int = 2) -> None:
        super().__init__()
        sizes = [len(context.family.parameters), *[2 * context.shape.width] * depth]
        weights = [
            normal(context, fan_out, fan_in, deviation=max(1, fan_in) ** -0.5)
            for fan_in, fan_out in pairwise(sizes)
        ] + [normal(context, outputs, sizes[-1], deviation=0)]
        self.layers = [(weight, normal(context, len(weight), deviation=0)) for weight in weights]
        self.tensors = nn.ParameterList(tensor for layer in self.layers for tensor in layer)

    def forward(self, places: Tensor) -> Tensor:
        *hidden, last = self.layers
        for weight, bias in hidden:
            places = nn.functional.linear(places, weight, bias).tanh()
        return nn.functional.linear(places, *last)
