"""Fields that are fixed only up to a constant, as a pressure in a closed flow is."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lampinn.problem.sampling import quadrature_points
from lampinn.problem.structure import floating_fields
from lampinn.solvers.subproblem import Problem
from lampinn.solvers.windows import Window, values_of


def floating(problem: Problem) -> np.ndarray:
    """[F]: which they are."""
    return floating_fields(problem.family, (*problem.family.terms, *problem.data))


def centred(problem: Problem, windows: Sequence[Window]) -> tuple[Window, ...]:
    """With a mean of zero for each such field."""
    family, task, free = problem.family, problem.task, floating(problem)
    if not free.any():
        return tuple(windows)
    points = quadrature_points(family.domain, None, task)
    values = values_of(family.fields, family, task, windows, points, problem.backend)
    means = np.where(free, np.average(values, axis=1, weights=points.weights), 0)
    return tuple(
        replace(w, scales=replace(w.scales, offset=w.scales.offset - means)) for w in windows
    )
