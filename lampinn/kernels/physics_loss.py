"""The fused loss for users' own torch loops."""

import math
from collections.abc import Mapping
from functools import lru_cache
from numbers import Real

import torch
from torch import Tensor, nn

from lampinn.errors import InputError
from lampinn.kernels.backends import Dispatcher
from lampinn.kernels.binding import Bound
from lampinn.kernels.kernel import Kernel
from lampinn.network import LayeredNetwork, periodic_axes
from lampinn.problem.family import Family
from lampinn.problem.measurements import Data, measurement_terms
from lampinn.problem.sampling import sample
from lampinn.problem.scaling import family_scales, reframed, sized
from lampinn.problem.terms import Points, Scales, Task, Term

_REMEMBERED_POINTS = 2_000_000  # over all the tasks whose coefficients are kept
_POINTS_WORTH_A_GPU = 2_000  # below, sending a CPU network's weights there and back costs more


class PhysicsLoss:
    """The sum of the scaled mean squared residuals of the equations, conditions and `data`.

    `boundary` counts the points on each boundary. `weights` multiplies terms, by boundary name or
    by kind ("equation", "condition", "data"). The precision is the network's.
    """

    def __init__(
        self,
        family: Family,
        interior: int = 10_000,
        boundary: int = 500,
        seed: int = 0,
        backend: str = "auto",
        weights: Mapping[str, float] | None = None,
        data: Data | None = None,
    ) -> None:
        self.family = family
        self.backend = Dispatcher(backend).backend.name  # then the one that ran last
        self._asked, self._sizes = backend, (interior, boundary, seed)
        self._weights, self._data = dict(weights or {}), data
        self._centre_points = self._sample(family.centre)
        known = {label for term in self._centre_points for label in (term.name, term.kind)}
        if unknown := self._weights.keys() - known:
            raise InputError(f"No term is called {min(unknown)!r}. There are: {sorted(known)}.")
        for name, weight in self._weights.items():
            if not (isinstance(weight, Real) and 0 <= float(weight) < math.inf):
                raise InputError(f"The weight of {name!r} must be 0 or more, not {weight!r}.")
        self._bound = lru_cache(maxsize=1 + _REMEMBERED_POINTS // (interior + 1000))(self._bind)

    def __call__(self, network: nn.Module, task: Mapping[str, float] | None = None) -> Tensor:
        scales = None
        if isinstance(network, LayeredNetwork):
            scales = network.scales
            if _signature(network.family) != _signature(self.family):
                raise InputError(
                    f"The network was made for the coordinates and fields of "
                    f"{network.family.name!r}, not {self.family.name!r}."
                )
        like = next(network.parameters(), torch.empty(0))
        values = tuple(self.family.task(task or {}).items())
        kernel, bound = self._bound(values, scales, like.dtype, like.device)
        loss = kernel.loss([network], [bound])[0]
        self.backend = kernel.backend
        return loss

    def _sample(self, task: Task) -> dict[Term, Points]:
        points = sample(self.family, task, *self._sizes)
        if self._data is None:
            return points
        return points | measurement_terms(self.family, self._data, task)

    def _bind(
        self,
        values: tuple[tuple[str, float], ...],
        scales: Scales | None,
        dtype: torch.dtype,
        device: torch.device,
    ) -> tuple[Kernel, Bound]:
        family, task = self.family, dict(values)
        points = self._centre_points if family.has_fixed_domain else self._sample(task)
        fused = scales is not None
        scales = reframed(scales or family_scales(family), family, task)
        if measured := {term: at for term, at in points.items() if term.kind == "data"}:
            scales = sized(scales, family, task, measured)
        worth_a_gpu = fused and sum(map(len, points.values())) >= _POINTS_WORTH_A_GPU
        beside = None if worth_a_gpu and device.type == "cpu" else device
        kernel = Kernel(family, tuple(points), dtype, self._asked, beside)
        return kernel, kernel.bind(task, points, scales, self._weights)


def _signature(family: Family) -> tuple[tuple[bool, ...], int]:
    return periodic_axes(family), len(family.fields)
