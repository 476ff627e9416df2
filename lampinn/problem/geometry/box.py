"""Intervals, rectangles and their like in any dimension."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy as sp

from lampinn.errors import InputError
from lampinn.problem.geometry.arguments import (
    as_coordinates,
    as_mapping,
    as_name,
    as_pair,
    values_at,
)
from lampinn.problem.geometry.domain import Domain, Faces, Region
from lampinn.problem.geometry.patches import cuboid
from lampinn.problem.terms import Array, Task


class Box(Domain):
    """`Box({x: (0, 1), y: (0, 2)})`, with the boundaries x_min, x_max, y_min and y_max.

    A `name` goes before each of them, as in slot_x_min.
    """

    kind = "box"

    def __init__(self, intervals: Mapping[sp.Symbol, Any], name: str | None = None) -> None:
        self.coordinates = as_coordinates(as_mapping(intervals, "Box", "{x: (0, 1)}"), "Box")
        self.intervals = {x: as_pair(ends, f"the range of {x}") for x, ends in intervals.items()}
        self.name = None if name is None else as_name(name, "Box")
        self.dimensions = tuple(end for ends in self.intervals.values() for end in ends)
        if not self.parameters:
            self.at({})

    def region(self, task: Task) -> Region:
        low, high = values_at(self.dimensions, task).reshape(-1, 2).T
        for x, start, end in zip(self.coordinates, low, high, strict=True):
            if not start < end:
                raise InputError(f"the Box is empty: {x} runs from {start:g} to {end:g}")

        def distance(xs: Array, size: Array) -> Array:
            # Column by column, because NumPy reduces slowly along a short axis.
            columns = zip(xs.T, low, high, size, strict=True)
            return np.maximum.reduce([np.maximum(a - x, x - b) / s for x, a, b, s in columns])

        def faces() -> Faces:
            prefix = f"{self.name}_" if self.name else ""
            found = {}
            for x, axis in zip(self.coordinates, np.eye(len(low)), strict=True):
                found[f"{prefix}{x}_min"] = [cuboid(low, np.where(axis, low, high), 0.0 - axis)]
                found[f"{prefix}{x}_max"] = [cuboid(np.where(axis, high, low), high, axis)]
            return found

        return Region(low, high, distance, lambda: [cuboid(low, high)], faces)

    def arguments(self) -> list[Any]:
        return [[[x, *ends] for x, ends in self.intervals.items()], self.name]

    @classmethod
    def from_arguments(cls, *arguments: Any) -> "Box":
        rows, name = arguments
        return cls({x: ends for x, *ends in rows}, name)
