"""The paper's experiments on the reference and the clusters: layers, K and the probe budget."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from lampinn.lam.affinity import embed
from lampinn.lam.clusters import Clusterer, agreement, choose_clusters
from lampinn.lam.paper import probe
from lampinn.lam.trained import Trained
from lampinn.lam.transfer import adam_solution
from lampinn.registry.catalogue import describe
from lampinn.study.comparison.cases import Row
from lampinn.study.comparison.learner import held_out_losses
from lampinn.study.comparison.protocol import Protocol

PROBE_FACTORS = (0.2, 0.5, 1, 2, 5)  # on the settings' affinity steps
MARK_SPACING = 1.5  # the least ratio between two step counts that the layer study records


def layer_study(protocol: Protocol, surveyed: Trained) -> list[Row]:
    """Transfers the plain reference with each layer frozen in turn, and with none.

    Each row has the mean errors so far and, for each layer, its weights' mean magnitude.
    """
    layers = range(len(surveyed.shape.layers) + 1)
    return [row for frozen in layers for row in _frozen_transfer(protocol, surveyed, frozen)]


def _frozen_transfer(protocol: Protocol, surveyed: Trained, frozen: int) -> list[Row]:
    """`frozen` counts the layers from 1."""
    context, shape, cases = protocol.context(), surveyed.shape, protocol.cases
    settings, tasks = protocol.settings, [case.task for case in cases]
    weights = context.tensor(surveyed.weights).repeat(len(tasks), 1)
    rows: list[Row] = []

    def record(_: int) -> None:
        steps = context.steps_taken
        if rows and steps < min(MARK_SPACING * rows[-1]["steps"], settings.transfer_steps):
            return
        networks = [context.network(row, shape) for row in weights]
        errors = [
            case.errors(adam_solution(context, case.task, shape, row, np.empty(0), 0))
            for case, row in zip(cases, weights, strict=True)
        ]
        rows.append(
            {"frozen": f"W{frozen}" if frozen else "none", "steps": steps}
            | {"loss": float(np.mean(held_out_losses(context, networks, tasks)))}
            | {name: float(np.mean([each[name] for each in errors])) for name in errors[0]}
            | {
                f"W{number}": float(weights[:, layer.weight].abs().mean())
                for number, layer in enumerate(shape.layers, start=1)
            }
        )

    context.advance = record
    record(0)
    rates = [settings.transfer_rate * (k + 1 != frozen) for k in range(len(shape.group_sizes))]
    context.adam(shape, weights, tasks, rates, settings.transfer_steps)
    return rows


def cluster_counts(surveyed: Trained, clusterers: Sequence[Clusterer], seed: int) -> list[Row]:
    """Each clusterer's separation and stability at each K, and which K it leads to."""
    rows = []
    for clusterer in clusterers:
        name: Row = {"clusterer": clusterer.name}
        try:
            clusters = choose_clusters(surveyed.embedding, clusterer, seed=seed)
        except (Exception, SystemExit) as error:
            rows.append(name | {"message": describe(error)})
            continue
        for score in clusters.scores:
            rows.append(name | asdict(score) | {"chosen": score.k == clusters.count})
    return rows


def probe_budgets(protocol: Protocol, surveyed: Trained) -> list[Row]:
    """How the clusters change with the steps that measure each task's affinity."""
    context, settings, used = protocol.context(), protocol.settings, surveyed.clusters
    reference, rows = context.tensor(surveyed.weights), []
    for steps in sorted({max(1, round(f * settings.affinity_steps)) for f in PROBE_FACTORS}):
        losses = probe(context, surveyed.shape, reference, steps)
        embedding = embed(protocol.family, context.tasks, losses)
        clusters = choose_clusters(embedding, protocol.clusterer, used.count, settings.seed)
        same = {"agreement": agreement(clusters.labels, used.labels)}
        rows += [{"steps": steps} | asdict(score) | same for score in clusters.scores]
    return rows
