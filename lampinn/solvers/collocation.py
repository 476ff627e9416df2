"""Fresh points for a subproblem, which follow the solution where one is known."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from lampinn.kernels import Bound
from lampinn.network import periodic_axes
from lampinn.problem.scaling import task_scales
from lampinn.problem.terms import Array, Points, Task, Term
from lampinn.solvers.cells import Grid, adapted_cells, even_cells, with_rim
from lampinn.solvers.corners import followed
from lampinn.solvers.grading import graded
from lampinn.solvers.handover import handed_over, handover
from lampinn.solvers.subproblem import Subproblem
from lampinn.solvers.surgery import stacked
from lampinn.solvers.windows import Networks, Window

_USUAL_UNKNOWNS = 600  # for which `Sizes.interior` points are enough
_BOUNDARY_POOL = 11  # candidates for each point of a condition
_RIM = 0.2  # the most points along the boundaries, for each other interior point


class Collocation:
    """Enough points for so many unknowns, which resolve each of the `guides`.

    If it `crowds` towards singular corners, only features that are singular there can fit them.
    """

    def __init__(
        self,
        sub: Subproblem,
        unknowns: int = 0,
        guides: Sequence[Networks] = (),
        density: float = 1,
        crowds: bool = False,
    ) -> None:
        self._sub, self._guides, self._corners = sub, guides, sub.corners if crowds else ()
        family, sizes, axes = sub.family, sub.problem.sizes, len(sub.family.coordinates)
        plenty = density * max(1, unknowns / _USUAL_UNKNOWNS)
        count = sizes.interior * plenty * sub.richness**0.5 / len(family.equations) ** 0.75
        rounds = min(14, max(6, 5 * plenty) / sub.richness**0.5)
        rounds += 4 if guides and len(sub.needles) else 0
        cells = self._cells(math.ceil(count), round(rounds))

        # As densely as a grid would cover the faces; fewer names mean more faces under each.
        faces = max(1, 2 * (axes - len(family.periodic)) / len(family.terms))
        edge = math.ceil(sizes.boundary * faces * count ** (1 - 1 / axes) / 32)
        self._draw = edge * (_BOUNDARY_POOL if guides else 1), int(sub.rng.integers(2**31))
        edges = sub.edges(*self._draw, sub.task)
        misfits = self._misfits(edges) if guides else {}
        self._picks = {term: _thinning(misfit, edge) for term, misfit in misfits.items()}

        cells = with_rim(cells, self._rim(edges, min(edge / 2, _RIM * count / max(1, len(edges)))))
        interior = {family.terms[0]: Points(sub.unscaled(cells.points), cells.volumes)}
        self._points = sub.few_points | interior | self._thinned(edges)
        self.bound = self.rebound(sub.task, None)

    def rebound(self, task: Task, previous: Window | None) -> Bound:
        """The same points for a nearby task, whose boundaries they follow, after this window."""
        sub, points, corners = self._sub, dict(self._points), self._corners
        scales = sub.scales
        if task != sub.task and not sub.family.has_fixed_domain:
            points |= self._thinned(sub.edges(*self._draw, task))
            corners = followed(corners, sub.family, task)
            low, high = sub.family.domain.bounds(task)
            halves = np.where(periodic_axes(sub.family), (high - low) / 2, scales.half_width)
            scales = replace(scales, half_width=halves)  # as a period may be a parameter
        if previous:
            term, backend = handover(sub.family), sub.problem.backend
            points[term] = handed_over(sub.family, task, previous, points[term], backend)
        return sub.bind(graded(sub, corners, points, self._draw[1]), task, scales)

    def stretched(self, task: Task) -> Bound:
        """The same scaled points for a nearby task, in that task's own scales."""
        sub, points = self._sub, dict(self.bound.points)
        scales, interior = task_scales(sub.family, task), sub.family.terms[0]
        if not sub.family.has_fixed_domain:
            xs = scales.centre + scales.half_width * sub.scales.scaled(points[interior].coordinates)
            points[interior] = replace(points[interior], coordinates=xs)
            points |= self._thinned(sub.edges(*self._draw, task))
        return sub.bind(points, task, scales)

    def _cells(self, count: int, rounds: int) -> Grid:
        sub, term, axes = self._sub, self._sub.family.terms[0], len(self._sub.family.coordinates)
        if not self._guides:
            return even_cells(count, axes, sub.inside, sub.rng)
        stacks = stacked(self._guides)

        def fields(scaled: Array) -> Array:
            return sub.fields(stacks, scaled)

        def misfit(scaled: Array) -> Array:
            points = Points(sub.unscaled(scaled), np.ones(len(scaled)))
            return self._misfits({term: points})[term] * math.sqrt(len(scaled))

        return adapted_cells(count, rounds, axes, sub.inside, fields, misfit, sub.needles, sub.rng)

    def _rim(self, edges: Mapping[Term, Points], count: float) -> Array:
        """About `count` even points of each condition, scaled."""
        rim = [np.empty((0, len(self._sub.family.coordinates)))]
        for points in edges.values():
            rim.append(points.coordinates[:: max(1, round(len(points) / count))])
        return self._sub.scales.scaled(np.concatenate(rim))

    def _misfits(self, points: Mapping[Term, Points]) -> dict[Term, Array]:
        """The size of the first guide's residuals at each point."""
        bound = self._sub.bind({**self._sub.few_points, **points})
        residuals = np.abs(self._sub.residuals(self._guides[0], bound))
        return {t: residuals[bound.spans[t]].reshape(-1, len(points[t])).sum(0) for t in points}

    def _thinned(self, edges: dict[Term, Points]) -> dict[Term, Points]:
        edges = edges | {t: edges[t].chosen(*pick) for t, pick in self._picks.items()}
        return edges | {t: edges[t] + at for t, at in self._sub.pulses.items() if t in edges}


def _thinning(misfit: Array, count: int) -> tuple[np.ndarray, Array]:
    """Of a pool, the worst points and an even sample of the rest; and how many each stands for."""
    stride = max(1, round(len(misfit) / count))
    stands_for = np.where(np.arange(len(misfit)) % stride == stride // 2, float(stride), 0)
    stands_for[np.argsort(-misfit)[: count * 2 // 3]] = 1
    rows = np.flatnonzero(stands_for)
    return rows, stands_for[rows]
