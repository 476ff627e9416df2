"""Gauss rules on patches, which stay accurate where set operations have cut them."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from math import ceil

import numpy as np

from lampinn.problem.geometry.patches import (
    NEGLIGIBLE,
    Patch,
    Sample,
    Simplices,
    kept_intervals,
)
from lampinn.problem.terms import Array

Rule = tuple[Array, Array]  # nodes in the unit cube [N, k], and weights that add up to one

NODES_PER_AXIS = {0: 1, 1: 1024, 2: 128, 3: 32}
NODES_PER_AXIS_BEYOND = 16
PANEL_NODES = 8
CELL_NODES = 4
CELLS_SPLIT_PER_ROUND = 24
# Lobatto's rule has nodes at the ends, so it notices a step that all of Gauss's nodes miss.
LOBATTO = (
    (1 + np.array([[-1], [-((3 / 7) ** 0.5)], [0], [(3 / 7) ** 0.5], [1]])) / 2,
    np.array([9, 49, 64, 49, 9]) / 180,
)


def quadrature(patches: Sequence[Patch]) -> Sample:
    nodes = NODES_PER_AXIS.get(patches[0].dimension, NODES_PER_AXIS_BEYOND)
    return Sample.joined([_on_patch(patch, nodes) for patch in patches])


@lru_cache(maxsize=32)
def _on_patch(patch: Patch, nodes: int) -> Sample:
    if patch.factors:
        left, right = (_on_patch(factor, nodes) for factor in patch.factors)
        i, j = np.divmod(np.arange(len(left.weights) * len(right.weights)), len(right.weights))
        return Sample(
            np.hstack([left.coordinates[i], right.coordinates[j]]),
            np.hstack([left.normals[i], right.normals[j]]),
            left.weights[i] * right.weights[j],
        )
    if patch.simplices:
        return _on_simplices(patch.simplices, patch.dimension, nodes)
    unit, weights = (
        _by_lines(patch, nodes) if patch.keep else _power(_gauss(nodes), patch.dimension)
    )
    return Sample(*patch.place(unit), patch.measure * weights)


def _on_simplices(simplices: Simplices, dimension: int, nodes: int) -> Sample:
    count = len(simplices.corners)
    unit, weights = _power(_gauss(max(2, ceil(nodes / count ** (1 / dimension)))), dimension)
    weights = weights * np.prod(unit ** np.arange(dimension - 1, -1, -1), axis=1)
    which = np.repeat(np.arange(count), len(unit))
    return Sample(
        simplices.at(which, np.tile(unit, (count, 1))),
        simplices.normals[which],
        np.outer(simplices.measures, weights / weights.sum()).ravel(),
    )


def _by_lines(patch: Patch, nodes: int) -> Rule:
    """Exact stretches along the first axis, on lines that crowd where their length has kinks."""
    across, scan = patch.dimension - 1, 2 * nodes
    gauss, lobatto = _power(_gauss(CELL_NODES), across), _power(LOBATTO, across)

    def lines_of(cells: Array, rule: Rule) -> Rule:
        """A row of `cells` is a corner and a width."""
        lines = cells[:, None, :-1] + cells[:, None, -1:] * rule[0]
        weights = np.outer(cells[:, -1] ** across, rule[1])
        return np.clip(lines.reshape(-1, across), NEGLIGIBLE**1.5, 1 - NEGLIGIBLE**1.5), weights

    def errors_of(cells: Array) -> Array:
        both = np.vstack([gauss[0], lobatto[0]]), np.hstack([gauss[1], -lobatto[1]])
        lines, weights = lines_of(cells, both)
        line, starts, ends = kept_intervals(patch, lines, scan)
        lengths = np.bincount(line, ends - starts, len(lines)).reshape(weights.shape)
        return np.abs((lengths * weights).sum(axis=1))

    def divided(cells: Array, ways: int) -> Array:
        steps = np.array([(*step, 1 - ways) for step in product(range(ways), repeat=across)]) / ways
        return (cells[:, None] + cells[:, None, -1:] * steps).reshape(-1, across + 1)

    cells = divided(np.eye(across + 1)[-1:], nodes // CELL_NODES)
    errors = errors_of(cells)
    for _ in range(14 // across**2):
        worst = np.argsort(-errors)[:CELLS_SPLIT_PER_ROUND]
        worst = worst[errors[worst] > 1e-7 * patch.kept_share]
        if not len(worst):
            break
        halves = divided(cells[worst], 2)
        cells = np.vstack([np.delete(cells, worst, axis=0), halves])
        errors = np.hstack([np.delete(errors, worst), errors_of(halves)])

    lines, weights = lines_of(cells, gauss)
    line, starts, ends = kept_intervals(patch, lines, scan)
    along, shares = _gauss(max(PANEL_NODES, nodes // 2))
    first = starts[:, None] + np.outer(ends - starts, along)
    unit = np.column_stack([first.ravel(), np.repeat(lines[line], len(shares), axis=0)])
    return unit, np.outer(weights.ravel()[line] * (ends - starts), shares).ravel()


def _gauss(nodes: int) -> Rule:
    """At least `nodes` nodes, in panels of equal width."""
    panels = ceil(nodes / PANEL_NODES)
    roots, weights = np.polynomial.legendre.leggauss(min(nodes, PANEL_NODES))
    unit = (np.arange(panels)[:, None] + (roots + 1) / 2) / panels
    return unit.reshape(-1, 1), np.tile(weights / 2 / panels, panels)


def _power(rule: Rule, dimension: int) -> Rule:
    count = len(rule[1])
    picks = np.indices((count,) * dimension).reshape(dimension, count**dimension).T
    return rule[0][picks, 0], rule[1][picks].prod(axis=1)
