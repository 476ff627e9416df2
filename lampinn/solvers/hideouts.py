"""Places that an even scan passes by: between steps that nearly meet, and just inside a wall."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from itertools import compress, islice, product

import numpy as np
import sympy as sp

from lampinn.problem.family import Family
from lampinn.problem.numeric import numeric
from lampinn.problem.probes import parameter_values
from lampinn.problem.structure import step_levels
from lampinn.problem.symbols import normal
from lampinn.problem.terms import Array, Points, Task, Term

Line = Callable[[Array], Array]

_MARKS = 4096
_ZOOM = np.linspace(0, 1, 17)
_THIN = 2e-3  # of the domain's size
_MOST = 64  # thin gaps along an axis, and dips of a level
_ACROSS = 256  # points in each gap
_DEPTHS = np.array([1e-12, 1e-11, 1e-9, 1e-7, 1e-5])  # of the domain's size


def zeros_of(level: Line, low: float, high: float) -> Array:
    """Where it changes sign, even if it changes back at once."""
    marks = np.linspace(low, high, _MARKS)
    values = level(marks)
    sizes = np.abs(values)
    dips = np.flatnonzero((sizes[1:-1] < sizes[:-2]) & (sizes[1:-1] <= sizes[2:]))[:_MOST]
    deepest = _least(level, marks[dips], marks[dips + 2], np.sign(values[dips + 1]))
    marks = np.sort(np.concatenate([marks, deepest]))
    changes = np.flatnonzero(np.diff(level(marks) > 0))
    zeros, widths = marks[changes], np.diff(marks)[changes]
    side = level(zeros) > 0
    while (widths := widths / 2).max(initial=0) > 1e-16 * (high - low):
        zeros += widths * ((level(zeros + widths) > 0) == side)
    return zeros


def level_along(family: Family, task: Task, level: sp.Expr, axis: int) -> Line:
    """A level that varies along this axis alone, in the user's units."""
    function = numeric((level,), (family.coordinates[axis], *family.parameters))
    parameters = parameter_values(family, task)
    return lambda along: function(along, *parameters)[0]


def between_steps(family: Family, term: Term, task: Task, scan: Points) -> Points:
    """The scan's nearest points, moved into each thin gap and onto each small patch."""
    levels, region = _levels(family, term), family.domain.at(task)
    middles = []
    for axis, span in enumerate(zip(region.low, region.high, strict=True)):
        own = (level_along(family, task, level, axis) for level, axes in levels if axes == [axis])
        ends = np.unique(np.concatenate([span, *(zeros_of(level, *span) for level in own)]))
        gaps = np.diff(ends) / region.size[axis]
        thin = (ends[1:] + ends[:-1])[(gaps < _THIN) & (gaps > 1e-13)] / 2
        middles.append([np.nan, *thin[:_MOST]])  # NaN for anywhere along it
    places = [np.array(place) for place in islice(product(*middles), 1, 4 * _MOST)]
    if term.where is None:
        places += [_deepest(family, task, level, scan) for level, axes in levels if len(axes) > 1]
    found = scan.chosen(slice(0))
    for place in places:
        gaps = np.nan_to_num(np.abs(scan.coordinates - place) / region.size).max(axis=1)
        rows = np.argsort(gaps)[: _ACROSS if np.isnan(place).any() else 1]
        near = scan.chosen(rows)
        xs = np.where(np.isnan(place), near.coordinates, place)
        kept = family.domain.contains(xs, task)
        if term.where is not None:  # A point stays on its boundary only if it slides a short way.
            kept &= gaps[rows] < _THIN
            for x in compress(family.coordinates, ~np.isnan(place)):
                kept &= near.values.get(normal(x), 0) == 0
        found += replace(near, coordinates=xs).chosen(kept)
    return found


def inside_walls(family: Family, task: Task) -> Array:
    """[depths, N, D]: points at ever greater depths, from two that all but touch the boundary."""
    domain, rng = family.domain, np.random.default_rng(0)
    walls = [domain.boundary(name, 16, task, rng) for name in domain.boundaries]
    xs, normals, _ = map(np.concatenate, zip(*walls, strict=True))
    return xs - _DEPTHS[:, None, None] * domain.at(task).size * normals


def _least(level: Line, lows: Array, highs: Array, signs: Array) -> Array:
    """Where the level times the sign is least, within each of these spans."""
    for _ in range(14 if len(lows) else 0):
        marks = lows[:, None] + np.outer(highs - lows, _ZOOM)
        best = marks[np.arange(len(marks)), (signs[:, None] * level(marks)).argmin(axis=1)]
        step = (highs - lows) * _ZOOM[1]
        lows, highs = best - step, best + step
    return (lows + highs) / 2


def _deepest(family: Family, task: Task, level: sp.Expr, scan: Points) -> Array:
    """The middle of a patch that the scan has missed, such as a small disc. Otherwise any point."""
    function = numeric((level,), (*family.coordinates, *family.parameters))
    parameters = parameter_values(family, task)
    (values,) = function(*scan.coordinates.T, *parameters)
    place, sign = scan.coordinates[np.abs(values).argmin()], np.sign(np.median(values))
    offsets = np.array(list(product(np.linspace(-1, 1, 5), repeat=len(place))))
    for reach in 0.1 * 0.5 ** np.arange(40):
        around = place + reach * family.domain.at(task).size * offsets
        place = around[(sign * function(*around.T, *parameters)[0]).argmin()]
    return place


@lru_cache(maxsize=1024)
def _levels(family: Family, term: Term) -> list[tuple[sp.Expr, list[int]]]:
    """Each step's level that is free of the normal, with the axes along which it varies."""
    xs = family.coordinates
    levels = (
        each for each in step_levels(family, term.residuals) if not each.has(*map(normal, xs))
    )
    return [(level, [axis for axis, x in enumerate(xs) if level.has(x)]) for level in levels]
