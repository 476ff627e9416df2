"""One task over one window of time: its terms, its scales and its kernel."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from operator import attrgetter

import numpy as np

from lampinn.kernels import Bound, Kernel, derivatives
from lampinn.problem.family import Family
from lampinn.problem.sampling import sample_term
from lampinn.problem.scaling import corrected, sized, task_scales
from lampinn.problem.terms import Array, Points, Scales, Task, Term
from lampinn.solvers.cells import even_cells
from lampinn.solvers.corners import Corner, corners_of
from lampinn.solvers.handover import handed_over, handover
from lampinn.solvers.modules import Module, Recipe, Sizes
from lampinn.solvers.needles import needles
from lampinn.solvers.surgery import rescaled, stacked
from lampinn.solvers.windows import Networks, Pool, Window, by_kind

# The equations come first, and measurements settle what they leave open. Noise then barely bends
# a solution that the equations already determine.
DATA_WEIGHT = 1e-2


@dataclass(frozen=True, eq=False)
class Problem:
    family: Family
    task: Task
    sizes: Sizes
    backend: str = "auto"
    data: Mapping[Term, Points] = field(default_factory=dict)
    recipe: Recipe | None = None  # None to refine without composing


class Subproblem:
    """The problem from the share `first` of its time to the share `last`, after `previous`."""

    def __init__(
        self,
        problem: Problem,
        first: float = 0,
        last: float = 1,
        previous: Window | None = None,
        scales: Scales | None = None,
    ) -> None:
        self.problem, self.first, self.last, self.previous = problem, first, last, previous
        self.family, self.task = family, task = problem.family, problem.task
        self.rng = np.random.default_rng([problem.sizes.seed, round(first * 2**20)])
        # On a line, few features and points do what many do in more dimensions.
        self.richness = 0.3 if len(family.coordinates) == 1 else 1.0
        self.weights = {"condition": problem.sizes.condition_weight, "data": DATA_WEIGHT}
        self.declared = self.scales = task_scales(family, task)
        self.start, self.end = -math.inf, math.inf
        if (first, last) != (0, 1):
            self._narrow()
        self.scales = scales or self.scales
        data = {
            term: kept for term, all_ in problem.data.items() if len(kept := self._within(all_))
        }
        self._conditions = family.terms[1:]
        anywhere = even_cells(16, len(family.coordinates), self.inside, self.rng).points
        self.few_points = {family.terms[0]: Points(self.unscaled(anywhere), np.ones(len(anywhere)))}
        self.few_points |= self.edges(16, 0, task) | data
        self._conditions = tuple(term for term in self._conditions if term in self.few_points)
        terms = tuple(self.few_points)
        self.kernel = kernel_for(family, problem.backend, terms)
        if previous and not scales:
            self._cover(previous)
        if terms != family.terms or self.scales is not self.declared:
            self.scales = sized(self.scales, family, task, self.few_points)

    def window(self, pool: Pool) -> Window:
        return Window(self.start, self.end, self.scales, *by_kind(pool))

    def starts(self, modules: Sequence[Module]) -> list[Networks]:
        """Each module's network for this time, in this window's scales."""
        networks = [module.network_at((self.first + self.last) / 2) for module in modules]
        if self.scales is self.declared:
            return networks
        return [rescaled(self.family, each, self.declared, self.scales) for each in networks]

    @cached_property
    def needles(self) -> Array:
        """The scaled points of this window that no collocation may pass by."""
        found = needles(self.family, self.family.terms[0], self.task, self.declared.offset)
        scaled = self.scales.scaled(
            found.coordinates if found else np.empty((0, len(self.scales.centre)))
        )
        return scaled[(np.abs(scaled) <= 1).all(axis=1)]

    @cached_property
    def pulses(self) -> dict[Term, Points]:
        """The same for the conditions, such as a flash of heat, in the user's units."""
        family, levels = self.family, self.declared.offset
        found = {term: needles(family, term, self.task, levels) for term in family.terms[1:]}
        return {term: kept for term, at in found.items() if at and (kept := self._within(at))}

    @cached_property
    def corners(self) -> tuple[Corner, ...]:
        return corners_of(self.family, self.task)

    @cached_property
    def spot_checks(self) -> Array:
        """A few scaled points all over the window."""
        return even_cells(256, len(self.family.coordinates), self.inside, self.rng).points

    def rescale(self, values: Array, fields: np.ndarray) -> None:
        """Takes the marked fields' offsets and amplitudes from these scaled values [F, N]."""
        scales, family = self.scales, self.family
        values = np.where(fields[:, None], values, np.linspace(-1, 1, values.shape[1]))
        scales = corrected(scales, family, self.task, scales.offset + scales.amplitude * values.T)
        self.scales = sized(scales, family, self.task, self.few_points)

    def bind(
        self, points: Mapping[Term, Points], task: Task | None = None, scales: Scales | None = None
    ) -> Bound:
        return self.kernel.bind(task or self.task, points, scales or self.scales, self.weights)

    def residuals(self, network: Networks, bound: Bound) -> Array:
        """[rows], of one network."""
        return self.kernel.residuals(*network, [bound])[0]

    def misfits(self, networks: Sequence[Networks], bound: Bound) -> Array:
        """How badly each network alone fits. A few large residuals do not decide it."""
        runs = (stacked(run)[0] for _, run in groupby(networks, key=attrgetter("shape")))
        rows = [self.kernel.residuals(*run, [bound] * len(run.weights)) for run in runs]
        return np.nan_to_num(np.abs(np.concatenate(rows)).mean(axis=1), nan=math.inf)

    def fields(self, networks: Sequence[Networks], scaled: Array) -> Array:
        """The scaled fields of every network, [networks * F, N]."""
        value, backend = [(0,) * scaled.shape[1]], self.kernel.backend
        parts = [
            derivatives(self.family, *each, scaled, value, False, backend) for each in networks
        ]
        return np.concatenate([part.reshape(part.shape[0] * part.shape[1], -1) for part in parts])

    def _narrow(self) -> None:
        scales, axis = self.previous.scales if self.previous else self.declared, self._time_axis
        middle, half = self.declared.centre[axis], self.declared.half_width[axis]
        start, end = (middle + (2 * share - 1) * half for share in (self.first, self.last))
        centre, half_width = scales.centre.copy(), scales.half_width.copy()
        centre[axis], half_width[axis] = (start + end) / 2, (end - start) / 2
        self.scales = replace(scales, centre=centre, half_width=half_width)
        self.start = start if self.first > 0 else -math.inf
        self.end = end if self.last < 1 else math.inf

    def _cover(self, previous: Window) -> None:
        """Raises the amplitudes to what the fields have grown to by the start of the window."""
        xs, scales = self.few_points[handover(self.family)].coordinates, self.scales
        values = previous.jets(self.family, xs, [(0,) * xs.shape[1]], self.problem.backend)[:, 0]
        reached = np.abs(values.T - scales.offset).max(axis=0)
        self.scales = replace(scales, amplitude=np.fmax(scales.amplitude, reached))

    @property
    def _time_axis(self) -> int:
        return self.family.coordinates.index(self.family.time)

    def unscaled(self, scaled: Array) -> Array:
        return self.scales.centre + self.scales.half_width * scaled

    def inside(self, scaled: Array) -> np.ndarray:
        return self.family.domain.contains(self.unscaled(scaled), self.task)

    def _within(self, points: Points) -> Points:
        if (self.first, self.last) == (0, 1):
            return points
        times = points.coordinates[:, self._time_axis]
        return points.chosen((self.start <= times) & (times < self.end))

    def edges(self, count: int, seed: int, task: Task) -> dict[Term, Points]:
        """About `count` even points for each condition that holds in this window."""
        rng, points = np.random.default_rng(seed), {}
        share = self.last - self.first
        drawn = count if share == 1 else math.ceil(max(count, 256) / share)
        for term in self._conditions:
            within = self._within(sample_term(self.family, term, task, drawn, rng))
            if len(within):
                stride = max(1, round(len(within) / count))
                points[term] = within.chosen(slice(None, None, stride), stride)
        if self.previous:
            arguments = (self.previous, self._first_instant(count, rng), self.problem.backend)
            points[handover(self.family)] = handed_over(self.family, task, *arguments)
        return points

    def _first_instant(self, count: int, rng: np.random.Generator) -> Points:
        def at_start(scaled: Array) -> Array:
            return np.insert(scaled, self._time_axis, -1, axis=1)

        scaled, weights = np.zeros((1, 0)), np.ones(1)
        if axes := len(self.family.coordinates) - 1:
            cells = even_cells(count, axes, lambda xs: self.inside(at_start(xs)), rng)
            scaled, weights = cells.points, cells.volumes
        return Points(self.unscaled(at_start(scaled)), weights)


def kernel_for(family: Family, backend: str, terms: Sequence[Term] | None = None) -> Kernel:
    """Networks this small leave a GPU idle between launches, so "auto" stays on the CPU."""
    device = "cpu" if backend == "auto" else None
    return Kernel(family, terms, backend=backend, device=device)
