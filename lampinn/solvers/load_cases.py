"""Solutions as combinations of a few load cases, which are evaluated once for all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import prod
from typing import Any

import numpy as np

from lampinn.problem.family import Family
from lampinn.problem.terms import Array
from lampinn.solvers.powers import Powers
from lampinn.solvers.spaces import solution_jets, with_heads
from lampinn.solvers.windows import Networks, Orders, Pool, Window, by_kind

_MOST_POINTS = 2**14
_MOST_TABULATED = 2**21  # numbers in one table
_CHUNK = 256  # points whose features are held at once


@dataclass(frozen=True, eq=False)
class LoadCases:
    pool: Pool
    heads: Array  # [cases, unknowns], over the pool's features
    shared: bool  # by the solutions of a table, so that tabulating them pays


@dataclass(frozen=True, eq=False)
class Combination(Sequence[Networks]):
    """Its networks are made only if they are asked for, which few rows of a table do."""

    cases: LoadCases
    factors: Array  # [cases]

    @cached_property
    def _parts(self) -> tuple[tuple[Networks, ...], tuple[Powers, ...]]:
        return by_kind(with_heads(self.cases.pool, self.factors @ self.cases.heads))

    @property
    def powers(self) -> tuple[Powers, ...]:
        return self._parts[1] if isinstance(self.cases.pool[-1], Powers) else ()

    def __getitem__(self, index: Any) -> Any:
        return self._parts[0][index]

    def __len__(self) -> int:
        return len(self._parts[0])


@dataclass(frozen=True, eq=False)
class CombinedWindow(Window):
    networks: Combination

    def scaled_jets(self, family: Family, scaled: Array, orders: Orders, backend: str) -> Array:
        factors, shape = self.networks.factors, (len(family.fields), len(orders), len(scaled))
        small = len(scaled) <= _MOST_POINTS and 0 < len(factors) * prod(shape) <= _MOST_TABULATED
        if not (small and self.networks.cases.shared):
            return super().scaled_jets(family, scaled, orders, backend)
        table = _table(self.networks.cases, family, scaled.tobytes(), tuple(orders), backend)
        return (factors @ table).reshape(shape)


@lru_cache(maxsize=8)
def _table(cases: LoadCases, family: Family, points: bytes, orders: Orders, backend: str) -> Array:
    """[cases, F * C * N]"""
    scaled = np.frombuffer(points).reshape(-1, len(family.coordinates))
    table = np.empty((len(cases.heads), len(family.fields), len(orders), len(scaled)))
    for start in range(0, len(scaled), _CHUNK):
        at = slice(start, start + _CHUNK)
        table[..., at] = solution_jets(family, cases.pool, cases.heads, scaled[at], orders, backend)
    return table.reshape(len(cases.heads), -1)
