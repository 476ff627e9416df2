"""Sources and pulses so narrow that collocation points would pass them by."""

from collections.abc import Callable
from functools import lru_cache, reduce

import numpy as np
import sympy as sp

from lampinn.errors import InputError
from lampinn.problem.family import Family
from lampinn.problem.geometry.domain import TaskKey, probe_tasks
from lampinn.problem.numeric import numeric
from lampinn.problem.probes import parameter_values
from lampinn.problem.sampling import sample_term
from lampinn.problem.structure import forms_of, step_levels
from lampinn.problem.terms import Array, Points, Task, Term
from lampinn.solvers.hideouts import between_steps, inside_walls

_SCANNED = 60_000
_MOST = 24
_CONTRAST = 5  # over what all but a hundredth of the points stay below


@np.errstate(all="ignore")
def needles(family: Family, term: Term, task: Task, levels: Array) -> Points | None:
    """Where a source or coefficient of the term stands far out, with the fields at `levels`.

    The points' weights add up to the size of those places.
    """
    bodies, symbols = _suspects(family, term)
    if not bodies:
        return None
    scan = _scan(family, term, tuple((p.name, task[p.name]) for p in family.moving_parameters))
    function = numeric(bodies, (*family.coordinates, *scan.values, *family.parameters, *symbols))
    known, even = (*parameter_values(family, task), *levels), len(scan)

    def bodies_at(points: Points) -> Array:
        return np.nan_to_num(function(*points.coordinates.T, *points.values.values(), *known))

    if step_levels(family, term.residuals):
        scan += between_steps(family, term, task, scan)
    if term.where is None:
        scan += _skin(inside_walls(family, task), bodies_at, scan.weights[0])
    stands_for = np.zeros(len(scan))
    for values in bodies_at(scan):
        usual = np.median(values[:even])
        excess = np.abs(values - usual)
        common = np.quantile(excess[:even], 0.99)
        least = max(_CONTRAST * common, 1e-3 * excess.max(), 1e-9 * abs(usual))
        top = np.flatnonzero(excess > least)
        # In the order of the scan, so that a tall needle does not crowd out the others.
        stride = len(top) // _MOST + 1
        stands_for[top[::stride]] = stride
    if not stands_for.any():
        return None
    if term.where is not None:  # In the interior, cells are split towards a needle instead.
        stands_for = np.maximum(stands_for, _flanks(scan.coordinates, stands_for))
    rows = np.flatnonzero(stands_for)
    return scan.chosen(rows, stands_for[rows])


@lru_cache(maxsize=16)
def _scan(family: Family, term: Term, shape: TaskKey) -> Points:
    return sample_term(family, term, dict(shape), _SCANNED, np.random.default_rng(0))


def _skin(layers: Array, bodies_at: Callable[[Points], Array], weight: float) -> Points:
    """Those of the layers' points where nothing grows without bound towards the wall."""
    nearest, next_ = (np.abs(bodies_at(Points(xs, np.ones(len(xs))))) for xs in layers[:2])
    xs = np.concatenate(layers[:, (nearest <= 1.05 * next_).all(axis=0)])
    return Points(xs, np.full(len(xs), weight))


def _flanks(xs: Array, stands_for: Array) -> Array:
    """Ever sparser points around the marked ones, or a network could widen a pulse unseen."""
    unit = xs / np.maximum(np.ptp(xs, axis=0), 1e-300)
    gaps = reduce(np.minimum, (np.abs(unit - at).max(axis=1) for at in unit[stands_for > 0]))
    ranks = np.unique(np.geomspace(stands_for.sum(), len(xs) / 20, 4 * _MOST).astype(int))
    flanks = np.zeros(len(xs))
    flanks[np.argsort(gaps)[ranks[:-1]]] = np.diff(ranks)
    return flanks


@lru_cache(maxsize=64)
def has_needles(family: Family) -> bool:
    """Whether tasks need points of their own, as far as the corners of the ranges show."""
    levels = np.ones(len(family.fields))
    try:
        return any(
            needles(family, term, task, levels) is not None
            for task in probe_tasks(family.parameters)
            for term in family.terms
        )
    except InputError:
        return True


@lru_cache(maxsize=1024)
def _suspects(family: Family, term: Term) -> tuple[tuple[sp.Expr, ...], tuple[sp.Symbol, ...]]:
    """The sources and coefficients that could be narrow, and a symbol for each field's level."""
    bodies, levels = [], tuple(sp.Symbol(f"level({field})", real=True) for field in family.fields)
    for form in forms_of(family, term.residuals):
        jets = zip(form.variables, form.fields, form.orders, strict=True)
        state = {jet: sp.S.Zero if any(orders) else levels[field] for jet, field, orders in jets}
        parts = (part.xreplace(state) for part in (form.body, *form.slopes))
        bodies += [part for part in parts if not _is_broad(part, family.coordinates)]
    return tuple(bodies), levels


def _is_broad(expression: sp.Basic, coordinates: tuple[sp.Symbol, ...]) -> bool:
    """Sums and products of waves, low powers and the 1/r of an axis have no narrow peak."""
    is_monomial = expression.is_Pow and expression.base.is_Symbol and expression.exp in range(-4, 0)
    if expression.is_Atom or is_monomial or isinstance(expression, sp.sin | sp.cos):
        return True
    if expression.is_Add or expression.is_Mul or (expression.is_Pow and expression.exp in range(9)):
        return all(_is_broad(argument, coordinates) for argument in expression.args)
    return not expression.has(*coordinates)
