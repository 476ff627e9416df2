"""One task over all its time: window after window, halving those that one network cannot fill."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import add

from lampinn.solvers.budget import Budget
from lampinn.solvers.estimate import Spread
from lampinn.solvers.modules import Module
from lampinn.solvers.subproblem import Problem, Subproblem, can_march
from lampinn.solvers.window_solver import Attempt, WindowSolver

_SHORTEST = 1 / 128
_CANDIDATES = 32  # of the nearest modules, whose affinity is measured
_LOST = 0.1


@dataclass(frozen=True, eq=False)
class Outcome:
    problem: Problem
    attempts: tuple[Attempt, ...]

    @property
    def error(self) -> float:
        return float(_so_far(self.attempts).relative)

    @property
    def module(self) -> Module:
        windows = [attempt.window for attempt in self.attempts]
        return Module.of(self.problem.family, self.problem.task, windows)


def solve(
    problem: Problem,
    modules: Sequence[Module],
    target: float,
    budget: Budget,
    escalates: bool = True,
) -> Outcome:
    """Begins with the windows of the first module."""
    outcome, local = _march(problem, modules, target, budget, escalates), target
    # Each window met its target, yet their errors added up, or the equation amplified them.
    while outcome.error > target and not budget.spent:
        worst = max(attempt.error for attempt in outcome.attempts)
        if worst > local:
            break
        local = 0.7 * worst * target / outcome.error
        again = _march(problem, [outcome.module], local, budget, escalates)
        if again.error >= outcome.error:
            break
        outcome = again
    return outcome


def _march(
    problem: Problem, modules: Sequence[Module], target: float, budget: Budget, escalates: bool
) -> Outcome:
    family = problem.family
    pending = [
        (*span, modules) for span in pairwise((0.0, *(modules[0].ends if modules else [1.0])))
    ]
    done: list[Attempt] = []
    while pending:
        first, last, modules = pending.pop(0)
        previous = done[-1] if done else None
        sub = Subproblem(problem, first, last, previous and previous.window)
        solver = WindowSolver(
            sub,
            target,
            budget.share(min(1, 2 / (len(pending) + 2))),
            previous and previous.estimate,
            _so_far(done) if done else None,
        )
        may_split = escalates and can_march(family) and last - first > _SHORTEST
        attempt = solver.solve(sub.starts(modules[:_CANDIDATES]), may_split, escalates)
        if attempt.stalled and may_split:
            middle = (first + last) / 2
            # A network that lost its way is a worse start than none.
            kept = (
                [Module.of(family, problem.task, [attempt.window])] if attempt.error < _LOST else []
            )
            pending[:0] = [(first, middle, kept), (middle, last, kept)]
        else:
            done.append(attempt)
    return Outcome(problem, tuple(done))


def _so_far(attempts: Sequence[Attempt]) -> Spread:
    return reduce(add, (attempt.estimate.whole for attempt in attempts))
