"""Tries a family's modules on tasks between them, by the error estimate alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lampinn.errors import InputError
from lampinn.lam.continuation import DESIGN_WORK, TARGET, adapted
from lampinn.lam.work import Work
from lampinn.problem.design import random_tasks
from lampinn.problem.terms import Array, Task
from lampinn.solvers.budget import Budget
from lampinn.solvers.composition import compose, guides_among
from lampinn.solvers.corners import corners_of
from lampinn.solvers.estimate import estimate
from lampinn.solvers.modules import Module, Recipe, nearest_first
from lampinn.solvers.subproblem import Problem, Subproblem
from lampinn.solvers.superposition import Superposition, can_superpose
from lampinn.solvers.threads import on_one_thread

# From the cheapest. Superposition pools every module, so it may need nothing more.
_RECIPES = (Recipe(384, 64), Recipe(64, 448))
_SUPERPOSED_RECIPES = (Recipe(0, 0), Recipe(0, 192), *_RECIPES, Recipe(64, 900))
_TRIALS = 4  # random tasks for each parameter, in a round
_ROUNDS = 2
_SEED = 101


def enriched(work: Work, centre: Problem, members: list[Module]) -> tuple[list[Module], Recipe]:
    """With further modules where random tasks compose worst; and the best way to compose."""
    family, superposes = centre.family, can_superpose(centre, members)
    recipes: Sequence[Recipe] = _SUPERPOSED_RECIPES if superposes else _RECIPES
    if family.has_fixed_domain and corners_of(family, family.centre):
        recipes = [*recipes[:2], *(replace(recipe, corners=True) for recipe in recipes[1:])]
    count = _TRIALS * min(4, max(2, len(family.parameters)))
    with work.progress.stage("Enrichment", _ROUNDS) as advance:
        for round_ in range(_ROUNDS):
            tasks, errors = random_tasks(family, count, _SEED + centre.sizes.seed + round_), {}
            if superposes:  # where a further task costs nothing
                tasks += [module.task for module in members]
            for recipe in recipes:
                groups = [tasks] if superposes else [[task] for task in tasks]
                pieces = [(f"{round_} {recipe} {i}", (group,)) for i, group in enumerate(groups)]
                shared = (_errors, centre, tuple(members), superposes, recipe)
                found = work.stream("Trials", on_one_thread, pieces, shared)
                errors[recipe] = np.concatenate(list(found))
                if errors[recipe].max() <= TARGET:
                    advance(_ROUNDS - round_)
                    return members, recipe
            recipe = min(errors, key=lambda each: np.log(errors[each] + TARGET / 10).mean())
            worst = [i for i in np.argsort(-errors[recipe]) if errors[recipe][i] > TARGET]
            chosen = {f"{round_}.{index}": tasks[index] for index in worst[: count // 3]}
            added = adapted(work, centre, members, chosen, DESIGN_WORK / 4 / count)
            members, recipes = [*members, *filter(None, added)], (recipe,)
            superposes = can_superpose(centre, members)
            advance(1)
    return members, recipe


def _errors(
    centre: Problem,
    modules: Sequence[Module],
    superposes: bool,
    recipe: Recipe,
    tasks: Sequence[Task],
) -> Array:
    if superposes:
        return np.array([error for _, error in Superposition(centre, modules, recipe).solve(tasks)])
    return np.array([_error(replace(centre, task=task), modules, recipe) for task in tasks])


def _error(problem: Problem, modules: Sequence[Module], recipe: Recipe) -> float:
    """The estimate in the first window, after one composition."""
    near = nearest_first(problem.family, modules, problem.task)
    try:
        sub = Subproblem(problem, 0, near[0].ends[0])
        guides = guides_among(sub, sub.starts(near))
        composed, _ = compose(sub, guides, recipe, 1, Budget(), TARGET**2)
        return float(estimate(sub, composed).own.relative)
    except InputError:
        return 0.0  # a task that cannot be posed needs no module
