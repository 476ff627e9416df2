"""What a reduced basis is made of: a task's solution over a given pool, and its slopes."""

from typing import NamedTuple

import numpy as np

from lampinn.problem.design import tasks_at, unit_coordinates
from lampinn.problem.terms import Array
from lampinn.solvers.budget import Budget
from lampinn.solvers.collocation import Collocation
from lampinn.solvers.composition import DAMPING, collocation_for, fitted
from lampinn.solvers.marquardt import NormalEquations, squared
from lampinn.solvers.modules import guide_of
from lampinn.solvers.spaces import Space, features, residual_rows, window_rows, with_heads
from lampinn.solvers.subproblem import Subproblem
from lampinn.solvers.windows import Pool

_DENSITY = 2
_STEP = 1e-5  # of a range
_INERT = 1e-3  # the rate of the residuals in a parameter that only sets a scale
_MODES = 8
_MODE_DAMPING = 1e-12


class Snapshot(NamedTuple):
    sub: Subproblem
    heads: Array  # its own, then their slopes in the parameters
    loss: float  # on fresh points
    points: Array  # those of the interior, scaled
    volumes: Array


def snapshot(
    sub: Subproblem, pool: Pool, start: Array, budget: Budget, enough: float, most: float
) -> Snapshot | None:
    """From these heads. None if its loss is above the `most`."""
    collocation, space = _tabulated(sub, pool)
    heads, loss = fitted(sub.family, space, collocation.bound, start, budget, enough)
    if not loss < most:
        return None
    fresh = collocation_for(sub, pool, [guide_of(pool)]).bound
    loss = squared(window_rows(sub, sub.window(with_heads(pool, heads)), fresh))
    if not loss < most:
        return None
    heads = np.vstack([heads, _slopes(sub, pool, collocation, space, heads)])
    interior = fresh.points[sub.family.terms[0]]
    return Snapshot(sub, heads, loss, sub.scales.scaled(interior.coordinates), interior.weights)


def soft_modes(about: Snapshot, pool: Pool) -> Array:
    """The heads in which a small residual does most harm.

    A fit that includes them leaves no error there but chance, which its estimate can measure.
    """
    (collocation, space), heads = _tabulated(about.sub, pool), about.heads[0]
    bound = collocation.bound
    equations = NormalEquations(space.jacobian(bound, space.jets(heads)), equalise=1)
    equations.damp(_MODE_DAMPING)
    volumes = bound.points[about.sub.family.terms[0]].weights
    values = space.values(np.eye(len(heads))) * np.sqrt(volumes)
    return equations.softest(values.reshape(len(heads), -1), _MODES)


def _tabulated(sub: Subproblem, pool: Pool) -> tuple[Collocation, Space]:
    collocation = collocation_for(sub, pool, [guide_of(pool)], _DENSITY)
    return collocation, features(sub, pool, collocation.bound)


def _slopes(
    sub: Subproblem, pool: Pool, collocation: Collocation, space: Space, heads: Array
) -> Array:
    """One factorisation gives them all, and each is worth a further solution."""
    family, jets, window = sub.family, space.jets(heads), sub.window(with_heads(pool, heads))
    place = unit_coordinates(family, [sub.task])[0]
    tasks, rows = tasks_at(family, place + np.diag(np.copysign(_STEP, 0.5 - place))), []
    for task, parameter in zip(tasks, family.parameters, strict=True):
        near, moves = collocation.stretched(task), parameter in family.moving_parameters
        rows.append(window_rows(sub, window, near) if moves else residual_rows(near, jets))
    rates = (np.array(rows) - residual_rows(collocation.bound, jets)) / _STEP
    equations = NormalEquations(space.jacobian(collocation.bound, jets), equalise=1)
    equations.damp(DAMPING)
    return equations.step(rates[np.linalg.norm(rates, axis=1) > _INERT])
