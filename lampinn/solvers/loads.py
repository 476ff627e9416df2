"""Many tasks of a linear family at once, each as a load on the centre task's scaled operator."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import sympy as sp

from lampinn.kernels import Bound
from lampinn.problem.family import Family
from lampinn.problem.probes import Gauge, Probe, mean_size, probes_of
from lampinn.problem.scaling.balance import FINEST
from lampinn.problem.structure import Form
from lampinn.problem.terms import Array, Task

_SAME = 1e-10  # the share by which two scaled coefficients may differ


class Loaded(NamedTuple):
    rows: Array  # [T, loaded rows]: the scaled residuals where the scaled fields are zero
    offset: Array  # [T, F]
    amplitude: Array  # [T, F]
    fits: np.ndarray  # [T]: whether the load is finite and the operator the centre's


class _Stretch(NamedTuple):
    """The rows of one residual on one set of points."""

    probe: Probe
    residual: int  # its number among all the family's
    factors: Array  # [N], from the user's units to the centre's rows


class Loads:
    """Chooses each task's scales so that its operator is the centre's, if any scales do.

    That leaves a factor free for each group of coupled fields, which brings their load to one.
    """

    def __init__(self, family: Family, bounds: Sequence[Bound]) -> None:
        """`bounds` are of the centre task, and their rows follow one another."""
        self._family, self._scales = family, bounds[0].scales
        stretches = [_stretches(family, bound) for bound in bounds]
        every, self._checked = [s for each in stretches for s in each], stretches[-1]
        loaded = [_can_bear_load(each.probe.form) for each in every]
        self._loaded = np.repeat(loaded, [len(each.factors) for each in every])
        self._stretches, self._sets = list(compress(every, loaded)), len(bounds)
        self._counts = [len(each.factors) for each in self._stretches]
        self._residuals = [each.residual for each in self._stretches]
        centre, fields = self._parameters([bounds[0].task]), len(family.fields)

        # Scales are numbered fields first, then residuals. A coefficient goes by their quotient.
        scales = np.eye(fields + len(self._checked))
        quotients = np.array(
            [
                scales[field] - scales[fields + each.residual]
                for each in self._checked
                for field in each.probe.form.fields
            ]
        )
        self._coefficients, self._widths = self._coefficients_of([bounds[0].task])
        self._sizes = _sums(np.abs(self._coefficients), self._widths)[0]
        self._quotients, held = quotients, quotients[self._sizes > 0]
        self._undo = -np.linalg.pinv(held).T
        self._coupled = scales + held.T @ self._undo > 1e-9
        self._constants = np.hstack([self._by_constants(each, centre) for each in self._stretches])
        self._levels = np.linalg.pinv(np.where(np.isfinite(self._constants), self._constants, 0))

    @np.errstate(all="ignore")
    def of(self, tasks: Sequence[Task]) -> Loaded:
        parameters, fields = self._parameters(tasks), len(self._family.fields)
        logarithms, fits = self._equilibrated(tasks)
        factors, rows = np.exp(logarithms), np.empty((len(tasks), sum(self._counts)))
        columns = np.split(rows, np.cumsum(self._counts[:-1]), axis=1)
        for each, column in zip(self._stretches, columns, strict=True):
            load = Gauge(each.probe, parameters).load([0.0] * fields)
            np.multiply(load / factors[:, fields + each.residual, None], each.factors, out=column)

        # Constant fields bear what they can, so that a large offset hides no variation.
        levels = -rows @ self._levels
        rows += levels @ self._constants
        of_rows = self._coupled[fields:][self._residuals]
        squares = _sums(rows**2, self._counts) @ of_rows / self._sets
        gains = np.sqrt(squares + (FINEST * levels) ** 2 @ self._coupled[:fields])
        gains[gains == 0] = 1
        rows *= np.repeat(1 / gains[:, fields:][:, self._residuals], self._counts, axis=1)
        unit = self._scales.amplitude * factors[:, :fields]
        fits &= np.isfinite(gains).all(axis=1)
        return Loaded(rows, unit * levels, unit * gains[:, :fields], fits)

    def in_full(self, rows: Array) -> Array:
        """With the zeros of the residuals that never have a load, which `of` leaves out."""
        full = np.zeros((len(rows), len(self._loaded)))
        full[:, self._loaded] = rows
        return full

    def _equilibrated(self, tasks: Sequence[Task]) -> tuple[Array, np.ndarray]:
        """The logarithms [T, F + R] of the scales over the centre's, and whether they serve."""
        found, widths, held = *self._coefficients_of(tasks), self._sizes > 0
        logarithms = np.log(_sums(np.abs(found), widths)[:, held] / self._sizes[held]) @ self._undo
        found *= np.repeat(np.exp(logarithms @ self._quotients.T), widths, axis=1)
        differences = _sums(np.abs(found - self._coefficients), widths)
        return logarithms, np.all(differences <= _SAME * self._sizes, axis=1)

    def _coefficients_of(self, tasks: Sequence[Task]) -> tuple[Array, list[int]]:
        """Those of each jet in each residual side by side, and how many columns each takes."""
        parameters = self._parameters(tasks)
        slopes = [
            slope if np.ndim(slope) == 2 else np.full((len(tasks), 1), mean_size(slope))
            for each in self._checked
            for slope in Gauge(each.probe, parameters).slopes()
        ]
        return np.concatenate(slopes, axis=1), [slope.shape[1] for slope in slopes]

    def _by_constants(self, stretch: _Stretch, parameters: list[Array]) -> Array:
        """[F, N]: what a scaled field of one adds to the rows."""
        form, slopes = stretch.probe.form, Gauge(stretch.probe, parameters).slopes()
        rows = np.zeros((len(self._family.fields), len(stretch.factors)))
        for field, orders, slope in zip(form.fields, form.orders, slopes, strict=True):
            if not any(orders):
                rows[field] = slope * self._scales.amplitude[field] * stretch.factors
        return rows

    def _parameters(self, tasks: Sequence[Task]) -> list[Array]:
        """A column [T, 1] for each."""
        return [np.array([[task[name]] for task in tasks]) for name in self._family.parameter_names]


def _stretches(family: Family, bound: Bound) -> list[_Stretch]:
    found: list[_Stretch] = []
    for term, block in bound.blocks.items():
        probes = probes_of(family, term, bound.points[term])
        for probe, size in zip(probes, bound.scales.sizes[term.name], strict=True):
            found.append(_Stretch(probe, len(found), block.root_weights / size))
    return found


def _can_bear_load(form: Form) -> bool:
    at_rest = dict.fromkeys(form.variables, sp.S.Zero)
    return bool(form.undifferentiated) or form.body.xreplace(at_rest) != 0


def _sums(values: Array, widths: Sequence[int]) -> Array:
    """Of each row, over runs of these many columns."""
    return np.add.reduceat(values, np.cumsum([0, *widths[:-1]]), axis=1)
