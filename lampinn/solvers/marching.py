"""One task over all its time: window after window, halving those that one network cannot fill."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np

from lampinn.solvers.budget import Budget
from lampinn.solvers.estimate import Spread
from lampinn.solvers.handover import can_march
from lampinn.solvers.modules import Module
from lampinn.solvers.subproblem import Problem, Subproblem
from lampinn.solvers.window_solver import Attempt, WindowSolver

_SHORTEST = 1 / 256
_CANDIDATES = 32  # of the nearest modules, whose affinity is measured
_LOST = 0.1  # the error of a network that makes a worse start than none

Attempts = tuple[Attempt, ...]


@dataclass(frozen=True, eq=False)
class Outcome:
    problem: Problem
    attempts: Attempts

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
    """Begins with the windows of the first module. If it `escalates`, it adds to them."""
    outcome, local = _March(problem, target, escalates).whole(modules, budget), target
    while outcome.error > target and not budget.spent:
        worst = max(outcome.attempts, key=lambda attempt: attempt.error)
        if worst.stalled or len(outcome.attempts) == 1:
            break
        # Either a window spent its share, or the errors added up or grew though none missed.
        if worst.error <= local:
            local = 0.7 * worst.error * target / outcome.error
        again = _March(problem, local, escalates).whole([outcome.module], budget)
        if again.error >= outcome.error:
            break
        outcome = again
    return outcome


@dataclass(frozen=True)
class _March:
    """Each method takes the windows that are `done`, and returns them with its own."""

    problem: Problem
    target: float
    escalates: bool

    def whole(self, modules: Sequence[Module], budget: Budget) -> Outcome:
        ends = modules[0].ends if modules else [1.0]
        return Outcome(self.problem, self._through((), [0.0, *ends], modules, budget))

    def _through(
        self, done: Attempts, times: Sequence[float], modules: Sequence[Module], budget: Budget
    ) -> Attempts:
        for index, (first, last) in enumerate(pairwise(times)):
            share = budget.share(2 / (len(times) - index))
            done = self._span(done, first, last, modules, share)
        return done

    def _span(
        self,
        done: Attempts,
        first: float,
        last: float,
        modules: Sequence[Module],
        budget: Budget,
        unsplit_error: float = math.inf,
    ) -> Attempts:
        problem, previous = self.problem, done[-1] if done else None
        sub = Subproblem(problem, first, last, previous.window if previous else None)
        earlier = (previous.estimate, _so_far(done)) if previous else ()
        may_split = self.escalates and can_march(problem.family) and last - first > _SHORTEST

        def splits(error: float) -> bool:
            """Halving brings little at a singularity, which looks the same at any scale."""
            return may_split and (error > _LOST or error < unsplit_error / 3)

        solver = WindowSolver(sub, self.target, budget, *earlier)
        attempt = solver.solve(sub.starts(modules[:_CANDIDATES]), splits, self.escalates)
        unsplit = (*done, attempt)
        if not (attempt.stalled and splits(attempt.error)):
            return unsplit

        middle, lost = (first + last) / 2, attempt.error > _LOST
        kept = [] if lost else [Module.of(problem.family, problem.task, [attempt.window])]
        half = self._span(done, first, middle, kept, budget.share(0.8), attempt.error)
        # Where the first half needed equal windows, the second is likely to need them too.
        lengths = {each.estimate.own.duration for each in half[len(done) :]}
        count = len(half) - len(done) if lost and len(lengths) == 1 else 1
        split = self._through(half, np.linspace(middle, last, count + 1).tolist(), kept, budget)
        return min(split, unsplit, key=lambda attempts: float(_so_far(attempts).relative))


def _so_far(attempts: Attempts) -> Spread:
    return reduce(add, (attempt.estimate.whole for attempt in attempts))
