"""Points that crowd towards singular corners, and the weights that such a solution needs.

Within a corner's reach, a residual with n derivatives is weighed by the n-th power of the distance,
and every decade of distance counts alike. Unweighted, its square need not even have an integral.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from lampinn.problem.family import Family
from lampinn.problem.geometry import Sample
from lampinn.problem.geometry.patches import spread
from lampinn.problem.sampling import as_points
from lampinn.problem.structure import order_table
from lampinn.problem.terms import Array, Points, Term
from lampinn.solvers.corners import Corner
from lampinn.solvers.powers import APEX
from lampinn.solvers.subproblem import Subproblem

_DEPTH = 1e-6  # of the reach. Above it, the features could hide a source in the corner.
_JUMP_DEPTH = 1e-4  # Below it, a jump would feel how the apex is rounded.
_ON_A_SIDE, _INSIDE = 3, 5  # points for each factor of e in the distance


def graded(
    sub: Subproblem, corners: Sequence[Corner], points: Mapping[Term, Points], seed: int
) -> Mapping[Term, Points]:
    """These points and further ones. Interior weights are shares of the domain's bounding box."""
    if not corners:
        return points
    family, rng, box = sub.family, np.random.default_rng(seed), 4 * sub.scales.half_width.prod()
    found = {term: _tapered(family, term, corners, at) for term, at in points.items()}
    for corner in corners:
        depth, reach, interior = _depth(corner), corner.reach, family.terms[0]
        for side in corner.sides:
            shares = np.exp(-depth * spread(round(_ON_A_SIDE * depth), rng.random(1))[:, 0])
            weights = reach / _ON_A_SIDE * shares ** (2 * _order(family, side.term))
            sample = Sample(*side.at(reach * shares), weights)
            found[side.term] += as_points(family.domain, sample, side.term.where)
        if interior in found:
            depths, turns = spread(round(_INSIDE * depth), rng.random(2)).T
            shares, area = np.exp(-depth * depths), reach**2 * corner.angle / _INSIDE / box
            xs = corner.apex + reach * shares[:, None] * corner.towards(0.05 + 0.9 * turns)
            found[interior] += Points(xs, area * shares ** (2 * _order(family, interior)))
    return found


def _depth(corner: Corner) -> float:
    """The logarithm of the reach over the least distance."""
    least = _DEPTH ** (1 / max(1, corner.exponent)) if corner.exponent else _JUMP_DEPTH
    return -math.log(max(least, 10 * APEX * corner.clearance / corner.reach))


def _tapered(family: Family, term: Term, corners: Sequence[Corner], points: Points) -> Points:
    power = 2 * _order(family, term) - (2 if term.kind == "equation" else 1)
    if power <= 0 or term.kind == "data":
        return points
    shares = np.min([_distances(points, corner) / corner.reach for corner in corners], axis=0)
    return replace(points, weights=points.weights * np.clip(shares, 1e-4, 1) ** power)


def _distances(points: Points, corner: Corner) -> Array:
    return np.hypot(*(points.coordinates - corner.apex).T)


def _order(family: Family, term: Term) -> int:
    return int(order_table(family, term.residuals).max())
