"""Differences, intersections, unions and products of domains."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from lampinn.errors import InputError
from lampinn.problem.geometry.domain import Domain, Faces, Region
from lampinn.problem.geometry.patches import (
    NEGLIGIBLE,
    Mask,
    Patch,
    Test,
    cut,
    product,
    spread,
    turned,
)
from lampinn.problem.terms import Array, Task

MAX_NESTING = 100
SIDESTEP = 1e-9  # how far from a face its two sides are looked at, as a share of the size


class Pair(Domain):
    def __init__(self, first: Domain, second: Domain) -> None:
        self.first, self.second = first, second
        self.dimensions = first.dimensions + second.dimensions
        self.nesting: int = 1 + max(getattr(each, "nesting", 0) for each in (first, second))
        if self.nesting > MAX_NESTING:
            raise InputError(f"a domain nests at most {MAX_NESTING} operations; use a Mesh")

    def arguments(self) -> list[Any]:
        return [self.first.to_data(), self.second.to_data()]

    @classmethod
    def from_arguments(cls, *operands: Any) -> Domain:
        return cls(*map(Domain.from_data, operands))


class Product(Pair):
    kind = "product"

    def __init__(self, first: Domain, second: Domain) -> None:
        super().__init__(first, second)
        self.coordinates = first.coordinates + second.coordinates
        if shared := set(first.coordinates) & set(second.coordinates):
            raise InputError(f"both sides of a product have the coordinate {min(map(str, shared))}")

    def region(self, task: Task) -> Region:
        a, b, split = self.first.at(task), self.second.at(task), len(self.first.coordinates)

        def distance(xs: Array, size: Array) -> Array:
            return np.maximum(
                a.distance(xs[:, :split], size[:split]), b.distance(xs[:, split:], size[split:])
            )

        def pairs(left: list[Patch], right: list[Patch]) -> list[Patch]:
            return [product(one, other, split) for one in left for other in right]

        def faces() -> Faces:
            return _merged(
                {name: pairs(patches, b.volume) for name, patches in a.faces.items()},
                {name: pairs(a.volume, patches) for name, patches in b.faces.items()},
            )

        low, high = np.hstack([a.low, b.low]), np.hstack([a.high, b.high])
        return Region(low, high, distance, lambda: pairs(a.volume, b.volume), faces)

    def contains(self, xs: Array, task: Task, size: Array | None = None) -> Mask:
        size, split = self.at(task).size if size is None else size, len(self.first.coordinates)
        inside = self.first.contains(xs[:, :split], task, size[:split])
        return inside & self.second.contains(xs[:, split:], task, size[split:])


class SetOperation(Pair):
    """A face stays where the result lies on just one of its sides."""

    clips: ClassVar[bool] = False  # whether the result lies within the second shape
    second_sign: ClassVar[float] = 1.0  # of the second shape's normals
    adds: ClassVar[bool] = False  # whether the result reaches beyond the first shape

    def __init__(self, first: Domain, second: Domain) -> None:
        super().__init__(first, second)
        self.coordinates = first.coordinates
        if set(first.coordinates) != set(second.coordinates):
            raise InputError(
                f"a {self.kind} needs shapes in the same coordinates, not {first.coordinates} and "
                f"{second.coordinates}. Combine them first and multiply after: (a - b) * interval"
            )
        self.to_first = [second.coordinates.index(x) for x in first.coordinates]
        self.to_second = [first.coordinates.index(x) for x in second.coordinates]

    @staticmethod
    @abstractmethod
    def combine(first: Array, second: Array) -> Array:
        """The signed distance to the result, from those to the two shapes."""

    @staticmethod
    @abstractmethod
    def enclose(first: Array, second: Array) -> Array:
        """The result's bounds [2, D], from those of the two shapes."""

    def region(self, task: Task) -> Region:
        a, b = self.first.at(task), self.second.at(task)
        bounds = np.array([a.low, a.high]), np.array([b.low, b.high])[:, self.to_first]
        low, high = self.enclose(*bounds)
        if not (low < high).all():
            raise InputError("the domain is empty")
        size = high - low

        def to_second(xs: Array, size: Array) -> Array:
            return b.distance(xs[:, self.to_second], size[self.to_second])

        def distance(xs: Array, size: Array) -> Array:
            return self.combine(a.distance(xs, size), to_second(xs, size))

        def aligned(patches: list[Patch], sign: float) -> list[Patch]:
            return [
                replace(turned(patch, self.to_first, sign), bounds=bounds[1]) for patch in patches
            ]

        def volume() -> list[Patch]:
            if self.adds:
                beyond = cut(aligned(b.volume, 1.0), lambda xs, _: a.distance(xs, size) > 0)
                return a.volume + beyond
            return cut(a.volume, lambda xs, _: self.combine(-np.ones(1), to_second(xs, size)) < 0)

        def first_stays(xs: Array, normals: Array) -> Mask:
            step = SIDESTEP * size * normals
            behind = self.combine(-np.ones(1), to_second(xs - step, size)) < 0
            return behind & (self.combine(np.ones(1), to_second(xs + step, size)) > 0)

        def second_stays(xs: Array, normals: Array) -> Mask:
            # Where faces coincide, the first shape's is the one that counts.
            step, side = SIDESTEP * size * normals, 1 if self.adds else -1
            behind, ahead = a.distance(xs - step, size), a.distance(xs + step, size)
            return (side * behind > 0) & (side * ahead > 0)

        def is_apart(patch: Patch) -> bool:
            """Among many holes, this spares each the test against every other."""
            if patch.bounds is None or self.clips:
                return False
            gaps = np.maximum(patch.bounds[0] - bounds[1][1], bounds[1][0] - patch.bounds[1])
            return bool((gaps > NEGLIGIBLE * size).any())

        def kept(faces: Faces, test: Test) -> Faces:
            left = {
                name: [
                    p for each in patches for p in ([each] if is_apart(each) else cut([each], test))
                ]
                for name, patches in faces.items()
            }
            return {name: patches for name, patches in left.items() if patches}

        def faces() -> Faces:
            seconds = {name: aligned(each, self.second_sign) for name, each in b.faces.items()}
            return _merged(kept(a.faces, first_stays), kept(seconds, second_stays))

        return Region(low, high, distance, volume, faces)


