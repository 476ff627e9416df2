"""The level about which each field varies."""

from collections.abc import Callable, Sequence

import numpy as np

from lampinn.problem.probes import Gauge, mean_size
from lampinn.problem.terms import Array

_MAGNITUDES = np.concatenate([[0], np.logspace(-30, 30, 31)])


def prescribed_ranges(conditions: Sequence[Gauge]) -> dict[int, tuple[float, float]]:
    """By field, the least and greatest of its initial and boundary values."""
    ranges: dict[int, tuple[float, float]] = {}
    for gauge in conditions:
        if gauge.form.fixes_value:
            (field,) = gauge.form.fields
            low, high = gauge.prescribed_range()
            known = ranges.get(field, (low, high))
            ranges[field] = min(low, known[0]), max(high, known[1])
    return ranges


def resting_level(
    field: int, gauges: Sequence[Gauge], offset: Sequence[float], wavenumbers: Sequence[float]
) -> float:
    """For a field with no prescribed value: where its Robin conditions and reactions pull it.

    Each pulls by the share that the field's own value has in it, as a Biot number does.
    """
    levels, pulls = [], []
    for gauge in gauges:
        if field not in gauge.form.undifferentiated:
            continue

        def at(level: float | Array, gauge: Gauge = gauge) -> Array:
            return np.atleast_2d(gauge.load([*offset[:field], level, *offset[field + 1 :]]))

        load = at(0.0)
        # The mean of a load that changes sign is mostly sampling noise.
        level = _root(lambda levels: at(levels[:, None]).mean(axis=1)) if is_one_sided(load) else 0
        state, still = [*offset[:field], level, *offset[field + 1 :]], [0.0] * len(offset)
        whole = gauge.stiffness(state, still, wavenumbers)[field]
        if whole:
            levels.append(level)
            pulls.append(gauge.stiffness(state, still, [0.0] * len(wavenumbers))[field] / whole)
    return float(np.average(levels, weights=pulls)) if sum(pulls) else 0.0


def is_one_sided(load: Array) -> bool:
    return bool(abs(np.mean(load)) > 0.5 * mean_size(load))


def _root(function: Callable[[Array], Array]) -> float:
    """The smallest positive root or, failing that, the smallest negative one, or zero."""
    for grid in (_MAGNITUDES, -_MAGNITUDES):
        root: float | None = None
        for _ in range(8):
            values = function(grid)
            changes = np.flatnonzero(np.sign(values[:-1]) * np.sign(values[1:]) <= 0)
            if not changes.size:
                break
            (a, b), (fa, fb) = grid[changes[0] :][:2], values[changes[0] :][:2]
            last, root = root, a if fa == fb else a + (b - a) * fa / (fa - fb)
            if last is not None and abs(root - last) <= 1e-13 * abs(root):
                break
            grid = np.linspace(a, b, 17)
        if root is not None and np.isfinite(root):
            return float(root)
    return 0.0
