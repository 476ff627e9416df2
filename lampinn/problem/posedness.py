"""Looks for what would leave a family without one answer.

What is certain to fail is refused. What may be meant, or mended by measurements, draws a warning.
"""

import math
from collections.abc import Iterator
from itertools import combinations_with_replacement, compress
from typing import TYPE_CHECKING

import numpy as np
import sympy as sp

from lampinn.errors import InputError
from lampinn.problem.counting import check_counts, short_boundaries
from lampinn.problem.ends import boundary_of, ends_along, initial_places, unconditioned_boundaries
from lampinn.problem.geometry import Part
from lampinn.problem.geometry.domain import probe_tasks
from lampinn.problem.jumps import doubtful_jumps
from lampinn.problem.probes import Gauge, parameter_values, probe_points, probes_of
from lampinn.problem.sampling import is_covered_by_parts, patches_of
from lampinn.problem.structure import floating_fields, forms_of
from lampinn.problem.terms import Points, Task, Term

if TYPE_CHECKING:
    from lampinn.problem.family import Family


@np.errstate(all="ignore")
def doubts_about(family: "Family") -> list[str]:
    """The warnings that the declaration deserves. Raises InputError where it is ill-posed."""
    for task in probe_tasks(family.moving_parameters):
        _check_places(family, family.centre | task)
    points = {term: probe_points(family, term, family.centre) for term in family.terms}
    check_counts(family)
    return [
        *doubtful_jumps(family),
        *short_boundaries(family, points),
        *_periodic_conditions(family),
        *_idle_conditions(family, points),
        *_backward_diffusion(family, points[family.terms[0]]),
        *_free_modes(family, points),
        *_trivial_solution(family),
    ]


def _check_places(family: "Family", task: Task) -> None:
    """Every term and integral has its place in this task, and every boundary its condition."""
    for term in () if family.has_fixed_domain else family.terms:
        probe_points(family, term, task)
    for integral in family.integrals.values():
        patches_of(family.domain, integral.over, task)
    divided = {place.boundary for place in family.conditions if isinstance(place, Part)}
    for name in divided - family.conditions.keys() - unconditioned_boundaries(family):
        if not is_covered_by_parts(family, name, task):
            values = ", ".join(f"{p.name} = {task[p.name]:g}" for p in family.moving_parameters)
            raise InputError(
                f"at {values} the parts of {name} leave some of it without a condition; "
                f"give {name!r} one for the rest, or [] if that is free on purpose"
            )


def _gauges(family: "Family", term: Term, points: Points) -> list[Gauge]:
    values = parameter_values(family, family.centre)
    return [Gauge(probe, values) for probe in probes_of(family, term, points)]


def _periodic_conditions(family: "Family") -> Iterator[str]:
    for x in family.periodic:
        sides = ends_along(family, x)
        for term in family.terms:
            if boundary_of(term.where) in sides:
                yield f"{term.name} has a condition although {x} is periodic; both are imposed"


def _idle_conditions(family: "Family", points: dict[Term, Points]) -> Iterator[str]:
    for term in family.terms[1:]:
        for residual, gauge in zip(
            term.residuals, _gauges(family, term, points[term]), strict=True
        ):
            form = gauge.form
            settled = form.is_linear and not sp.Tuple(*form.slopes).has(*family.parameters)
            if settled and not any(map(np.any, gauge.slopes())):
                yield f"{residual} = 0 has no effect on {term.name}: its factors vanish there"


