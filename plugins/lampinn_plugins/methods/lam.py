"""LAM-PINN as published, and two variants that go beyond the paper within the same budget."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

import lampinn as lp
from lampinn_plugins.methods.curvature import Preconditioned, basis_costs, principal_basis


class Lam(lp.LamPinn):
    def variants(self) -> list[lp.Method]:
        return [self, Modular(), Modular(variant="preconditioned", preconditioned=True)]


class State(NamedTuple):
    shape: lp.Shape
    modules: Tensor  # [design tasks, size]
    basis: Tensor | None


@dataclass(frozen=True)
class Modular(lp.Method):
    """Also adapts the routed network to each design task, and starts from the best of these.

    The two phases leave each input network at its cluster's last task, and forget the others.
    """

    name: str = "lam"
    variant: str = "modules"
    preconditioned: bool = False
    reserve: float = 0.4  # of the budget, for what follows the paper's training

    def train(self, context: lp.Context) -> State:
        published = lp.LamPinn()
        surveyed, tasks = published.survey(context), context.tasks
        shape = replace(surveyed.shape, clusters=surveyed.clusters.count)
        once, each = basis_costs(context, shape) if self.preconditioned else (0, 0)
        reserve = max(self.reserve * context.budget, math.ceil(once + each))
        modules = context.tensor(published.finish(context, surveyed, reserve).weights).repeat(
            len(tasks), 1
        )

        # The basis takes a third of what is left, and rests on one task at least.
        sampled = min(len(tasks), max(1, int((context.remaining / 3 - once) / (each or 1))))
        held_back = once + sampled * each
        steps = max(0, int((context.remaining - held_back) / len(tasks)))
        rates = [context.rate] * len(shape.layers) + [context.settings.routing_rate]
        context.adam(shape, modules, tasks, rates, steps)
        if not self.preconditioned:
            return State(shape, modules, None)
        chosen = torch.randperm(len(tasks), generator=context.generator)[:sampled].tolist()
        basis = principal_basis(context, shape, modules[chosen], [tasks[i] for i in chosen])
        return State(shape, modules, basis)

    def start(self, context: lp.Context, state: State, task: lp.Task) -> nn.Module:
        shape, modules, basis = state
        losses = context.values(shape, modules, [task] * len(modules))
        best = modules[losses.nan_to_num(torch.inf).argmin()]
        if basis is None:
            return context.network(best, shape)
        return Preconditioned(context, shape, best, basis)