class Difference(SetOperation):
    kind = "difference"
    second_sign = -1.0

    @staticmethod
    def combine(first: Array, second: Array) -> Array:
        return np.maximum(first, -second)

    @staticmethod
    def enclose(first: Array, second: Array) -> Array:
        return first

    def contains(self, xs: Array, task: Task, size: Array | None = None) -> Mask:
        region = self.at(task)
        size = region.size if size is None else size
        depth = -self.second.at(task).distance(xs[:, self.to_second], size[self.to_second])
        inside = self.first.contains(xs, task, size) & (depth <= NEGLIGIBLE)
        # The open mouth of a notch, or the seam of two cavities, has no material nearby.
        seam = np.flatnonzero(inside & (depth >= -NEGLIGIBLE))
        for count in (8, 256):
            around = 16 * NEGLIGIBLE * size * (spread(count, np.full(len(size), 0.3)) - 0.5)
            nearby = region.distance((xs[seam, None] + around).reshape(-1, len(size)), size)
            seam = seam[(nearby.reshape(-1, count) >= 0).all(axis=1)]
        inside[seam] = False
        return inside


class Intersection(SetOperation):
    kind = "intersection"
    clips = True

    @staticmethod
    def combine(first: Array, second: Array) -> Array:
        return np.maximum(first, second)

    @staticmethod
    def enclose(first: Array, second: Array) -> Array:
        return np.array([np.maximum(first[0], second[0]), np.minimum(first[1], second[1])])


class Union(SetOperation):
    kind = "union"
    adds = True

    @staticmethod
    def combine(first: Array, second: Array) -> Array:
        return np.minimum(first, second)

    @staticmethod
    def enclose(first: Array, second: Array) -> Array:
        return np.array([np.minimum(first[0], second[0]), np.maximum(first[1], second[1])])


def _merged(first: Faces, second: Faces) -> Faces:
    if shared := [name for name in first if name in second]:
        raise InputError(
            f"two shapes both keep a boundary named {shared[0]!r}; give one another name="
        )
    return first | second
