"""Deals a call's tasks to teams of blocks, and launches them all at once."""

import ctypes
from functools import cache

import numpy as np
from torch import Tensor

from lampinn.arrays import Buffer, as_tensor
from lampinn.kernels.call import Call
from lampinn.kernels.cuda import trust
from lampinn.kernels.cuda.device import Device, Function
from lampinn.kernels.cuda.plan import Kind, Plan, plan_for
from lampinn.kernels.native import Job, Mode, NativeBackend

_KINDS: dict[int, Kind] = {Mode.JACOBIAN: "jacobian", Mode.GRADIENT: "train", Mode.ADAM: "train"}


class Workspace(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("stashes", "partials", "arrivals")),
        ("team_size", ctypes.c_int32),
    )


class CudaBackend(NativeBackend):
    name = "cuda"

    def __init__(self, gpu: Device, verifies: bool = False) -> None:
        """If it `verifies`, each kernel must agree with the oracle before it is first used."""
        self._gpu, self._verifies = gpu, verifies
        self.device = str(gpu.tensors)

    def array(self, values: Buffer, dtype: np.dtype) -> Tensor:
        return as_tensor(values, self.device, dtype)

    def gram(self, rows: Tensor) -> Tensor:
        return rows @ rows.mT

    def _run(self, call: Call, job: Job) -> None:
        kind = _KINDS.get(job.mode, "evaluate")
        plan = plan_for(call.program, call.shape, call.precision, self._gpu.chip)
        function = _function(self._gpu, plan, kind)
        if self._verifies:
            trust.verify(CudaBackend(self._gpu), self._gpu, plan, kind, call)

        tasks_each = job.tasks if job.tied else 1
        teams = min(job.tasks // tasks_each, function.capacity)
        tiles = tasks_each * max(
            sum(-(-block.count // plan.tile_points(block.code.jet)) for block in blocks)
            for blocks in call.distinct_blocks
        )
        # The fewest blocks that need no more rounds of tiles than the most blocks would.
        rounds = -(-tiles // (function.capacity // teams))
        team_size = -(-tiles // rounds)
        blocks = teams * team_size

        stashes = call.weights.new_empty(0 if kind == "evaluate" else blocks * plan.stash_size)
        workspace = Workspace(stashes=stashes.data_ptr(), team_size=team_size)
        if kind == "train":
            partial_size = job.size + tasks_each * job.terms
            zeros = call.weights.new_zeros(blocks * partial_size + teams)
            workspace.partials = zeros.data_ptr()
            workspace.arrivals = zeros.data_ptr() + blocks * partial_size * zeros.element_size()
        # torch reuses freed memory in stream order, so the launch may outlive these tensors.
        self._gpu.launch(function, blocks, kind == "train" and team_size > 1, job, workspace)


@cache
def _function(gpu: Device, plan: Plan, kind: Kind) -> Function:
    return gpu.load(plan.source(kind), plan.threads, plan.shared_bytes)
