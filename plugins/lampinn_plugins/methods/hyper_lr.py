"""Hyper-LR-PINN (Cho et al., arXiv 2310.09528): hidden matrices U·diag(s)·V with s by task."""

from dataclasses import dataclass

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


class LowRank(nn.Module):
    """The bases start orthogonal, as the singular vectors of a plain network's hidden layers."""

    def __init__(self, context: lp.Context, weights: Tensor) -> None:
        super().__init__()
        first, *hidden, head = dense_layers(context, weights)
        width = context.shape.width
        matrices = [weight.detach() for weight, _ in hidden]
        left, values, right = torch.linalg.svd(
            torch.stack(matrices) if hidden else weights.new_empty(0, width, width)
        )
        self.ends = nn.ParameterList([*first, *head])
        self.left, self.values, self.right = trainable(left), trainable(values), trainable(right)
        self.hypernetwork = Encoder(context, values.numel())

    def coefficients(self, places: Tensor) -> Tensor:
        """[T, hidden layers, width]. Their zeros set each task's ranks."""
        return (
            self.values + self.hypernetwork(places).view(len(places), *self.values.shape)
        ).relu()

    def forward(self, places: Tensor) -> list[list[Dense]]:
        matrices = self.left * self.coefficients(places)[:, :, None] @ self.right
        return [_layers(list(self.ends), own) for own in matrices]

    def penalty(self) -> Tensor:
        """How far the bases are from orthogonal."""
        bases = torch.cat([self.left, self.right])
        identity = torch.eye(bases.shape[-1]).to(bases)
        return (bases @ bases.mT - identity).square().sum()


def _layers(ends: list[Tensor], matrices: Tensor) -> list[Dense]:
    no_bias = torch.zeros_like(ends[1])
    return [(ends[0], ends[1]), *((matrix, no_bias) for matrix in matrices), (ends[2], ends[3])]


@dataclass(frozen=True)
class HyperLowRank(Conditioned):
    """Adapts the coefficients, at full rank, and the first and last layers. The bases stay."""

    name: str = "hyper-lr"
    orthogonality: float = 1.6e-3

    def train(self, context: lp.Context) -> LowRank:
        model = LowRank(context, context.initial())
        self.learn(context, model, lambda: self.orthogonality * model.penalty())
        return model

    def start(self, context: lp.Context, state: LowRank, task: lp.Task) -> nn.Module:
        left, right = state.left.detach(), state.right.detach()
        values = trainable(state.coefficients(context.places([task]))[0])
        ends: list[Tensor] = [trainable(tensor) for tensor in state.ends]
        return Computed(
            context, lambda: _layers(ends, left * values[:, None] @ right), [values, *ends]
        )
