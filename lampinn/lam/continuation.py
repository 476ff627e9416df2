"""Modules for the design tasks and for others, each continued from those before it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from lampinn.lam.work import Work
from lampinn.problem.design import unit_coordinates
from lampinn.problem.terms import Array, Task
from lampinn.solvers import marching
from lampinn.solvers.branches import continued, may_branch, returns_elsewhere
from lampinn.solvers.budget import Budget
from lampinn.solvers.composition import is_linear, is_rough
from lampinn.solvers.handover import can_march
from lampinn.solvers.modules import Module, Recipe, nearest_first
from lampinn.solvers.newton import TOLERANCE
from lampinn.solvers.subproblem import Problem
from lampinn.solvers.superposition import can_superpose
from lampinn.solvers.threads import on_one_thread
from lampinn.solvers.verdict import MARGIN

TARGET = MARGIN * TOLERANCE
DESIGN_WORK = 6e12  # for all the design tasks together
_MODULE_TARGET = 0.7 * TOLERANCE  # composing about a module gains the rest
_ALIKE = 3 * TOLERANCE  # a task that a module solves so well needs none of its own
_ROUGH_STEPS = 20


def solved(problem: Problem, starts: Sequence[Module], budget: Budget) -> marching.Outcome:
    """First one network as far as it readily goes, then whatever the tolerance needs."""
    # At a step or a corner it would only grow steep, and hide false kinks between the points.
    share = budget.at_most(_ROUGH_STEPS) if is_rough(problem) else budget.share(0.5)
    alone = marching.solve(problem, starts, _MODULE_TARGET, share, escalates=False)
    if alone.error <= _MODULE_TARGET:
        return alone
    return marching.solve(replace(problem, recipe=Recipe()), [alone.module], TARGET, budget)


def adapted(
    work: Work,
    centre: Problem,
    starts: Sequence[Module],
    tasks: Mapping[str, Task],
    allowance: float | None,
) -> Iterator[Module | None]:
    """A module for each task, within an `allowance` of work or, with None, in a few steps."""
    pieces = [(name, (task,)) for name, task in tasks.items()]
    shared = (_module, centre, tuple(starts), allowance)
    return work.stream("Modules", on_one_thread, pieces, shared)


def design_modules(
    work: Work, centre: Problem, tasks: Sequence[Task], routed: Module, routes: Sequence[Module]
) -> list[Module]:
    """Outwards from the centre: each task starts from the routes and the modules before it."""
    members = [routed]
    # Superposition pools all modules with many other features, so rough ones serve it.
    allowance = None if can_superpose(centre, members) else DESIGN_WORK / max(4, len(tasks))
    routes = [] if may_branch(centre.family) else routes  # Each was trained in one leap.
    waves = list(_waves(unit_coordinates(centre.family, [centre.task, *tasks])))
    with work.progress.stage("Modules", sum(map(len, waves))) as advance:
        for wave in waves:
            named = {str(index): tasks[index - 1] for index in wave}
            for module in adapted(work, centre, [*members, *routes], named, allowance):
                members += [module] if module else []
                advance(1)
    return members


def has_other_branches(centre: Problem, members: Sequence[Module]) -> bool:
    """As far as the ways back from the ends of each range show. The first is the reference."""
    if not may_branch(centre.family):
        return False
    places = unit_coordinates(centre.family, [module.task for module in members])
    ends = sorted({*places.argmin(axis=0), *places.argmax(axis=0)} - {0})
    budget = Budget(work=DESIGN_WORK / 20)
    return any(returns_elsewhere(centre, members[0], members[end], budget) for end in ends)


def _module(
    centre: Problem, starts: Sequence[Module], allowance: float | None, task: Task
) -> Module | None:
    """None if a start solves the task as it is, as where only the scales differ, or if none can."""
    problem, starts = replace(centre, task=task), nearest_first(centre.family, starts, task)
    if marching.solve(problem, starts, _ALIKE, Budget(0)).error <= _ALIKE:
        return None
    # At a step or a corner, composing does the work, and a module is only its rough guide.
    guides = is_rough(problem) and is_linear(centre.family) and not can_march(centre.family)
    if allowance is None or guides:
        budget = Budget(_ROUGH_STEPS, DESIGN_WORK / 20)
        outcome = marching.solve(problem, starts, TARGET, budget, escalates=False)
    else:
        budget = Budget(work=allowance)
        if may_branch(problem.family):
            starts = [continued(problem, starts[0], budget.share(0.5))]
        outcome = solved(problem, starts, budget)
    return outcome.module if np.isfinite(outcome.error) else None


def _waves(places: Array) -> Iterator[list[int]]:
    """Outwards from the first place, the groups that lie nearest to those already reached."""
    gaps = np.linalg.norm(places - places[0], axis=1)
    while gaps.any():
        wave = np.flatnonzero((gaps > 0) & (gaps <= 1.25 * gaps[gaps > 0].min()))
        yield wave.tolist()
        gaps = np.minimum(gaps, np.linalg.norm(places[:, None] - places[wave], axis=2).min(axis=1))
