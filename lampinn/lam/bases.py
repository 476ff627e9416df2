"""Reduced bases: solutions about a module, gathered until they span the tasks in its reach."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lampinn.errors import InputError
from lampinn.lam.continuation import TARGET
from lampinn.lam.work import Work
from lampinn.problem.design import tasks_at, unit_coordinates
from lampinn.problem.family import Family
from lampinn.problem.structure import switching_parameters
from lampinn.problem.terms import Array
from lampinn.solvers.budget import Budget
from lampinn.solvers.composition import pooled
from lampinn.solvers.corners import is_singular
from lampinn.solvers.estimate import estimate
from lampinn.solvers.kinks import has_steps
from lampinn.solvers.modules import Basis, Module, Recipe
from lampinn.solvers.needles import has_needles
from lampinn.solvers.reduction import LEAST_GAIN, Reduction
from lampinn.solvers.snapshots import Snapshot, snapshot, soft_modes
from lampinn.solvers.spaces import heads_of
from lampinn.solvers.subproblem import Problem, Subproblem
from lampinn.solvers.superposition import can_superpose
from lampinn.solvers.windows import by_kind

_MOST_BASES = 5
_WORTHWHILE = 0.2  # the share of the unsolved tasks that a basis must reach
_WORK = 2.5e11  # for each
_AIM = 8 * TARGET**2  # the most loss of a combination, where the pool allows it
_UNCHECKED = 2.5  # how far the full estimate may exceed a basis's own, before its gain is set
_TRIALS = 24  # random tasks for each of up to four parameters
_FEW = 3  # that may be left without a basis
_MOST_SOLUTIONS = 96  # with their slopes
_STREAK = 12  # tasks in a row that must need no further solution
_CHECKS = 3  # full estimates, which set the gain of the basis's own
_RESONANT = 8  # the softest task in reach, over the median
_POINTS = 1100
_SEED = 211


def reduced_bases(
    work: Work, centre: Problem, members: Sequence[Module], recipe: Recipe
) -> list[Basis]:
    """Each about the module that is nearest to the most tasks which no basis reaches yet."""
    if can_superpose(centre, members):  # which is as quick, with the full estimate
        return []
    if not _may_keep_points(centre.family, members):
        return []
    places = unit_coordinates(centre.family, [module.task for module in members])
    shape = _TRIALS * min(4, places.shape[1]), places.shape[1]
    trials = np.vstack([places, np.random.default_rng(_SEED + centre.sizes.seed).random(shape)])
    bases: list[Basis] = []
    with work.progress.stage("Bases"):
        while len(trials) > _FEW and len(bases) < min(_MOST_BASES, len(members)):
            nearest = np.linalg.norm(trials[:, None] - places, axis=2).argmin(axis=1)
            chosen = int(np.bincount(nearest).argmax())
            module, places[chosen] = members[chosen], np.inf
            basis = work.once(f"basis {len(bases)}", _basis, centre, recipe, module, trials)
            if basis is None:
                break
            bases.append(basis)
            trials = trials[~(trials[:, None] == basis.reach).all(axis=2).any(axis=1)]
    return bases


def _may_keep_points(family: Family, members: Sequence[Module]) -> bool:
    """Windows, a needle, or a step or corner that moves with the task need points of their own."""
    if any(len(module.ends) > 1 for module in members):
        return False
    rough = has_steps(family) or any(is_singular(family, module.task) for module in members)
    moves = switching_parameters(family) or (rough and not family.has_fixed_domain)
    return not (moves or has_needles(family))


def _basis(centre: Problem, recipe: Recipe, module: Module, trials: Array) -> Basis | None:
    try:
        return _Builder(centre, recipe, module).built(trials)
    except (InputError, np.linalg.LinAlgError):  # some task cannot be posed, or is singular
        return None


def _gap(place: Array, others: Sequence[Array]) -> float:
    return min((math.dist(place, other) for other in others), default=math.inf)


class _Builder:
    """Tasks are given by their places, in unit coordinates."""

    _reduction: Reduction  # over the solutions so far

    def __init__(self, centre: Problem, recipe: Recipe, module: Module) -> None:
        self._centre, self._budget = centre, Budget(work=_WORK)
        self._sub = Subproblem(replace(centre, task=module.task))
        self._reach = list(unit_coordinates(centre.family, [module.task]))
        self._pool = tuple(pooled(self._sub, module.networks, recipe))
        self._solutions: list[Snapshot] = []
        self._aim = math.inf
        self._missed: list[Array] = []  # beyond the pool
        self._spanned: list[Array] = []  # reached without a solution of their own

    def built(self, trials: Array) -> Basis | None:
        """Inwards from the farthest trial that the pool solves, then between those so reached."""
        first = self._snapshot(self._reach[0], heads_of(self._pool))
        if first is None:
            return None
        self._solutions, self._aim = [first], max(_AIM, 3 * first.loss)
        self._rebuild()
        losses = [self._reduction.solve(task).loss for task in tasks_at(self._sub.family, trials)]
        ranked = trials[np.argsort(losses)]
        while len(ranked) and not self._reaches(ranked[-1]):
            ranked = ranked[: len(ranked) * 3 // 4]
        for place in ranked[-2::-1]:
            self._reaches(place)
        if len(self._reach) <= max(1, _WORTHWHILE * len(trials)) or not self._fills_in():
            return None
        basis = self._reduction.basis
        largest = max(self._solutions, key=lambda each: each.volumes.sum())  # of the domains
        basis = replace(
            basis, solutions=np.vstack([basis.solutions, soft_modes(largest, self._pool)])
        )
        self._reduction = Reduction(self._sub, basis)
        reach = np.array(self._reach)
        found = [self._reduction.solve(task) for task in tasks_at(self._sub.family, reach)]
        _, left, _, softnesses = zip(*found, strict=True)
        softness = float(np.median(softnesses))
        if (
            not np.max(softnesses) < _RESONANT * softness
        ):  # There may be more resonances than modes.
            return None
        checked = self._spanned[:: -(len(self._spanned) // _CHECKS + 1)]
        gain = math.sqrt(np.mean([self._gain(place) ** 2 for place in checked]))
        if not math.isfinite(gain):
            return None
        return replace(basis, reach=reach, loss=max(left), softness=softness, gain=gain)

    def _fills_in(self) -> bool:
        """Whether further solutions come to span most of the tasks between those reached."""
        rng, reached = self._sub.rng, list(self._reach)
        streak: list[bool] = []
        while len(streak) < _STREAK:
            known, (first, second) = len(self._solutions), rng.choice(reached, 2, replace=False)
            streak.append(self._reaches(first + rng.random() * (second - first)))
            if len(self._solutions) > known:
                streak.clear()
        return 2 * sum(streak) > _STREAK

    def _reaches(self, place: Array) -> bool:
        """Whether the basis solves this task, if need be by taking in its solution."""
        (task,) = tasks_at(self._sub.family, [place])
        found, basis = self._reduction.solve(task), self._reduction.basis
        places = unit_coordinates(self._sub.family, [each.sub.task for each in self._solutions])
        nearest = self._solutions[np.linalg.norm(places - place, axis=1).argmin()]
        is_full = len(basis.solutions) >= _MOST_SOLUTIONS or self._budget.spent
        # A further solution would gain nothing once the pool itself sets the loss.
        suffices = _UNCHECKED * found.error <= TARGET or found.loss <= 3 * nearest.loss or is_full
        if self._reduction.covers(task) and found.loss <= self._aim and suffices:
            self._spanned.append(place)
            self._reach.append(place)
            return True
        if is_full or _gap(place, self._missed) < _gap(place, self._reach):
            return False
        composed = self._snapshot(place, nearest.heads[0])
        if composed is None:
            self._missed.append(place)
            return False
        self._solutions.append(composed)
        self._reach.append(place)
        self._rebuild()
        return True

    def _snapshot(self, place: Array, start: Array) -> Snapshot | None:
        sub = self._at(place)
        sub.rng = self._sub.rng  # so that no two share their points
        return snapshot(sub, self._pool, start, self._budget, TARGET**2 / 10, self._aim)

    def _rebuild(self) -> None:
        subs, heads, _, *interior = zip(*self._solutions, strict=True)
        points, volumes = map(np.concatenate, interior)
        # Where only a few of the domains reach, each of their points stands for more.
        chances = 1 / np.maximum(1, sum(sub.inside(points) for sub in subs))
        count = min(len(points), round(_POINTS * self._sub.richness))
        kept = self._sub.rng.choice(len(points), count, replace=False, p=chances / chances.sum())
        arrays = (np.concatenate(heads), points[kept], volumes[kept], np.array(self._reach))
        networks, powers = by_kind(self._pool)
        self._reduction = Reduction(self._sub, Basis(networks, *arrays, self._aim, powers=powers))

    def _gain(self, place: Array) -> float:
        sub = self._at(place)
        found = self._reduction.solve(sub.task)
        return LEAST_GAIN * float(estimate(sub, found.window.pool).own.relative / found.error)

    def _at(self, place: Array) -> Subproblem:
        return Subproblem(replace(self._centre, task=tasks_at(self._sub.family, [place])[0]))
