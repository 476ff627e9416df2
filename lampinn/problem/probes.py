"""Residuals tried on a few fixed points, to see how large their parts are."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from operator import mul
from typing import TYPE_CHECKING, Any

import numpy as np

from lampinn.problem.numeric import numeric
from lampinn.problem.sampling import sample_term
from lampinn.problem.structure import Form, forms_of
from lampinn.problem.terms import Array, Points, Task, Term

if TYPE_CHECKING:
    from lampinn.problem.family import Family

_COUNTS = (2, 256, 512, 2048, 4096)  # by the dimension of the set: enough to find a narrow peak
_NUDGE = 1e-100
_STEP = 1e-6  # of a finite difference, as a share of the domain's half-width


def probe_points(family: "Family", term: Term, task: Task) -> Points:
    dimension = len(family.coordinates) - (term.where is not None)
    return sample_term(family, term, task, _COUNTS[dimension], np.random.default_rng(0))


class Probe:
    """One residual, compiled and tied to points."""

    def __init__(self, family: "Family", form: Form, points: Points) -> None:
        self.form = form
        self.columns = list(np.ascontiguousarray(points.coordinates.T))
        self.values = list(points.values.values())
        self._arguments = (*family.coordinates, *points.values, *family.parameters, *form.variables)
        self.varies = form.body.has(*family.coordinates)

    @cached_property
    def residual(self) -> Any:
        return numeric((self.form.body,), self._arguments)

    @cached_property
    def slopes(self) -> Any:
        return numeric(self.form.slopes, self._arguments)

    @cached_property
    def noise(self) -> Array:
        """[J, N] in [−1, 1]: stands in for jets of which only the size is known."""
        return _noise(len(self.form.variables), len(self.columns[0]))


def probes_of(family: "Family", term: Term, points: Points) -> list[Probe]:
    return [Probe(family, form, points) for form in forms_of(family, term.residuals)]


class Gauge:
    """One residual of one task, about the constant fields `offset`. The caller silences NumPy."""

    def __init__(self, probe: Probe, parameters: Sequence[np.float64 | Array]) -> None:
        self.form = probe.form
        self._probe = probe
        self._rest = (*probe.values, *parameters)
        self._linear_slopes: list[float] | None = None

    def load(self, offset: Sequence[Any], columns: Sequence[Array] | None = None) -> Any:
        """What is left of the residual by the constant fields: an array, or one number."""
        known, jets = (*(columns or self._probe.columns), *self._rest), self._constant_jets(offset)
        (load,) = self._probe.residual(*known, *jets)
        if self.form.is_linear or np.isfinite(load).any():
            return load
        # The limit of 0/0, as where a power-law viscosity meets no shear.
        (load,) = self._probe.residual(*known, *(jet + _NUDGE for jet in jets))
        return load * (abs(load) > math.sqrt(_NUDGE))

    def slopes(self, jets: Sequence[Any] | None = None) -> list[Any]:
        """The derivative in each jet. For a linear residual, any jets will do."""
        jets = [_ZERO + 1] * len(self.form.variables) if jets is None else jets
        return self._probe.slopes(*self._probe.columns, *self._rest, *jets)

    def prescribed_range(self) -> tuple[float, float]:
        """The least and the greatest value that a Dirichlet condition sets."""
        at_zero = self._probe.residual(*self._probe.columns, *self._rest, _ZERO)[0]
        return extremes(-at_zero / self.slopes()[0])

    def wavenumbers(self, offset: Sequence[float], half_width: Sequence[float]) -> list[float]:
        """How fast the load varies along each coordinate."""
        if not self._probe.varies:
            return [0.0] * len(half_width)
        load = self.load(offset)
        size = mean_size(load) or math.inf
        result = []
        for axis, width in enumerate(half_width):
            shifted = self._probe.columns.copy()
            shifted[axis] = shifted[axis] + _STEP * width
            result.append(mean_size(self.load(offset, shifted) - load) / (_STEP * width * size))
        return result

    def stiffness(
        self, offset: Sequence[float], amplitude: Sequence[float], wavenumbers: Sequence[float]
    ) -> list[float]:
        """For each field, how much the residual changes per unit of its amplitude."""
        form = self.form
        gains = [math.prod(map(pow, wavenumbers, orders)) for orders in form.orders]
        slopes = self._linear_slopes
        if slopes is None:
            jets = self._constant_jets(offset)
            if not form.is_linear:
                rows = zip(jets, form.fields, gains, self._probe.noise, strict=True)
                jets = [jet + amplitude[f] * gain * noise for jet, f, gain, noise in rows]
            slopes = [mean_size(slope) for slope in self.slopes(jets)]
            self._linear_slopes = slopes if form.is_linear else None
        result = [0.0] * len(offset)
        for field, slope, gain in zip(form.fields, slopes, gains, strict=True):
            result[field] += slope * gain
        return result

    def size(
        self, offset: Sequence[float], amplitude: Sequence[float], wavenumbers: Sequence[float]
    ) -> float:
        """The sum of the magnitudes of the fields' parts of the residual."""
        return sum(map(mul, self.stiffness(offset, amplitude, wavenumbers), amplitude))

    def _constant_jets(self, offset: Sequence[Any]) -> list[Any]:
        jets = zip(self.form.fields, self.form.orders, strict=True)
        return [_ZERO if any(orders) else _ZERO + offset[field] for field, orders in jets]


# NumPy's scalars give inf and NaN where Python's would raise.
_ZERO = np.float64(0)


def parameter_values(family: "Family", task: Task) -> list[np.float64]:
    return [np.float64(task[name]) for name in family.parameter_names]


def mean_size(values: Any) -> float:
    """The mean magnitude of the finite values."""
    if not isinstance(values, np.ndarray):
        return abs(float(values)) if math.isfinite(values) else 0.0
    total = float(np.abs(values).sum())
    if math.isfinite(total):
        return total / values.size
    return float((np.abs(values[np.isfinite(values)]) / values.size).sum())


def extremes(values: Any) -> tuple[float, float]:
    """The least and the greatest of the finite values."""
    if not isinstance(values, np.ndarray):
        return (float(values),) * 2 if math.isfinite(values) else (0.0, 0.0)
    low, high = float(values.min()), float(values.max())
    if math.isfinite(low) and math.isfinite(high):
        return low, high
    finite = values[np.isfinite(values)]
    return extremes(finite if finite.size else 0.0)


@lru_cache(maxsize=64)
def _noise(jets: int, points: int) -> Array:
    return np.random.default_rng(0).uniform(-1, 1, (jets, points))
