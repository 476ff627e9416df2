"""One task over one window of time: its terms, its scales and its points."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from lampinn.kernels import Bound, Kernel, derivatives
from lampinn.problem.family import Family
from lampinn.problem.sampling import sample, sample_term
from lampinn.problem.scaling import corrected, sized, task_scales
from lampinn.problem.structure import order_table
from lampinn.problem.terms import Array, Points, Scales, Task, Term
from lampinn.solvers.cells import adapted_cells, even_cells
from lampinn.solvers.modules import Module, Recipe, Sizes
from lampinn.solvers.surgery import rescaled, stacked
from lampinn.solvers.windows import Networks, Window, values_of

# The equations come first, and measurements settle what they leave open. Noise then barely bends
# a solution that the equations already determine.
DATA_WEIGHT = 1e-2
_USUAL_UNKNOWNS = 600  # for which `Sizes.interior` points are enough
_BOUNDARY_POOL = 11


@dataclass(frozen=True, eq=False)
class Problem:
    family: Family
    task: Task
    sizes: Sizes
    backend: str = "auto"
    data: Mapping[Term, Points] = field(default_factory=dict)
    recipe: Recipe | None = None  # None to refine without composing


@dataclass(frozen=True, eq=False)
class Collocation:
    bound: Bound
    # The same points for a nearby task, whose boundaries they follow, after another window.
    rebound: Callable[[Task, Window | None], Bound]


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
        self._data = {
            term: kept for term, all_ in problem.data.items() if len(kept := self._within(all_))
        }
        self._conditions = family.terms[1:]
        self._continuation = [continuation(family)] if previous else []
        anywhere = even_cells(16, len(family.coordinates), self._inside, self.rng).points
        self._few = {family.terms[0]: Points(self._unscaled(anywhere), np.ones(len(anywhere)))}
        self._few |= self._edges(16, 0, task) | self._data
        self._conditions = tuple(term for term in self._conditions if term in self._few)
        self.kernel = Kernel(family, terms := tuple(self._few), backend=problem.backend)
        if previous and not scales:
            self._cover(previous)
        if terms != family.terms or self.scales is not self.declared:
            self.scales = sized(self.scales, family, task, self._few)

    def window(self, networks: Sequence[Networks]) -> Window:
        return Window(self.start, self.end, self.scales, tuple(networks))

    def starts(self, modules: Sequence[Module]) -> list[Networks]:
        """Each module's network for this time, in this window's scales."""
        networks = [module.network_at((self.first + self.last) / 2) for module in modules]
        if self.scales is self.declared:
            return networks
        return [rescaled(self.family, each, self.declared, self.scales) for each in networks]

    @cached_property
    def spot_checks(self) -> Array:
        """A few scaled points all over the window."""
        return even_cells(256, len(self.family.coordinates), self._inside, self.rng).points

    def rescale(self, values: Array, fields: np.ndarray) -> None:
        """Takes the marked fields' offsets and amplitudes from these scaled values [F, N]."""
        scales, family = self.scales, self.family
        values = np.where(fields[:, None], values, np.linspace(-1, 1, values.shape[1]))
        scales = corrected(scales, family, self.task, scales.offset + scales.amplitude * values.T)
        self.scales = sized(scales, family, self.task, self._few)

    def collocation(
        self, unknowns: int, guides: Sequence[Networks] = (), density: float = 1
    ) -> Collocation:
        """Fresh points, enough for so many unknowns. They resolve each of the `guides`."""
        sizes, axes = self.problem.sizes, len(self.family.coordinates)
        plenty = density * max(1, unknowns / _USUAL_UNKNOWNS)
        count = math.ceil(
            sizes.interior * plenty * self.richness**0.5 / len(self.family.equations) ** 0.75
        )
        rounds = round(min(14, max(6, 5 * plenty) / self.richness**0.5))
        # As densely as a grid would cover the faces; fewer names mean more faces under each.
        faces = max(1, 2 * (axes - len(self.family.periodic)) / max(1, len(self.family.terms)))
        edge = math.ceil(sizes.boundary * faces * count ** (1 - 1 / axes) / 32)

        if guides:
            stacks = stacked(guides)
            cells = adapted_cells(
                count,
                rounds,
                axes,
                self._inside,
                lambda scaled: self.fields(stacks, scaled),
                lambda scaled: self._interior_misfit(guides[0], scaled),
                self.rng,
            )
        else:
            cells = even_cells(count, axes, self._inside, self.rng)
        interior = {self.family.terms[0]: Points(self._unscaled(cells.points), cells.volumes)}
        seed = int(self.rng.integers(2**31))
        drawn = edge * (_BOUNDARY_POOL if guides else 1)
        edges = self._edges(drawn, seed, self.task)
        misfits = self._pointwise(guides[0], edges) if guides else {}
        picks = {term: _thinning(misfit, edge) for term, misfit in misfits.items()}

        def thinned(found: Mapping[Term, Points]) -> dict[Term, Points]:
            return {t: _chosen(each, *picks[t]) if picks else each for t, each in found.items()}

        def rebound(task: Task, previous: Window | None) -> Bound:
            moved = dict(points)
            if task != self.task and not self.family.has_fixed_domain:
                moved |= thinned(self._edges(drawn, seed, task))
            for term in self._continuation:
                moved[term] = self._continued(points[term].coordinates, previous or self.previous)
            return self.bind(moved, task)

        points = self._few | interior | thinned(edges)
        return Collocation(self.bind(points), rebound)

    def bind(
        self, points: Mapping[Term, Points], task: Task | None = None, scales: Scales | None = None
    ) -> Bound:
        return self.kernel.bind(task or self.task, points, scales or self.scales, self.weights)

    def residuals(self, networks: Sequence[Networks], bound: Bound) -> Tensor:
        """[rows], of the sum of the networks."""
        (shape, weights), *others = networks
        for base in (Networks(shape, weights[1:]), *others):
            bound = self.kernel.add_base(bound, *base) if len(base.weights) else bound
        return self.kernel.residuals(shape, weights[:1], [bound])[0]

    def misfits(self, networks: Sequence[Networks], bound: Bound) -> Array:
        """How badly each network alone fits. A few large residuals do not decide it."""
        rows = [self.kernel.residuals(shape, weights, [bound]) for shape, weights in networks]
        return torch.cat(rows).abs().mean(dim=1).nan_to_num(math.inf).cpu().numpy()

    def jets(
        self, networks: Networks, scaled: Array, orders: Sequence[tuple[int, ...]], hidden: bool
    ) -> Tensor:
        shape, weights = networks.shape, networks.weights.to(self.kernel.device)
        return derivatives(self.family, shape, weights, scaled, orders, hidden, self.kernel.backend)

    def fields(self, networks: Sequence[Networks], scaled: Array) -> Array:
        """The scaled fields of every network, [networks * F, N]."""
        value = [(0,) * scaled.shape[1]]
        parts = [self.jets(each, scaled, value, hidden=False).flatten(0, 2) for each in networks]
        return torch.cat(parts).cpu().numpy()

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
        xs, scales = self._few[continuation(self.family)].coordinates, self.scales
        values = previous.jets(self.family, xs, [(0,) * xs.shape[1]], self.problem.backend)[:, 0]
        reached = np.abs(values.T - scales.offset).max(axis=0)
        self.scales = replace(scales, amplitude=np.fmax(scales.amplitude, reached))

    @property
    def _time_axis(self) -> int:
        return self.family.coordinates.index(self.family.time)

    def _unscaled(self, scaled: Array) -> Array:
        return self.scales.centre + self.scales.half_width * scaled

    def _inside(self, scaled: Array) -> np.ndarray:
        return self.family.domain.contains(self._unscaled(scaled), self.task)

    def _within(self, points: Points) -> Points:
        if (self.first, self.last) == (0, 1):
            return points
        times = points.coordinates[:, self._time_axis]
        return _chosen(points, (self.start <= times) & (times < self.end))

    def _edges(self, count: int, seed: int, task: Task) -> dict[Term, Points]:
        """About `count` even points for each condition that holds in this window."""
        rng, points = np.random.default_rng(seed), {}
        share = self.last - self.first
        drawn = count if share == 1 else math.ceil(max(count, 256) / share)
        for term in self._conditions:
            within = self._within(sample_term(self.family, term, task, drawn, rng))
            if len(within):
                points[term] = _chosen(
                    within, slice(None, None, max(1, round(len(within) / count)))
                )
        for term in self._continuation:
            points[term] = self._continued(self._first_instant(count, rng), self.previous)
        return points

    def _first_instant(self, count: int, rng: np.random.Generator) -> Array:
        def at_start(scaled: Array) -> Array:
            return np.insert(scaled, self._time_axis, -1, axis=1)

        scaled = np.zeros((1, 0))
        if axes := len(self.family.coordinates) - 1:
            scaled = even_cells(count, axes, lambda xs: self._inside(at_start(xs)), rng).points
        return self._unscaled(at_start(scaled))

    def _continued(self, xs: Array, previous: Window) -> Points:
        carried, points = _carried(self.family), Points(xs, np.ones(len(xs)))
        arguments = (self.family, self.task, [previous], points, self.problem.backend)
        values = values_of(tuple(carried.values()), *arguments)
        return replace(points, values=dict(zip(carried, values, strict=True)))

    def _interior_misfit(self, guide: Networks, scaled: Array) -> Array:
        term = self.family.terms[0]
        points = Points(self._unscaled(scaled), np.ones(len(scaled)))
        return self._pointwise(guide, {term: points})[term] * math.sqrt(len(scaled))

    def _pointwise(self, guide: Networks, points: Mapping[Term, Points]) -> dict[Term, Array]:
        bound = self.bind({**self._few, **points})
        residuals = self.residuals([guide], bound).abs().cpu().numpy()
        return {t: residuals[bound.spans[t]].reshape(-1, len(points[t])).sum(0) for t in points}


