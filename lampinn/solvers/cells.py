"""Interior points that follow a solution: one in each cell of a grid that is split where needed.

A cell is halved along one axis at a time, so a thin front costs few points, and its volume is
its point's exact quadrature weight. Everything here is in scaled coordinates, from -1 to 1.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lampinn.problem.terms import Array

_UNIFORM_SHARE = 0.35
_JUMP_ROUNDS = 30
_LEAST_JUMP = 3e-3
_DARTS = 8  # thrown at a cell, to measure how much of it is inside
_MOST_CELLS = 200_000  # of the first grid, which a thin domain mostly leaves empty
_RIM_DEPTH = 0.1  # of the way from the boundary to the cell's own point
_RIM_SHARE = 0.2  # of the cell's volume


class Grid(NamedTuple):
    centres: Array  # [N, D]
    halves: Array  # [N, D]: half the lengths of the sides
    points: Array  # [N, D]
    fills: Array  # [N]: the share of each that is inside the domain

    @property
    def volumes(self) -> Array:
        return self.halves.prod(axis=1) * self.fills

    def at(self, rows: np.ndarray) -> "Grid":
        return Grid(*(part[rows] for part in self))

    def joined(self, others: "Grid") -> "Grid":
        return Grid(*map(np.concatenate, zip(self, others, strict=True)))


Inside = Callable[[Array], np.ndarray]


def even_cells(count: float, axes: int, inside: Inside, rng: np.random.Generator) -> Grid:
    """About `count` equal cells that reach into the domain."""
    total = count
    while True:
        sides = np.full(axes, int(total ** (1 / axes)))
        for axis in range(axes):
            sides[axis] += sides.prod() < total
        centres = (2 * np.indices(sides.tolist()).reshape(axes, -1).T + 1) / sides - 1
        cells = _thrown(centres, np.broadcast_to(1 / sides, centres.shape), inside, _DARTS, rng)
        cells = cells.at(cells.fills > 0)
        found = len(cells.points)
        if found > 0.85 * count or total >= _MOST_CELLS:
            return cells
        total = min(total * count / (found + 1), _MOST_CELLS)


def adapted_cells(
    count: int,
    rounds: int,
    axes: int,
    inside: Inside,
    fields: Callable[[Array], Array],
    misfit: Callable[[Array], Array],
    needles: Array,
    rng: np.random.Generator,
) -> Grid:
    """About `count` cells, halved up to `rounds` times where `fields` [F, N] bend or the
    `misfit` [N] is large. The search for that begins at the `needles` [K, D]."""
    cells = even_cells(math.ceil(_UNIFORM_SHARE * count), axes, inside, rng)
    for needle in needles:
        cells.points[(np.abs(needle - cells.centres) <= cells.halves).all(axis=1)] = needle
    bends, misfits = _bends(cells, fields), misfit(cells.points)
    darts = 1 if np.isclose(cells.volumes.sum(), 1) else _DARTS
    jumps = np.zeros(len(misfits), bool)
    for round_ in range(rounds + _JUMP_ROUNDS):
        # A network can dodge its equation by jumping between two points. Such a jump does not
        # shrink with its cell, and is followed until it holds points.
        chosen = jumps.copy()
        if round_ < rounds:
            volumes = cells.volumes
            need = _shares(misfits * volumes) + _shares(bends.sum(axis=1) * np.sqrt(volumes))
            splits = max(1, (count - len(need)) // (rounds - round_))
            chosen[np.argsort(-need, kind="stable")[:splits]] = True
        elif not jumps.any() or len(jumps) > 2 * count:
            break
        along = bends[chosen].argmax(axis=1)
        halves, parents = _halved(cells.at(chosen), along, inside, darts, rng)
        before, after, along = (
            bends[chosen].max(axis=1)[parents],
            _bends(halves, fields),
            along[parents],
        )
        cells = cells.at(~chosen).joined(halves)
        bends = np.concatenate([bends[~chosen], after])
        misfits = np.concatenate([misfits[~chosen], misfit(halves.points)])
        stayed = after[np.arange(len(after)), along] > np.maximum(0.8 * before, _LEAST_JUMP)
        jumps = np.concatenate([jumps[~chosen], stayed])
    return cells


def with_rim(cells: Grid, rim: Array) -> Grid:
    """Further points, just inside these [K, D] of the boundary, which share their cells' volumes.

    Without them a fit meets its conditions by bending between the boundary and the first points.
    """
    holds = np.ones((len(rim), len(cells.points)), bool)
    for along, centres, halves in zip(rim.T, cells.centres.T, cells.halves.T, strict=True):
        holds &= np.abs(along[:, None] - centres) <= halves + 1e-9
    held = holds.any(axis=1)
    owners = holds.argmax(axis=1)[held]
    guests, hosts = np.bincount(owners, minlength=len(cells.points)), cells.at(owners)
    added = hosts._replace(
        points=rim[held] + _RIM_DEPTH * (hosts.points - rim[held]),
        fills=hosts.fills * _RIM_SHARE / guests[owners],
    )
    return cells._replace(fills=cells.fills * (1 - _RIM_SHARE * (guests > 0))).joined(added)


def _bends(cells: Grid, fields: Callable[[Array], Array]) -> Array:
    """[N, D]: differences across each cell, which see a front however thin it is."""
    count, axes = cells.centres.shape
    offsets = np.concatenate([np.zeros((1, axes)), np.eye(axes), -np.eye(axes)])
    stencil = cells.centres + offsets[:, None] * cells.halves
    values = fields(stencil.reshape(-1, axes)).reshape(-1, len(offsets), count)
    middle, ahead, behind = np.split(values, [1, 1 + axes], axis=1)
    bends = np.abs(ahead + behind - 2 * middle) + 0.02 * np.abs(ahead - behind)
    # A little of every side's length, so that a field which is straight along it still splits it.
    return np.nan_to_num(bends.max(axis=0).T, posinf=0) + cells.halves**2


def _halved(
    cells: Grid, axes: np.ndarray, inside: Inside, darts: int, rng: np.random.Generator
) -> tuple[Grid, np.ndarray]:
    """The halves that reach into the domain, and the cell that each came from."""
    cut = np.eye(cells.centres.shape[1])[axes]
    halves = cells.halves * (1 - cut / 2)
    towards = np.copysign(cut * halves, cells.points - cells.centres)
    centres = np.concatenate([cells.centres + towards, cells.centres - towards])
    found = _thrown(centres, np.tile(halves, (2, 1)), inside, darts, rng)
    # A point that has found a large residual stays, in the half that holds it.
    found.points[: len(axes)] = cells.points
    found.fills[: len(axes)] = np.maximum(found.fills[: len(axes)], 0.5 / darts)
    kept = np.flatnonzero(found.fills)
    return found.at(kept), kept % len(axes)


def _thrown(
    centres: Array, halves: Array, inside: Inside, darts: int, rng: np.random.Generator
) -> Grid:
    """Each cell with the first of some random points that is inside."""
    points = centres + halves * rng.uniform(-1, 1, (darts, *centres.shape))
    hits = inside(points.reshape(-1, centres.shape[1])).reshape(darts, -1)
    first = points[hits.argmax(axis=0), np.arange(len(centres))]
    return Grid(centres, halves, first, hits.mean(axis=0))


def _shares(values: Array) -> Array:
    values = np.nan_to_num(values, posinf=0)
    return values / (values.sum() or 1)
