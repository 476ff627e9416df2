"""How well a family's reference solution satisfies its equations and conditions."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
import sympy as sp

from lampinn.problem.expressions import field_of, jets_of, orders_of
from lampinn.problem.family import Family
from lampinn.problem.numeric import numeric
from lampinn.problem.sampling import sample
from lampinn.problem.scaling import task_scales
from lampinn.problem.terms import Array, Task

_POINTS = 24
# A numerical solution may be poor at a front or a corner, so the worst points are left out.
_QUANTILE = 0.8
# Of a fit's neighbourhood, as a share of the domain: wide ones smooth, narrow ones resolve.
_REACHES = (0.05, 0.01, 0.002)


def reference_misfits(family: Family, task: Task) -> dict[str, float]:
    """The scaled size of each residual whose fields the reference gives."""
    sizes, misfits = task_scales(family, task).sizes, {}
    for term, points in sample(family, task, _POINTS, _POINTS, seed=0).items():
        xs = points.coordinates
        given = family.reference_values(task, _named(family, xs))
        jets = tuple(jet for jet in jets_of(term.residuals) if field_of(jet).name in given)
        if isinstance(family.reference, dict):
            estimates, quantile = [_exact_jets(family, task, jets, xs)], 1.0
        else:
            estimates = [_fitted_jets(family, task, jets, xs, reach) for reach in _REACHES]
            quantile = _QUANTILE
        arguments = (*family.coordinates, *family.parameters, *points.values, *jets)
        known = (*xs.T, *task.values(), *points.values.values())
        for index, residual in enumerate(term.residuals):
            if set(jets_of([residual])) <= set(jets):
                function = numeric((residual,), arguments)
                least = min(np.quantile(np.abs(function(*known, *e)), quantile) for e in estimates)
                kind = "equation" if term.where is None else f"{term.name}'s condition"
                misfits[f"{kind} {index + 1}"] = float(least / sizes[term.name][index])
    return misfits


def _exact_jets(family: Family, task: Task, jets: Sequence[sp.Expr], xs: Array) -> list[Array]:
    assert isinstance(family.reference, dict)
    exact = {field: family.reference.get(field.name, field) for field in family.fields}
    derivatives = tuple(jet.xreplace(exact).doit() for jet in jets)
    smooth = tuple(each.replace(sp.DiracDelta, lambda *_: sp.S.Zero) for each in derivatives)
    return numeric(smooth, family.coordinates + family.parameters)(*xs.T, *task.values())


def _fitted_jets(
    family: Family, task: Task, jets: Sequence[sp.Expr], xs: Array, reach: float
) -> list[Array]:
    """From a polynomial fitted about each point, since a stencil would leave the domain."""
    low, high = family.domain.bounds(task)
    radius, orders = reach * (high - low), [orders_of(jet, family.coordinates) for jet in jets]
    degree = max(map(sum, orders), default=0) + 2
    powers = [p for p in product(range(degree + 1), repeat=len(radius)) if sum(p) <= degree]
    steps = np.random.default_rng(0).uniform(-1, 1, (12 * len(powers), len(radius)))
    monomials = np.prod(steps[:, None] ** np.array(powers), axis=2)
    around = xs[:, None] + steps * radius
    inside = family.domain.contains(around.reshape(-1, len(radius)), task).reshape(len(xs), -1)
    values = family.reference_values(task, _named(family, around[inside]))
    fits = {}
    for name in {field_of(jet).name for jet in jets}:
        pieces = np.split(values[name], np.cumsum(inside.sum(axis=1))[:-1])
        rows = zip(inside, pieces, strict=True)
        fits[name] = np.array([np.linalg.lstsq(monomials[kept], near)[0] for kept, near in rows])
    return [
        fits[field_of(jet).name][:, powers.index(order)]
        * math.prod(map(math.factorial, order))
        / np.prod(radius**order)
        for jet, order in zip(jets, orders, strict=True)
    ]


def _named(family: Family, xs: Array) -> dict[str, Array]:
    return dict(zip(family.coordinate_names, xs.T, strict=True))
