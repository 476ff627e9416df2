"""Discs and spheres."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy as sp

from lampinn.errors import InputError
from lampinn.problem.geometry.arguments import (
    as_coordinates,
    as_dimension,
    as_mapping,
    as_name,
    values_at,
)
from lampinn.problem.geometry.domain import Domain, Faces, Region
from lampinn.problem.geometry.patches import Patch, cuboid
from lampinn.problem.terms import Array, Task

UNIT_SURFACE = {1: 2.0, 2: 2 * np.pi, 3: 4 * np.pi}


class Ball(Domain):
    """`Ball({x: 0, y: 0}, radius, name="hole")`, whose one boundary has that name."""

    kind = "ball"

    def __init__(self, centre: Mapping[sp.Symbol, Any], radius: Any, name: str = "ball") -> None:
        self.coordinates = as_coordinates(as_mapping(centre, "Ball", "{x: 0, y: 0}"), "Ball")
        if len(self.coordinates) not in UNIT_SURFACE:
            raise InputError("a Ball has one to three coordinates; multiply it by a Box for time")
        self.name = as_name(name, "Ball")
        self.dimensions = (
            *(as_dimension(value, f"the centre of {name!r}") for value in centre.values()),
            as_dimension(radius, f"the radius of {name!r}"),
        )
        if not self.parameters:
            self.at({})

    def region(self, task: Task) -> Region:
        values = values_at(self.dimensions, task)
        centre, radius, dimension = values[:-1], values[-1], len(self.coordinates)
        if not radius > 0:
            raise InputError(f"the radius of {self.name!r} must be positive, but is {radius:g}")
        low, high = centre - radius, centre + radius
        surface = UNIT_SURFACE[dimension] * radius ** (dimension - 1)

        def distance(xs: Array, size: Array) -> Array:
            offsets = xs - centre
            return (np.sqrt(np.einsum("nd,nd->n", offsets, offsets)) - radius) / size.max()

        def inside(unit: Array) -> tuple[Array, Array]:
            offsets = radius * unit[:, :1] ** (1 / dimension) * _directions(unit[:, 1:])
            return centre + offsets, np.zeros_like(offsets)

        def on_surface(unit: Array) -> tuple[Array, Array]:
            normals = _directions(unit)
            return centre + radius * normals, normals

        def volume() -> list[Patch]:
            if dimension == 1:
                return [cuboid(low, high)]
            return [Patch(dimension, surface * radius / dimension, inside)]

        def faces() -> Faces:
            if dimension == 1:
                return {self.name: [cuboid(low, low, -np.ones(1)), cuboid(high, high, np.ones(1))]}
            return {self.name: [Patch(dimension - 1, surface, on_surface)]}

        return Region(low, high, distance, volume, faces)

    def arguments(self) -> list[Any]:
        return [list(self.coordinates), list(self.dimensions[:-1]), self.dimensions[-1], self.name]

    @classmethod
    def from_arguments(cls, *arguments: Any) -> "Ball":
        coordinates, centre, radius, name = arguments
        return cls(dict(zip(coordinates, centre, strict=True)), radius, name)


def _directions(unit: Array) -> Array:
    """An even map from the unit interval to the circle, or from the square to the sphere."""
    angle = 2 * np.pi * unit[:, 0]
    around = np.column_stack([np.cos(angle), np.sin(angle)])
    if unit.shape[1] == 1:
        return around
    height = 2 * unit[:, 1:] - 1
    return np.hstack([np.sqrt(1 - height**2) * around, height])
