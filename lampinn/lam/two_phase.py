"""The paper's two phases: each cluster trains its input network, then all the meta network."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from lampinn.lam.clusters import Clusters
from lampinn.lam.context import Context
from lampinn.lam.settings import Settings
from lampinn.network import Shape, cluster_routes
from lampinn.problem.terms import Array, Task


def plan_rounds(embedding: Array, clusters: Clusters, reference: int) -> list[list[int]]:
    """Each round's task for each cluster: nearest to the reference first, small clusters again."""
    order = np.argsort(np.linalg.norm(embedding - embedding[reference], axis=1), kind="stable")
    queues = [order[clusters.labels[order] == label] for label in range(clusters.count)]
    rounds = range(max(map(len, queues)))
    return [[int(queue[turn % len(queue)]) for queue in queues] for turn in rounds]


def train_round(
    context: Context, settings: Settings, shape: Shape, weights: Tensor, tasks: Sequence[Task]
) -> tuple[Tensor, Array, Array]:
    """The weights after one round on a task from each cluster, and each phase's losses.

    A phase that diverges is undone, so that one singular task cannot spoil the family.
    """
    routes = weights.new_tensor(cluster_routes(len(tasks)))

    def phase(members: list[int], rates: dict[int | None, float], steps: int) -> Array:
        """`rates` go by input network, with None for the meta network."""
        nonlocal weights
        rows = weights.repeat(len(members), 1)
        rows[:, shape.routing] = routes[members]
        by_layer = [*(rates.get(layer.branch, 0) for layer in shape.layers), 0]
        history = context.adam(shape, rows, [tasks[j] for j in members], by_layer, steps, tied=True)
        if np.isfinite(history).all() and rows.isfinite().all():
            weights = rows[0]
        return history.sum(axis=0)

    everyone, rate = list(range(len(tasks))), settings.rate
    first = [phase([j], {j + 1: rate, None: rate}, settings.cluster_steps) for j in everyone]
    second = phase(everyone, {None: settings.meta_rate}, settings.meta_steps)
    return weights, np.concatenate(first), second
