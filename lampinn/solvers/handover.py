"""What one window of time hands to the next."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import sympy as sp

from lampinn.problem.family import Family
from lampinn.problem.sampling import sample
from lampinn.problem.structure import order_table
from lampinn.problem.terms import Points, Task, Term
from lampinn.solvers.windows import Window, values_of


@lru_cache(maxsize=64)
def can_march(family: Family) -> bool:
    """Whether the earlier times are independent of the later ones."""
    if family.time is None or not _carried(family):
        return False
    axis, task = family.coordinates.index(family.time), family.centre
    low, high = (bound[axis] for bound in family.domain.bounds(task))
    for points in sample(family, task, 16, 16, seed=0).values():
        shares = (points.coordinates[:, axis] - low) / (high - low)
        if np.ptp(shares) < 1e-9 and shares[0] > 1e-9:
            return False
    return True


@lru_cache(maxsize=64)
def handover(family: Family) -> Term:
    """The initial condition of every window but the first."""
    residuals = tuple(jet - symbol for symbol, jet in _carried(family).items())
    return Term("the previous window", "condition", residuals)


def handed_over(family: Family, task: Task, previous: Window, at: Points, backend: str) -> Points:
    """The points of that condition, with the previous window's values there."""
    carried, bare = _carried(family), replace(at, values={})
    values = values_of(tuple(carried.values()), family, task, [previous], bare, backend)
    return replace(at, values=dict(zip(carried, values, strict=True)))


@lru_cache(maxsize=64)
def _carried(family: Family) -> dict[sp.Symbol, sp.Expr]:
    """Each field's time derivatives below its order, under a symbol for their earlier values."""
    orders = order_table(family, family.equations, family.coordinates.index(family.time)).max(0)
    return {
        sp.Symbol(f"earlier({index}, {order})", real=True): function.diff(family.time, order)
        for index, function in enumerate(family.fields)
        for order in range(int(orders[index]))
    }
