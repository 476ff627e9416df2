"""P²INN (Cho et al., arXiv 2408.09446): parameters and coordinates encoded apart, decoded together.

The decoder takes the family's smooth activation, since autograd ignores a ReLU's kinks. At these
depths it has no room for skip connections.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

import lampinn as lp
from lampinn_plugins.methods.computed import (
    Computed,
    Conditioned,
    Dense,
    Encoder,
    dense_layers,
    trainable,
)


class Parameterised(nn.Module):
    """The encoded parameters join the decoder's input, which shifts its first layer's bias."""

    def __init__(self, context: lp.Context, weights: Tensor) -> None:
        super().__init__()
        self.layers, self.joint = dense_layers(context, weights), context.shape.input_depth
        self.tensors = nn.ParameterList(tensor for layer in self.layers for tensor in layer)
        self.encoder = Encoder(context, len(self.layers[self.joint][1]))

    def forward(self, places: Tensor) -> list[list[Dense]]:
        before, (weight, bias) = self.layers[: self.joint], self.layers[self.joint]
        after = self.layers[self.joint + 1 :]
        return [[*before, (weight, own), *after] for own in bias + self.encoder(places)]


@dataclass(frozen=True)
class P2inn(Conditioned):
    """Adapts the decoder's singular values and last hidden bias or, as a variant, every weight."""

    name: str = "p2inn"
    variant: str = "published"

    def variants(self) -> list[lp.Method]:
        return [self, replace(self, variant="all-weights")]

    def train(self, context: lp.Context) -> Parameterised:
        model = Parameterised(context, context.initial())
        self.learn(context, model)
        return model

    @torch.no_grad()
    def start(self, context: lp.Context, state: Parameterised, task: lp.Task) -> nn.Module:
        layers = [(w.detach(), b.detach()) for w, b in state(context.places([task]))[0]]
        if self.variant == "all-weights":
            return context.network(torch.cat([t.flatten() for layer in layers for t in layer]))

        last_bias = trainable(layers[-2][1])
        layers[-2] = (layers[-2][0], last_bias)
        decoder = range(state.joint, len(layers) - 1)
        factors = {index: torch.linalg.svd(layers[index][0]) for index in decoder}
        values = {index: trainable(factor.S) for index, factor in factors.items()}

        def modulated() -> list[Dense]:
            return [
                (factors[i].U * values[i] @ factors[i].Vh if i in decoder else weight, bias)
                for i, (weight, bias) in enumerate(layers)
            ]

        return Computed(context, modulated, [*values.values(), last_bias])
