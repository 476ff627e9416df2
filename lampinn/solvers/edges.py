"""Whether a shape has edges at which solutions are singular, in any number of dimensions."""

from functools import lru_cache

import numpy as np

from lampinn.problem.family import Family
from lampinn.problem.geometry import Ball, Box, Part, Sample
from lampinn.problem.geometry.patches import scatter
from lampinn.problem.structure import forms_of

_POINTS = 4096
_NEIGHBOURS = 6
_SHARP = 0.9  # the cosine between two normals


@lru_cache(maxsize=64)
def has_singular_edges(family: Family) -> bool:
    """Re-entrant ones, or one along which a condition of another kind takes over."""
    held = {
        term.where: {f.fields for f in forms_of(family, term.residuals) if f.fixes_value}
        for term in family.terms[1:]
    }
    parts = (place for place in held if isinstance(place, Part))
    if any(held[part] != held.get(part.boundary, held[part]) for part in parts):
        return True
    is_convex = len(family.coordinates) == 1 or isinstance(family.domain, Box | Ball)
    return not is_convex and _is_re_entrant(family)


def _is_re_entrant(family: Family) -> bool:
    """Whether two neighbouring points of the boundary face each other across a joint."""
    from scipy.spatial import KDTree

    region, rng = family.domain.at(family.centre), np.random.default_rng(0)
    patches = [patch for face in region.faces.values() for patch in face]
    count = max(16, _POINTS // len(patches))
    xs, normals, _ = Sample.joined([scatter([patch], count, rng) for patch in patches])
    # Each flat facet is a piece of its own, and each curved patch is one piece.
    _, facets, sizes = np.unique(normals.round(9), axis=0, return_inverse=True, return_counts=True)
    pieces = np.where(sizes[facets] > 1, facets, -1 - np.arange(len(xs)) // count)
    near = KDTree(xs / region.size).query(xs / region.size, _NEIGHBOURS)[1]
    gaps, own, other = xs[near] - xs[:, None], normals[:, None], normals[near]
    facing = ((gaps * own).sum(axis=-1) > 0) & ((gaps * other).sum(axis=-1) < 0)
    sharp = np.abs((own * other).sum(axis=-1)) < _SHARP
    return bool((facing & sharp & (pieces[near] != pieces[:, None])).any())
