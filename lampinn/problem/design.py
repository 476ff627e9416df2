"""Which tasks a family is trained and tried on."""

import itertools
import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from lampinn.problem.terms import Array, Task

if TYPE_CHECKING:
    from lampinn.problem.family import Family

MAX_FACTORIAL_TASKS = 81
_TASKS_PER_PARAMETER = 8


def design_tasks(family: "Family") -> list[Task]:
    """Every combination of the parameters' levels or, past 81, a space-filling design."""
    levels = [parameter.levels for parameter in family.parameters]
    # One parameter's levels are a list that the user wrote, not an explosion.
    if math.prod(map(len, levels)) <= MAX_FACTORIAL_TASKS or len(levels) == 1:
        rows = itertools.product(*levels)
        return [dict(zip(family.parameter_names, row, strict=True)) for row in rows]
    return [family.centre, *tasks_at(family, _latin_hypercube(len(levels)))]


def random_tasks(family: "Family", count: int, seed: int) -> list[Task]:
    """Tasks drawn uniformly from the ranges."""
    units = np.random.default_rng(seed).random((count, len(family.parameters)))
    return tasks_at(family, units)


def unit_coordinates(family: "Family", tasks: Sequence[Task]) -> Array:
    """[T, P]: 0 at the low end of each range and 1 at the high end, on the parameter's scale."""
    rows = [[p.unit(task[p.name]) for p in family.parameters] for task in tasks]
    return np.array(rows, dtype=float).reshape(len(tasks), len(family.parameters))


def tasks_at(family: "Family", units: Iterable[Iterable[float]]) -> list[Task]:
    """The inverse of `unit_coordinates`."""
    return [
        {p.name: p.at(float(unit)) for p, unit in zip(family.parameters, row, strict=True)}
        for row in units
    ]


@cache
def _latin_hypercube(dimension: int) -> Array:
    from scipy.stats import qmc

    count = _TASKS_PER_PARAMETER * dimension
    strata = qmc.LatinHypercube(dimension, scramble=False, optimization="random-cd", rng=0)
    # Stretched so that each range is reached at both ends, as the factorial design does.
    return (strata.random(count) * count - 0.5) / (count - 1)
