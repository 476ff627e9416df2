"""Hyper-LR-PINN (Cho et al., arXiv 2310.09528): hidden matrices U·diag(s)·V with s by task."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

import lampinn as lp
from lampinn_plugins.methods.computed import Computed, Conditioned, Encoder, trainable


class LowRank(nn.Module):
    """The bases start orthogonal, as the singular vectors of a plain network's hidden layers."""

    def __init__(self, context: lp.Context, weights: Tensor) -> None:
        super().__init__()
        (first, *hidden, head), width = context.shape.layers, context.shape.width
        layers = weights[first.span.stop : head.start].view(len(hidden), width + 1, width)
        left, values, right = torch.linalg.svd(layers[:, :width])
        self.first, self.head = trainable(weights[first.span]), trainable(weights[head.span])
        self.bases, self.values = trainable(torch.stack([left, right])), trainable(values)
        self.hypernetwork = Encoder(context, values.numel())

    def coefficients(self, places: Tensor) -> Tensor:
        """[T, hidden layers, width]. Their zeros set each task's ranks."""
        changes = self.hypernetwork(places).view(len(places), *self.values.shape)
        return (self.values + changes).relu()

    def forward(self, places: Tensor) -> Tensor:
        first, head = (end.expand(len(places), -1) for end in (self.first, self.head))
        return _weights(self.bases, first, self.coefficients(places), head)

    def penalty(self) -> Tensor:
        """How far the bases are from orthogonal."""
        identity = torch.eye(self.bases.shape[-1]).to(self.bases)
        return (self.bases @ self.bases.mT - identity).square().sum()


def _weights(bases: Tensor, first: Tensor, values: Tensor, head: Tensor) -> Tensor:
    left, right = bases
    without_bias = nn.functional.pad(left * values[..., None, :] @ right, (0, 0, 0, 1))
    return torch.cat([first, without_bias.flatten(-3), head], dim=-1)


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
        (values,) = state.coefficients(context.places([task]))
        compute = partial(_weights, state.bases.detach())
        return Computed(context, compute, state.first, values, state.head)
