"""MAD (Huang et al., arXiv 2111.08823): one decoder, and a free latent code for each task."""

from copy import deepcopy
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

import lampinn as lp
from lampinn_plugins.methods.computed import Computed, Dense, dense_layers, normal, trainable


@dataclass(frozen=True)
class Decoder:
    """A code joins the coordinates at the input, which shifts the first layer's bias."""

    layers: list[Dense]
    code_weight: Tensor  # [width, code size]

    def tensors(self) -> list[Tensor]:
        return [*(tensor for layer in self.layers for tensor in layer), self.code_weight]

    def at(self, code: Tensor) -> list[Dense]:
        (weight, bias), *rest = self.layers
        return [(weight, bias.addmv(self.code_weight, code)), *rest]


class Manifold:
    """A decoder, and a code for each design task."""

    def __init__(self, context: lp.Context, code_size: int, code_penalty: float) -> None:
        self._context, self._penalty = context, code_penalty
        code_weight = normal(context, context.shape.width, code_size, deviation=0.1)
        self.decoder = Decoder(dense_layers(context, context.initial()), code_weight)
        self.codes = [normal(context, code_size, deviation=code_size**-0.5) for _ in context.tasks]
        self.networks = [Computed(context, partial(self.decoder.at, code)) for code in self.codes]
        self.parameters = [*self.decoder.tensors(), *self.codes]

    def losses(self, batch: list[int], interior: list[int] | None = None) -> Tensor:
        """Of the design tasks with these indices."""
        tasks = [self._context.tasks[index] for index in batch]
        networks = [self.networks[index] for index in batch]
        codes = torch.stack([self.codes[index] for index in batch])
        physics = self._context.losses(networks, tasks, interior=interior)
        return physics + self._penalty * codes.square().mean(dim=1)


@dataclass(frozen=True)
class Mad(lp.Method):
    """Adapts the code and the decoder together (MAD-LM), from the nearest task's code."""

    name: str = "mad"
    code_size: int = 16
    code_penalty: float = 1e-4
    batch: int = 3

    def train(self, context: lp.Context) -> Manifold:
        manifold = Manifold(context, self.code_size, self.code_penalty)
        batches = context.batches(self.batch)
        context.minimise(manifold.parameters, lambda k: manifold.losses(batches[k]), len(batches))
        return manifold

    def start(self, context: lp.Context, state: Manifold, task: lp.Task) -> nn.Module:
        decoder, code = deepcopy(state.decoder), trainable(state.codes[context.nearest(task)])
        return Computed(context, partial(decoder.at, code), [*decoder.tensors(), code])
