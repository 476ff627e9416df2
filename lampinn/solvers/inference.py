"""Unknown parameters from measurements, with how far each can be trusted."""

import time
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from lampinn.errors import InputError
from lampinn.problem.measurements import Data, measurement_terms
from lampinn.problem.terms import Task
from lampinn.solvers.newton import TOLERANCE, NewtonSolver
from lampinn.solvers.observations import Noise, Observations
from lampinn.solvers.search import OPEN_STEPS, POOR_FIT, Fit, Search
from lampinn.solvers.solution import Solution

_SURE = 5  # standard errors


@dataclass(frozen=True, eq=False, repr=False)
class Inferred(Solution):
    """A solution whose unknown parameters are estimated."""

    standard_errors: dict[str, float] = field(default_factory=dict)  # infinite if undetermined
    misfit: dict[str, float] = field(default_factory=dict)  # RMS by column, in its units
    undetermined: tuple[str, ...] = ()


def infer(
    solver: NewtonSolver,
    data: Data,
    known: Mapping[Any, Any] | None = None,
    noise: Noise = None,
    tol: float = TOLERANCE,
) -> Inferred:
    began, family = time.perf_counter(), solver.family
    if not isinstance(known, Mapping | None):
        raise InputError(f"known maps parameters to their values, and is not {known!r}")
    given = {str(key): value for key, value in (known or {}).items()}
    centre = family.task(family.centre | given)
    if len(given) == len(centre):
        raise InputError(f"{family.name} has no unknown parameter to infer; use solve(data=...)")
    is_placed = all(p.name in given for p in family.domain.parameters)
    observations = Observations(family, data, centre if is_placed else None, noise)
    fixed = {name: centre[name] for name in given}

    search = Search(solver, observations, fixed, tol)
    fit = search.best()
    if _is_left_open(search, fit, data):
        assimilating = Search(solver, observations, fixed, tol, data).best()
        if (
            observations.unexplained(assimilating.misfits)
            < observations.unexplained(fit.misfits) / 3
        ):
            fit = assimilating
    measurement_terms(family, data, *_plausible(search, fit))  # they lie in the estimated shape
    return _reported(search, fit, time.perf_counter() - began)


def _plausible(search: Search, fit: Fit) -> Iterator[Task]:
    """The estimate, then each unknown at either end of its interval: a probe may be on a rim."""
    task = fit.solution.parameters
    yield task
    for p, error in zip(search.unknown, np.sqrt(np.diag(fit.covariance)), strict=True):
        for side in (-1, 1):
            unit = p.unit(task[p.name]) + side * max(_SURE * error, 10 * search.tol)
            yield task | {p.name: p.at(float(np.clip(unit, 0, 1)))}


def _is_left_open(search: Search, fit: Fit, data: Data) -> bool:
    """Whether the measurements decide part of the solution that the equations do not."""
    observations, solution = search.observations, fit.solution
    unexplained = observations.unexplained(fit.misfits)
    if unexplained < 100 * search.tol:
        return False
    # Past a free boundary, the best fit without the data says little of the parameters with them.
    if fit.is_inert or not all(solution.family.conditions.values()):
        return True
    if unexplained < POOR_FIT:
        return False
    bent = search.solver.solve(solution.parameters, search.tol, OPEN_STEPS, data, solution)
    return observations.unexplained(observations.misfits(bent)) < unexplained / 3


def _reported(search: Search, fit: Fit, seconds: float) -> Inferred:
    solution, observations, unknown = fit.solution, search.observations, search.unknown
    task, names = solution.parameters, np.array([p.name for p in unknown])
    units = np.array([p.unit(task[p.name]) for p in unknown])
    spans = np.array(
        [(p.at(u + 1e-6) - p.at(u - 1e-6)) / 2e-6 for p, u in zip(unknown, units, strict=True)]
    )
    errors = np.sqrt(np.diag(fit.covariance))
    notes = []
    if observations.count <= len(unknown) and np.isnan(observations.stated).any():
        errors[:] = np.nan
    errors[fit.blind] = np.inf
    if fit.blind.sum() > 1:
        notes.append(
            f"the data cannot tell {' and '.join(names[fit.blind])} apart: they are not separately "
            "identifiable, and other values fit as well. Fix one of them, or measure something else"
        )
    elif fit.blind.any():
        notes.append(f"the data do not depend on {names[fit.blind][0]}: it is not identifiable")
    if (vague := (errors > 0.5) & ~fit.blind).any():
        notes.append(f"the data hardly narrow the range of {' and '.join(names[vague])}")
    if (stuck := np.isclose(units, search.limits).any(axis=0) & ~fit.blind).any():
        notes.append(f"the search for {' and '.join(names[stuck])} ended at its limit")
    notes += solution.family.out_of_range(task)
    if (share := observations.unexplained(fit.misfits)) > 2 * POOR_FIT:
        notes.append(f"the best fit misses the data by {share:.0%} of their spread")
    if (noisier := observations.exceed_their_noise(fit.misfits, search.tol)).any():
        notes.append(
            f"the misfit of {' and '.join(np.array(observations.names)[noisier])} is more than the "
            "stated noise explains, so the standard errors follow the misfit; the model may be off"
        )
    if solution.status != "converged":
        notes.append(solution.message or "the last solve missed its tolerance")
    if not fit.settled:
        notes.append("the search did not settle")
    if notes:
        warnings.warn("; ".join(notes), stacklevel=4)
    if np.isnan(errors).any():
        notes.append("standard errors need more values than unknowns, or a stated noise")

    status = solution.status if fit.settled and not stuck.any() else "budget"
    inherited: dict[str, Any] = {
        each.name: getattr(solution, each.name) for each in fields(Solution)
    }
    inherited |= {"status": status, "seconds": seconds, "message": "; ".join(notes)}
    return Inferred(
        **inherited,
        standard_errors=dict(zip(names.tolist(), (errors * spans).tolist(), strict=True)),
        misfit=dict(zip(observations.names, observations.rms(fit.misfits).tolist(), strict=True)),
        undetermined=tuple(names[fit.blind | vague].tolist()),
    )
