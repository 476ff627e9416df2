"""Linear families whose tasks differ only in their loads: every factorisation is done once.

So is the solving of a few load cases. A task and its error estimate are combinations of theirs.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lampinn.errors import InputError
from lampinn.problem.design import random_tasks
from lampinn.problem.geometry.domain import probe_tasks
from lampinn.problem.scaling import task_scales
from lampinn.problem.structure import switching_parameters
from lampinn.problem.terms import Array, Scales, Task
from lampinn.solvers.collocation import Collocation
from lampinn.solvers.composition import DAMPING, collocation_for, is_linear, pooled
from lampinn.solvers.estimate import Linearisation
from lampinn.solvers.floating import floating
from lampinn.solvers.load_cases import Combination, CombinedWindow, LoadCases
from lampinn.solvers.loads import Loads
from lampinn.solvers.marquardt import NormalEquations
from lampinn.solvers.modules import Module, Recipe
from lampinn.solvers.needles import has_needles
from lampinn.solvers.spaces import features, heads_of
from lampinn.solvers.subproblem import Problem, Subproblem
from lampinn.solvers.windows import Window

_MOST_MODULES = 24
_SAMPLES = 48  # random tasks, from whose loads the load cases come
_SPANNED = 1e-10  # the share of a load that the cases may leave out
_FAINT = 1e-2  # a field that varies by less than this share of its amplitude


class _Response(NamedTuple):
    """All that is linear in the load, with a row for each."""

    heads: Array
    fields: Array  # on the estimate's points, as are the rest
    residuals: Array
    changes: Array  # that the estimate's correction makes to them
    corrections: Array


class Superposition:
    def __init__(
        self, problem: Problem, modules: Sequence[Module], recipe: Recipe, density: float = 1.4
    ) -> None:
        self._sub = sub = Subproblem(problem)
        every = -(-len(modules) // _MOST_MODULES)
        guides = [module.networks[0] for module in modules[::every]]
        self._pool = pool = pooled(sub, guides, recipe)
        self._bound = collocation_for(sub, pool, guides, density).bound
        space = features(sub, pool, self._bound)
        jacobian = space.jacobian(self._bound, space.jets(heads_of(pool)))
        self._equations = NormalEquations(jacobian, equalise=1)
        self._equations.damp(DAMPING)
        self._check = Linearisation(sub, pool, guides, density)
        self._loads = Loads(sub.family, [self._bound, self._check.bound])
        self._case_loads = self._usual_loads()
        self._case_responses = self._response(self._case_loads)
        self._cases = LoadCases(pool, self._case_responses.heads, shared=True)

    def solve(self, tasks: Sequence[Task], batch: int = 1) -> list[tuple[Window, float]]:
        """Each task's solution and estimated error, which is infinite if its operator is another.

        Products have at least `batch` rows, so that their round-off ignores the other tasks.
        """
        sub, check = self._sub, self._check
        loads, offset, amplitude, fits = self._loads.of(
            [*tasks, *[tasks[0]] * (batch - len(tasks))]
        )
        factors = loads @ self._case_loads.T
        response = _Response(*(np.tensordot(factors, each, 1) for each in self._case_responses))
        cases = self._cases if batch > 1 else replace(self._cases, shared=False)
        combinations = [Combination(cases, row) for row in factors]
        missed = fits & (np.linalg.norm(loads - factors @ self._case_loads, axis=1) > _SPANNED)
        if missed.any():
            for combined, own in zip(response, self._response(loads), strict=True):
                combined[missed] = own[missed]
            for index in np.flatnonzero(missed).tolist():
                alone = LoadCases(self._pool, response.heads[[index]], shared=False)
                combinations[index] = Combination(alone, np.ones(1))

        _, errors = check.judge(response.residuals, response.changes, response.corrections)
        spread = check.spread(response.fields, errors)
        # Whether a faint field is a constant goes by its own scale, not by those of the others.
        scale = np.tile(spread.amplitude, (len(loads), 1))
        faint = fits & (spread.deviation < _FAINT * scale).any(axis=1)
        for index in np.flatnonzero(faint[: len(tasks)]).tolist():
            declared = task_scales(sub.family, tasks[index]).amplitude
            scale[index] *= np.minimum(1, declared / amplitude[index])
        relative = np.where(fits, replace(spread, amplitude=scale).relative, math.inf)

        span, frame = (sub.start, sub.end), (sub.scales.centre, sub.scales.half_width)
        rows = zip(tasks, offset, amplitude, combinations, relative.tolist(), strict=False)
        return [
            (CombinedWindow(*span, Scales(*frame, level, size, {}), parts, parts.powers), error)
            for _, level, size, parts, error in rows
        ]

    def _usual_loads(self) -> Array:
        """Orthonormal rows that span the loads of the ranges, unless those are too various."""
        family = self._sub.family
        found = self._loads.of(probe_tasks(family.parameters) + random_tasks(family, _SAMPLES, 0))
        loads = np.vstack([found.rows[found.fits], np.zeros(found.rows.shape[1])])
        directions, sizes, _ = np.linalg.svd(loads.T, full_matrices=False)
        count = np.count_nonzero(sizes > _SPANNED / 100)
        return directions.T[: count if 0 < count < _SAMPLES else 1].copy()

    def _response(self, loads: Array) -> _Response:
        equations, check = self._equations, self._check
        fitted, checked = np.split(self._loads.in_full(loads), [self._bound.rows], axis=1)
        heads = equations.step(fitted)
        heads += equations.step(fitted + heads @ equations.jacobian)  # undoes most of the damping
        embedded, jacobian = check.features.embedded(heads), check.equations.jacobian
        residuals = checked + embedded @ jacobian
        correction = check.equations.step(residuals)
        fields, corrections = map(check.features.values, (embedded, correction))
        return _Response(heads, fields, residuals, correction @ jacobian, corrections)


def can_superpose(problem: Problem, modules: Sequence[Module]) -> bool:
    """Whether the scaled operator is the same at the corners of the ranges."""
    family = problem.family
    if not (modules and family.has_fixed_domain and is_linear(family)):
        return False
    if any(len(module.ends) > 1 for module in modules) or floating(problem).any():
        return False
    if switching_parameters(family) or has_needles(family):  # Points and features do not follow.
        return False
    try:
        loads = Loads(family, [Collocation(Subproblem(problem), density=0.1).bound])
    except InputError:
        return False
    return bool(loads.of(probe_tasks(family.parameters)).fits.all())
