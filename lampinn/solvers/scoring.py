"""Errors against a reference solution. Nothing that trains or stops may call these."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lampinn.problem.expressions import jets_of
from lampinn.problem.family import Family
from lampinn.problem.numeric import numeric
from lampinn.problem.terms import Array, Points, Task
from lampinn.solvers.solution import Solution

SCORING_POINTS = 10_000
SCORING_SEED = 7919
CONSTANT = 1e-9  # a field that varies by less than this share of its scale


def relative_l2(
    found: Mapping[str, ArrayLike],
    reference: Mapping[str, ArrayLike],
    scales: Mapping[str, float] | None = None,
) -> float:
    """The worst field's RMS error over its RMS deviation from its mean.

    A constant field is measured against its entry in `scales`, or else its own size.
    """
    errors = []
    for name, values in reference.items():
        exact = np.asarray(values, dtype=float)
        scale = (scales or {}).get(name) or np.abs(exact).max() or 1.0
        spread = exact.std() if exact.std() > CONSTANT * scale else scale
        errors.append(np.sqrt(np.mean((np.asarray(found[name]) - exact) ** 2)) / spread)
    return float(np.max(errors))


def scoring_points(family: Family, task: Task, count: int = SCORING_POINTS) -> dict[str, Array]:
    """Evenly spread, the same at every call, and none of them a collocation point."""
    rng = np.random.default_rng(SCORING_SEED)
    xs = family.domain.interior(count, task, rng).coordinates
    return dict(zip(family.coordinate_names, xs.T, strict=True))


def score(solution: Solution, family: Family) -> tuple[float, float]:
    """The MSE of the metric and the relative L2 error, against the reference of `family`."""
    points = scoring_points(family, solution.parameters)
    return score_against(solution, points, family.reference_values(solution.parameters, points))


def score_against(
    solution: Solution, points: Mapping[str, Array], reference: Mapping[str, Array]
) -> tuple[float, float]:
    """`score`, for reference values that are already at hand."""
    family = solution.family
    if solution.status == "diverged" or any(np.isinf(each).any() for each in reference.values()):
        return np.nan, np.nan
    scored = {name: reference[name] for name in family.field_names if name in reference}
    scored = scored or dict(reference)
    found = solution.evaluate(points, scored)
    amplitudes = np.max([window.scales.amplitude for window in solution.windows], axis=0)
    error = relative_l2(found, scored, dict(zip(family.field_names, amplitudes, strict=True)))
    if family.metric is None:
        return float(np.mean([(found[name] - scored[name]) ** 2 for name in scored])), error
    xs = np.column_stack([np.ravel(points[name]) for name in family.coordinate_names])
    ours = solution.values((family.metric,), Points(xs, np.ones(len(xs))))[0]
    return float(np.mean((ours - _reference_metric(solution, xs, reference)) ** 2)), error


def _reference_metric(solution: Solution, xs: Array, reference: Mapping[str, Array]) -> Array:
    """NaN where the metric needs a field that the reference does not give."""
    family, quantities = solution.family, solution.family.quantities
    known = {quantities[name]: np.ravel(values) for name, values in reference.items()}
    metric: Any = family.metric
    if metric not in known and not set(jets_of([metric])) <= set(known):
        return np.full(len(xs), np.nan)
    function = numeric((metric,), (*known, *family.coordinates, *family.parameters))
    parameters = (solution.parameters[name] for name in family.parameter_names)
    return function(*known.values(), *xs.T, *parameters)[0]
