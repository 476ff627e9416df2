"""What training hands to the solver."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lampinn.problem.design import unit_coordinates
from lampinn.problem.family import Family
from lampinn.problem.scaling import task_scales
from lampinn.problem.terms import Array, Task
from lampinn.solvers.powers import Powers
from lampinn.solvers.surgery import rescaled
from lampinn.solvers.windows import Networks, Pool, Window, by_kind

MOST_WEIGHTS = 3000  # normal equations cost the cube of their number


@dataclass(frozen=True)
class Sizes:
    """The network and the points that a solve begins with; it adds to both as it needs."""

    width: int = 16
    input_depth: int = 1
    meta_depth: int = 2
    activation: str = "auto"
    interior: int = 1024
    boundary: int = 64
    condition_weight: float = 0.3
    seed: int = 0


@dataclass(frozen=True)
class Recipe:
    """How many features of each kind a composition pools with the modules' own."""

    variations: int = 384
    waves: int = 64
    corners: bool = False  # whether it has powers about them, even where none is singular

    def __mul__(self, factor: float) -> "Recipe":
        return Recipe(round(factor * self.variations), round(factor * self.waves), self.corners)

    @property
    def is_smooth(self) -> bool:
        """Whether waves do the work, so that each further one gains much."""
        return self.waves > self.variations

    def for_one_guide(self) -> "Recipe":
        """A small recipe serves only where all the modules are pooled."""
        large = self.variations + self.waves >= Recipe.variations
        return self if large else Recipe(corners=self.corners)

    def enlarged(self) -> "Recipe":
        variations, waves = (max(count * 7 // 4, 128) for count in (self.variations, self.waves))
        return Recipe(variations, waves, self.corners)


@dataclass(frozen=True, eq=False)
class Module:
    """A solved task: one network for each window of time.

    The networks are in the task's own scales, so under another task's scales they follow its
    amplitudes and its domain.
    """

    task: Task
    ends: tuple[float, ...]  # of the windows, as shares of the whole time; the last is 1
    networks: tuple[Networks, ...]

    @classmethod
    def of(cls, family: Family, task: Task, windows: Sequence[Window]) -> Self:
        """The guides of a solution's windows."""
        scales = task_scales(family, task)
        ends = [1.0]
        if len(windows) > 1:
            axis = family.coordinates.index(family.time)
            shares = ((w.end - scales.centre[axis]) / scales.half_width[axis] for w in windows[:-1])
            ends[:0] = [round(float(share + 1) / 2, 9) for share in shares]
        networks = (rescaled(family, guide_of(w.networks), w.scales, scales) for w in windows)
        return cls(task, tuple(ends), tuple(networks))

    def network_at(self, share: float) -> Networks:
        return self.networks[sum(end <= share for end in self.ends[:-1])]


@dataclass(frozen=True, eq=False)
class Basis:
    """A few solutions over one pool of features, whose combinations solve the tasks among them."""

    pool: tuple[Networks, ...]
    solutions: Array  # [B, F * (features + 1)]: their heads
    points: Array  # [N, D], scaled: a share of the interior points of each solution
    volumes: Array  # [N]
    reach: Array  # [T, P]: tasks that it solves, in unit coordinates
    loss: float  # the most that it leaves of those
    softness: float = 0.0  # the median of those tasks'
    gain: float = 1.0  # the full error estimate over its own, on some of them
    powers: tuple[Powers, ...] = ()  # the rest of the pool


@dataclass(frozen=True, eq=False)
class Modules:
    """With no members, every task starts cold."""

    sizes: Sizes = Sizes()
    members: tuple[Module, ...] = ()
    recipe: Recipe = Recipe()
    bases: tuple[Basis, ...] = ()


def guide_of(solution: Pool) -> Networks:
    """The trained network with which every solution begins. Any others correct it."""
    (shape, weights), *_ = by_kind(solution[:1])[0]
    return Networks(shape, weights[:1])


def nearest_first(family: Family, modules: Sequence[Module], task: Task) -> list[Module]:
    places = unit_coordinates(family, [task, *(module.task for module in modules)])
    order = np.argsort(np.linalg.norm(places[1:] - places[0], axis=1), kind="stable")
    return [modules[index] for index in order]
