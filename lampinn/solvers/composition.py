"""Composition: one linear head over the pooled last hidden layers of several modules."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from lampinn.kernels import Bound
from lampinn.problem.family import Family
from lampinn.problem.structure import forms_of
from lampinn.problem.terms import Array
from lampinn.solvers.budget import Budget
from lampinn.solvers.collocation import Collocation
from lampinn.solvers.corners import is_singular
from lampinn.solvers.kinks import has_steps, kinks
from lampinn.solvers.marquardt import Marquardt
from lampinn.solvers.modules import Recipe
from lampinn.solvers.singular import poles, singular
from lampinn.solvers.spaces import Space, features, heads_of, residual_rows, unknowns_of, with_heads
from lampinn.solvers.subproblem import Problem, Subproblem
from lampinn.solvers.surgery import silenced, stacked, variations
from lampinn.solvers.waves import waves
from lampinn.solvers.windows import Networks, Pool, has_corners

DAMPING = 1e-14
_NONLINEAR_DAMPING = 1e-12
_MOST_STEPS = 6
_DENSITY = 1.3
_GUIDES = 2


@lru_cache(maxsize=64)
def is_linear(family: Family) -> bool:
    residuals = tuple(residual for term in family.terms for residual in term.residuals)
    return all(form.is_linear for form in forms_of(family, residuals))


def is_rough(problem: Problem) -> bool:
    """Whether the solution has kinks or singularities, which only features of their own follow."""
    return has_steps(problem.family) or is_singular(problem.family, problem.task)


def guides_among(sub: Subproblem, starts: Sequence[Networks]) -> list[Networks]:
    """The few with most affinity to the task, which is to say the least residual; best first."""
    if len(starts) < 2:
        return list(starts)
    misfits = sub.misfits(starts, Collocation(sub, density=0.3).bound)
    return [starts[index] for index in np.argsort(misfits)[:_GUIDES]]


def collocation_for(
    sub: Subproblem, pool: Pool, guides: Sequence[Networks], density: float = 1
) -> Collocation:
    return Collocation(sub, unknowns_of(pool), guides, _DENSITY * density, crowds=has_corners(pool))


def pooled(sub: Subproblem, guides: Sequence[Networks], recipe: Recipe) -> Pool:
    """Parts that add up to the first guide: itself, then silent ones."""
    guide, *others = guides
    # A wider guide has more ways to vary, and each further field multiplies the unknowns.
    recipe *= sub.richness * max(1, guide.shape.width / 16) / len(sub.family.fields) ** 0.5
    varied = variations([guide, guide, *others], recipe.variations, sub.rng)
    trained = stacked([guide, *map(silenced, others), *varied])
    kinked = kinks(
        sub, (recipe.variations + recipe.waves) / (Recipe.variations + Recipe.waves) / sub.richness
    )
    powers = singular(sub) if recipe.corners or is_singular(sub.family, sub.task) else []
    return [*trained, *kinked, *waves(sub.family, recipe.waves, sub.rng), *poles(sub), *powers]


def compose(
    sub: Subproblem,
    guides: Sequence[Networks],
    recipe: Recipe,
    density: float,
    budget: Budget,
    enough: float,
) -> tuple[Pool, float]:
    """The first guide and its best correction by a pool, and their loss."""
    pool = pooled(sub, guides, recipe)
    bound = collocation_for(sub, pool, guides, density).bound
    space = features(sub, pool, bound)
    heads, loss = fitted(sub.family, space, bound, heads_of(pool), budget, enough)
    return with_heads(pool, heads), loss


def fitted(
    family: Family, space: Space, bound: Bound, heads: Array, budget: Budget, enough: float
) -> tuple[Array, float]:
    """Gauss-Newton from these heads, until the loss is well below `enough` or hardly falls."""

    def residuals_at(heads: Array) -> Array:
        return residual_rows(bound, space.jets(heads))

    linear = is_linear(family)
    marquardt = Marquardt(DAMPING if linear else _NONLINEAR_DAMPING, equalise=1, accelerates=False)
    for _ in range(1 if linear else _MOST_STEPS):
        jets = space.jets(heads)
        residuals = residual_rows(bound, jets)
        heads, loss = marquardt.step(heads, residuals, space.jacobian(bound, jets), residuals_at)
        budget.spend(len(heads), bound.rows, loss)
        if budget.spent or loss < enough / 10 or marquardt.reach > 0.7 * loss:
            break
    return heads, loss
