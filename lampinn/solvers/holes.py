"""Round holes and fillets in a plane, about whose centres a solution is a series of poles."""

from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from lampinn.errors import InputError
from lampinn.problem.family import Family
from lampinn.problem.geometry.domain import probe_tasks
from lampinn.problem.terms import Array, Task
from lampinn.solvers.corners import is_plane

_MOST = 8


class Hole(NamedTuple):
    """In scaled coordinates."""

    centre: Array
    rim: Array  # a point of it


@lru_cache(maxsize=64)
def holes_of(family: Family) -> list[Hole]:
    """Those whose centres stay where they are from task to task, so that the same poles serve."""
    if not is_plane(family):
        return []
    try:
        first, *others = (_holes(family, task) for task in probe_tasks(family.domain.parameters))
    except InputError:
        return []
    return [hole for key, hole in first.items() if all(key in each for each in others)][:_MOST]


def _holes(family: Family, task: Task) -> dict[tuple[float, ...], Hole]:
    region, found = family.domain.at(task), {}
    for patch in chain(*region.faces.values()):
        xs, normals = patch.place(np.array([[0.25], [0.5]]))
        turn = normals[0] - normals[1]
        if patch.simplices is None and turn.any() and (reach := (xs[1] - xs[0]) @ turn) > 0:
            centre = xs[0] + reach / (turn @ turn) * normals[0]
            if not family.domain.contains(centre[None], task)[0]:
                hole = Hole(*(2 * (np.array([centre, xs[0]]) - region.low) / region.size - 1))
                found[tuple(hole.centre.round(6))] = hole
    return found
