"""Measurements beside a solution: misfits, and the noise that they reveal."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lampinn.errors import InputError
from lampinn.files.headers import respelt
from lampinn.problem.family import Family
from lampinn.problem.measurements import MEASURED, Data, measurement_terms
from lampinn.problem.symbols import finite_number, name_of
from lampinn.problem.terms import Array, Points, Task
from lampinn.solvers.solution import Solution

Noise = float | Mapping[Any, float] | None

ENOUGH_FOR_OWN_NOISE = 5  # values beyond the unknowns; a shorter column has at least the others'


class Observations:
    """The measured columns, end to end."""

    def __init__(self, family: Family, data: Data, task: Task | None, noise: Noise) -> None:
        self.terms = measurement_terms(family, data, task)
        self.names = [term.name.removeprefix("measured ") for term in self.terms]
        self.counts = np.array([len(points) for points in self.terms.values()])
        self.count = int(self.counts.sum())
        self.spreads = np.array([_spread(points) for points in self.terms.values()])
        self.stated = self._stated(noise)

    def misfits(self, solution: Solution) -> Array:
        found = (solution.values(term.residuals, points)[0] for term, points in self.terms.items())
        return np.concatenate(list(found))

    def rms(self, misfits: Array) -> Array:
        """One value a column."""
        return np.sqrt(
            np.add.reduceat(misfits**2, np.cumsum(self.counts) - self.counts) / self.counts
        )

    def unexplained(self, misfits: Array) -> float:
        """The RMS misfit as a share of the data's spread; infinite if a solve failed."""
        share = np.sqrt(np.mean((misfits / np.repeat(self.spreads, self.counts)) ** 2))
        return float(share) if np.isfinite(share) else np.inf

    def exceed_their_noise(self, misfits: Array, floor: float) -> np.ndarray:
        """The columns whose misfit is over four standard deviations beyond their stated noise."""
        expected = np.hypot(self.stated, floor * self.spreads)
        return self.rms(misfits) > expected * (1 + 4 / np.sqrt(2 * self.counts))

    def noise(self, misfits: Array, fitted: int, floor: float) -> Array:
        """The standard deviation of each value: as stated, unless the misfits show more.

        None is below `floor` times its column's spread, which stands for the solver's own error.
        """
        short = self.counts < fitted + ENOUGH_FOR_OWN_NOISE
        shared = np.where(short, self.unexplained(misfits) * self.spreads, 0)
        shown = np.maximum(self.rms(misfits), shared)
        shown *= np.sqrt(self.count / max(1, self.count - fitted))
        unknown = np.isnan(self.stated) | self.exceed_their_noise(misfits, floor)
        levels = np.where(unknown, np.fmax(shown, self.stated), self.stated)
        return np.repeat(np.hypot(levels, floor * self.spreads), self.counts)

    def _stated(self, noise: Noise) -> Array:
        if noise is None:
            return np.full(len(self.names), np.nan)
        if not isinstance(noise, Mapping):
            if len(self.names) > 1:
                raise InputError(f"give noise by column, for {', '.join(self.names)}")
            noise = {self.names[0]: noise}
        names = respelt([*map(name_of, noise)], self.names) if noise else []
        levels = dict(zip(names, noise.values(), strict=True))
        for name, value in levels.items():
            if name not in self.names:
                raise InputError(f"noise names {name!r}; the data hold {', '.join(self.names)}")
            if finite_number(value, f"the noise of {name}") <= 0:
                raise InputError(f"the noise of {name} must be positive, not {value}")
        return np.array([levels.get(name, np.nan) for name in self.names], dtype=float)


def _spread(points: Points) -> float:
    """The deviation from the mean, unless it is too small to set a scale, or is only noise."""
    column, repeats = points.values[MEASURED], not np.ptp(points.coordinates, axis=0).any()
    size = float(np.abs(column).max())
    return (size or 1.0) if repeats or column.std() <= 1e-6 * size else float(column.std())
