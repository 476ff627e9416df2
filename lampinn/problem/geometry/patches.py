"""Pieces of a domain or of its boundary, each the image of a unit cube.

Every shape describes itself by patches, so that sampling, set operations, quadrature and cells
are written once, for interiors and boundaries alike.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import factorial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lampinn.problem.terms import Array

Mask = NDArray[np.bool_]
Indices = NDArray[np.int64]
Test = Callable[[Array, Array], Mask]  # of coordinates and normals

NEGLIGIBLE = 1e-6  # as a share of a patch's or a domain's size
CURVE_SCAN = 2048
TRIALS = (1 << 12, 1 << 15, 1 << 18)  # points that measure a cut patch, more for a small one


class Sample(NamedTuple):
    coordinates: Array  # [N, D]
    normals: Array  # [N, D], outward; zero in the interior
    weights: Array  # [N], which add up to the length, area or volume

    @classmethod
    def joined(cls, samples: Sequence["Sample"]) -> "Sample":
        return cls(*(np.concatenate(arrays) for arrays in zip(*samples, strict=True)))


@dataclass(frozen=True, eq=False)
class Patch:
    dimension: int
    measure: float  # before `keep`
    place: Callable[[Array], tuple[Array, Array]]  # evenly, to coordinates and normals
    keep: Test | None = None
    # Where the patch is a chain of simplices or a product, rules follow that structure.
    simplices: "Simplices | None" = None
    factors: tuple["Patch", ...] = ()
    bounds: Array | None = None  # [2, D], where known: shapes beyond them cannot cut it

    def holds(self, unit: Array) -> Mask:
        return self.keep(*self.place(unit)) if self.keep else np.ones(len(unit), bool)

    @cached_property
    def kept_share(self) -> float:
        if self.keep is None:
            return 1.0
        for count in TRIALS:
            hits = int(self.holds(spread(count, np.full(self.dimension, 0.5))).sum())
            if hits >= 256 or (hits == 0 and count > TRIALS[0]):
                break
        return hits / count

    def scatter(self, count: int, shift: Array) -> tuple[Array, Array]:
        if self.keep is None:
            return self.place(spread(count, shift[: self.dimension]))
        trials = int(1.1 * count / self.kept_share) + 16
        while True:
            coordinates, normals = self.place(spread(trials, shift[: self.dimension]))
            kept = np.flatnonzero(self.keep(coordinates, normals))[:count]
            if len(kept) == count:
                return coordinates[kept], normals[kept]
            trials *= 2


class Simplices(NamedTuple):
    corners: Array  # [M, dimension + 1, D]
    normals: Array  # [M, D]

    @property
    def measures(self) -> Array:
        edges = self.corners[:, 1:] - self.corners[:, :1]
        gram = np.linalg.det(edges @ edges.transpose(0, 2, 1))
        return np.sqrt(np.abs(gram)) / factorial(edges.shape[1])

    def at(self, which: Indices, collapsed: Array) -> Array:
        """Points from collapsed coordinates, whose Jacobian is s₀^(k−1) s₁^(k−2) ..."""
        steps = np.diff(self.corners[which], axis=1)
        reach = np.cumprod(collapsed, axis=1)
        return self.corners[which, 0] + np.einsum("nk,nkd->nd", reach, steps)


@lru_cache
def _kronecker_steps(dimension: int) -> Array:
    ratio = 2.0  # converges to the root of r^(d+1) = r + 1, the golden ratio's analogue
    for _ in range(60):
        ratio = (1 + ratio) ** (1 / (dimension + 1))
    return ratio ** -np.arange(1.0, dimension + 1)


def spread(count: int, shift: Array) -> Array:
    """Low-discrepancy points of the open unit cube, in as many dimensions as `shift` has."""
    index = np.arange(count)[:, None]
    if len(shift) == 1:
        return (index + 0.1 + 0.8 * shift) / count
    unit = (shift + index * _kronecker_steps(len(shift))) % 1.0
    return np.clip(unit, NEGLIGIBLE, 1 - NEGLIGIBLE)


def scatter(patches: Sequence[Patch], count: int, rng: np.random.Generator) -> Sample:
    """`count` points of equal weight. Isolated points, such as an interval's ends, come once."""
    shift = rng.random(max(patch.dimension for patch in patches))
    totals = np.cumsum([0, *(patch.measure * patch.kept_share for patch in patches)])
    shares = np.diff(np.round(totals / totals[-1] * count).astype(int))
    counts = shares if len(shift) else np.ones_like(shares)
    placed = [patch.scatter(n, shift) for patch, n in zip(patches, counts, strict=True) if n]
    coordinates, normals = (np.concatenate(arrays) for arrays in zip(*placed, strict=True))
    return Sample(coordinates, normals, np.full(len(normals), totals[-1] / len(normals)))


def cuboid(low: Array, high: Array, normal: Array | None = None) -> Patch:
    """An axis-aligned patch, flat along the axes where `low` equals `high`."""
    axes = np.flatnonzero(high > low)
    direction = np.zeros(len(low)) if normal is None else normal

    def place(unit: Array) -> tuple[Array, Array]:
        coordinates = np.tile(low, (len(unit), 1))
        coordinates[:, axes] += unit * (high - low)[axes]
        return coordinates, np.tile(direction, (len(unit), 1))

    return Patch(len(axes), float(np.prod((high - low)[axes])), place, bounds=np.array([low, high]))


