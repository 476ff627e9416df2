"""Checks a kernel against the oracle, once for each GPU and driver, before "auto" relies on it."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from lampinn.errors import BackendError
from lampinn.kernels import cache
from lampinn.kernels.binding import Block
from lampinn.kernels.call import AdamPlan, AdamState, Backend, Call
from lampinn.kernels.cuda.device import Device
from lampinn.kernels.cuda.plan import Kind, Plan
from lampinn.kernels.oracle import TorchBackend

_TOLERANCES = {np.dtype("float32"): 1e-3, np.dtype("float64"): 1e-8}
# The weights are shaken, since a solved task's residuals are all round-off; more gently if that
# takes a field out of the domain of a root or logarithm.
_SHAKES = (0.1, 0.003)
_verified: set[tuple[Device, Plan, Kind]] = set()


def verify(backend: Backend, gpu: Device, plan: Plan, kind: Kind, call: Call) -> None:
    if (gpu, plan, kind) in _verified:
        return
    entry = cache.key(plan.source(kind), repr(gpu.chip), str(gpu.driver_version))
    if not cache.find(entry, ".verified"):
        oracle = TorchBackend("cpu")
        for shake in _SHAKES:
            sample = _sample(call, plan, shake, oracle, np.dtype("float64"))
            expected = _results(oracle, sample, kind)
            if all(result.isfinite().all() for result in expected):
                break
        else:
            return  # this task has diverged, and shows nothing about the kernel
        found = _results(backend, _sample(call, plan, shake, backend, plan.dtype), kind)
        for ours, theirs in zip(found, expected, strict=True):
            gap = (ours.to(theirs) - theirs).norm()
            if not gap <= _TOLERANCES[plan.dtype] * theirs.norm():
                raise BackendError(
                    f"A CUDA kernel ({kind}) differs from autograd by {gap / theirs.norm():.1e} "
                    f"on the {gpu.chip.name}."
                )
        cache.store(entry, ".verified", gpu.chip.name.encode())
    _verified.add((gpu, plan, kind))


def _sample(call: Call, plan: Plan, shake: float, backend: Backend, dtype: np.dtype) -> Call:
    """The first task, on a little more than one tile of each term."""
    blocks = []
    for block in call.blocks[0]:
        count = min(block.count, plan.tile_points(block.code.jet) + 3)
        values = torch.cat(
            [block.values[: block.code.constants], block.columns[:, :count].flatten()]
        )
        blocks.append(Block(block.code, count, backend.array(values, dtype)))
    noise = torch.randn(1, call.shape.size, generator=torch.Generator().manual_seed(0))
    weights = call.weights[:1].cpu() + noise * (shake / call.shape.width**0.5)
    return replace(call, weights=backend.array(weights, dtype), blocks=[blocks])


def _results(backend: Backend, call: Call, kind: Kind) -> list[Tensor]:
    groups = call.shape.select()
    if kind == "jacobian":
        return list(backend.jacobian(call, groups))
    if kind == "train":
        state = AdamState(call.weights.new_zeros(2, *call.weights.shape))
        two_steps = AdamPlan([1e-4] * len(groups), [1.0, 1.0], tied=False)
        return [*backend.gradient(call, groups), backend.adam(call, two_steps, state)]
    results = [backend.evaluate(call, "fields"), backend.evaluate(call, "hidden")]
    if call.program.terms[0].residuals:
        results.append(backend.evaluate(call, "residuals"))
    return results
