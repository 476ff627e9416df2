"""The default training: the paper's stages by Levenberg-Marquardt, then a module for each task."""

import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from lampinn.errors import InputError
from lampinn.kernels.threads import thread_count
from lampinn.lam.affinity import embed, loss_statistics
from lampinn.lam.bases import reduced_bases
from lampinn.lam.clusters import Clusterer, Labels, choose_clusters
from lampinn.lam.continuation import design_modules, has_other_branches, solved
from lampinn.lam.enrichment import enriched
from lampinn.lam.routing import neutral, probe, train_routes
from lampinn.lam.settings import Settings
from lampinn.lam.trained import Trained
from lampinn.lam.work import Arguments, InProcess, Pending, Work
from lampinn.network import Shape
from lampinn.problem.design import design_tasks
from lampinn.problem.family import Family
from lampinn.problem.scaling import family_scales, task_scales
from lampinn.problem.terms import Array
from lampinn.solvers import threads
from lampinn.solvers.budget import Budget
from lampinn.solvers.modules import MOST_WEIGHTS, Module, Modules, Recipe, Sizes
from lampinn.solvers.subproblem import Problem
from lampinn.solvers.surgery import rescaled
from lampinn.solvers.windows import Networks, Window

REFERENCE_WORK = 5e12


@threads.solving()
def train_modules(
    family: Family, settings: Settings, clusterer: Clusterer, work: Work | None = None
) -> tuple[Trained, Modules]:
    work = work or Work()
    centre = Problem(family, family.centre, _sizes(family, settings), settings.backend)
    with work.progress.stage("Reference"):
        reference, curve = work.once("reference", _reference, centre)
    tasks, recipe = design_tasks(family), Recipe()
    with threads.pool() as pool:
        if isinstance(work.executor, InProcess):
            work = replace(work, executor=_Threads(pool, 2 * thread_count()))
        pieces = {str(index): (task,) for index, task in enumerate(tasks)}
        histories = work.map("Affinity", threads.on_one_thread, pieces, (probe, centre, reference))
        losses = loss_statistics(np.array(histories))
        embedding = embed(family, tasks, losses)
        with work.progress.stage("Clusters"):
            choice = (embedding, clusterer, settings.clusters, settings.seed)
            clusters = work.once("clusters", choose_clusters, *choice)
        typical = [tasks[index] for index in _medoids(embedding, clusters.labels)]
        with work.progress.stage("Routes"):
            routed, *routes = work.once("routes", train_routes, centre, reference, typical)
        members, bases = [routed], []
        if family.parameters:
            members = design_modules(work, centre, tasks, routed, routes)
            if work.once("branches", has_other_branches, centre, members):
                warnings.warn(
                    f"{family.name} has more than one solution within its ranges, as past a "
                    "buckling load. A task converges to that of the nearest module, which may be "
                    "unstable or unphysical: check it, or narrow the ranges",
                    stacklevel=2,
                )
            members, recipe = enriched(work, centre, members)
            bases = reduced_bases(work, centre, members, recipe)

    scales = family_scales(family)
    shape, weights = rescaled(family, neutral(routed), task_scales(family, centre.task), scales)
    design = (tasks, losses, embedding, clusters)
    trained = Trained(shape, weights[0], scales, *design, {"reference": curve})
    return trained, Modules(centre.sizes, tuple(members), recipe, tuple(bases))


def routed_modules(family: Family, settings: Settings, trained: Trained) -> Modules:
    """What the solver can use of a model that Adam trained: its routed network."""
    network = Networks.single(trained.shape, trained.weights)
    module = Module.of(family, family.centre, [Window(-np.inf, np.inf, trained.scales, (network,))])
    return Modules(Sizes(seed=settings.seed), (module,))


@dataclass(frozen=True)
class _Threads:
    pool: ThreadPoolExecutor
    capacity: int

    def starter(self, function: Callable[..., Any], shared: Arguments) -> Callable[..., Pending]:
        return lambda *arguments: self.pool.submit(function, *shared, *arguments).result


def _sizes(family: Family, settings: Settings) -> Sizes:
    """A setting of zero leaves the choice to the solver."""
    given = {size.name: getattr(settings, size.name) for size in fields(Sizes)}
    given["condition_weight"] = settings.condition_weight or Sizes.condition_weight
    sizes = Sizes(**given)
    weights = Shape.of(family, sizes.width, sizes.input_depth, sizes.meta_depth).size
    if weights > MOST_WEIGHTS:
        raise InputError(
            f"This width and depth give {weights:,} weights, and the default preset takes at most "
            f"{MOST_WEIGHTS:,}. It adds capacity by itself; the paper preset takes large networks."
        )
    return sizes


def _reference(problem: Problem) -> tuple[Module, Array]:
    budget = Budget(work=REFERENCE_WORK)
    outcome = solved(problem, [], budget)
    if not np.isfinite(budget.losses).any():
        raise InputError(
            f"The loss of {problem.family.name!r} is not finite on its centre task. Look for a "
            "logarithm, root or quotient of a field that can reach zero."
        )
    return outcome.module, np.array(budget.losses)


def _medoids(embedding: Array, labels: Labels) -> list[int]:
    groups = (np.flatnonzero(labels == label) for label in np.unique(labels))
    return [
        int(group[np.linalg.norm(embedding[group] - embedding[group].mean(0), axis=1).argmin()])
        for group in groups
    ]
