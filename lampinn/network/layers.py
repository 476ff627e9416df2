"""A network as its layers' weights, and what it computes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from lampinn.arrays import Buffer, library_of
from lampinn.problem.family import Family

ACTIVATIONS = ("tanh", "sin")

Dense = tuple[Buffer, Buffer]  # a weight [fan_out, fan_in] and a bias [fan_out]


class Layers(NamedTuple):
    """A network as tensors. It maps scaled coordinates to scaled fields."""

    inputs: Sequence[Sequence[Dense]]  # the input networks, IN₀ first
    meta: Sequence[Dense]  # the meta network; its last layer is linear
    routing: Buffer | None = None  # one weight for each input network after IN₀
    activation: str = "tanh"

    def tensors(self) -> list[Buffer]:
        """In the order of the flat vector."""
        dense = [layer for network in (*self.inputs, self.meta) for layer in network]
        routing = [self.routing] if self.routing is not None and self.routing.shape[-1] else []
        return [tensor for layer in dense for tensor in layer] + routing

    def hidden(self, features: Buffer) -> Buffer:
        """The last hidden layer, in plain torch."""

        def through(network: Sequence[Dense], values: Buffer) -> Buffer:
            for layer in network:
                values = getattr(_dense(layer, values), self.activation)()
            return values

        routed = through(self.inputs[0], features)
        if self.routing is not None:
            for weight, network in zip(self.routing.unbind(-1), self.inputs[1:], strict=True):
                routed = routed + weight[..., None] * through(network, features)
        return through(self.meta[:-1], routed)

    def __call__(self, features: Buffer) -> Buffer:
        return _dense(self.meta[-1], self.hidden(features))


def _dense(layer: Dense, values: Buffer) -> Buffer:
    weight, bias = layer
    if weight.dim() == 2:
        return library_of(values).nn.functional.linear(values, weight, bias)
    return (weight @ values[..., None])[..., 0] + bias  # each point has its own weights


def periodic_axes(family: Family) -> tuple[bool, ...]:
    return tuple(coordinate in family.periodic for coordinate in family.coordinates)


def input_features(scaled: Buffer, periodic: Sequence[bool]) -> Buffer:
    """What the first layer sees: each scaled coordinate or, if periodic, its sine and cosine."""
    if not any(periodic):
        return scaled
    library, columns = library_of(scaled), []
    for axis, wraps in enumerate(periodic):
        x = scaled[..., axis]
        columns += [library.sin(math.pi * x), library.cos(math.pi * x)] if wraps else [x]
    return library.stack(columns, -1)
