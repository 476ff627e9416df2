"""Where a solution in a plane is not smooth: at corners, and where a condition changes."""

import math
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import sympy as sp

from lampinn.problem.design import random_tasks
from lampinn.problem.family import Family
from lampinn.problem.geometry import Point
from lampinn.problem.geometry.domain import Region, TaskKey
from lampinn.problem.geometry.patches import NEGLIGIBLE, Mask, Patch, Simplices, chain, split
from lampinn.problem.numeric import numeric
from lampinn.problem.probes import parameter_values
from lampinn.problem.sampling import term_patches
from lampinn.problem.scaling import task_scales
from lampinn.problem.structure import forms_of, order_table, step_levels, switching_parameters
from lampinn.problem.symbols import normal
from lampinn.problem.terms import Array, Task, Term

_MOST = 16
_STRONG, _WEAKEST = 0.9, 2.3  # of the exponents; from 1 on, the gradient is bounded
_STRAIGHT = 0.1  # An exponent so near to 1 is from a polygon that stands for a curve.
_JUMP = 1e-3  # of a field's amplitude
_REACH = 0.05  # of the domain's size
_RAY = np.geomspace(1e-4, 4, 256)  # in the domain's size
_CHORDS = np.linspace(0, 1, 129)[:, None]  # of a curve


class Side(NamedTuple):
    """A segment or curve of the boundary, seen from one of its ends."""

    term: Term
    patch: Patch
    end: int  # 0 or 1

    def at(self, distances: Array) -> tuple[Array, Array]:
        """The coordinates and normals so far along it."""
        return self.patch.place(np.abs(self.end - distances / self.patch.measure)[:, None])


class Corner(NamedTuple):
    """In the user's units. The domain lies anticlockwise from the first side."""

    apex: Array
    sides: tuple[Side, Side]
    heading: float  # of the first side
    angle: float
    exponent: float = 0  # about the least power of the distance that the solution holds there
    reach: float = 0  # within which it is a plain wedge
    clearance: float = 0  # how far its bisector runs backwards, well clear of the domain

    def towards(self, shares: Array) -> Array:
        """Unit vectors [N, 2], from 0 along the first side to 1 along the second."""
        headings = self.heading + self.angle * shares
        return np.column_stack([np.cos(headings), np.sin(headings)])


def is_plane(family: Family) -> bool:
    """Whether it is steady and of second order, in two coordinates. No power is periodic."""
    is_steady = len(family.coordinates) == 2 and family.time is None
    return is_steady and not family.periodic and order_table(family, family.equations).max() == 2


def corners_of(family: Family, task: Task) -> tuple[Corner, ...]:
    """The strongest first. They depend on the shape and the places of steps alone."""
    return _corners(family, tuple((name, task[name]) for name in _placing(family)))


def is_singular(family: Family, task: Task) -> bool:
    """Whether a gradient is unbounded, so that no network comes near the solution."""
    return any(corner.exponent < _STRONG for corner in corners_of(family, task))


def followed(corners: tuple[Corner, ...], family: Family, task: Task) -> tuple[Corner, ...]:
    """The same corners in a nearby task."""
    others = list(_joints(family, task)) if corners else []
    nearest = (min(others, key=lambda other: math.dist(other.apex, own.apex)) for own in corners)
    return tuple(
        own._replace(apex=other.apex, sides=other.sides, heading=other.heading, angle=other.angle)
        for own, other in zip(corners, nearest, strict=True)
    )


@lru_cache(maxsize=64)
def _placing(family: Family) -> list[str]:
    return sorted(each.name for each in {*family.moving_parameters, *switching_parameters(family)})


@lru_cache(maxsize=256)
def _corners(family: Family, places: TaskKey) -> tuple[Corner, ...]:
    if not is_plane(family):
        return ()
    # Where two values agree in so arbitrary a task, it is not by chance.
    task = random_tasks(family, 1, 0)[0] | dict(places)
    joints = [
        each._replace(exponent=_exponent(family, task, each)) for each in _joints(family, task)
    ]
    joints = sorted(
        (each for each in joints if each.exponent < _WEAKEST), key=attrgetter("exponent")
    )
    return tuple(_measured(family, task, corner) for corner in joints[:_MOST])


def _joints(family: Family, task: Task) -> Iterator[Corner]:
    """Where two pieces of the boundary meet."""
    sides = [Side(term, patch, end) for term, patch in _pieces(family, task) for end in (0, 1)]
    if not sides:
        return
    places, normals = np.stack(
        [side.at(np.array([0, 1e-5 * side.patch.measure])) for side in sides], axis=1
    ) @ [1, 1j]
    apexes, tangents = places[:, 0], places[:, 1] - places[:, 0]
    begins = (tangents / normals[:, 0]).imag > 0
    seconds, gap = np.flatnonzero(~begins), 10 * NEGLIGIBLE * family.domain.at(task).size.max()
    for first in np.flatnonzero(begins):
        for second in seconds[np.abs(apexes[seconds] - apexes[first]) < gap][:1]:
            heading, angle = np.angle([tangents[first], -tangents[second] / tangents[first]])
            apex = np.array([apexes[first].real, apexes[first].imag])
            if abs(angle) < math.pi - NEGLIGIBLE:  # A cusp or a crack leaves no room for powers.
                yield Corner(apex, (sides[first], sides[second]), heading, angle + math.pi)


