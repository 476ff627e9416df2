"""The error of a solution, from the equations linearised about it. No reference is involved.

The correction that they call for is sought on fresh points, and in more functions than the
solution is made of. The residual that even it leaves is taken to cause error in proportion.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.linalg import norm

from lampinn.problem.terms import Array, Scales, Task
from lampinn.solvers.collocation import Collocation
from lampinn.solvers.corners import is_singular
from lampinn.solvers.edges import has_singular_edges
from lampinn.solvers.floating import floating
from lampinn.solvers.kinks import kinks
from lampinn.solvers.marquardt import NormalEquations
from lampinn.solvers.modules import MOST_WEIGHTS, guide_of
from lampinn.solvers.singular import (
    EXPONENTS,
    FURTHER,
    FURTHER_ORDERS,
    ORDERS,
    moved_powers,
    poles,
    singular,
)
from lampinn.solvers.spaces import (
    features,
    heads_of,
    residual_rows,
    unknowns_of,
    window_rows,
    with_heads,
)
from lampinn.solvers.subproblem import Subproblem
from lampinn.solvers.surgery import variations
from lampinn.solvers.waves import count_waves, waves
from lampinn.solvers.windows import Networks, Pool, Window, by_kind, has_corners

_DAMPING = 1e-13
_LEAST_GAIN = 5e-3  # error for each unit of residual
_FURTHER = 0.3
_LEAST_SHARE = 0.7  # of the guide's weights, in unknowns
_DENSITY = 1.4
_CHANCE = 2  # standard deviations
_AT_EDGES = 3  # Of the error that a singular edge causes, smooth features see a third.
_PROBES = 12
# A field is taken for a constant when its variation is of the size of its error, and both are
# this small beside its scale.
_FLAT = 1e-3


@dataclass(frozen=True, eq=False)
class Spread:
    """Each field's RMS error, mean and RMS deviation over some time, in the user's units."""

    error: Array  # [..., F]
    mean: Array
    deviation: Array
    amplitude: Array
    duration: float = 1

    @classmethod
    def of(cls, fields: Array, errors: Array, volumes: Array, scales: Scales) -> Self:
        """Of scaled fields [..., F, N] and errors [..., F]. The volumes [N] add up to one."""
        mean = fields @ volumes
        deviation = np.sqrt((fields - mean[..., None]) ** 2 @ volumes)
        found = np.stack([errors, mean, deviation]) * scales.amplitude
        return cls(found[0], found[1] + scales.offset, found[2], scales.amplitude)

    def __add__(self, later: "Spread") -> "Spread":
        duration = self.duration + later.duration
        a, b = self.duration / duration, later.duration / duration
        within = a * self.deviation**2 + b * later.deviation**2
        return Spread(
            np.sqrt(a * self.error**2 + b * later.error**2),
            a * self.mean + b * later.mean,
            np.sqrt(within + a * b * (self.mean - later.mean) ** 2),
            np.maximum(self.amplitude, later.amplitude),
            duration,
        )

    @property
    def relative(self) -> Array:
        """[...]: the worst field's relative L2 error."""
        flat = np.maximum(self.deviation, self.error) <= _FLAT * self.amplitude
        flat &= self.deviation <= 4 * self.error
        flat |= self.deviation <= 1e-9 * self.amplitude
        error = np.where(flat, np.maximum(self.error, self.deviation), self.error)
        relative = error / np.where(flat, self.amplitude, self.deviation)
        return np.nan_to_num(relative, nan=math.inf, posinf=math.inf).max(axis=-1)


class Correction(NamedTuple):
    coefficients: Array  # [T, unknowns]
    sizes: Array  # [T, F]: the RMS of the scaled corrections
    errors: Array  # [T, F]: with the error of the residual that remains


def correction_sizes(values: Array, volumes: Array, floats: np.ndarray) -> Array:
    """The RMS [..., F] of values [..., F, N]: about their mean, for a field that `floats`."""
    return np.sqrt((values - (floats * (values @ volumes))[..., None]) ** 2 @ volumes)


