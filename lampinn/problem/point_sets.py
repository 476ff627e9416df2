"""Seeded points for task after task, with any measurements among them."""

from functools import lru_cache

from lampinn.problem.family import Family
from lampinn.problem.measurements import Data, measurement_terms
from lampinn.problem.sampling import sample
from lampinn.problem.terms import Points, Task, Term

_REMEMBERED_POINTS = 2_000_000


class PointSets:
    """Where the domain is fixed, all tasks share the points of a seed."""

    def __init__(self, family: Family, interior: int, boundary: int, data: Data | None) -> None:
        self._family, self._interior, self._boundary, self._data = family, interior, boundary, data
        self._shared = lru_cache(self.capacity)(self._sample_centre)

    @property
    def capacity(self) -> int:
        """How many such sets a cache should keep."""
        return 1 + _REMEMBERED_POINTS // (self._interior + 1000)

    def of(self, task: Task, seed: int, interior: int | None = None) -> dict[Term, Points]:
        family, count = self._family, interior or self._interior
        if family.has_fixed_domain:
            points = self._shared(seed, count)
        else:
            points = sample(family, task, count, self._boundary, seed)
        if self._data is None:
            return points
        return points | measurement_terms(family, self._data, task)

    def _sample_centre(self, seed: int, interior: int) -> dict[Term, Points]:
        return sample(self._family, self._family.centre, interior, self._boundary, seed)
