"""MAD (Huang et al., arXiv 2111.08823): one decoder, and a free latent code for each task."""

from dataclasses import dataclass

from torch import Tensor, nn

import lampinn as lp
from lampinn_plugins.methods.computed import Computed, Conditioned, normal, shifted


class Manifold(nn.Module):
    """A decoder, and a code for each design task."""

    def __init__(self, context: lp.Context, code_size: int, code_penalty: float) -> None:
        super().__init__()
        self.context, self.penalty = context, code_penalty
        self.code_weight = normal(context, code_size, context.shape.width, deviation=0.1)
        self.decoder = nn.Parameter(context.initial())
        self.codes = normal(context, len(context.tasks), code_size, deviation=code_size**-0.5)

    def decode(self, decoder: Tensor, code_weight: Tensor, codes: Tensor) -> Tensor:
        """A code joins the coordinates at the input, which shifts the first layer's bias."""
        shifts = (codes[..., None] * code_weight).sum(-2)
        return shifted(decoder, self.context.shape.layers[0].bias, shifts)

    def weights(self, codes: Tensor) -> Tensor:
        return self.decode(self.decoder, self.code_weight, codes)

    def losses(self, batch: list[int], interior: list[int] | None = None) -> Tensor:
        """Of the design tasks with these indices."""
        context, codes = self.context, self.codes[batch]
        tasks = [context.tasks[index] for index in batch]
        physics = context.flat_losses(context.shape, self.weights(codes), tasks, interior=interior)
        return physics + self.penalty * codes.square().mean(dim=1)


@dataclass(frozen=True)
class Mad(Conditioned):
    """Adapts the code and the decoder together (MAD-LM), from the nearest task's code."""

    name: str = "mad"
    code_size: int = 16
    code_penalty: float = 1e-4

    def train(self, context: lp.Context) -> Manifold:
        manifold = Manifold(context, self.code_size, self.code_penalty)
        batches = context.batches(self.batch)
        context.minimise(manifold.parameters(), lambda k: manifold.losses(batches[k]), len(batches))
        return manifold

    def start(self, context: lp.Context, state: Manifold, task: lp.Task) -> nn.Module:
        code = state.codes[context.nearest(task)]
        return Computed(context, state.decode, state.decoder, state.code_weight, code)
