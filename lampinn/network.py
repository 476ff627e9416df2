"""The routed network u = MN(IN₀(x) + Σ λⱼ INⱼ(x)): as one flat vector, and as torch modules."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from lampinn.errors import InputError
from lampinn.problem.family import Family
from lampinn.problem.scaling import family_scales, reframed
from lampinn.problem.terms import Scales

ACTIVATIONS = {"tanh": torch.tanh, "sin": torch.sin}
LIMITS = {
    "inputs": (1, 8),
    "outputs": (1, 16),
    "width": (1, 1024),
    "input_depth": (1, 16),
    "meta_depth": (0, 16),
    "clusters": (0, 16),
}
NEUTRAL_ROUTING = 0.5

Groups = tuple[bool, ...]  # one a layer, and a last one for the routing weights
Dense = tuple[Tensor, Tensor]  # a weight [fan_out, fan_in] and a bias [fan_out]


class Layers(NamedTuple):
    """A network as tensors. It maps scaled coordinates to scaled fields."""

    inputs: Sequence[Sequence[Dense]]  # the input networks, IN₀ first
    meta: Sequence[Dense]  # the meta network; its last layer is linear
    routing: Tensor | None = None  # one weight for each input network after IN₀
    activation: str = "tanh"

    def tensors(self) -> list[Tensor]:
        """In the order of the flat vector."""
        dense = [layer for network in (*self.inputs, self.meta) for layer in network]
        routing = [self.routing] if self.routing is not None and self.routing.numel() else []
        return [tensor for layer in dense for tensor in layer] + routing

    def hidden(self, features: Tensor) -> Tensor:
        """The last hidden layer, in plain torch."""

        def through(network: Sequence[Dense], values: Tensor) -> Tensor:
            for layer in network:
                values = ACTIVATIONS[self.activation](_dense(layer, values))
            return values

        routed = through(self.inputs[0], features)
        if self.routing is not None:
            for weight, network in zip(self.routing.unbind(-1), self.inputs[1:], strict=True):
                routed = routed + weight[..., None] * through(network, features)
        return through(self.meta[:-1], routed)

    def __call__(self, features: Tensor) -> Tensor:
        return _dense(self.meta[-1], self.hidden(features))


def _dense(layer: Dense, values: Tensor) -> Tensor:
    weight, bias = layer
    if weight.dim() == 2:
        return nn.functional.linear(values, weight, bias)
    return (weight @ values[..., None])[..., 0] + bias  # each point has its own weights


def periodic_axes(family: Family) -> tuple[bool, ...]:
    return tuple(coordinate in family.periodic for coordinate in family.coordinates)


def input_features(scaled: Tensor, periodic: Sequence[bool]) -> Tensor:
    """What the first layer sees: each scaled coordinate or, if periodic, its sine and cosine."""
    if not any(periodic):
        return scaled
    columns: list[Tensor] = []
    for x, wraps in zip(scaled.unbind(-1), periodic, strict=True):
        columns += [torch.sin(math.pi * x), torch.cos(math.pi * x)] if wraps else [x]
    return torch.stack(columns, -1)


class Layer(NamedTuple):
    """Where one dense layer lies in the flat vector."""

    branch: int | None  # its input network; None in the meta network
    start: int
    fan_in: int
    fan_out: int

    @property
    def weight(self) -> slice:
        return slice(self.start, self.start + self.fan_out * self.fan_in)

    @property
    def bias(self) -> slice:
        return slice(self.weight.stop, self.weight.stop + self.fan_out)

    @property
    def span(self) -> slice:
        return slice(self.start, self.bias.stop)


@dataclass(frozen=True)
class Shape:
    """The layout of a flat weight vector: input networks, meta network, head, routing."""

    inputs: int
    outputs: int
    width: int
    input_depth: int
    meta_depth: int
    clusters: int = 0
    activation: str = "tanh"

    def __post_init__(self) -> None:
        for name, (low, high) in LIMITS.items():
            value = getattr(self, name)
            if not hasattr(value, "__index__") or not low <= value <= high:
                raise InputError(
                    f"A network's {name} must be a whole number from {low} to {high}, "
                    f"not {value!r}."
                )
        if self.activation not in tuple(ACTIVATIONS):
            raise InputError(
                f"The activation must be one of {', '.join(ACTIVATIONS)}, not "
                f"{self.activation!r}: an equation needs smooth derivatives of every order it has."
            )

    @classmethod
    def of(
        cls,
        family: Family,
        width: int,
        input_depth: int,
        meta_depth: int,
        clusters: int = 0,
        activation: str = "tanh",
    ) -> Self:
        inputs = len(family.coordinates) + sum(periodic_axes(family))
        return cls(inputs, len(family.fields), width, input_depth, meta_depth, clusters, activation)

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        plan: list[tuple[int | None, int, int]] = [
            (branch, self.width if depth else self.inputs, self.width)
            for branch in range(self.clusters + 1)
            for depth in range(self.input_depth)
        ]
        plan += [(None, self.width, self.width)] * self.meta_depth
        plan += [(None, self.width, self.outputs)]
        layers: list[Layer] = []
        for branch, fan_in, fan_out in plan:
            layers.append(Layer(branch, layers[-1].span.stop if layers else 0, fan_in, fan_out))
        return tuple(layers)

    @cached_property
    def size(self) -> int:
        return self.layers[-1].span.stop + self.clusters

    @property
    def routing(self) -> slice:
        return slice(self.size - self.clusters, self.size)

    @cached_property
    def group_sizes(self) -> tuple[int, ...]:
        return (*(layer.span.stop - layer.start for layer in self.layers), self.clusters)

    def select(
        self, branches: Iterable[int] | None = None, meta: bool = True, routing: bool = True
    ) -> Groups:
        """These input networks (by default all), the meta network and the routing weights."""
        chosen = set(range(self.clusters + 1) if branches is None else branches)
        layers = (meta if layer.branch is None else layer.branch in chosen for layer in self.layers)
        return (*layers, routing)

    def spread(self, per_group: Sequence[float], dtype: torch.dtype) -> Tensor:
        """One value for each weight, from one for each group."""
        values = torch.tensor(per_group, dtype=dtype)
        return values.repeat_interleave(torch.tensor(self.group_sizes))

    def columns(self, groups: Groups) -> Tensor:
        """The indices of these groups' weights."""
        return self.spread(groups, torch.bool).nonzero()[:, 0]

    def split(self, weights: Tensor) -> Layers:
        """Views of `weights` [..., size]."""
        dense = [
            (
                weights[..., layer.weight].unflatten(-1, (layer.fan_out, layer.fan_in)),
                weights[..., layer.bias],
            )
            for layer in self.layers
        ]
        depth, end = self.input_depth, (self.clusters + 1) * self.input_depth
        inputs = [dense[start : start + depth] for start in range(0, end, depth)]
        return Layers(inputs, dense[end:], weights[..., self.routing], self.activation)

    def initial(self, generator: torch.Generator | None = None, frequency: float = 1.0) -> Tensor:
        """Glorot weights in float64. `frequency` multiplies each first layer."""
        weights = torch.zeros(self.size, dtype=torch.float64)
        layers = self.split(weights)
        for network in (*layers.inputs, layers.meta):
            for weight, _ in network:
                nn.init.xavier_normal_(weight, generator=generator)
        for network in layers.inputs:
            # Slopes of order `frequency` at any width, with their fronts spread over the domain.
            weight, bias = network[0]
            weight.normal_(0, frequency / math.sqrt(self.inputs), generator=generator)
            bias.uniform_(-1, 1, generator=generator).mul_(weight.norm(dim=1))
        weights[self.routing] = NEUTRAL_ROUTING
        return weights


