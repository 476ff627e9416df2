"""The paper's experiments on the reference and the clusters: layers, K and the probe budget."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import torch

from lampinn.lam.affinity import embed
from lampinn.lam.clusters import Clusterer, agreement, choose_clusters
from lampinn.lam.context import Context
from lampinn.lam.engine import schedule
from lampinn.lam.paper import probe
from lampinn.lam.trained import Trained
from lampinn.lam.transfer import adam_solution
from lampinn.registry.catalogue import describe
from lampinn.study.comparison.cases import Row
from lampinn.study.comparison.protocol import HELD_OUT, Protocol

PROBE_FACTORS = (0.2, 0.5, 1, 2, 5)  # on the settings' affinity steps
LAYER_STUDY_MARKS = 12


def layer_study(protocol: Protocol, surveyed: Trained) -> list[Row]:
    """Transfers the plain reference with each layer frozen in turn, and with none.

    Each row has the mean errors so far and, for each layer, its weights' mean magnitude.
    """
    context, shape, cases = _context(protocol), surveyed.shape, protocol.cases
    settings, tasks = protocol.settings, [case.task for case in cases]
    factors, bounds = schedule(settings.transfer_steps).tolist(), context.bounds(tasks)
    marks = np.unique(np.geomspace(1, len(factors) + 1, LAYER_STUDY_MARKS).round().astype(int)) - 1
    rows = []
    for frozen in range(len(shape.layers) + 1):
        rates = [settings.transfer_rate * (k + 1 != frozen) for k in range(len(shape.group_sizes))]
        weights = context.tensor(surveyed.weights).repeat(len(tasks), 1)
        state = None
        for start, stop in zip([0, *marks], marks.tolist(), strict=False):
            _, state = context.kernel.adam(
                shape, weights, bounds, rates, factors[start:stop], state
            )
            errors = [
                case.errors(adam_solution(context, case.task, shape, row, np.empty(0), 0))
                for case, row in zip(cases, weights, strict=True)
            ]
            rows.append(
                {"frozen": f"W{frozen}" if frozen else "none", "steps": stop}
                | {"loss": float(context.values(shape, weights, tasks, HELD_OUT).mean())}
                | {name: float(np.mean([each[name] for each in errors])) for name in errors[0]}
                | {
                    f"W{number}": float(torch.mean(weights[:, layer.weight].abs()))
                    for number, layer in enumerate(shape.layers, start=1)
                }
            )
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
    context, settings, used = _context(protocol), protocol.settings, surveyed.clusters
    reference, rows = context.tensor(surveyed.weights), []
    for steps in sorted({max(1, round(f * settings.affinity_steps)) for f in PROBE_FACTORS}):
        losses = probe(context, surveyed.shape, reference, steps)
        embedding = embed(protocol.family, context.tasks, losses)
        clusters = choose_clusters(embedding, protocol.clusterer, used.count, settings.seed)
        same = {"agreement": agreement(clusters.labels, used.labels)}
        rows += [{"steps": steps} | asdict(score) | same for score in clusters.scores]
    return rows


def _context(protocol: Protocol) -> Context:
    return Context(protocol.family, protocol.settings, protocol.clusterer)
