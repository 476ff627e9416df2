"""What the scales of a family's tasks have in common, worked out once."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from lampinn.problem.design import design_tasks
from lampinn.problem.ends import initial_places
from lampinn.problem.family import Family
from lampinn.problem.probes import Gauge, Probe, parameter_values, probe_points, probes_of
from lampinn.problem.scaling.balance import LOWEST_MODE, Balance, Row
from lampinn.problem.structure import leading_fields, order_table
from lampinn.problem.terms import Array, Scales, Task, Term

Gauges = Mapping[str, Sequence[Gauge]]  # by term name


class Scaler:
    def __init__(self, family: Family) -> None:
        self._family = family
        self._leading = leading_fields(family)
        self._probes = {term.name: self._new_probes(term, family.centre) for term in family.terms}
        orders = order_table(family, family.equations).max(axis=0)
        # A field of lower order than one that it shares an equation with acts as a pressure does.
        self._multipliers = [
            any(
                orders[f] < orders[list(row)].max() for row in self._leading["interior"] if f in row
            )
            for f in range(len(family.fields))
        ]
        self._waves = [LOWEST_MODE] * len(family.coordinates)
        with np.errstate(all="ignore"):
            unloaded = self.balance(family.centre, self.gauges(family.centre)).guessed
            typical = {p.name: p.at(0.75) for p in family.parameters} if unloaded else family.centre
            self._waves = self._waves_of(typical)

    @cached_property
    def shared(self) -> tuple[Array, Array]:
        """Offsets and amplitudes for all tasks: the mean and root mean square over the design."""
        balances = [self.balance(task, self.gauges(task)) for task in design_tasks(self._family)]
        driven = [balance for balance in balances if not balance.guessed] or balances
        offsets = np.array([balance.offset for balance in driven])
        amplitudes = np.array([balance.amplitude for balance in driven])
        return offsets.mean(axis=0), np.sqrt(np.mean(amplitudes**2, axis=0) + offsets.var(axis=0))

    def frame(self, task: Task) -> tuple[Array, Array]:
        low, high = self._family.domain.bounds(task)
        return (low + high) / 2, (high - low) / 2

    def gauges(self, task: Task) -> Gauges:
        values = parameter_values(self._family, task)
        gauges = {}
        for term in self._family.terms:
            probes = self._probes[term.name]
            if not self._family.has_fixed_domain and any(probe.varies for probe in probes):
                probes = self._new_probes(term, task)
            gauges[term.name] = [Gauge(probe, values) for probe in probes]
        return gauges

    def balance(
        self, task: Task, gauges: Gauges, fallback: Sequence[float] | None = None
    ) -> Balance:
        rows = [
            Row(gauge, leading, is_equation=name == "interior")
            for name, group in gauges.items()
            for gauge, leading in zip(group, self._leading[name], strict=True)
        ]
        return Balance(rows, self._multipliers, self.frame(task)[1].tolist(), self._waves, fallback)

    def sized(self, scales: Scales, gauges: Gauges) -> Scales:
        offset, amplitude = scales.offset.tolist(), scales.amplitude.tolist()
        wavenumbers = (self._waves / scales.half_width).tolist()
        sizes = {
            name: np.array([gauge.size(offset, amplitude, wavenumbers) or 1.0 for gauge in group])
            for name, group in gauges.items()
        }
        return replace(scales, sizes={**scales.sizes, **sizes})

    def _new_probes(self, term: Term, task: Task) -> list[Probe]:
        return probes_of(self._family, term, probe_points(self._family, term, task))

    def _waves_of(self, task: Task) -> list[float]:
        """Wavenumbers times half-widths, from the task's sources and initial values.

        Each counts by the root of its share of the field, as it does in a second derivative.
        """
        family, half_width, gauges = self._family, self.frame(task)[1], self.gauges(task)
        balance = self.balance(task, gauges)
        waves = [np.array(self._waves)]
        for row in balance.rows:
            if row.is_equation and row.leading:
                shares = (balance.to_follow(row, f) / balance.amplitude[f] for f in row.leading)
                waves.append(math.sqrt(min(1, *shares)) * half_width * row.wavenumbers)
        in_space = half_width * [x != family.time for x in family.coordinates]
        for gauge in (g for place in initial_places(family) for g in gauges.get(str(place), ())):
            if gauge.form.fixes_value:
                low, high = gauge.prescribed_range()
                share = (high - low) / 2 / balance.amplitude[gauge.form.fields[0]]
                rates = gauge.wavenumbers(balance.offset, half_width.tolist())
                waves.append(math.sqrt(share) * in_space * rates)
        return np.max(waves, axis=0).tolist()
