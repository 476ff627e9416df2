"""A task as a combination of a few solutions: some tens of unknowns, on tables that are kept."""

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from lampinn.kernels import Bound
from lampinn.problem.design import unit_coordinates
from lampinn.problem.scaling import task_scales
from lampinn.problem.terms import Array, Points, Scales, Task, Term
from lampinn.solvers.composition import DAMPING, is_linear
from lampinn.solvers.estimate import Spread, correction_sizes
from lampinn.solvers.floating import floating
from lampinn.solvers.grading import graded
from lampinn.solvers.marquardt import NormalEquations, squared
from lampinn.solvers.modules import Basis
from lampinn.solvers.spaces import Jets, residual_rows, solution_jets, with_heads
from lampinn.solvers.subproblem import Subproblem
from lampinn.solvers.windows import Pool, Window, has_corners

_EDGE_POINTS = (1, 64, 128, 256)  # of a condition, by the dimension of its boundary
_MOST_STEPS = 6
_DRAWS = 8
LEAST_GAIN = 2  # The estimate is one standard deviation, and a few checks of it may all be lucky.
_LOSSIER, _SOFTER = 10, 3

Tables = dict[Term, Array]  # the solutions' derivatives [B, F, C, N]


class Reduced(NamedTuple):
    window: Window
    loss: float
    error: float
    softness: float  # how far a residual of unit size moves the fit


class Reduction:
    def __init__(self, sub: Subproblem, basis: Basis) -> None:
        """`sub` is any task of the family."""
        self._sub, self.basis, family = sub, basis, sub.family
        self._count = _EDGE_POINTS[len(family.coordinates) - 1]
        self._edges = graded(
            sub,
            sub.corners if has_corners(basis.powers) else (),
            sub.edges(self._count, 0, sub.task),
            0,
        )
        self._pool: Pool = (*basis.pool, *basis.powers)
        self._places = {family.terms[0]: basis.points}
        self._places |= {t: sub.scales.scaled(at.coordinates) for t, at in self._edges.items()}
        self._tables = {term: self._table(term, scaled) for term, scaled in self._places.items()}
        self._floating = floating(sub.problem)

    def covers(self, task: Task) -> bool:
        """Whether the shape is among those that its points were placed in."""
        family, reach = self._sub.family, self.basis.reach
        (place,) = unit_coordinates(family, [task])
        beyond = (place < reach.min(axis=0) - 1e-9) | (place > reach.max(axis=0) + 1e-9)
        return not any(p in family.moving_parameters for p in compress(family.parameters, beyond))

    def solve(self, task: Task) -> Reduced:
        """Gauss-Newton from the first solution, and an estimate from the residual that is left."""
        family, solutions = self._sub.family, self.basis.solutions
        scales = task_scales(family, task)
        points, tables = self._tabulated(task, scales)
        bound = self._sub.bind(points, task, scales)

        shares = np.eye(len(solutions))[0]
        jets = {term: table[0] for term, table in tables.items()}
        residuals = residual_rows(bound, jets)
        for _ in range(1 if is_linear(family) else _MOST_STEPS):
            equations = NormalEquations(_jacobian(bound, tables, jets), equalise=1)
            equations.damp(DAMPING)
            shares, before = shares + equations.step(residuals), squared(residuals)
            jets = {term: _combined(shares, table) for term, table in tables.items()}
            residuals = residual_rows(bound, jets)
            if not 2 * squared(residuals) < before:
                break

        # No correction removes that residual. Under random signs it shows how far one of its size,
        # in its places, moves the solution of this task's own equations.
        signs = np.random.default_rng(0).integers(2, size=(_DRAWS, bound.rows)) * 2 - 1
        interior = family.terms[0]
        volumes = points[interior].weights / points[interior].weights.sum()
        loads = signs * np.stack([residuals, np.full(bound.rows, bound.rows**-0.5)])[:, None]
        steps = equations.step(loads.reshape(2 * _DRAWS, -1))
        sizes = correction_sizes(
            _combined(steps, tables[interior][:, :, 0]), volumes, self._floating
        )
        own, unit = np.sqrt((sizes.reshape(2, _DRAWS, -1) ** 2).mean(axis=1))
        errors = max(self.basis.gain, LEAST_GAIN) * own
        error = float(Spread.of(jets[interior][:, 0], errors, volumes, scales).relative)

        window = replace(
            self._sub.window(with_heads(self._pool, shares @ solutions)), scales=scales
        )
        return Reduced(window, squared(residuals), error, float(unit.max()))

    def vouches_for(self, found: Reduced) -> bool:
        """Whether the task is like those on which the estimate was checked.

        Towards a resonance the fit grows soft, and its own misfit hides how much softer the
        equations are.
        """
        basis = self.basis
        return found.loss <= _LOSSIER * basis.loss and found.softness <= _SOFTER * basis.softness

    def _tabulated(self, task: Task, scales: Scales) -> tuple[dict[Term, Points], Tables]:
        """Only a boundary that has moved in scaled coordinates is tabulated anew."""
        family, edges, tables = self._sub.family, self._edges, dict(self._tables)
        xs, volumes = scales.centre + scales.half_width * self.basis.points, self.basis.volumes
        if not family.has_fixed_domain:
            edges = self._sub.edges(self._count, 0, task)
            for term, points in edges.items():
                scaled, known = scales.scaled(points.coordinates), self._places[term]
                if scaled.shape != known.shape or np.abs(scaled - known).max() > 1e-13:
                    tables[term] = self._table(term, scaled)
            inside = family.domain.contains(xs, task)
            # A point outside this task's domain has no weight, and takes the sources of another.
            xs[~inside], volumes = xs[inside.argmax()], volumes * inside
        return {family.terms[0]: Points(xs, volumes), **edges}, tables

    def _table(self, term: Term, scaled: Array) -> Array:
        family, kernel, solutions = self._sub.family, self._sub.kernel, self.basis.solutions
        orders = kernel.derivatives(term)
        return solution_jets(family, self._pool, solutions, scaled, orders, kernel.backend)


def _combined(shares: Array, table: Array) -> Array:
    return (shares @ table.reshape(len(table), -1)).reshape(*shares.shape[:-1], *table.shape[1:])


def _jacobian(bound: Bound, tables: Tables, jets: Jets) -> Array:
    blocks = (np.einsum("rfcn,bfcn->brn", bound.slopes(t, jets[t]), tables[t]) for t in tables)
    return np.hstack([block.reshape(len(block), -1) for block in blocks])
