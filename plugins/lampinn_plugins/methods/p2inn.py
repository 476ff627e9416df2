"""P²INN (Cho et al., arXiv 2408.09446): parameters and coordinates encoded apart, decoded together.

The decoder takes the family's smooth activation, since autograd ignores a ReLU's kinks. At these
depths it has no room for skip connections.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

import lampinn as lp
from lampinn_plugins.methods.computed import Computed, Conditioned, Encoder, shifted


class Parameterised(nn.Module):
    """The encoded parameters join the decoder's input, which shifts its first layer's bias."""

    def __init__(self, context: lp.Context) -> None:
        super().__init__()
        self.shape, self.weights = context.shape, nn.Parameter(context.initial())
        self.joint = self.shape.layers[self.shape.input_depth]
        self.encoder = Encoder(context, self.joint.fan_out)

    def forward(self, places: Tensor) -> Tensor:
        return shifted(self.weights, self.joint.bias, self.encoder(places))

    @cached_property
    def modulations(self) -> Tensor:
        """The weights' slopes in each of the decoder's singular values and last hidden biases."""
        weights, layers = self.weights.detach(), self.shape.layers
        parts = [(layers[-2].bias, torch.eye(self.shape.width).to(weights))]
        for layer in layers[self.shape.input_depth : -1]:
            left, _, right = torch.linalg.svd(weights[layer.weight].view(layer.fan_out, -1))
            parts.append((layer.weight, torch.einsum("ik,kj->kij", left, right).flatten(1)))
        return torch.cat([shifted(torch.zeros_like(weights), at, rows) for at, rows in parts])

    def modulated(self, start: Tensor, amounts: Tensor) -> Tensor:
        return start + amounts @ self.modulations


@dataclass(frozen=True)
class P2inn(Conditioned):
    """Adapts the decoder's singular values and last hidden bias."""

    name: str = "p2inn"

    def variants(self) -> list[lp.Method]:
        return [self, WholeP2inn()]

    def train(self, context: lp.Context) -> Parameterised:
        model = Parameterised(context)
        self.learn(context, model)
        return model

    def start(self, context: lp.Context, state: Parameterised, task: lp.Task) -> nn.Module:
        (weights,) = state(context.places([task]))
        network = Computed(context, state.modulated, weights, 0 * state.modulations[:, 0])
        network.tensors[0].requires_grad_(False)
        return network


@dataclass(frozen=True)
class WholeP2inn(P2inn):
    """Adapts every weight."""

    variant: str = "all-weights"
    adapt = lp.Method.adapt

    def start(self, context: lp.Context, state: Parameterised, task: lp.Task) -> nn.Module:
        return context.network(state(context.places([task]))[0])
