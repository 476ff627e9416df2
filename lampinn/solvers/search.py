"""Least squares in the unknown parameters, over solutions that obey the equations.

The search runs in unit coordinates, where each range is [0, 1]. Where the equations leave the
solution open, as for an eigenvalue or a free boundary, each solve is given the measurements too,
and what it leaves of the equations counts as misfit.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from lampinn.errors import InputError
from lampinn.problem.geometry.patches import spread
from lampinn.problem.measurements import Data
from lampinn.problem.sampling import sample
from lampinn.problem.scaling import sized, task_scales
from lampinn.problem.symbols import Parameter
from lampinn.problem.terms import Array, Task
from lampinn.solvers.newton import NewtonSolver
from lampinn.solvers.observations import Observations
from lampinn.solvers.sensitivity import neighbours
from lampinn.solvers.solution import Solution
from lampinn.solvers.subproblem import DATA_WEIGHT

SCANS = (6, 24)  # rough solves for each unknown
SCAN_TOLERANCE = 3e-2
STARTS_PER_SCAN = 2
MAX_ITERATIONS = 30
OPEN_STEPS = 25  # for a solve with data, which cannot converge while the parameters are wrong
POOR_FIT = 0.3  # of the data's spread
SETTLED = 0.02  # a step of this many standard errors changes nothing
DEGENERATE = 2e-3  # a singular value that the sensitivities' own error could explain
LONGEST_STEP = 0.3


class Fit(NamedTuple):
    solution: Solution
    misfits: Array
    covariance: Array  # in unit coordinates
    blind: np.ndarray  # the unknowns that some change of theirs leaves the misfits alone
    settled: bool

    @property
    def is_inert(self) -> bool:
        """No unknown moves any measured value."""
        return bool(self.blind.all() and not self.covariance.any())


class Search:
    def __init__(
        self,
        solver: NewtonSolver,
        observations: Observations,
        known: Task,
        tol: float,
        assimilated: Data | None = None,
    ) -> None:
        self.solver, self.observations, self.known, self.tol = solver, observations, known, tol
        self.family, self.assimilated = solver.family, assimilated
        self.unknown = [p for p in self.family.parameters if p.name not in known]
        self._steps = None if assimilated is None else OPEN_STEPS
        moving = self.family.domain.free_symbols
        self.limits = np.array([(0, 1) if p in moving else _reach(p) for p in self.unknown]).T

    def best(self) -> Fit:
        """Descends from one promising start after another, until the fit is good."""
        fits: list[tuple[float, Fit]] = []
        for unit, rough in self._starts():
            fit = self._descend(unit, rough)
            fits.append((self.observations.unexplained(fit.misfits), fit))
            noisier = self.observations.exceed_their_noise(fit.misfits, self.tol).any()
            if (fits[-1][0] < POOR_FIT and not noisier) or fit.is_inert:
                break
        if not fits:
            raise InputError("no solve within the ranges gives finite values at the data's points")
        return min(fits, key=lambda pair: pair[0])[1]

    def _starts(self) -> Iterator[tuple[Array, Solution]]:
        """The best of a scan over the ranges, then the best of a finer one."""
        count = len(self.unknown)
        for index, density in enumerate(SCANS):
            scan = spread(density * count, np.full(count, 0.5 / (1 + index)))
            request = (SCAN_TOLERANCE, self._steps, self.assimilated)
            rough = list(self.solver.solve_many(map(self._task, scan), *request))
            misses = [self.observations.unexplained(self.observations.misfits(s)) for s in rough]
            ranked = np.argsort(misses)[:STARTS_PER_SCAN]
            yield from ((scan[i], rough[i]) for i in ranked if np.isfinite(misses[i]))

    def _descend(self, unit: Array, rough: Solution) -> Fit:
        """Gauss-Newton, with steps halved until they help."""
        solution, observed = self._solve(unit, rough), self.observations.count
        for _ in range(MAX_ITERATIONS):
            misfits = self.observations.misfits(solution)
            noise = self.observations.noise(misfits, len(unit), self.tol)
            rows = self._rows(solution, noise)
            residuals = rows(solution)
            sides = neighbours(self.solver, solution, self.unknown)
            jacobian = np.nan_to_num(np.column_stack([side.slope(rows) for side in sides]))
            sizes = np.repeat(self.observations.spreads, self.observations.counts) / noise
            inverse, blind = _inverse(jacobian, 10 * self.tol * np.sqrt(np.mean(sizes**2)))
            covariance = inverse[:, :observed] @ inverse[:, :observed].T
            fit = Fit(solution, misfits, covariance, blind, settled=True)

            step = -inverse @ residuals
            pinned = np.clip(unit + 1e-9 * np.sign(step), *self.limits) == unit
            if pinned.any():
                step = -_inverse(jacobian * ~pinned, 0)[0] @ residuals
            step /= max(1, np.abs(step).max() / LONGEST_STEP)
            # A step that is short beside a wide range may still move the fit far.
            reach = np.linalg.norm(jacobian[:observed] @ step) / np.linalg.norm(sizes)
            stretch = max(1, 0.1 * reach / (np.abs(step).max() or 1))
            negligible = np.maximum(
                SETTLED * np.sqrt(np.diag(covariance)), 0.1 * self.tol / stretch
            )
            for _ in range(5):
                if (np.abs(step) <= negligible).all():
                    return fit
                moved = np.clip(unit + step, *self.limits)
                with suppress(InputError):  # beyond its range, a problem may cease to be one
                    trial = self._solve(moved, solution)
                    if np.linalg.norm(rows(trial)) < np.linalg.norm(residuals):
                        break
                step /= 3
            else:
                return fit._replace(settled=bool(np.abs(step).max() < self.tol / stretch))
            unit, solution = moved, trial
        return fit._replace(settled=False)

    def _rows(self, about: Solution, noise: Array) -> Callable[[Solution], Array]:
        """A function from a solution to its weighted misfits, the measurements' first."""
        if self.assimilated is None:
            return lambda solution: self.observations.misfits(solution) / noise
        family, sizes = self.family, self.solver.modules.sizes
        task, terms = about.parameters, self.observations.terms
        scales = sized(task_scales(family, task), family, task, terms)
        # In the proportion in which the solver itself weighs equations against measurements.
        scaled_noise = noise / np.repeat(
            [scales.sizes[t.name][0] for t in terms], self.observations.counts
        )
        factor = np.sqrt(len(noise) / len(terms) / DATA_WEIGHT / np.mean(scaled_noise**2))

        def rows(solution: Solution) -> Array:
            found = [self.observations.misfits(solution) / noise]
            drawn = sample(family, solution.parameters, sizes.interior, sizes.boundary, sizes.seed)
            for term, points in drawn.items():
                weight = 1 if term.kind == "equation" else sizes.condition_weight
                values = solution.values(term.residuals, points) / scales.sizes[term.name][:, None]
                found.append(factor * np.sqrt(weight / len(points)) * values.ravel())
            return np.concatenate(found)

        return rows

    def _solve(self, unit: Array, start: Solution) -> Solution:
        return self.solver.solve(self._task(unit), self.tol, self._steps, self.assimilated, start)

    def _task(self, unit: Array) -> Task:
        pairs = zip(self.unknown, unit.tolist(), strict=True)
        return self.known | {p.name: p.at(value) for p, value in pairs}


def _inverse(jacobian: Array, least_effect: float) -> tuple[Array, np.ndarray]:
    """The pseudo-inverse without the directions that the data cannot see, and who is in those."""
    effects = np.linalg.norm(jacobian, axis=0)
    effects[effects <= least_effect] = np.inf
    left, singular, right = np.linalg.svd(jacobian / effects, full_matrices=False)
    seen = singular > DEGENERATE
    inverse = (right[seen].T / singular[seen]) @ left[:, seen].T / effects[:, None]
    return inverse, 1 - (right[seen] ** 2).sum(axis=0) > 1e-3


def _reach(parameter: Parameter) -> tuple[float, float]:
    """Half a range beyond each end, but never across zero if the range does not cross it."""
    low, high = parameter.at(-0.5), parameter.at(1.5)
    low = max(low, parameter.low / 10) if parameter.low >= 0 else low
    high = min(high, parameter.high / 10) if parameter.high <= 0 else high
    return parameter.unit(low), parameter.unit(high)