class Linearisation:
    """The equations linearised about a solution, in its own features and in further ones."""

    def __init__(
        self,
        sub: Subproblem,
        solution: Pool,
        guides: Sequence[Networks] = (),
        density: float = 1,
    ) -> None:
        self._sub, self._solution, guide = sub, solution, guide_of(solution)
        networks, powers = by_kind(solution)
        fields, own_waves = len(sub.family.fields), count_waves(networks)
        trained = unknowns_of(networks) // fields - own_waves
        least = (
            _LEAST_SHARE * sub.richness * min(guide.shape.size, MOST_WEIGHTS) / fields**0.75
            - trained
            - own_waves
        )
        self._pool = pool = [
            *solution,
            *variations([guide], round(max(_FURTHER * trained, least, 64)), sub.rng),
            *kinks(sub, _FURTHER),
            *waves(sub.family, round(_FURTHER * own_waves) or 32, sub.rng, own_waves),
        ]
        pool += poles(sub, FURTHER_ORDERS if powers else ORDERS)
        if has_corners(powers) or is_singular(sub.family, sub.task):
            pool += singular(sub, FURTHER if has_corners(powers) else EXPONENTS)
        self.collocation = Collocation(
            sub, unknowns_of(pool), guides or [guide], _DENSITY * density, has_corners(pool)
        )
        self.bound = bound = self.collocation.bound
        volumes = bound.points[sub.family.terms[0]].weights
        self.volumes = volumes / volumes.sum()
        self.features = features(sub, pool, bound)
        self.jets = self.features.jets(heads_of(pool))
        self.equations = NormalEquations(self.features.jacobian(bound, self.jets), equalise=1)
        self.equations.damp(_DAMPING)
        self._caution = _AT_EDGES if not has_corners(pool) and has_singular_edges(sub.family) else 1
        self._floating = floating(sub.problem)
        data = [span.start for term, span in bound.spans.items() if term.kind == "data"]
        self._physics = slice(min(data, default=bound.rows))

    def correct(self, residuals: Array) -> Correction:
        """For residuals [T, rows]."""
        coefficients = self.equations.step(residuals)
        effects = coefficients @ self.equations.jacobian, self.features.values(coefficients)
        return Correction(coefficients, *self.judge(residuals, *effects))

    def judge(self, residuals: Array, changes: Array, values: Array) -> tuple[Array, Array]:
        """The sizes and errors of corrections [T, F, N] that make these changes to the residuals.

        All three are linear in the load, so superposition combines them from those of a few loads.
        """
        removed, whole = norm(changes, axis=-1), norm(residuals, axis=-1)
        if self._physics.stop < self.bound.rows:
            whole = np.hypot(removed, self._beyond_measurements(residuals))
        shortfall = self._caution * np.maximum(whole / np.maximum(removed, 1e-300), 1)
        sizes = correction_sizes(values, self.volumes, self._floating)
        # A gross residual is never harmless, least of all one that fills the domain.
        broad = np.abs(residuals[:, self._physics]).sum(axis=-1) ** 2 / self._physics.stop
        least = np.maximum(_LEAST_GAIN * whole, np.minimum(broad, 1))
        # Where the equations are soft, the choice of points moves a fit. On other points the
        # correction may be small merely by chance.
        chance = _CHANCE * np.sqrt((residuals + changes)[:, self._physics] ** 2 @ self._harm)
        return sizes, np.maximum(np.maximum(sizes * shortfall[:, None], chance), least[:, None])

    @cached_property
    def _harm(self) -> Array:
        """[rows, F]: the mean square of the correction for a unit residual in each row."""
        fields, roots = len(self._floating), np.sqrt(self.volumes)
        probes = np.random.default_rng(0).standard_normal((_PROBES, 1, len(roots))) * roots
        probes = probes - self._floating[:, None] * probes.sum(-1, keepdims=True) * self.volumes
        moments = self.features.moments(probes[:, None] * np.eye(fields)[..., None])
        return (self.equations.influence(moments)[..., self._physics] ** 2).mean(axis=0).T

    def _beyond_measurements(self, residuals: Array) -> Array:
        """The residual that would remain without them. No solution removes noise or its pull."""
        residuals = residuals.copy()
        residuals[:, self._physics.stop :] = 0
        for _ in range(3):
            residuals += self.equations.step(residuals) @ self.equations.jacobian
            residuals[:, self._physics.stop :] = 0
        return norm(residuals, axis=-1)

    def corrected(self, coefficients: Array) -> Window:
        return self._sub.window(with_heads(self._pool, heads_of(self._pool) + coefficients))

    def moved(self, task: Task, previous: Window | None) -> Window:
        """One Gauss-Newton step to a nearby task, after that task's previous window."""
        sub, own = self._sub, self._sub.window(self._solution)
        bound = self.collocation.rebound(task, previous)
        if sub.family.has_fixed_domain and not own.powers:
            return self.corrected(self.equations.step(residual_rows(bound, self.jets)))
        powers = moved_powers(sub, own.powers, task)
        residuals = window_rows(sub, replace(own, powers=powers), bound)
        found = self.corrected(self.equations.step(residuals))
        # The solution's powers move with their corners. Those of the correction stay.
        powers += tuple(each._replace(heads=-each.heads) for each in own.powers)
        return replace(found, scales=bound.scales, powers=found.powers + powers)

    def spread(self, fields: Array, errors: Array) -> Spread:
        sub = self._sub
        return replace(
            Spread.of(fields, errors, self.volumes, sub.scales),
            amplitude=np.minimum(sub.scales.amplitude, sub.declared.amplitude),
            duration=sub.last - sub.first,
        )


@dataclass(frozen=True, eq=False)
class Estimate:
    own: Spread  # as if the earlier windows were exact
    whole: Spread  # with the error that they pass on
    corrected: Window
    residuals: dict[str, float]  # by term, the RMS on the fresh points over the term's scale
    loss: float
    size: tuple[int, int]  # the columns and rows of its normal equations


def estimate(
    sub: Subproblem,
    solution: Pool,
    density: float = 1,
    earlier: Estimate | None = None,
) -> Estimate:
    """`earlier` is the previous window's estimate."""
    linearised = Linearisation(sub, solution, density=density)
    bounds = [linearised.bound]
    if earlier:
        bounds.append(linearised.collocation.rebound(sub.task, earlier.corrected))
    residuals = np.stack([residual_rows(bound, linearised.jets) for bound in bounds])
    coefficients, sizes, (own, *_) = linearised.correct(residuals)
    whole = np.sqrt(sizes[-1] ** 2 + own**2 - sizes[0] ** 2)
    fields = linearised.jets[sub.family.terms[0]][:, 0]
    squares, spans = residuals[0] ** 2, bounds[0].spans
    return Estimate(
        linearised.spread(fields, own),
        linearised.spread(fields, whole),
        linearised.corrected(coefficients[-1]),
        {t.name: math.sqrt(squares[spans[t]].sum() / sub.weights.get(t.kind, 1)) for t in spans},
        float(squares.sum()),
        (coefficients.shape[1], len(squares)),
    )