def chain(simplices: Simplices) -> list[Patch]:
    """Segments or triangles, one after another along the first axis of the cube."""
    dimension = simplices.corners.shape[1] - 1
    if dimension == 0:
        return [cuboid(at[0], at[0], normal) for at, normal in zip(*simplices, strict=True)]
    totals = np.cumsum([0, *simplices.measures])

    def place(unit: Array) -> tuple[Array, Array]:
        along = unit[:, 0] * totals[-1]
        which = np.searchsorted(totals[1:-1], along, side="right")
        within = (along - totals[which]) / np.diff(totals)[which]
        even = np.column_stack([within, unit[:, 1:]]) ** (1 / np.arange(dimension, 0, -1))
        return simplices.at(which, even), simplices.normals[which]

    return [Patch(dimension, float(totals[-1]), place, simplices=simplices)]


def product(first: Patch, second: Patch, first_count: int) -> Patch:
    """`first_count` is the number of coordinates of `first`."""

    def place(unit: Array) -> tuple[Array, Array]:
        left = first.place(unit[:, : first.dimension])
        right = second.place(unit[:, first.dimension :])
        return np.hstack([left[0], right[0]]), np.hstack([left[1], right[1]])

    def keep(coordinates: Array, normals: Array) -> Mask:
        kept = np.ones(len(coordinates), bool)
        for factor, axes in ((first, slice(first_count)), (second, slice(first_count, None))):
            if factor.keep:
                kept &= factor.keep(coordinates[:, axes], normals[:, axes])
        return kept

    return Patch(
        first.dimension + second.dimension,
        first.measure * second.measure,
        place,
        keep if first.keep or second.keep else None,
        factors=(first, second),
    )


def turned(patch: Patch, order: list[int], sign: float) -> Patch:
    """The patch with its coordinates taken in `order` and its normals multiplied by `sign`."""
    if sign == 1 and order == sorted(order):
        return patch
    back, test, simplices = np.argsort(order), patch.keep, patch.simplices

    def place(unit: Array) -> tuple[Array, Array]:
        coordinates, normals = patch.place(unit)
        return coordinates[:, order], sign * normals[:, order]

    return Patch(
        patch.dimension,
        patch.measure,
        place,
        test and (lambda coordinates, normals: test(coordinates[:, back], sign * normals[:, back])),
        simplices and Simplices(simplices.corners[..., order], sign * simplices.normals[:, order]),
    )


def cut(patches: Sequence[Patch], test: Test) -> list[Patch]:
    """What passes `test`. Curves are trimmed exactly, so their points follow a parameter."""
    return [piece for patch in patches for piece in _cut(patch, test)]


def split(patch: Patch, test: Test) -> list[Patch]:
    """What passes `test` and what fails it. A mesh stays whole: no line runs through its cells."""
    if patch.dimension > 1 and any(part.simplices for part in (patch, *patch.factors)):
        return [patch]
    passing, failing = _cut(patch, test), _cut(patch, lambda *place: ~test(*place))
    return passing + failing if passing and failing else [patch]


def _cut(patch: Patch, test: Test) -> list[Patch]:
    def both(coordinates: Array, normals: Array) -> Mask:
        kept = test(coordinates, normals)
        return kept & patch.keep(coordinates, normals) if patch.keep else kept

    tested = replace(patch, keep=both, simplices=None, factors=())
    if patch.dimension == 0:
        return [patch] if tested.holds(np.empty((1, 0)))[0] else []
    if patch.dimension > 1:
        return [tested] if tested.kept_share else []
    _, starts, ends = kept_intervals(tested, np.empty((1, 0)), CURVE_SCAN)
    if (ends - starts).sum() == 1:
        return [patch]
    return [piece for span in zip(starts, ends, strict=True) for piece in _trimmed(patch, *span)]


def _trimmed(curve: Patch, start: float, end: float) -> list[Patch]:
    if curve.simplices is None:
        length = end - start
        return [Patch(1, curve.measure * length, lambda unit: curve.place(start + length * unit))]
    joints = np.cumsum([0, *curve.simplices.measures]) / curve.measure
    spans = np.clip(np.column_stack([joints[:-1], joints[1:]]), start, end)
    which = np.flatnonzero(np.diff(spans)[:, 0] > NEGLIGIBLE * np.diff(joints))
    within = (spans[which] - joints[which, None]) / np.diff(joints)[which, None]
    corners = np.stack([curve.simplices.at(which, within[:, [side]]) for side in (0, 1)], axis=1)
    return chain(Simplices(corners, curve.simplices.normals[which])) if len(which) else []


def kept_intervals(patch: Patch, lines: Array, scan: int) -> tuple[Indices, Array, Array]:
    """The line, start and end of each kept stretch of the cube's first axis.

    `lines` holds the other unit coordinates, a row for each line.
    """

    def holds(line: Indices, along: Array) -> Mask:
        unit = np.column_stack([along.ravel(), np.repeat(lines[line], along.shape[1], axis=0)])
        return patch.holds(unit).reshape(along.shape)

    marks = np.linspace(NEGLIGIBLE, 1 - NEGLIGIBLE, scan)
    kept = holds(np.arange(len(lines)), np.tile(marks, (len(lines), 1)))
    line, mark = np.nonzero(np.diff(kept, axis=1, prepend=False, append=False))
    places = (mark == scan).astype(float)
    inner = np.flatnonzero((mark > 0) & (mark < scan))
    low, width = marks[mark[inner] - 1], marks[1] - marks[0]
    before = kept[line[inner], mark[inner] - 1, None]
    ways = 384 if len(inner) < 8 else 8  # with few crossings, the calls cost more than the points
    while len(inner) and width > 1e-11:
        width /= ways
        same = holds(line[inner], low[:, None] + width * np.arange(1, ways)) == before
        low = low + width * np.cumprod(same, axis=1).sum(axis=1)
    places[inner] = low
    wide = places[1::2] - places[::2] > NEGLIGIBLE
    return line[::2][wide], places[::2][wide], places[1::2][wide]
