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
from lampinn.kernels.differentiable import module_losses
from lampinn.kernels.kernel import Kernel
from lampinn.network import periodic_axes
from lampinn.network.modules import LayeredNetwork
from lampinn.problem.family import Family
from lampinn.problem.measurements import Data
from lampinn.problem.point_sets import PointSets
from lampinn.problem.scaling import family_scales, reframed, sized
from lampinn.problem.terms import Scales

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
        self._asked, self._seed, self._weights = backend, seed, dict(weights or {})
        self._points = PointSets(family, interior, boundary, data)
        terms = self._points.of(family.centre, seed)
        known = {label for term in terms for label in (term.name, term.kind)}
        if unknown := self._weights.keys() - known:
            raise InputError(f"No term is called {min(unknown)!r}. There are: {sorted(known)}.")
        for name, weight in self._weights.items():
            if not (isinstance(weight, Real) and 0 <= float(weight) < math.inf):
                raise InputError(f"The weight of {name!r} must be 0 or more, not {weight!r}.")
        self._bound = lru_cache(self._points.capacity)(self._bind)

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
        kernel, bound = self._bound(values, scales, like.dtype, str(like.device))
        loss = module_losses(kernel, [network], [bound])[0]
        self.backend = kernel.backend
        return loss

    def _bind(
        self,
        values: tuple[tuple[str, float], ...],
        scales: Scales | None,
        dtype: torch.dtype,
        device: str,
    ) -> tuple[Kernel, Bound]:
        family, task = self.family, dict(values)
        points = self._points.of(task, self._seed)
        fused = scales is not None
        scales = reframed(scales or family_scales(family), family, task)
        if measured := {term: at for term, at in points.items() if term.kind == "data"}:
            scales = sized(scales, family, task, measured)
        worth_a_gpu = fused and sum(map(len, points.values())) >= _POINTS_WORTH_A_GPU
        beside = None if worth_a_gpu and device == "cpu" else device
        kernel = Kernel(family, tuple(points), dtype, self._asked, beside)
        return kernel, kernel.bind(task, points, scales, self._weights)


def _signature(family: Family) -> tuple[tuple[bool, ...], int]:
    return periodic_axes(family), len(family.fields)