def flatten(layers: Layers) -> tuple[Shape, Tensor]:
    """The shape and the flat vector, through which gradients flow."""
    return shape_of(layers), torch.cat([tensor.reshape(-1) for tensor in layers.tensors()])


def shape_of(layers: Layers) -> Shape:
    """The shape that these tensors have, or an error that says how they should be."""
    if not layers.inputs or not layers.inputs[0] or not layers.meta:
        raise InputError("A network needs at least one input layer and a linear output layer.")
    sizes = tuple(tensor.shape for tensor in layers.tensors())
    counts = len(layers.inputs), len(layers.inputs[0]), len(layers.meta), layers.meta[-1][0].size(0)
    return _shape_with(sizes, *counts, layers.activation)


@lru_cache(maxsize=256)
def _shape_with(
    sizes: tuple[torch.Size, ...],
    branches: int,
    input_depth: int,
    meta_layers: int,
    outputs: int,
    activation: str,
) -> Shape:
    width, inputs, clusters = sizes[0][0], sizes[0][-1], branches - 1
    shape = Shape(inputs, outputs, width, input_depth, meta_layers - 1, clusters, activation)
    needed = [
        size for layer in shape.layers for size in ((layer.fan_out, layer.fan_in), (layer.fan_out,))
    ]
    needed += [(clusters,)] if clusters else []
    if (found := [tuple(size) for size in sizes]) != needed:
        raise InputError(
            "A fused network has hidden layers of one width, input networks of one depth and one "
            f"routing weight for each after the first: its tensors are {found}, not {needed}."
        )
    return shape


def widen(shape: Shape, weights: Tensor, clusters: int) -> tuple[Shape, Tensor]:
    """A routed network whose input networks are all copies of this network's first."""
    early = weights[: shape.layers[shape.input_depth].start]
    meta = weights[len(early) * (shape.clusters + 1) : shape.routing.start]
    routing = weights.new_full((clusters,), NEUTRAL_ROUTING)
    return replace(shape, clusters=clusters), torch.cat([early.repeat(clusters + 1), meta, routing])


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
            if task is None:
                raise InputError("This domain depends on the parameters: call network(xs, task).")
            scales = reframed(scales, family, family.task(task))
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
            weights = self.shape.initial().to(torch.get_default_dtype())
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
