"""What the conditioned methods share: networks whose layers are computed from other tensors."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

import lampinn as lp

Dense = tuple[Tensor, Tensor]


class Computed(lp.LayeredNetwork):
    """A plain network whose dense layers, first to last, come from `compute`."""

    def __init__(
        self,
        context: lp.Context,
        compute: Callable[[], Sequence[Dense]],
        trained: Iterable[Tensor] = (),
    ) -> None:
        super().__init__(context.family, context.scales)
        self.compute, self.activation = compute, context.shape.activation
        self.trained = nn.ParameterList(trained)

    def layers(self) -> lp.Layers:
        first, *rest = self.compute()
        return lp.Layers([[first]], rest, activation=self.activation)


def dense_layers(context: lp.Context, weights: Tensor) -> list[Dense]:
    """A plain network's flat weights as new parameters, layer by layer."""
    layers = context.shape.split(weights)
    return [
        (trainable(weight), trainable(bias)) for weight, bias in (*layers.inputs[0], *layers.meta)
    ]


def trainable(tensor: Tensor) -> nn.Parameter:
    return nn.Parameter(tensor.detach().clone())


def normal(context: lp.Context, *size: int, deviation: float) -> nn.Parameter:
    values = deviation * torch.randn(size, generator=context.generator)
    return nn.Parameter(values.to(context.kernel.device, context.dtype))


class Encoder(nn.Module):
    """A tanh network of the task's parameters, with a linear last layer that starts at zero."""

    def __init__(self, context: lp.Context, outputs: int, depth: int = 2) -> None:
        super().__init__()
        sizes = [len(context.family.parameters), *[2 * context.shape.width] * depth]
        self.weights = nn.ParameterList(
            normal(context, fan_out, fan_in, deviation=max(1, fan_in) ** -0.5)
            for fan_in, fan_out in pairwise(sizes)
        ).append(normal(context, outputs, sizes[-1], deviation=0))
        self.biases = nn.ParameterList(normal(context, len(w), deviation=0) for w in self.weights)

    def forward(self, places: Tensor) -> Tensor:
        *hidden, last = zip(self.weights, self.biases, strict=True)
        for weight, bias in hidden:
            places = nn.functional.linear(places, weight, bias).tanh()
        return nn.functional.linear(places, *last)


@dataclass(frozen=True)
class Conditioned(lp.Method):
    """Trains one model on all the tasks. It turns their parameters [T, P] into their layers."""

    batch: int = 3

    def learn(
        self, context: lp.Context, model: nn.Module, penalty: Callable[[], Tensor | float] = float
    ) -> None:
        places, batches = context.places(context.tasks), context.batches(self.batch)
        current: list[list[Dense]] = []
        networks = [Computed(context, partial(current.__getitem__, k)) for k in range(self.batch)]

        def objective(step: int) -> Tensor:
            current[:] = model(places[batches[step]])
            tasks = [context.tasks[index] for index in batches[step]]
            return context.losses(networks[: len(tasks)], tasks) + penalty()

        context.minimise(model.parameters(), objective, len(batches))
