"""Untrained features with the singularities that an elliptic system has at corners and holes.

Near a corner its solutions are powers of x + μy, for the roots μ of its principal part's symbol,
with a factor of the conjugate where a root is double. No exponent is worked out: a few in
geometric progression span every other between them, complex ones too, to five or six digits.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from lampinn.problem.family import Family
from lampinn.problem.probes import parameter_values, probes_of
from lampinn.problem.structure import leading_fields, order_table, system_order
from lampinn.problem.terms import Array, Points, Task
from lampinn.solvers.corners import Corner, followed
from lampinn.solvers.holes import holes_of
from lampinn.solvers.powers import Powers
from lampinn.solvers.subproblem import Subproblem
from lampinn.solvers.windows import has_corners

# None is whole, as those powers are smooth. Zero is for a jump in a boundary value.
EXPONENTS = (0, 0.28, 0.39, 0.5, 2 / 3, 0.87, 1.1, 4 / 3, 1.7, 2.15, 2.7, 3.4)
FURTHER = (0.2, 0.57, 0.96, 1.5, 2.4)
ORDERS, FURTHER_ORDERS = range(9), range(9, 12)  # of the poles in a hole
_LEAST = 0.58  # of a corner's own exponent. Lower ones would only hide a source in it.

_Frame = tuple[Array, Array, int]  # the scaled apex, the axes of z, and whether its root is double


def singular(sub: Subproblem, exponents: Sequence[float] = EXPONENTS) -> list[Powers]:
    """Silent ones, for each corner and each root there."""
    found = []
    for corner in sub.corners:
        least = _LEAST * corner.exponent
        for apex, axes, repeats in _corner_frames(sub, sub.task, corner):
            # Each term of lower order in the equations brings a further conjugate.
            counts = {e: min(repeats + int(e - 0.7 * least), 3) for e in exponents if e >= least}
            found.append(Powers(apex, axes, *_kinds_and_heads(sub.family, counts)))
    return found


def poles(sub: Subproblem, orders: Sequence[int] = ORDERS) -> list[Powers]:
    """Silent ones, for each hole and each root there."""
    found = []
    for hole in holes_of(sub.family):
        centre, rim = sub.unscaled(np.array(hole))
        for apex, axes, repeats in _frames(sub, sub.task, centre, rim - centre, rim):
            counts = {-float(order): repeats for order in orders}
            found.append(Powers(apex, axes, *_kinds_and_heads(sub.family, counts), is_corner=False))
    return found


def _kinds_and_heads(family: Family, counts: Mapping[float, int]) -> tuple[Array, Array]:
    """For so many powers of the conjugate with each exponent."""
    kinds = [(exponent, m, m) for exponent, count in counts.items() for m in range(count)]
    kinds += [(exponent, m - 1, m) for exponent, m, _ in kinds if m and _rough(family).any()]
    return np.array(kinds, float), np.zeros((len(family.fields), 2 * len(kinds)))


def moved_powers(sub: Subproblem, powers: Sequence[Powers], task: Task) -> tuple[Powers, ...]:
    """The same, about the corners of a nearby task."""
    corners = followed(sub.corners if has_corners(powers) else (), sub.family, task)
    frames = [
        np.vstack(frame[:2]) for corner in corners for frame in _corner_frames(sub, task, corner)
    ]

    def nearest(own: Powers) -> Powers:
        gaps = np.abs(frames - np.vstack([own.apex, own.axes])).sum(axis=(1, 2))
        frame = frames[gaps.argmin()]
        return own._replace(apex=frame[0], axes=frame[1:])

    return tuple(nearest(each) if each.is_corner else each for each in powers)


def admitted(family: Family, powers: Powers) -> np.ndarray:
    """[F, features]: a field as rough as the others' derivatives, as a pressure is, has its own."""
    _, m, k = powers.kinds.T
    return (_rough(family)[:, None] == (k > m)).repeat(2, axis=1)


@lru_cache(maxsize=64)
def _rough(family: Family) -> np.ndarray:
    orders = order_table(family, family.equations).max(axis=0)
    return orders < orders.max()


def _corner_frames(sub: Subproblem, task: Task, corner: Corner) -> list[_Frame]:
    inwards = corner.towards(np.array([0.5]))[0]
    place = corner.apex + 1e-6 * corner.reach * inwards
    return _frames(sub, task, corner.apex, corner.clearance * inwards, place)


def _frames(sub: Subproblem, task: Task, apex: Array, unit: Array, place: Array) -> list[_Frame]:
    """For each root at the `place`. z is zero at the apex, and one a `unit` away from it."""
    frames = []
    for root, repeats in _roots(sub.family, task, place, sub.declared.offset):
        slopes = sub.scales.half_width * [1, root] / (unit @ [1, root])
        axes = np.column_stack([slopes.real, slopes.imag])
        frames.append((sub.scales.scaled(apex), axes, min(repeats, 2)))
    return frames


def _roots(family: Family, task: Task, place: Array, levels: Array) -> list[tuple[complex, int]]:
    """Those above the real axis, with how often each is one. None unless it is elliptic here."""
    coefficients = _symbol(family, task, place, levels)
    if not 0 < np.abs(coefficients).max() < np.inf:  # as where a flux is a power of the gradient
        return [(1j, len(family.fields))]
    roots = np.roots(coefficients)
    roots = roots[roots.imag > 1e-3 * np.abs(roots)]
    if 2 * len(roots) != len(coefficients) - 1:
        return []
    # Round-off splits a repeated root, and keeps the mean.
    alike = np.abs(roots[:, None] - roots) < 0.03 * np.abs(roots)
    groups = Counter(alike.argmax(axis=1).tolist())
    return [(roots[alike[first]].mean(), count) for first, count in groups.items()]


def _symbol(family: Family, task: Task, place: Array, levels: Array) -> Array:
    """The principal part's determinant on waves along (1, μ), as a polynomial in μ."""
    table = order_table(family, family.equations)
    count = system_order(table) + 1
    mus = np.exp(2j * np.pi * np.arange(count) / count)
    matrices = np.zeros((count, *table.shape), complex)
    probes = probes_of(family, family.terms[0], Points(place[None], np.ones(1)))
    for row, (probe, leading) in enumerate(zip(probes, _leading(family), strict=True)):
        jets = list(zip(probe.form.fields, probe.form.orders, strict=True))
        state = (levels[field] * (not any(orders)) for field, orders in jets)
        slopes = probe.slopes(*place, *parameter_values(family, task), *state)
        for (field, orders), slope in zip(jets, slopes, strict=True):
            if field in leading and sum(orders) == table[row, field]:
                matrices[:, row, field] += slope * mus ** orders[1]
    return np.fft.fft(np.linalg.det(matrices)).real[::-1]


@lru_cache(maxsize=64)
def _leading(family: Family) -> list[tuple[int, ...]]:
    return leading_fields(family)["interior"]
