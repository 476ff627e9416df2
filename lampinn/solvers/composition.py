"""Composition: one linear head over the pooled last hidden layers of several modules."""

from collections.abc import Sequence

import torch

from lampinn.problem.family import Family
from lampinn.problem.structure import forms_of
from lampinn.solvers.budget import Budget
from lampinn.solvers.marquardt import Marquardt, squared
from lampinn.solvers.spaces import Features, residuals_of
from lampinn.solvers.subproblem import Subproblem
from lampinn.solvers.windows import Networks

DAMPING = 1e-14
_MOST_STEPS = 6


def is_linear(family: Family) -> bool:
    residuals = tuple(residual for term in family.terms for residual in term.residuals)
    return all(form.is_linear for form in forms_of(family, residuals))


def pooled(networks: Sequence[Networks], most_unknowns: int) -> list[Networks]:
    """As many of the first networks as fit, stacked by shape. The very first stays first."""
    by_shape: dict = {}
    for shape, weights in networks:
        by_shape.setdefault(shape, []).append(weights)
        most_unknowns -= shape.width * shape.outputs
        if most_unknowns <= 0:
            break
    return [Networks(shape, torch.cat(rows)) for shape, rows in by_shape.items()]


def compose(
    sub: Subproblem, pool: Sequence[Networks], guide: Networks, budget: Budget
) -> tuple[list[Networks], float]:
    """The pool with the heads that fit best, starting from its first network; and their loss."""
    unknowns = sum(shape.width * shape.outputs * len(weights) for shape, weights in pool)
    bound = sub.collocation(unknowns, guide).bound
    features = Features(sub, pool, bound)

    def residuals_at(heads: torch.Tensor) -> torch.Tensor:
        return residuals_of(bound, features.jets(heads))

    heads, linear = features.head_of_first(), is_linear(sub.family)
    marquardt = Marquardt(DAMPING if linear else 1e-10, equalise=1)
    for _ in range(1 if linear else _MOST_STEPS):
        jets = features.jets(heads)
        residuals = residuals_of(bound, jets)
        heads, loss = marquardt.step(heads, residuals, features.jacobian(bound, jets), residuals_at)
        budget.spend(features.size, bound.rows, loss)
        if budget.spent or loss > 0.5 * squared(residuals):
            break
        marquardt.damping = max(DAMPING, marquardt.damping / 100)
    return features.networks(heads), loss
