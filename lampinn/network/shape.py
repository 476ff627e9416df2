"""A network as one flat vector of weights, in NumPy or torch."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np

from lampinn.arrays import Buffer, library_of
from lampinn.errors import InputError
from lampinn.network.layers import ACTIVATIONS, Layers, periodic_axes
from lampinn.problem.family import Family
from lampinn.problem.terms import Array

LIMITS = {
    "inputs": (1, 8),
    "outputs": (1, 16),
    "width": (1, 1024),
    "input_depth": (1, 16),
    "meta_depth": (0, 16),
    "clusters": (0, 16),
}
NEUTRAL_ROUTING = 0.5
MAIN_ROUTE, SIDE_ROUTE = 1.0, 0.1

Groups = tuple[bool, ...]  # one a layer, and a last one for the routing weights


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
        if self.activation not in ACTIVATIONS:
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

    def spread(self, per_group: Sequence[float]) -> np.ndarray:
        """One value for each weight, from one for each group."""
        return np.repeat(per_group, self.group_sizes)

    def columns(self, groups: Groups) -> np.ndarray:
        """The indices of these groups' weights."""
        return np.flatnonzero(self.spread(groups))

    def split(self, weights: Buffer) -> Layers:
        """Views of `weights` [..., size]."""
        batch = weights.shape[:-1]
        dense = [
            (
                weights[..., layer.weight].reshape(*batch, layer.fan_out, layer.fan_in),
                weights[..., layer.bias],
            )
            for layer in self.layers
        ]
        depth, end = self.input_depth, (self.clusters + 1) * self.input_depth
        inputs = [dense[start : start + depth] for start in range(0, end, depth)]
        return Layers(inputs, dense[end:], weights[..., self.routing], self.activation)

    def initial(self, rng: np.random.Generator, frequency: float = 1.0) -> Array:
        """Glorot weights. `frequency` multiplies each first layer."""
        weights = np.zeros(self.size)
        layers = self.split(weights)
        for network in (*layers.inputs, layers.meta):
            for weight, _ in network:
                weight[:] = rng.normal(0, math.sqrt(2 / sum(weight.shape)), weight.shape)
        for (weight, bias), *_ in layers.inputs:
            # Slopes of order `frequency` at any width, with their fronts spread over the domain.
            weight[:] = rng.normal(0, frequency / math.sqrt(self.inputs), weight.shape)
            bias[:] = rng.uniform(-1, 1, self.width) * np.linalg.norm(weight, axis=1)
        weights[self.routing] = NEUTRAL_ROUTING
        return weights


def flatten(layers: Layers) -> tuple[Shape, Buffer]:
    """The shape and the flat vector, through which gradients flow."""
    shape, parts = shape_of(layers), [tensor.reshape(-1) for tensor in layers.tensors()]
    return shape, library_of(parts[0]).concatenate(parts)


def shape_of(layers: Layers) -> Shape:
    """The shape that these tensors have, or an error that says how they should be."""
    if not layers.inputs or not layers.inputs[0] or not layers.meta:
        raise InputError("A network needs at least one input layer and a linear output layer.")
    sizes = tuple(tensor.shape for tensor in layers.tensors())
    counts = len(layers.inputs), len(layers.inputs[0]), len(layers.meta), len(layers.meta[-1][0])
    return _shape_with(sizes, *counts, layers.activation)


@lru_cache(maxsize=256)
def _shape_with(
    sizes: tuple[tuple[int, ...], ...],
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


def cluster_routes(clusters: int) -> Array:
    """The routing weights [K, K] under which each cluster trains."""
    return np.where(np.eye(clusters, dtype=bool), MAIN_ROUTE, SIDE_ROUTE)


def widen(shape: Shape, weights: Buffer, clusters: int) -> tuple[Shape, Buffer]:
    """A routed network whose input networks are all copies of this network's first."""
    early = weights[: shape.layers[shape.input_depth].start]
    meta = weights[len(early) * (shape.clusters + 1) : shape.routing.start]
    library = library_of(weights)
    routing = library.full((clusters,), NEUTRAL_ROUTING, dtype=weights.dtype, device=weights.device)
    widened = library.concatenate([*[early] * (clusters + 1), meta, routing])
    return replace(shape, clusters=clusters), widened
