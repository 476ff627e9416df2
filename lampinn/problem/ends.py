"""Which boundaries close the domain along a coordinate, as the start and the end of time do."""

from typing import TYPE_CHECKING

import numpy as np
import sympy as sp

from lampinn.problem.geometry import Part

if TYPE_CHECKING:
    from lampinn.problem.family import Family


def ends_along(family: "Family", coordinate: sp.Symbol | None) -> dict[str, set[str]]:
    """The boundaries that lie wholly at the coordinate's extremes, each with "low" or "high"."""
    if coordinate is None:
        return {}
    domain, axis = family.domain, family.coordinates.index(coordinate)
    low, high = (bound[axis] for bound in domain.bounds(family.centre))
    ends = {}
    for name in domain.boundaries:
        found = domain.boundary(name, 16, family.centre, np.random.default_rng(0))
        share = (found.coordinates[:, axis] - low) / (high - low)
        at_end = {"low": share < 1e-6, "high": share > 1 - 1e-6}
        if np.all(at_end["low"] | at_end["high"]):
            ends[name] = {end for end, mask in at_end.items() if mask.any()}
    return ends


def initial_places(family: "Family") -> list[object]:
    """The keys of the conditions that hold at the start of time."""
    starts = [name for name, ends in ends_along(family, family.time).items() if ends == {"low"}]
    return [place for place in family.conditions if boundary_of(place) in starts]


def boundary_of(place: object) -> object:
    return place.boundary if isinstance(place, Part) else place


def unconditioned_boundaries(family: "Family") -> set[str]:
    """The end of time and the periodic sides, which need no entry among the conditions."""
    last = {name for name, ends in ends_along(family, family.time).items() if ends == {"high"}}
    return last.union(*(ends_along(family, x) for x in family.periodic))