@lru_cache(maxsize=64)
def can_march(family: Family) -> bool:
    """Whether the earlier times are independent of the later ones."""
    if family.time is None or family.time in family.periodic or not _carried(family):
        return False
    axis, task = family.coordinates.index(family.time), family.centre
    low, high = (bound[axis] for bound in family.domain.bounds(task))
    for points in sample(family, task, 16, 16, seed=0).values():
        shares = (points.coordinates[:, axis] - low) / (high - low)
        if np.ptp(shares) < 1e-9 and shares[0] > 1e-9:
            return False
    return True


@lru_cache(maxsize=64)
def continuation(family: Family) -> Term:
    """The initial condition of every window but the first."""
    residuals = tuple(jet - symbol for symbol, jet in _carried(family).items())
    return Term("the previous window", "condition", residuals)


@lru_cache(maxsize=64)
def _carried(family: Family) -> dict[sp.Symbol, sp.Expr]:
    """Each field's time derivatives below its order, under a symbol for their earlier values."""
    orders = order_table(family, family.equations, family.coordinates.index(family.time)).max(0)
    return {
        sp.Symbol(f"earlier({index}, {order})", real=True): function.diff(family.time, order)
        for index, function in enumerate(family.fields)
        for order in range(int(orders[index]))
    }


def _chosen(points: Points, rows: np.ndarray | slice, factors: Array | float = 1) -> Points:
    values = {symbol: column[rows] for symbol, column in points.values.items()}
    return Points(points.coordinates[rows], points.weights[rows] * factors, values)


def _thinning(misfit: Array, count: int) -> tuple[np.ndarray, Array]:
    """Of a pool, the worst points and an even sample of the rest; and how many each stands for."""
    stride = max(1, round(len(misfit) / count))
    stands_for = np.where(np.arange(len(misfit)) % stride == stride // 2, float(stride), 0)
    stands_for[np.argsort(-misfit)[: count * 2 // 3]] = 1
    rows = np.flatnonzero(stands_for)
    return rows, stands_for[rows]
