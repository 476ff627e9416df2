"""The paper's training, by Adam throughout: reference, affinity, clusters and the two phases."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import product

import numpy as np
from torch import Tensor

from lampinn.errors import InputError
from lampinn.lam.affinity import embed, loss_statistics
from lampinn.lam.clusters import Clusterer, choose_clusters
from lampinn.lam.context import Context
from lampinn.lam.settings import Settings
from lampinn.lam.trained import Trained
from lampinn.lam.two_phase import plan_rounds, train_round
from lampinn.lam.work import Work
from lampinn.network import NEUTRAL_ROUTING, Shape, widen
from lampinn.problem.family import Family
from lampinn.problem.terms import Array


def train_paper(
    family: Family, settings: Settings, clusterer: Clusterer, work: Work | None = None
) -> Trained:
    context, work = Context(family, settings, clusterer), work or Work()
    return train_routed(context, settings, survey(context, settings, work), work)


def survey(context: Context, settings: Settings, work: Work) -> Trained:
    """The plain reference network, with the design's affinities and clusters."""
    with work.progress.stage("First layer"):
        context.first_layer = work.once("first layer", lambda: context.first_layer)
    with _stage(context, work, "Reference", settings.reference_steps):
        shape, weights, curve = work.once("reference", train_reference, context, settings)
    with _stage(context, work, "Affinity", settings.affinity_steps * len(context.tasks)):
        losses = work.once("affinity", probe, context, shape, weights, settings.affinity_steps)
    embedding = embed(context.family, context.tasks, losses)
    with work.progress.stage("Clusters"):
        choice = (embedding, context.clusterer, settings.clusters, settings.seed)
        clusters = work.once("clusters", choose_clusters, *choice)
    design = (context.tasks, losses, embedding, clusters)
    return Trained(shape, weights.numpy(force=True), context.scales, *design, {"reference": curve})


def train_reference(context: Context, settings: Settings) -> tuple[Shape, Tensor, Array]:
    shape = replace(context.shape, width=settings.width)
    weights, centre = context.initial(shape)[None], context.family.centre
    curve = context.adam(
        shape, weights, [centre], settings.reference_rate, settings.reference_steps
    )[0]
    if not (np.isfinite(curve).all() and weights.isfinite().all()):
        raise InputError(
            f"The loss of {context.family.name!r} is not finite on its centre task, {centre}. Look "
            "for a logarithm, root or quotient of a field that can reach zero, or lower the rate."
        )
    return shape, weights[0], curve


def probe(context: Context, shape: Shape, reference: Tensor, steps: int) -> Array:
    """The first, last and mean loss [T, 3] of a short transfer to each design task."""
    weights = reference.repeat(len(context.tasks), 1)
    rate = context.settings.reference_rate
    return loss_statistics(context.adam(shape, weights, context.tasks, rate, max(1, steps)))


def train_routed(context: Context, settings: Settings, surveyed: Trained, work: Work) -> Trained:
    """Gives the reference an input network for each cluster, and trains it round by round."""
    count = surveyed.clusters.count
    shape, weights = widen(surveyed.shape, context.tensor(surveyed.weights), count)
    centre = context.nearest(context.family.centre)
    rounds = plan_rounds(surveyed.embedding, surveyed.clusters, centre)
    steps = settings.epochs * len(rounds) * count * (settings.cluster_steps + settings.meta_steps)
    first, second = [], []
    with _stage(context, work, "Training", steps):
        for number, (epoch, members) in enumerate(product(range(settings.epochs), rounds)):
            # Each epoch is slower than the last, so that the final tasks do not undo the others.
            pace = 1 - epoch / settings.epochs
            paced = replace(
                settings, rate=pace * settings.rate, meta_rate=pace * settings.meta_rate
            )
            arguments = (context, paced, shape, weights, [context.tasks[i] for i in members])
            weights, *curves = work.once(f"round {number}", train_round, *arguments)
            first.append(curves[0])
            second.append(curves[1])
    trained = weights.numpy(force=True).copy()
    trained[shape.routing] = NEUTRAL_ROUTING
    phases = {"clusters": np.concatenate(first), "meta network": np.concatenate(second)}
    return replace(surveyed, shape=shape, weights=trained, curves=surveyed.curves | phases)


@contextmanager
def _stage(context: Context, work: Work, name: str, steps: int) -> Iterator[None]:
    outer = context.advance
    with work.progress.stage(name, steps) as context.advance:
        yield
    context.advance = outer
