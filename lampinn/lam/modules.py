"""The default training: the paper's stages by Levenberg-Marquardt, then a module for each task."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import torch

from lampinn.errors import InputError
from lampinn.lam.affinity import embed, loss_statistics
from lampinn.lam.clusters import Clusterer, choose_clusters
from lampinn.lam.routing import neutral, probe, train_routes
from lampinn.lam.settings import Settings
from lampinn.lam.trained import Trained
from lampinn.lam.work import Arguments, InProcess, Pending, Work
from lampinn.problem.design import design_tasks, unit_coordinates
from lampinn.problem.family import Family
from lampinn.problem.scaling import family_scales, task_scales
from lampinn.problem.terms import Array, Task
from lampinn.solvers import marching, threads
from lampinn.solvers.budget import Budget
from lampinn.solvers.modules import Module, Modules, Recipe, Sizes
from lampinn.solvers.newton import MARGIN, TOLERANCE, nearest_first
from lampinn.solvers.subproblem import Problem
from lampinn.solvers.surgery import rescaled
from lampinn.solvers.windows import Networks, Window

REFERENCE_WORK = 5e12
DESIGN_WORK = 8e12  # for all the design tasks together


def train_modules(
    family: Family, settings: Settings, clusterer: Clusterer, work: Work | None = None
) -> tuple[Trained, Modules]:
    work = work or Work()
    centre = Problem(family, family.centre, _sizes(settings), settings.backend)
    with work.progress.stage("Reference"):
        reference, curve = work.once("reference", _reference, centre)
    tasks = design_tasks(family)
    shared = (family, centre.sizes, settings.backend)
    with threads.pool() as pool:
        if isinstance(work.executor, InProcess):
            work = replace(work, executor=_Threads(pool, torch.get_num_threads()))
        pieces = {str(index): (task,) for index, task in enumerate(tasks)}
        losses = loss_statistics(
            np.array(work.map("Affinity", _probe, pieces, (*shared, reference)))
        )
        embedding = embed(family, tasks, losses)
        with work.progress.stage("Clusters"):
            choice = (embedding, clusterer, settings.clusters, settings.seed)
            clusters = work.once("clusters", choose_clusters, *choice)
        typical = [tasks[index] for index in _medoids(embedding, clusters.labels)]
        with work.progress.stage("Routes"):
            routes = work.once("routes", train_routes, centre, reference, typical)
        members = [routes[0]] if len(tasks) == 1 else _design(work, shared, tasks, routes)

    scales = family_scales(family)
    shape, weights = rescaled(
        family, neutral(routes[0]), task_scales(family, family.centre), scales
    )
    trained = Trained(
        shape, weights[0], scales, tasks, losses, embedding, clusters, {"reference": curve}
    )
    return trained, Modules(centre.sizes, tuple(members))


def routed_modules(family: Family, settings: Settings, trained: Trained) -> Modules:
    """What the solver can use of a model that Adam trained: its routed network."""
    network = Networks(trained.shape, trained.weights.double()[None])
    module = Module.of(family, family.centre, [Window(-np.inf, np.inf, trained.scales, (network,))])
    return Modules(Sizes(seed=settings.seed), (module,))


@dataclass(frozen=True)
class _Threads:
    pool: ThreadPoolExecutor
    capacity: int

    def starter(self, function: Callable[..., Any], shared: Arguments) -> Callable[..., Pending]:
        return lambda *arguments: self.pool.submit(function, *shared, *arguments).result


def _sizes(settings: Settings) -> Sizes:
    given = {size.name: getattr(settings, size.name) for size in fields(Sizes)}
    return Sizes(
        **given | {"condition_weight": settings.condition_weight or Sizes.condition_weight}
    )


def _solved(problem: Problem, starts: list[Module], budget: Budget) -> marching.Outcome:
    """First one network as far as it readily goes, then whatever the tolerance needs."""
    outcome = marching.solve(problem, starts, 2 * TOLERANCE, budget.share(0.5), escalates=False)
    return marching.solve(
        replace(problem, recipe=Recipe()), [outcome.module], MARGIN * TOLERANCE, budget
    )


def _reference(problem: Problem) -> tuple[Module, Array]:
    budget = Budget(work=REFERENCE_WORK)
    outcome = _solved(problem, [], budget)
    if not np.isfinite(budget.losses).any():
        raise InputError(
            f"The loss of {problem.family.name!r} is not finite on its centre task. Look for a "
            "logarithm, root or quotient of a field that can reach zero."
        )
    return outcome.module, np.array(budget.losses)


def _probe(family: Family, sizes: Sizes, backend: str, reference: Module, task: Task) -> Array:
    return threads.on_one_thread(probe, Problem(family, task, sizes, backend), reference)


def _adapt(
    family: Family, sizes: Sizes, backend: str, starts: list[Module], work: float, task: Task
) -> Module | None:
    """None if one of the starts solves the task as it is, as happens when only scales differ."""
    budget, problem = Budget(work=work), Problem(family, task, sizes, backend)
    outcome = threads.on_one_thread(_solved, problem, nearest_first(family, starts, task), budget)
    return (
        outcome.module
        if len(budget.losses) > len(outcome.attempts) and np.isfinite(outcome.error)
        else None
    )


def _design(work: Work, shared: tuple, tasks: list[Task], routes: list[Module]) -> list[Module]:
    """Continuation: each task starts from the routes and from the modules solved before it."""
    family, members = shared[0], routes[:1]
    allowance = DESIGN_WORK / max(4, len(tasks))
    with work.progress.stage("Modules", len(tasks) - 1) as advance:
        for wave in _waves(unit_coordinates(family, [family.centre, *tasks])):
            pieces = [(str(index), (tasks[index - 1],)) for index in wave]
            known = (*shared, [*members, *routes[1:]], allowance)
            for module in work.stream("Modules", _adapt, pieces, known):
                members = [*members, module] if module else members
                advance(1)
    return members


def _waves(places: Array) -> Iterator[list[int]]:
    """Outwards from the first place, the groups that lie nearest to those already reached."""
    gaps = np.linalg.norm(places - places[0], axis=1)
    while gaps.any():
        wave = np.flatnonzero((gaps > 0) & (gaps <= 1.25 * gaps[gaps > 0].min()))
        yield wave.tolist()
        gaps = np.minimum(gaps, np.linalg.norm(places[:, None] - places[wave], axis=2).min(axis=1))


def _medoids(embedding: Array, labels: Sequence[int]) -> list[int]:
    groups = (np.flatnonzero(labels == label) for label in np.unique(labels))
    return [
        int(group[np.linalg.norm(embedding[group] - embedding[group].mean(0), axis=1).argmin()])
        for group in groups
    ]
