"""Baselines without meta-learning: a new network, one solved task, or the nearest of many."""

from torch import Tensor, nn

import lampinn as lp
from lampinn_plugins.methods.curvature import Preconditioned


class Scratch(lp.Method):
    """A conventional PINN."""

    name = "scratch"

    def train(self, context: lp.Context) -> None:
        pass

    def start(self, context: lp.Context, state: None, task: lp.Task) -> nn.Module:
        return context.network()


class Transfer(lp.Method):
    """The whole budget goes to the centre task."""

    name = "transfer"

    def train(self, context: lp.Context) -> Tensor:
        return centre_weights(context, share=1)

    def start(self, context: lp.Context, state: Tensor, task: lp.Task) -> nn.Module:
        return context.network(state)

    def variants(self) -> list[lp.Method]:
        return [self, PreconditionedTransfer()]


class PreconditionedTransfer(Preconditioned, Transfer):
    """The control for LAM-PINN's variant of this name: the same steps, with no routed network."""

    variant = "preconditioned"


class Nearest(lp.Method):
    """A network for each design task, itself started from the centre's to stretch the budget."""

    name = "nearest"

    def train(self, context: lp.Context) -> Tensor:
        weights = centre_weights(context, share=0.25).repeat(len(context.tasks), 1)
        steps = context.remaining // len(context.tasks)
        context.adam(context.shape, weights, context.tasks, context.rate, steps)
        return weights

    def start(self, context: lp.Context, state: Tensor, task: lp.Task) -> nn.Module:
        return context.network(state[context.nearest(task)])


def centre_weights(context: lp.Context, share: float) -> Tensor:
    """A plain network's flat weights, trained on the centre task for this share of the budget."""
    weights, steps = context.initial()[None], int(share * context.budget)
    context.adam(context.shape, weights, [context.family.centre], context.rate, steps)
    return weights[0]
