"""Collocation points for a family's terms."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np

from lampinn.errors import InputError
from lampinn.problem.geometry import Domain, Part, Point, Sample
from lampinn.problem.geometry.arguments import symbols_in
from lampinn.problem.geometry.domain import TaskKey
from lampinn.problem.geometry.patches import Mask, Patch, cut, scatter, split
from lampinn.problem.geometry.quadrature import quadrature
from lampinn.problem.symbols import normal
from lampinn.problem.terms import Array, Points, Task, Term

if TYPE_CHECKING:
    from lampinn.problem.family import Family


def sample(
    family: "Family", task: Task, interior: int, boundary: int, seed: int
) -> dict[Term, Points]:
    """`interior` points for the equations, and `boundary` points for each condition."""
    rng = np.random.default_rng(seed)
    return {
        term: sample_term(family, term, task, interior if term.where is None else boundary, rng)
        for term in family.terms
    }


def sample_term(
    family: "Family", term: Term, task: Task, count: int, rng: np.random.Generator
) -> Points:
    """Evenly spread points, none on the edge of their set. An isolated point is taken once."""
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"{term.name} needs a whole number of points, at least 1, not {count!r}")
    found = scatter(term_patches(family, term, task), count, rng)
    return as_points(family.domain, found, term.where)


def quadrature_points(
    domain: Domain, over: Hashable, task: Task, steps: Sequence[Callable[[Points], Mask]] = ()
) -> Points:
    """A rule for the domain (None), a whole boundary or a Part.

    It is made of pieces that end where any of the `steps` changes its answer.
    """

    def answer(step: Callable[[Points], Mask], xs: Array, normals: Array) -> Mask:
        return step(as_points(domain, Sample(xs, normals, np.ones(len(xs))), over))

    patches = patches_of(domain, over, task)
    for step in steps:
        patches = [piece for patch in patches for piece in split(patch, partial(answer, step))]
    return as_points(domain, quadrature(patches), over)


def term_patches(family: "Family", term: Term, task: Task) -> list[Patch]:
    return patches_of(family.domain, term.where, task, _parts_of(family, term.where))


def is_covered_by_parts(family: "Family", boundary: str, task: Task) -> bool:
    if parts := _parts_of(family, boundary):
        try:
            patches_of(family.domain, boundary, task, parts)
        except InputError:
            return True
    return False


def _parts_of(family: "Family", where: Hashable) -> tuple[Part, ...]:
    return tuple(
        key for key in family.conditions if isinstance(key, Part) and key.boundary == where
    )


def as_points(domain: Domain, found: Sample, where: Hashable) -> Points:
    """The sample, with its normals under their symbols if it lies on a boundary."""
    if not isinstance(where, str | Part):
        return Points(found.coordinates, found.weights)
    normals = zip(map(normal, domain.coordinates), found.normals.T.copy(), strict=True)
    return Points(found.coordinates, found.weights, dict(normals))


def patches_of(
    domain: Domain, where: Hashable, task: Task, without: tuple[Part, ...] = ()
) -> list[Patch]:
    """Those of the interior (None), a Part, a Point, or what `without` leaves of a boundary."""
    if not without and (where is None or isinstance(where, str)):
        return domain.patches(where, task)
    keys = (key for key in (where, *without) if isinstance(key, Part | Point))
    moving = domain.free_symbols.union(*(key.free_symbols for key in keys))
    names = (each.name for each in symbols_in(moving - set(domain.coordinates)))
    return _cut_patches(domain, where, without, tuple((name, task[name]) for name in names))


@lru_cache(maxsize=256)
def _cut_patches(
    domain: Domain,
    where: str | Part | Point,
    without: tuple[Part, ...],
    values: TaskKey,
) -> list[Patch]:
    task = dict(values)
    if not isinstance(where, str):
        return where.patches(domain, task)

    def unclaimed(xs: Array, _normals: Array) -> Mask:
        return ~np.any([part.holds(xs, domain, task) for part in without], axis=0)

    rest = cut(domain.patches(where, task), unclaimed)
    if not rest:
        raise InputError(f"the parts of {where} cover all of it; give {where!r} the entry []")
    return rest
