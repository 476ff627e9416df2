"""Tries a family's modules on tasks between them, by the error estimate alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lampinn.errors import InputError
from lampinn.problem.terms import Array, Task
from lampinn.solvers.budget import Budget
from lampinn.solvers.composition import compose, guides_among
from lampinn.solvers.estimate import estimate
from lampinn.solvers.modules import Module, Recipe, nearest_first
from lampinn.solvers.subproblem import Problem, Subproblem
from lampinn.solvers.superposition import Superposition, can_superpose

# From the cheapest. Superposition pools every module, so it may need nothing more.
_RECIPES = (Recipe(384, 64), Recipe(64, 448))
_SUPERPOSED_RECIPES = (Recipe(0, 0), Recipe(0, 192), *_RECIPES, Recipe(64, 900))


def recipes_for(centre: Problem, modules: Sequence[Module]) -> tuple[Recipe, ...]:
    return _SUPERPOSED_RECIPES if can_superpose(centre, modules) else _RECIPES


def composed_errors(
    centre: Problem, modules: Sequence[Module], target: float, recipe: Recipe, tasks: Sequence[Task]
) -> Array:
    """Each task's estimated error in its first window, after one composition."""
    if can_superpose(centre, modules):
        return np.array([error for _, error in Superposition(centre, modules, recipe).solve(tasks)])
    errors = np.zeros(len(tasks))  # a task that cannot be posed needs no module
    for index, task in enumerate(tasks):
        near = nearest_first(centre.family, modules, task)
        try:
            sub = Subproblem(replace(centre, task=task), 0, near[0].ends[0])
            guides = guides_among(sub, sub.starts(near))
            composed, _ = compose(sub, guides, recipe, 1, Budget(), target**2)
            errors[index] = estimate(sub, composed).own.relative
        except InputError:
            continue
    return errors
