"""MAD (Huang et al., arXiv 2111.08823): one decoder, and a free latent code for each task."""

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


State = tuple[Decoder, list[Tensor]]  # with each design task's code


@dataclass(frozen=True)
class Mad(lp.Method):
    """Adapts the code and the decoder together (MAD-LM), from the nearest task's code."""

    name: str = "mad"
    code_size: int = 16
    code_penalty: float = 1e-4
    batch: int = 3

    def train(self, context: lp.Context) -> State:
        size = self.code_size
        layers = dense_layers(context, context.initial())
        decoder = Decoder(layers, normal(context, context.shape.width, size, deviation=0.1))
        codes: list[Tensor] = [normal(context, size, deviation=size**-0.5) for _ in context.tasks]
        networks = [Computed(context, partial(decoder.at, code)) for code in codes]
        self.learn(context, [*decoder.tensors(), *codes], networks, codes)
        return decoder, codes

    def learn(
        self,
        context: lp.Context,
        parameters: list[Tensor],
        networks: list[Computed],
        codes: list[Tensor],
    ) -> None:
        batches = context.batches(self.batch)

        def objective(step: int) -> Tensor:
            return self.losses(context, networks, codes, batches[step])

        context.minimise(parameters, objective, len(batches))

    def losses(
        self,
        context: lp.Context,
        networks: list[Computed],
        codes: list[Tensor],
        batch: list[int],
        interior: list[int] | None = None,
    ) -> Tensor:
        tasks = [context.tasks[index] for index in batch]
        physics = context.losses([networks[index] for index in batch], tasks, interior=interior)
        return physics + self.code_penalty * torch.stack([codes[i] for i in batch]).square().mean(1)

    def start(self, context: lp.Context, state: State, task: lp.Task) -> nn.Module:
        shared, codes = state
        layers: list[Dense] = [
            (trainable(weight), trainable(bias)) for weight, bias in shared.layers
        ]
        decoder = Decoder(layers, trainable(shared.code_weight))
        code = trainable(codes[context.nearest(task)])
        return Computed(context, partial(decoder.at, code), [*decoder.tensors(), code])
