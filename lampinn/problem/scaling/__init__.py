"""Scales that make coordinates, fields and residuals of order one, derived from the declaration.

A residual's size depends on its operator and on the fields' amplitudes, never on its load. So
linear tasks that differ by a factor on either have the same scaled operator.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from lampinn.problem.design import design_tasks
from lampinn.problem.ends import initial_places
from lampinn.problem.family import Family
from lampinn.problem.probes import Gauge, Probe, parameter_values, probe_points, probes_of
from lampinn.problem.scaling.balance import LOWEST_MODE, Balance, Row
from lampinn.problem.structure import leading_fields, order_table
from lampinn.problem.terms import Array, Points, Scales, Task, Term

_CONSTANT = 1e-4  # a field that varies by less than this share of its amplitude keeps it


@np.errstate(all="ignore")
def task_scales(family: Family, task: Task) -> Scales:
    """The scales of one task."""
    scaler = _scaler(family)
    centre, half_width = scaler.frame(task)
    gauges = scaler.gauges(task)
    balance = scaler.balance(scaler.rows(gauges), half_width)
    scales = Scales(centre, half_width, np.array(balance.offset), np.array(balance.amplitude), {})
    return scaler.sized(scales, gauges)


@np.errstate(all="ignore")
def family_scales(family: Family) -> Scales:
    """One scale a field for all tasks: the root mean square over the design."""
    scaler = _scaler(family)
    balances = [
        scaler.balance(scaler.rows(scaler.gauges(task)), scaler.frame(task)[1])
        for task in design_tasks(family)
    ]
    driven = [balance for balance in balances if not balance.guessed] or balances
    offsets = np.array([balance.offset for balance in driven])
    amplitudes = np.array([balance.amplitude for balance in driven])
    amplitude = np.sqrt(np.mean(amplitudes**2, axis=0) + offsets.var(axis=0))
    scales = Scales(*scaler.frame(family.centre), offsets.mean(axis=0), amplitude, {})
    return scaler.sized(scales, scaler.gauges(family.centre))


def reframed(scales: Scales, family: Family, task: Task) -> Scales:
    """The same scales with the coordinate map of this task's domain."""
    centre, half_width = _scaler(family).frame(task)
    return replace(scales, centre=centre, half_width=half_width)


@np.errstate(all="ignore")
def sized(scales: Scales, family: Family, task: Task, points: Mapping[Term, Points]) -> Scales:
    """With the sizes of these terms, such as data terms, added or worked out anew."""
    values = parameter_values(family, task)
    gauges = {
        term.name: [Gauge(probe, values) for probe in probes_of(family, term, term_points)]
        for term, term_points in points.items()
    }
    return _scaler(family).sized(scales, gauges)


@np.errstate(all="ignore")
def corrected(scales: Scales, family: Family, task: Task, values: Array) -> Scales:
    """With offsets and amplitudes from a solution's values [N, F], and the sizes that follow."""
    low, high = np.min(values, axis=0).astype(float), np.max(values, axis=0).astype(float)
    offset, amplitude = (low + high) / 2, (high - low) / 2
    finite = np.isfinite(amplitude)
    varies = finite & (amplitude > _CONSTANT * scales.amplitude)
    scales = replace(
        scales,
        offset=np.where(finite, offset, scales.offset),
        amplitude=np.where(varies, amplitude, scales.amplitude),
    )
    scaler = _scaler(family)
    return scaler.sized(scales, scaler.gauges(task))


class _Scaler:
    """What the scales of a family's tasks have in common, worked out once."""

    def __init__(self, family: Family) -> None:
        self._family = family
        self._leading = leading_fields(family)
        self._probes = {term.name: self._new_probes(term, family.centre) for term in family.terms}
        self._bounds = family.domain.bounds(family.centre)
        orders = order_table(family, family.equations).max(axis=0)
        # A field of lower order than one that it shares an equation with acts as a pressure does.
        self._multipliers = [
            any(
                f in row and orders[f] < orders[list(row)].max()
                for row in self._leading["interior"]
            )
            for f in range(len(family.fields))
        ]
        self._waves = [LOWEST_MODE] * len(family.coordinates)
        with np.errstate(all="ignore"):
            self._waves = self._typical_waves()

    def frame(self, task: Task) -> tuple[Array, Array]:
        family = self._family
        low, high = self._bounds if family.has_fixed_domain else family.domain.bounds(task)
        return (low + high) / 2, (high - low) / 2

    def gauges(self, task: Task) -> dict[str, list[Gauge]]:
        values = parameter_values(self._family, task)
        gauges = {}
        for term in self._family.terms:
            probes = self._probes[term.name]
            if not self._family.has_fixed_domain and any(probe.varies for probe in probes):
                probes = self._new_probes(term, task)
            gauges[term.name] = [Gauge(probe, values) for probe in probes]
        return gauges

    def rows(self, gauges: Mapping[str, list[Gauge]]) -> list[Row]:
        return [
            Row(gauge, leading, is_equation=name == "interior")
            for name, term_gauges in gauges.items()
            for gauge, leading in zip(term_gauges, self._leading[name], strict=True)
        ]

    def balance(self, rows: list[Row], half_width: Array) -> Balance:
        return Balance(rows, self._multipliers, half_width.tolist(), self._waves)

    def sized(self, scales: Scales, gauges: Mapping[str, Sequence[Gauge]]) -> Scales:
        offset, amplitude = scales.offset.tolist(), scales.amplitude.tolist()
        wavenumbers = (self._waves / scales.half_width).tolist()

        def size(gauge: Gauge) -> float:
            parts = zip(gauge.stiffness(offset, amplitude, wavenumbers), amplitude, strict=True)
            return sum(map(math.prod, parts)) or 1.0

        sizes = {name: np.array(list(map(size, group))) for name, group in gauges.items()}
        return replace(scales, sizes={**scales.sizes, **sizes})

    def _new_probes(self, term: Term, task: Task) -> list[Probe]:
        return probes_of(self._family, term, probe_points(self._family, term, task))

    def _typical_waves(self) -> list[float]:
        """Wavenumbers times half-widths, from the centre task's sources and initial values."""
        family, task = self._family, self._family.centre
        half_width, gauges = self.frame(task)[1], self.gauges(task)
        rows = self.rows(gauges)
        balance = self.balance(rows, half_width)
        waves = np.array(self._waves)
        for row in rows:
            if row.is_equation and row.leading:
                shares = (balance.to_follow(row, f) / balance.amplitude[f] for f in row.leading)
                weight = math.sqrt(min(1, *shares))
                waves = np.maximum(waves, weight * half_width * row.wavenumbers)
        for gauge in (g for place in initial_places(family) for g in gauges.get(str(place), ())):
            if gauge.form.fixes_value:
                rates = gauge.wavenumbers(balance.offset, half_width.tolist())
                rates[family.coordinates.index(family.time)] = 0
                (field,) = gauge.form.fields
                share = np.ptp(gauge.load(balance.offset) / gauge.slopes([0.0])[0]) / 2
                weight = math.sqrt(min(1, share / balance.amplitude[field]))
                waves = np.maximum(waves, weight * half_width * rates)
        return waves.tolist()


_scaler = lru_cache(maxsize=64)(_Scaler)