def _backward_diffusion(family: "Family", points: Points) -> Iterator[str]:
    if not any(family.conditions[place] for place in initial_places(family)):
        return
    time = family.coordinates.index(family.time)
    for index, gauge in enumerate(_gauges(family, family.terms[0], points), start=1):
        form = gauge.form
        # Another field's second derivatives, or higher ones, may damp what these excite.
        bent = {f for f, orders in zip(form.fields, form.orders, strict=True) if sum(orders) > 1}
        if max(map(sum, form.orders)) != 2 or len(bent) > 1:
            continue
        slopes = gauge.slopes()
        for field in set(form.fields):
            mine = [j for j, f in enumerate(form.fields) if f == field]
            rate = max(mine, key=lambda j: form.orders[j][time])
            bends = [j for j in mine if 2 in form.orders[j] and not form.orders[j][time]]
            constant = not sp.Tuple(*(form.slopes[j] for j in (rate, *bends))).has(*form.variables)
            evolves = 0 < form.orders[rate][time] == sum(form.orders[rate])
            alike = bends and all(np.all(slopes[j] * slopes[rate] > 0) for j in bends)
            if constant and evolves and alike:
                yield (
                    f"in equation {index} the derivatives in {family.time} and the second "
                    "derivatives in space have the same sign, so errors grow without bound as in "
                    "backward diffusion; is a sign wrong?"
                )


def _free_modes(family: "Family", points: dict[Term, Points]) -> Iterator[str]:
    forms = [form for term in family.terms for form in forms_of(family, term.residuals)]
    floating = list(compress(family.field_names, floating_fields(family, family.terms)))
    for name in floating:
        at = ", ".join(f"{x}: ..." for x in family.coordinates if x != family.time)
        yield (
            f"{name} is fixed only up to a constant, since only its derivatives appear; "
            f"pin its value with the condition lp.Point({{{at}}}): {name}"
        )
    linear = all(form.is_linear for form in forms)
    if linear and not floating and (names := _fields_in_null_space(family, points)):
        yield (
            f"a polynomial, such as a rigid motion, can be added to {', '.join(names)} without "
            "changing any equation or condition; fix it with a further condition or an lp.Point"
        )


def _fields_in_null_space(family: "Family", points: dict[Term, Points]) -> list[str]:
    """Those that take part in a homogeneous solution of at most second degree."""
    axes = [axis for axis, x in enumerate(family.coordinates) if x not in family.periodic]
    powers = [
        np.bincount(np.array(chosen, dtype=int), minlength=len(family.coordinates))
        for degree in range(3)
        for chosen in combinations_with_replacement(axes, degree)
    ]
    low, high = family.domain.bounds(family.centre)
    blocks = []
    for term in family.terms:
        unit = (points[term].coordinates - low) / (high - low)
        for gauge in _gauges(family, term, points[term]):
            form = gauge.form
            block = np.zeros((len(unit), len(family.fields), len(powers)))
            slopes = gauge.slopes()
            for field, orders, slope in zip(form.fields, form.orders, slopes, strict=True):
                gain = slope / np.prod((high - low) ** orders)
                for column, power in enumerate(powers):
                    factor = np.prod(list(map(math.perm, power, orders)))
                    rest = np.prod(unit ** (power - orders).clip(min=0), axis=1)
                    block[:, field, column] += gain * factor * rest
            blocks.append(np.nan_to_num(block[:: 1 + len(block) // 256], posinf=0, neginf=0))
    matrix = np.concatenate(blocks)
    for _ in range(8):  # equilibrates, so that units play no part
        matrix /= np.sqrt(abs(matrix).max(axis=(1, 2), keepdims=True)).clip(min=1e-300)
        matrix /= np.sqrt(abs(matrix).max(axis=(0, 2), keepdims=True)).clip(min=1e-300)
    _, singular, modes = np.linalg.svd(matrix.reshape(len(matrix), -1), full_matrices=False)
    null = modes[singular < 1e-13 * singular[0]].reshape(-1, *matrix.shape[1:])
    return [name for f, name in enumerate(family.field_names) if (abs(null[:, f]) > 1e-3).any()]


def _trivial_solution(family: "Family") -> Iterator[str]:
    forms = (form for term in family.terms for form in forms_of(family, term.residuals))
    if all(form.body.xreplace(dict.fromkeys(form.variables, sp.S.Zero)).is_zero for form in forms):
        yield (
            "zero satisfies every equation and condition, so it is the answer unless "
            "measurements, or a value at an lp.Point, rule it out"
        )
