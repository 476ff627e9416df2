"""The paper's probe and two phases, by Levenberg-Marquardt, on the first window of time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lampinn.network import NEUTRAL_ROUTING, cluster_routes, widen
from lampinn.problem.terms import Array, Task
from lampinn.solvers.budget import Budget
from lampinn.solvers.collocation import Collocation
from lampinn.solvers.marquardt import Marquardt, squared
from lampinn.solvers.modules import Module
from lampinn.solvers.refinement import descend
from lampinn.solvers.subproblem import Problem, Subproblem
from lampinn.solvers.surgery import rescaled
from lampinn.solvers.windows import Networks

_PROBE_STEPS = 2
_PHASE_STEPS = 6


def probe(centre: Problem, reference: Module, task: Task) -> Array:
    """The task's loss before and after each step of a short transfer from the reference."""
    sub = Subproblem(replace(centre, task=task), 0, reference.ends[0])
    (network,) = sub.starts([reference])
    bound, budget = Collocation(sub, density=0.5).bound, Budget(_PROBE_STEPS)
    descend(sub, network, bound, Marquardt(), budget)
    losses = [squared(sub.residuals(network, bound)), *budget.losses]
    return np.pad(losses, (0, _PROBE_STEPS + 1 - len(losses)), mode="edge")


def train_routes(centre: Problem, reference: Module, typical: Sequence[Task]) -> list[Module]:
    """The reference as a routed network, then one trained route for each cluster's typical task."""
    if len(typical) < 2:
        return [reference]
    routed = replace(
        reference, networks=tuple(_routed(n, len(typical)) for n in reference.networks)
    )
    subs = [Subproblem(replace(centre, task=task), 0, reference.ends[0]) for task in typical]
    ((shape, weights),) = subs[0].starts([routed])
    weights = weights.repeat(len(subs), axis=0)
    weights[:, shape.routing] = cluster_routes(len(subs))
    bounds = [Collocation(sub).bound for sub in subs]

    def phase(members: Sequence[int], branches: Sequence[int]) -> None:
        """The summed loss of these clusters' tasks trains those input networks and the meta one."""
        groups = shape.select(branches, meta=True, routing=False)
        columns, marquardt = shape.columns(groups), Marquardt()

        def residuals_at(values: Array) -> Array:
            weights[:, columns] = values
            rows = (subs[j].residuals(Networks(shape, weights[[j]]), bounds[j]) for j in members)
            return np.concatenate(list(rows))

        for _ in range(_PHASE_STEPS):
            parts = [
                subs[j].kernel.jacobian(shape, weights[[j]], [bounds[j]], groups) for j in members
            ]
            residuals, jacobian = (np.concatenate(part, -1)[0] for part in zip(*parts, strict=True))
            step = marquardt.step(weights[0, columns], residuals, jacobian, residuals_at)
            weights[:, columns] = step[0]

    for cluster in range(len(subs)):
        phase([cluster], [cluster + 1])
    phase(range(len(subs)), [])

    modules = [routed]
    for sub, row in zip(subs, weights, strict=True):
        first = rescaled(centre.family, Networks(shape, row[None]), sub.scales, sub.declared)
        modules.append(Module(sub.task, routed.ends, (first, *routed.networks[1:])))
    return modules


def neutral(routed: Module) -> Networks:
    """The routed reference with the routing weights at which a transfer by Adam begins."""
    network = routed.networks[0]
    return _rerouted(network, NEUTRAL_ROUTING)


def _routed(network: Networks, clusters: int) -> Networks:
    """The same function, whose routing weights add up to those of any one cluster's route."""
    shape, weights = widen(network.shape, network.weights[0], clusters)
    weights[shape.routing] = 0
    share = cluster_routes(clusters).mean()
    return _rerouted(Networks(shape, weights[None]), share)


def _rerouted(network: Networks, routing: float) -> Networks:
    """The same function under equal routing weights, where the input networks are all alike."""
    shape, weights = network.shape, network.weights.copy()
    before = 1 + float(weights[:, shape.routing].sum())
    weights[:, shape.layers[-1 - shape.meta_depth].weight] *= before / (
        1 + routing * shape.clusters
    )
    weights[:, shape.routing] = routing
    return Networks(shape, weights)
