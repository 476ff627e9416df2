"""Whether a family has as many equations and conditions as its order calls for."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import sympy as sp

from lampinn.errors import InputError
from lampinn.problem.ends import boundary_of, ends_along, initial_places
from lampinn.problem.geometry import Point
from lampinn.problem.probes import probe_points
from lampinn.problem.sampling import is_covered_by_parts
from lampinn.problem.structure import forms_of, order_table, system_order
from lampinn.problem.symbols import normal
from lampinn.problem.terms import Points, Term

if TYPE_CHECKING:
    from lampinn.problem.family import Family

_ORDINALS = {1: "first order", 2: "second order", 3: "third order", 4: "fourth order"}
_NUMBERS = {0: "no", 1: "one", 2: "two", 3: "three"}


def check_counts(family: "Family") -> None:
    fields, equations = family.field_names, family.equations
    if len(equations) < len(fields) or system_order(order_table(family, equations)) < 0:
        raise InputError(
            f"the fields {', '.join(fields)} need an equation each, and the "
            f"{len(equations)} given cannot be shared out so"
        )
    for place in initial_places(family):
        if sp.Tuple(*family.conditions[place]).has(*map(normal, family.coordinates)):
            raise InputError(
                f"{place} is the start of time, where a normal derivative means nothing; "
                f"an initial velocity is written {fields[0]}.diff({family.time})"
            )
    along = family.coordinates[0] if len(family.coordinates) == 1 else family.time
    if along is not None and along not in family.periodic:
        _check_order(family, along)


def short_boundaries(family: "Family", points: dict[Term, Points]) -> Iterator[str]:
    """A field of order 2m across a boundary needs m conditions there, unless it is free."""
    if len(family.coordinates) == 1:
        return
    for term in family.terms[1:]:
        needed = _needed(family, _axes_across(family, points[term]))
        if len(term.residuals) < needed:
            yield (
                f"{term.name} has {_counted(len(term.residuals), 'condition')}, and equations of "
                f"this order need {needed} on each boundary; the solution may not be unique"
            )


@lru_cache(maxsize=64)
def open_boundaries(family: "Family") -> tuple[str, ...]:
    """The places that were left free although only measurements could then make up for it."""
    found, task = [], family.centre
    for place, residuals in family.conditions.items() if len(family.coordinates) > 1 else ():
        if residuals or (isinstance(place, str) and is_covered_by_parts(family, place, task)):
            continue
        axes = _axes_across(family, probe_points(family, Term("", "condition", (), place), task))
        if _needed(family, axes) and not any(_is_singular_at_an_end(family, a) for a in axes):
            found.append(str(place))
    return tuple(found)


def _axes_across(family: "Family", points: Points) -> list[int]:
    return [
        axis
        for axis, x in enumerate(family.coordinates)
        if x not in (family.time, *family.periodic) and np.any(points.values.get(normal(x), 0))
    ]


def _needed(family: "Family", axes: list[int]) -> int:
    """The conditions on a boundary that these axes cross."""
    forms = forms_of(family, family.equations)
    return sum(
        max([0, *(form.order(field, axis) for form in forms for axis in axes)]) // 2
        for field in range(len(family.fields))
    )


def _check_order(family: "Family", coordinate: sp.Symbol) -> None:
    """Along time, or the only coordinate, each order of the system needs a condition."""
    axis = family.coordinates.index(coordinate)
    needed = system_order(order_table(family, family.equations, axis))
    ends = ends_along(family, coordinate)
    best: dict[object, int] = {}  # the parts of a boundary stand in for one another
    for term in family.terms[1:]:
        place = boundary_of(term.where)
        pinned = isinstance(place, Point) and coordinate in place.position
        if len(family.coordinates) == 1 or place in ends or pinned:
            count = _independent(family, term.residuals, axis)
            count *= len(ends[place]) if place in ends else 1
            best[place] = max(best.get(place, 0), count)
    given = sum(best.values())
    if given < needed and not _is_singular_at_an_end(family, axis):
        subject = "equation is" if len(family.equations) == 1 else "system is"
        kind = "initial condition" if coordinate == family.time else "condition"
        example = f"{family.field_names[0]}.diff({coordinate})"
        raise InputError(
            f"the {subject} {_ORDINALS.get(needed, f'of order {needed}')} in {coordinate} and has "
            f"{_counted(given, kind)}; it needs {needed}"
            + (f", such as one on {example}" if given and len(family.fields) == 1 else "")
            + ". If measurements stand in for the rest, pass check=False"
        )


def _independent(family: "Family", residuals: Sequence[sp.Expr], axis: int) -> int:
    """How many of the conditions can each fix another derivative along the axis."""
    holds = [
        {(field, orders[axis]) for field, orders in zip(form.fields, form.orders, strict=True)}
        for form in forms_of(family, tuple(residuals))
    ]
    jets = set().union(*holds)
    return system_order(np.array([[jet in held for jet in jets] for held in holds], dtype=float))


def _is_singular_at_an_end(family: "Family", axis: int) -> bool:
    """There, as on the axis of a cylinder, being smooth takes the place of a condition."""
    centre = {p: family.centre[p.name] for p in family.parameters}
    for bound in family.domain.bounds(family.centre):
        at_end = centre | {family.coordinates[axis]: sp.Float(bound[axis])}
        for form in forms_of(family, family.equations):
            top = max(orders[axis] for orders in form.orders)
            for slope, orders in zip(form.slopes, form.orders, strict=True):
                value = slope.subs(at_end)
                if value.has(sp.zoo, sp.nan, sp.oo, -sp.oo):
                    return True
                leads = top and orders[axis] == top and value.is_number
                if leads and abs(value) <= 1e-12 * _size(family, slope, centre):
                    return True
    return False


def _size(family: "Family", slope: sp.Expr, centre: dict[sp.Symbol, float]) -> float:
    middle = np.average(family.domain.bounds(family.centre), axis=0, weights=(0.6, 0.4))
    value = slope.subs(centre | dict(zip(family.coordinates, middle, strict=True)))
    return abs(value) if value.is_real and value.is_number else 0.0


def _counted(count: int, noun: str) -> str:
    return f"{_NUMBERS.get(count, count)} {noun}{'' if count == 1 else 's'}"