def _pieces(family: Family, task: Task) -> Iterator[tuple[Term, Patch]]:
    """The smooth pieces of the boundary, on each of which a condition is smooth."""
    for term in family.terms[1:]:
        patches = [] if isinstance(term.where, Point) else term_patches(family, term, task)
        for level in step_levels(family, term.residuals):
            test = partial(_is_above, family, task, level)
            patches = [piece for patch in patches for piece in split(patch, test)]
        for patch in patches:
            if patch.simplices is None:
                yield term, patch
            else:
                for ends, outward in zip(*patch.simplices, strict=True):
                    yield term, chain(Simplices(ends[None], outward[None]))[0]


def _exponent(family: Family, task: Task, corner: Corner) -> float:
    """As for Laplace's equation."""
    exponent, terms = math.pi / corner.angle, {side.term for side in corner.sides}
    plain = math.inf if abs(exponent - 1) < _STRAIGHT else exponent
    if len(terms) == 1 and not step_levels(family, terms.pop().residuals):
        return plain
    first, second = (_held(family, task, side) for side in corner.sides)
    for field in first.keys() & second.keys():
        if abs(first[field] - second[field]) > _JUMP * _amplitudes(family)[field]:
            return 0
    if len(first) != len(second):
        # In a system, even a right angle between a clamped and a free edge is singular.
        return exponent * (0.375 if abs(len(first) - len(second)) > 1 else 0.5)
    changes = len({_rule(family, task, side) for side in corner.sides}) > 1
    return 0.85 * exponent if changes else plain


def _held(family: Family, task: Task, side: Side) -> dict[int, float]:
    """For each field that it fixes, the value at the apex."""
    end, found = side.at(np.array([1e-8 * side.patch.measure])), {}
    for form in forms_of(family, side.term.residuals):
        if form.fixes_value:
            value = (-form.body / form.slopes[0]).xreplace({form.variables[0]: sp.S.Zero})
            found[form.fields[0]] = _values(family, task, value, *end)[0]
    return found


@lru_cache(maxsize=64)
def _amplitudes(family: Family) -> Array:
    return task_scales(family, family.centre).amplitude


def _rule(family: Family, task: Task, side: Side) -> tuple[object, ...]:
    """The condition, and on which side of each of its steps."""
    middle, residuals = side.at(np.array([side.patch.measure / 2])), side.term.residuals
    levels = step_levels(family, residuals)
    return residuals, *(bool(_is_above(family, task, level, *middle)[0]) for level in levels)


def _is_above(family: Family, task: Task, level: sp.Expr, xs: Array, normals: Array) -> Mask:
    return _values(family, task, level, xs, normals) > 0


def _values(family: Family, task: Task, expression: sp.Expr, xs: Array, normals: Array) -> Array:
    symbols = (*family.coordinates, *map(normal, family.coordinates), *family.parameters)
    (found,) = numeric((expression,), symbols)(*xs.T, *normals.T, *parameter_values(family, task))
    return np.broadcast_to(found, len(xs))


def _measured(family: Family, task: Task, corner: Corner) -> Corner:
    size = family.domain.at(task).size.max()
    directions = corner.towards(np.array([0.5 + math.pi / corner.angle, 0.1, 0.3, 0.5, 0.7, 0.9]))
    xs = corner.apex + size * _RAY[:, None, None] * directions
    crossed = family.domain.contains(xs.reshape(-1, 2), task).reshape(len(_RAY), -1)
    crossed[:, 1:] ^= True
    crossed[-1] = True
    clearance, *within = size * _RAY[crossed.argmax(axis=0)] / 2
    clearance = min(clearance, _to_a_wall(family.domain.at(task), corner.apex, directions[0]) / 2)
    lengths = (side.patch.measure / 2 for side in corner.sides)
    return corner._replace(
        reach=min(_REACH * size, clearance, *within, *lengths), clearance=clearance
    )


def _to_a_wall(region: Region, start: Array, direction: Array) -> float:
    """How far a ray runs before it meets the boundary again, however thin the wall."""
    chords = [
        patch.simplices.corners if patch.simplices else list(pairwise(patch.place(_CHORDS)[0]))
        for face in region.faces.values()
        for patch in face
    ]
    first, last = ((np.concatenate(chords) - start) @ [1, 1j] / (direction @ [1, 1j])).T
    with np.errstate(all="ignore"):
        shares = first.imag / (first - last).imag
        distances = (first + shares * (last - first)).real
    met = (np.abs(shares - 0.5) < 0.5 + NEGLIGIBLE) & (distances > _RAY[0] * region.size.max())
    return distances[met].min(initial=math.inf)
