"""Coefficients that jump under a derivative.

SymPy drops the impulse of a Piecewise that it differentiates, and with it the interface. The
equation that is left has another solution, and a small residual there.
"""

from collections.abc import Callable, Iterator
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import sympy as sp
from sympy.core.relational import Relational

from lampinn.errors import InputError
from lampinn.problem.design import random_tasks
from lampinn.problem.numeric import numeric
from lampinn.problem.probes import Gauge, Probe, parameter_values, probe_points
from lampinn.problem.structure import SWITCHES, Form, forms_of
from lampinn.problem.terms import Array, Points, Task

if TYPE_CHECKING:
    from lampinn.problem.family import Family

_TASKS = 3  # beside the centre, where two materials with the same range are alike
_LEAST_JUMP = 1e-3


def doubtful_jumps(family: "Family") -> Iterator[str]:
    """Warnings of jumps under a first derivative. Under a higher one, they are refused."""
    for index, form in enumerate(forms_of(family, family.equations), start=1):
        higher = [s for s, o in zip(form.slopes, form.orders, strict=True) if sum(o) > 1]
        # A kink in a coefficient under a derivative rightly leaves a jump one order lower.
        first_order, kinked = not higher, any(slope.has(*SWITCHES) for slope in higher)
        for jet, orders in enumerate(form.orders):
            axes = [a for a, x in enumerate(family.coordinates) if orders[a] and x != family.time]
            # In a first-order system, a derivative beside a jump is how a flux is declared.
            matters = sum(orders) > 1 or (len(set(form.fields)) == 1 if first_order else not kinked)
            if not (axes and matters and form.slopes[jet].has(*SWITCHES)):
                continue
            if place := next(_jumps(family, form, jet, axes), None):
                x = family.coordinates[axes[0]]
                if sum(orders) > 1:
                    raise InputError(
                        f"equation {index} has a coefficient of its highest derivatives that "
                        f"jumps at {place}. A discontinuous coefficient under a derivative needs "
                        "an interface: declare the flux as a field q, with the equations "
                        f"q/k = u.diff({x}) and one for q.diff({x}). If k stands outside the "
                        "derivative, divide the equation by it"
                    )
                cure = (
                    "declare the product as the field; otherwise divide by k"
                    if first_order
                    else "as a drift does, declare the flux as a field; otherwise all is well"
                )
                yield (
                    f"equation {index} has a coefficient k of a derivative in {x} that jumps at "
                    f"{place}, and the field is taken to be continuous there. If k stands under "
                    f"the derivative, {cure}"
                )


def _jumps(family: "Family", form: Form, jet: int, axes: list[int]) -> Iterator[str]:
    """The places, in words, at which the slope in this jet jumps."""
    for task in (family.centre, *random_tasks(family, _TASKS if family.parameters else 0, seed=0)):
        points = probe_points(family, family.terms[0], task)
        slope = _slope(family, form, jet, task, points)
        for axis in axes:
            for at in _jumps_along(slope, points.coordinates, axis)[:, None]:
                if family.domain.contains(at, task)[0]:
                    yield f"{family.coordinates[axis]} = {at[0, axis]:.4g}"
        for other, level in _switching_levels(family, form, jet, task, points.coordinates):
            nudge, jets = 1e-9 * abs(level) + 1e-300, [np.float64(1)] * len(form.variables)
            below, above = (
                slope(points.coordinates, [*jets[:other], level + step, *jets[other + 1 :]])
                for step in (-nudge, nudge)
            )
            usual = np.maximum(abs(below) + abs(above), abs(slope(points.coordinates, None)))
            if (abs(above - below) > _LEAST_JUMP * usual).any():
                yield f"{family.field_names[form.fields[other]]} = {np.mean(level):.4g}"


Slope = Callable[[Array, list | None], Array]  # of coordinates and jets


def _slope(family: "Family", form: Form, jet: int, task: Task, points: Points) -> Slope:
    def slope(xs: Array, jets: list | None) -> Array:
        probe = Probe(family, form, Points(xs, points.weights))
        found = Gauge(probe, parameter_values(family, task)).slopes(jets)[jet]
        return np.broadcast_to(found, len(xs))

    return slope


def _jumps_along(slope: Slope, xs: Array, axis: int) -> Array:
    """Points [N, D] at jumps, by bisection between pairs of points."""
    left, right = xs, xs.copy()
    right[:, axis] = np.roll(left[:, axis], 1)
    at_left, at_right = slope(left, None), slope(right, None)
    usual = np.mean(abs(at_left))
    for _ in range(40):
        middle = (left + right) / 2
        at_middle = slope(middle, None)
        in_left = abs(at_middle - at_left) > abs(at_middle - at_right)
        left, at_left = (
            np.where(in_left[:, None], left, middle),
            np.where(in_left, at_left, at_middle),
        )
        right, at_right = (
            np.where(in_left[:, None], middle, right),
            np.where(in_left, at_middle, at_right),
        )
    return left[abs(at_left - at_right) > _LEAST_JUMP * usual]


def _switching_levels(
    family: "Family", form: Form, jet: int, task: Task, xs: Array
) -> Iterator[tuple[int, Array]]:
    """Each value of a field at which the slope changes its branch, as at a melting point."""
    values = [other for other, orders in enumerate(form.orders) if not any(orders)]
    for switch, other in product(form.slopes[jet].atoms(Relational), values):
        gap, variable = switch.lhs - switch.rhs, form.variables[other]
        level = sp.expand(variable - gap / gap.diff(variable)) if gap.has(variable) else variable
        if not level.has(*form.variables):
            function = numeric((level,), (*family.coordinates, *family.parameters))
            yield other, function(*xs.T, *parameter_values(family, task))[0]
