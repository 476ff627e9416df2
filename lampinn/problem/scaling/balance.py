"""How large each field must be for the terms of its equations to balance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lampinn.problem.probes import Gauge, extremes
from lampinn.problem.scaling.offsets import is_one_sided, prescribed_ranges, resting_level

LOWEST_MODE = math.pi / 2  # its wavenumber, times the half-width
# As shares of a field's offset: what is mere round-off, and the least amplitude that outweighs it.
_ROUND_OFF, FINEST = 1e-13, 1e-10
# In amplitudes: a move of the level that counts, and the most that is allowed for. With more, the
# field's variation could be taken for none.
_FAR, _FARTHEST = 30, 100


@dataclass(eq=False, slots=True)
class Row:
    """A residual in the balance."""

    gauge: Gauge
    leading: tuple[int, ...]  # the fields that it determines
    is_equation: bool
    peak: float = 0.0  # of its load
    mean: float = 0.0  # of a source that keeps its sign
    wavenumbers: Sequence[float] = ()  # of its load


class Balance:
    """The offsets and amplitudes of one task's fields, from the sizes of its residuals' parts.

    Prescribed values and loads set some fields' amplitudes, and the equations pass those on to
    the rest. Every step commutes with a change of units and with a factor on a residual.
    """

    def __init__(
        self,
        rows: list[Row],
        multipliers: Sequence[bool],
        half_width: Sequence[float],
        waves: Sequence[float],
        fallback: Sequence[float] | None,
    ) -> None:
        count = len(multipliers)
        self._multipliers = multipliers
        self._lowest = [LOWEST_MODE / width for width in half_width]
        self._wavenumbers = [wave / width for wave, width in zip(waves, half_width, strict=True)]
        self.offset, self.amplitude = [0.0] * count, [0.0] * count
        self.guessed = False  # nothing drives some field, which takes its `fallback` amplitude
        self.rows = [row for row in rows if row.is_equation or not row.gauge.form.fixes_value]
        self._set_offsets([row.gauge for row in rows if not row.is_equation])
        for row in self.rows:
            self._measure_load(row, half_width)
        self._bear_own_loads()
        self._pass_on(fallback)
        self._bear_shared_loads()
        for field in self._unprescribed:
            self._bear_weak_holds(field)
        for field, offset in enumerate(self.offset):
            self._raise(field, FINEST * abs(offset))

    def to_bear(self, row: Row, field: int) -> float:
        """The amplitude at which the field alone bears the row's load."""
        varying = self.to_follow(row, field)
        return max(varying, self._amplitude_for(row, field, row.mean, self._lowest))

    def to_follow(self, row: Row, field: int) -> float:
        """The same for the part of the field that varies as fast as the load does."""
        return self._amplitude_for(row, field, row.peak, row.wavenumbers)

    def _set_offsets(self, conditions: list[Gauge]) -> None:
        ranges = prescribed_ranges(conditions)
        for field, (low, high) in ranges.items():
            self.offset[field], self.amplitude[field] = (low + high) / 2, (high - low) / 2
        self._unprescribed = [field for field in range(len(self.offset)) if field not in ranges]
        for field in self._unprescribed:
            gauges = [row.gauge for row in self.rows if field in row.leading]
            self.offset[field] = resting_level(field, gauges, self.offset, self._lowest)

    def _measure_load(self, row: Row, half_width: Sequence[float]) -> None:
        load = row.gauge.load(self.offset)
        row.peak = max(map(abs, extremes(load)))
        row.wavenumbers = self._lowest
        if row.is_equation and isinstance(load, np.ndarray):
            rates = row.gauge.wavenumbers(self.offset, half_width)
            row.wavenumbers = list(map(max, rates, self._lowest))
            row.mean = abs(float(load.mean())) if is_one_sided(load) else 0.0
        elif row.peak and not row.is_equation and len(row.leading) == 1:
            row.wavenumbers = self._decay_rates(row.leading[0])

    def _decay_rates(self, field: int) -> list[float]:
        """A flux reaches only as deep as diffusion gets against reaction and the time available."""
        rates, still = self._lowest.copy(), [0.0] * len(self.offset)
        for gauge in (r.gauge for r in self.rows if r.is_equation and r.leading == (field,)):
            orders = [gauge.form.order(field, axis) for axis in range(len(rates))]
            flat = [k * (order < 2) for k, order in zip(self._lowest, orders, strict=True)]
            rest = gauge.stiffness(self.offset, still, flat)[field]
            for axis in (axis for axis, order in enumerate(orders) if order >= 2):
                bent = [*flat[:axis], self._lowest[axis], *flat[axis + 1 :]]
                diffusion = gauge.stiffness(self.offset, still, bent)[field] - rest
                if rest > diffusion > 0:
                    rates[axis] = self._lowest[axis] * (rest / diffusion) ** (1 / orders[axis])
        return rates

    def _bear_own_loads(self) -> None:
        # A load that another field's known variation can cancel is left to `_pass_on`.
        alone = [row for row in self.rows if row.peak and len(row.leading) == 1]
        for row in [row for row in alone if row.peak > 2 * self._drive(row, row.leading[0])]:
            self._raise(row.leading[0], self.to_bear(row, row.leading[0]))
        for field, offset in enumerate(self.offset):
            if self.amplitude[field] < _ROUND_OFF * abs(offset):
                self.amplitude[field] = 0.0

    def _pass_on(self, fallback: Sequence[float] | None) -> None:
        """Reach the fields that nothing drives directly, then let the fields settle together."""
        bounded: list[int] = []
        while unknown := [field for field, value in enumerate(self.amplitude) if not value]:
            found, are_bounds = self._next_amplitudes(unknown)
            if not found:
                self.guessed, field = True, unknown[0]
                found = {field: fallback[field] if fallback else abs(self.offset[field]) or 1.0}
            for field, amplitude in found.items():
                self.amplitude[field] = amplitude
            bounded += found if are_bounds else ()
        for field in bounded:
            if demands := self._demands(self._equations_led_by(field), field):
                self.amplitude[field] = min(self.amplitude[field], self._blend(field, demands))
        for field in range(len(self.amplitude)) if len(self.amplitude) > 1 else ():
            if demands := self._demands(self._equations_led_by(field), field):
                least = max(demands) if self._multipliers[field] else min(demands)
                if least > self.amplitude[field]:
                    self._raise(field, self._tempered(field, least))

    def _next_amplitudes(self, unknown: list[int]) -> tuple[dict[int, float], bool]:
        """Amplitudes from the most telling rows, and whether they are only upper bounds.

        They are where several unknown fields share a row, or a pressure can take up its load.
        """
        groups: dict[tuple[bool, int], list[Row]] = {}
        for row in self.rows:
            sharing = [field for field in row.leading if field in unknown]
            if sharing and (row.is_equation or row.peak):
                relieved = any(self._multipliers[f] for f in row.leading if f not in sharing)
                groups.setdefault((relieved, len(sharing)), []).append(row)
        for (relieved, count), rows in sorted(groups.items()):
            demands = {f: self._demands([r for r in rows if f in r.leading], f) for f in unknown}
            found = {f: self._tempered(f, self._blend(f, d)) for f, d in demands.items() if d}
            if found:
                return found, relieved or count > 1
        for field in unknown:
            if others := self._demands(self.rows, field):
                return {field: min(others)}, False
        return {}, False

    def _equations_led_by(self, field: int) -> list[Row]:
        """Without those in which a pressure can answer for the field, if that leaves any."""
        rows = [row for row in self.rows if row.is_equation and field in row.leading]
        firm = [r for r in rows if not any(self._multipliers[f] for f in r.leading if f != field)]
        return firm or rows

    def _bear_shared_loads(self) -> None:
        for row in self.rows:
            if row.peak and len(row.leading) > 1:
                needs = (self.to_bear(row, f) / self.amplitude[f] for f in row.leading)
                shortfall = min(filter(None, needs), default=0.0)
                for field in row.leading:
                    self._raise(field, shortfall * self.amplitude[field])

    def _bear_weak_holds(self, field: int) -> None:
        """A body that radiates to the cold moves far from rest before it sheds its load."""
        amplitude, still = self.amplitude[field], [0.0] * len(self._lowest)
        rows = [r for r in self.rows if field in r.gauge.form.undifferentiated & set(r.leading)]
        if all(row.gauge.form.is_linear for row in rows):  # One step then reaches any level.
            return
        needs = []
        for row in rows:
            whole = row.gauge.stiffness(self.offset, self.amplitude, self._lowest)[field]
            needs.append(self._amplitude_for(row, field, amplitude * whole, still))
        if (need := min(filter(None, needs), default=0.0)) > _FAR * amplitude:
            self._raise(field, min(need, _FARTHEST * amplitude))

    def _demands(self, rows: Sequence[Row], field: int) -> list[float]:
        """The amplitudes at which the field balances the rest of each row that asks for one."""
        demands = []
        for row in rows:
            if field in row.gauge.form.fields:
                drive = self._drive(row, field)
                coupled = self._amplitude_for(row, field, drive, self._wavenumbers)
                demands.append(max(coupled, self.to_bear(row, field)))
        return [demand for demand in demands if demand]

    def _drive(self, row: Row, field: int) -> float:
        """The size of the other fields' parts of the row."""
        others = [0.0 if f == field else amplitude for f, amplitude in enumerate(self.amplitude)]
        return row.gauge.size(self.offset, others, self._wavenumbers) if any(others) else 0.0

    def _blend(self, field: int, demands: Sequence[float]) -> float:
        """A pressure meets the largest demand. Otherwise the mean gives a wave's impedance."""
        if self._multipliers[field]:
            return max(demands)
        return math.sqrt(min(demands)) * math.sqrt(max(demands))

    def _tempered(self, field: int, amplitude: float) -> float:
        """Lowered where the field acts back strongly on equations that others lead."""
        rows = [row for row in self.rows if row.is_equation and field not in row.leading]
        feedback = min([amplitude, *self._demands(rows, field)])
        return math.sqrt(amplitude) * math.sqrt(feedback)

    def _amplitude_for(
        self, row: Row, field: int, target: float, wavenumbers: Sequence[float]
    ) -> float:
        """The amplitude at which the field's part of the row reaches `target`, or zero if none."""
        if not target:
            return 0.0
        trial = self.amplitude.copy()

        def stiffness(amplitude: float) -> float:
            trial[field] = amplitude
            return row.gauge.stiffness(self.offset, trial, wavenumbers)[field]

        at_rest = stiffness(0.0)
        if row.gauge.form.is_linear:
            return target / at_rest if at_rest else 0.0
        # The secant method on logarithms, in which a power law is a straight line.
        amplitude, power, last = target / at_rest if at_rest else 1.0, 1.0, None
        for _ in range(12):
            ratio = amplitude * stiffness(amplitude) / target
            if not 0 < ratio < math.inf:
                return 0.0
            if last:
                power = min(max(math.log(ratio / last[1]) / math.log(amplitude / last[0]), 0.5), 8)
            if 0.9 < ratio < 1.1:
                break
            last = amplitude, ratio
            amplitude *= min(max(ratio, 1e-30), 1e30) ** (-1 / power)
        return amplitude

    def _raise(self, field: int, amplitude: float) -> None:
        self.amplitude[field] = max(self.amplitude[field], amplitude)
