"""Scales that make coordinates, fields and residuals of order one, derived from the declaration.

A residual's size depends on its operator and on the fields' amplitudes, never on its load. So
linear tasks that differ by a factor on either have the same scaled operator.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from lampinn.problem.family import Family
from lampinn.problem.probes import Gauge, parameter_values, probes_of
from lampinn.problem.scaling.scaler import Scaler
from lampinn.problem.terms import Array, Points, Scales, Task, Term

_scaler = lru_cache(maxsize=64)(Scaler)
_CONSTANT = 1e-4  # a field that varies by less than this share of its amplitude keeps it


@np.errstate(all="ignore")
def task_scales(family: Family, task: Task) -> Scales:
    """The scales of one task."""
    scaler = _scaler(family)
    gauges = scaler.gauges(task)
    balance = scaler.balance(task, gauges)
    if balance.guessed:
        balance = scaler.balance(task, gauges, fallback=scaler.shared[1].tolist())
    fields = np.array(balance.offset), np.array(balance.amplitude)
    return scaler.sized(Scales(*scaler.frame(task), *fields, {}), gauges)


@np.errstate(all="ignore")
def family_scales(family: Family) -> Scales:
    """One scale a field for all tasks, in the frame and with the sizes of the centre task."""
    scaler = _scaler(family)
    scales = Scales(*scaler.frame(family.centre), *scaler.shared, {})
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
