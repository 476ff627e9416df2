"""The default training: the paper's stages by Levenberg-Marquardt, then a module for each task."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from lampinn.errors import InputError
from lampinn.lam.affinity import embed, loss_statistics
from lampinn.lam.clusters import Clusterer, Labels, choose_clusters
from lampinn.lam.enrichment import composed_errors, recipes_for
from lampinn.lam.routing import neutral, probe, train_routes
from lampinn.lam.settings import Settings
from lampinn.lam.trained import Trained
from lampinn.lam.work import Arguments, InProcess, Pending, Work
from lampinn.network import Shape
from lampinn.problem.design import design_tasks, random_tasks, unit_coordinates
from lampinn.problem.family import Family
from lampinn.problem.scaling import family_scales, task_scales
from lampinn.problem.terms import Array, Task
from lampinn.solvers import marching, threads
from lampinn.solvers.budget import Budget
from lampinn.solvers.modules import Module, Modules, Recipe, Sizes, nearest_first
from lampinn.solvers.newton import TOLERANCE
from lampinn.solvers.subproblem import Problem
from lampinn.solvers.surgery import rescaled
from lampinn.solvers.verdict import MARGIN
from lampinn.solvers.window_solver import MOST_WEIGHTS
from lampinn.solvers.windows import Networks, Window

REFERENCE_WORK = 5e12
DESIGN_WORK = 8e12  # for all the design tasks together
_TARGET = MARGIN * TOLERANCE
_MODULE_TARGET = 2 * TOLERANCE  # composing about a module gains the rest
_TRIALS = 4  # random tasks for each parameter, in a round of enrichment
_ROUNDS = 2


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
            work = replace(work, executor=_Threads(pool, 2 * torch.get_num_threads()))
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
        members = [routed]
        if family.parameters:
            adapt = partial(_adapted, work, centre, DESIGN_WORK / max(4, len(tasks)))
            members = _continuation(work, adapt, family, tasks, routed, routes)
            recipe = _enrich(work, adapt, centre, members)

    scales = family_scales(family)
    shape, weights = rescaled(family, neutral(routed), task_scales(family, centre.task), scales)
    design = (tasks, losses, embedding, clusters)
    trained = Trained(shape, weights[0], scales, *design, {"reference": curve})
    return trained, Modules(centre.sizes, tuple(members), recipe)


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


def _sizes(family: Family, settings: Settings) -> Sizes:
    """A setting of zero leaves the choice to the solver."""
    given = {size.name: getattr(settings, size.name) for size in fields(Sizes)}
    sizes = Sizes(
        **given | {"condition_weight": settings.condition_weight or Sizes.condition_weight}
    )
    weights = Shape.of(family, sizes.width, sizes.input_depth, sizes.meta_depth).size
    if weights > MOST_WEIGHTS:
        raise InputError(
            f"This width and depth give {weights:,} weights, and the default preset takes at most "
            f"{MOST_WEIGHTS:,}. It adds capacity by itself; the paper preset takes large networks."
        )
    return sizes


def _solved(problem: Problem, starts: Sequence[Module], budget: Budget) -> marching.Outcome:
    """First one network as far as it readily goes, then whatever the tolerance needs."""
    outcome = marching.solve(problem, starts, _MODULE_TARGET, budget.share(0.5), escalates=False)
    if outcome.error <= _MODULE_TARGET:
        return outcome
    return marching.solve(replace(problem, recipe=Recipe()), [outcome.module], _TARGET, budget)


def _reference(problem: Problem) -> tuple[Module, Array]:
    budget = Budget(work=REFERENCE_WORK)
    outcome = _solved(problem, [], budget)
    if not np.isfinite(budget.losses).any():
        raise InputError(
            f"The loss of {problem.family.name!r} is not finite on its centre task. Look for a "
            "logarithm, root or quotient of a field that can reach zero."
        )
    return outcome.module, np.array(budget.losses)


def _module(centre: Problem, starts: Sequence[Module], work: float, task: Task) -> Module | None:
    """None if a start solves the task as it is, as where only the scales differ, or if none can."""
    budget, starts = Budget(work=work), nearest_first(centre.family, starts, task)
    outcome = _solved(replace(centre, task=task), starts, budget)
    return outcome.module if budget.losses and np.isfinite(outcome.error) else None


def _adapted(
    work: Work,
    centre: Problem,
    allowance: float,
    starts: Sequence[Module],
    tasks: dict[str, Task],
) -> Iterator[Module | None]:
    pieces = [(name, (task,)) for name, task in tasks.items()]
    shared = (_module, centre, tuple(starts), allowance)
    return work.stream("Modules", threads.on_one_thread, pieces, shared)


Adapt = Callable[[Sequence[Module], dict[str, Task]], Iterator[Module | None]]


def _continuation(
    work: Work,
    adapt: Adapt,
    family: Family,
    tasks: list[Task],
    routed: Module,
    routes: list[Module],
) -> list[Module]:
    """Outwards from the centre: each task starts from the routes and the modules before it."""
    members = [routed]
    waves = list(_waves(unit_coordinates(family, [family.centre, *tasks])))
    with work.progress.stage("Modules", sum(map(len, waves))) as advance:
        for wave in waves:
            for module in adapt([*members, *routes], {str(i): tasks[i - 1] for i in wave}):
                members += [module] if module else []
                advance(1)
    return members


def _enrich(work: Work, adapt: Adapt, centre: Problem, members: list[Module]) -> Recipe:
    """Chooses how to compose, and adds to `members` where random tasks still compose worst."""
    family, recipes = centre.family, recipes_for(centre, members)
    count = _TRIALS * min(4, max(2, len(family.parameters)))

    def errors_of(name: str, recipe: Recipe, tasks: list[Task]) -> Array:
        halves = [(f"{name} {recipe} {half}", (recipe, tasks[half::2])) for half in (0, 1)]
        shared = (composed_errors, centre, tuple(members), _TARGET)
        found = work.stream("Trials", threads.on_one_thread, halves, shared)
        return np.column_stack(list(found)).ravel()

    with work.progress.stage("Enrichment", _ROUNDS) as advance:
        for round_ in range(_ROUNDS):
            tasks, errors = random_tasks(family, count, seed=centre.sizes.seed + 101 + round_), {}
            for recipe in recipes:
                errors[recipe] = errors_of(str(round_), recipe, tasks)
                if errors[recipe].max() <= _TARGET / 2:
                    advance(_ROUNDS - round_)
                    return recipe
            recipe = min(errors, key=lambda each: np.log(errors[each] + _TARGET / 10).mean())
            recipes = (recipe,)
            worst = [i for i in np.argsort(-errors[recipe]) if errors[recipe][i] > _TARGET]
            chosen = {f"{round_}.{index}": tasks[index] for index in worst[: count // 3]}
            members += filter(None, list(adapt(members, chosen)))
            advance(1)
    return recipe


def _waves(places: Array) -> Iterator[list[int]]:
    """Outwards from the first place, the groups that lie nearest to those already reached."""
    gaps = np.linalg.norm(places - places[0], axis=1)
    while gaps.any():
        wave = np.flatnonzero((gaps > 0) & (gaps <= 1.25 * gaps[gaps > 0].min()))
        yield wave.tolist()
        gaps = np.minimum(gaps, np.linalg.norm(places[:, None] - places[wave], axis=2).min(axis=1))


def _medoids(embedding: Array, labels: Labels) -> list[int]:
    groups = (np.flatnonzero(labels == label) for label in np.unique(labels))
    return [
        int(group[np.linalg.norm(embedding[group] - embedding[group].mean(0), axis=1).argmin()])
        for group in groups
    ]
