"""The routed network as torch modules."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from lampinn.errors import InputError
from lampinn.network.layers import Dense, Layers, input_features, periodic_axes
from lampinn.network.shape import Shape
from lampinn.problem.family import Family
from lampinn.problem.scaling import family_scales, reframed
from lampinn.problem.terms import Scales

_frame: ContextVar[Scales | None] = ContextVar("frame", default=None)


@contextmanager
def framed(scales: Scales) -> Iterator[None]:
    """Gives a task's bounds to the networks inside a module that passes no task on."""
    token = _frame.set(scales)
    try:
        yield
    finally:
        _frame.reset(token)


def initial_weights(
    shape: Shape, generator: torch.Generator | None = None, frequency: float = 1.0
) -> Tensor:
    """`Shape.initial` as a tensor, seeded by torch's generator."""
    seed = int(torch.randint(2**62, (), generator=generator, device="cpu"))
    return torch.from_numpy(shape.initial(np.random.default_rng(seed), frequency))


class LayeredNetwork(nn.Module):
    """A network for a family that hands over its layers as tensors, and so runs fused."""

    def __init__(self, family: Family, scales: Scales | None = None) -> None:
        super().__init__()
        self.family = family
        self.scales = scales or family_scales(family)

    def layers(self) -> Layers:
        """Parameters, or tensors computed from them."""
        raise NotImplementedError

    def forward(self, coordinates: Tensor, task: Mapping[str, float] | None = None) -> Tensor:
        """Fields [..., F] at coordinates [..., D], both in the user's units.

        `task` is needed only where the domain depends on the parameters.
        """
        family, scales = self.family, self.scales
        if coordinates.shape[-1:] != (len(family.coordinates),):
            raise InputError(
                f"The coordinates need one column for each of {', '.join(family.coordinate_names)}"
                f", but their shape is {tuple(coordinates.shape)}."
            )
        if not family.has_fixed_domain:
            frame = _frame.get() if task is None else reframed(scales, family, family.task(task))
            if frame is None:
                raise InputError("This domain depends on the parameters: call network(xs, task).")
            scales = replace(scales, centre=frame.centre, half_width=frame.half_width)
        layers, like = self.layers(), coordinates.new_tensor
        scaled = (coordinates - like(scales.centre)) / like(scales.half_width)
        features = input_features(scaled.to(layers.meta[-1][0].dtype), periodic_axes(family))
        fields = layers(features)
        return fields.new_tensor(scales.offset) + fields.new_tensor(scales.amplitude) * fields


class RoutedNetwork(LayeredNetwork):
    """`clusters` + 1 input networks routed into one meta network; with none, a plain MLP.

    The depths count hidden layers, and a linear output layer follows.
    """

    def __init__(
        self,
        family: Family,
        clusters: int = 3,
        width: int = 64,
        input_depth: int = 2,
        meta_depth: int = 3,
        activation: str = "tanh",
        *,
        scales: Scales | None = None,
        weights: Tensor | None = None,
    ) -> None:
        """`weights` is a flat vector to copy, with its precision and device."""
        super().__init__(family, scales)
        self.shape = Shape.of(family, width, input_depth, meta_depth, clusters, activation)
        if weights is None:
            weights = initial_weights(self.shape).to(
                torch.get_default_device(), torch.get_default_dtype()
            )
        layers = self.shape.split(weights.detach())
        self.inputs = nn.ModuleList(_linear_layers(network) for network in layers.inputs)
        self.meta = _linear_layers(layers.meta)
        routing = weights.detach()[self.shape.routing].clone()
        self.routing = nn.Parameter(routing) if clusters else None

    def layers(self) -> Layers:
        def dense(network: Iterable[nn.Linear]) -> list[Dense]:
            return [(layer.weight, layer.bias) for layer in network]

        inputs = [dense(network) for network in self.inputs]  # type: ignore[arg-type]
        return Layers(inputs, dense(self.meta), self.routing, self.shape.activation)  # type: ignore[arg-type]


def _linear_layers(network: Sequence[Dense]) -> nn.ModuleList:
    modules = nn.ModuleList()
    for weight, bias in network:
        linear = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
        linear.weight, linear.bias = nn.Parameter(weight.clone()), nn.Parameter(bias.clone())
        modules.append(linear)
    return modules
