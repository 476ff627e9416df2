"""What a family hands to the kernels: residual terms, their points and their scales."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import sympy as sp
from numpy.typing import NDArray

Array = NDArray[np.float64]
Task = dict[str, float]


@dataclass(frozen=True)
class Term:
    """Residuals that vanish on one set of points, in the user's units.

    Each is written in the fields, their derivatives up to fourth order (already expanded by
    `doit`), the coordinates, the parameters, and symbols that `Points.values` supplies.
    """

    name: str
    kind: Literal["equation", "condition", "data"]
    residuals: tuple[sp.Expr, ...]
    where: Hashable = None  # a boundary's name, a Part or a Point; None in the interior


@dataclass(frozen=True, eq=False)
class Points:
    """Where a term is evaluated."""

    coordinates: Array  # [N, D], in the user's units
    weights: Array  # [N], quadrature weights; the loss divides by their sum
    values: Mapping[sp.Symbol, Array] = field(default_factory=dict)  # normals, measurements

    def __len__(self) -> int:
        return len(self.weights)

    def __add__(self, other: "Points") -> "Points":
        values = {key: np.append(own, other.values[key]) for key, own in self.values.items()}
        coordinates = np.concatenate([self.coordinates, other.coordinates])
        return Points(coordinates, np.append(self.weights, other.weights), values)

    def chosen(self, rows: np.ndarray | slice, factors: Array | float = 1) -> "Points":
        """These rows, with their weights multiplied."""
        values = {symbol: column[rows] for symbol, column in self.values.items()}
        return Points(self.coordinates[rows], self.weights[rows] * factors, values)


@dataclass(frozen=True, eq=False)
class Scales:
    """The map between the user's units and the network's, which are of order one.

    x = centre + half_width * scaled x, and u = offset + amplitude * scaled u. A periodic
    coordinate has the period 2 * half_width.
    """

    centre: Array  # [D]
    half_width: Array  # [D]
    offset: Array  # [F]
    amplitude: Array  # [F]
    sizes: Mapping[str, Array]  # by term name: what each of its residuals is divided by

    def scaled(self, coordinates: Array) -> Array:
        return (coordinates - self.centre) / self.half_width
