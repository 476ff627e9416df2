"""What the CPU and CUDA backends share: a call as the `Job` of csrc/common/job.h."""

import ctypes
from abc import ABC, abstractmethod
from enum import IntEnum
from functools import lru_cache

import numpy as np

from lampinn.arrays import Buffer, address, empty
from lampinn.kernels.call import ADAM_EPSILON, AdamPlan, AdamState, Call, Output
from lampinn.network import Groups, Shape

_MOST_GROUPS = 290  # of the largest network that `Shape` allows


class Mode(IntEnum):
    RESIDUALS = 0
    FIELDS = 1
    HIDDEN = 2
    JACOBIAN = 3
    GRADIENT = 4
    ADAM = 5


class Job(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int32) for name in ("mode", "tasks", "terms", "steps", "tied")),
        *((name, ctypes.c_int32) for name in ("inputs", "outputs", "width", "input_depth")),
        *((name, ctypes.c_int32) for name in ("meta_depth", "branches", "sine")),
        *((name, ctypes.c_int64) for name in ("size", "rows", "columns")),
        *((name, ctypes.c_double) for name in ("beta1", "beta2", "epsilon")),
        *((name, ctypes.c_void_p) for name in ("blocks", "weights", "values", "derivatives")),
        *((name, ctypes.c_void_p) for name in ("losses", "moments", "schedule")),
        ("rates", ctypes.c_double * _MOST_GROUPS),
        ("slots", ctypes.c_int32 * _MOST_GROUPS),
    )


@lru_cache(maxsize=256)
def _blank_job(shape: Shape, groups: Groups, packed: bool) -> Job:
    """Each group's derivatives go to its slot: where its weights are or, if `packed`, next."""
    job = Job(
        steps=1,
        inputs=shape.inputs,
        outputs=shape.outputs,
        width=shape.width,
        input_depth=shape.input_depth,
        meta_depth=shape.meta_depth,
        branches=shape.clusters + 1,
        sine=shape.activation == "sin",
        size=shape.size,
    )
    for group, (size, trained) in enumerate(zip(shape.group_sizes, groups, strict=True)):
        job.slots[group] = job.columns if trained and size else -1
        job.columns += size if trained or not packed else 0
    return job


class NativeBackend(ABC):
    """Allocates a call's results and describes it. A subclass runs the description."""

    name: str
    device: str

    @abstractmethod
    def array(self, values: Buffer, dtype: np.dtype) -> Buffer: ...

    @abstractmethod
    def _run(self, call: Call, job: Job) -> None: ...

    def evaluate(self, call: Call, output: Output) -> Buffer:
        job = self._job(call, Mode[output.upper()], call.shape.select())
        job.rows = call.rows(output)
        values = empty(call.weights, job.tasks, job.rows)
        self._submit(call, job, values=values)
        return values

    def gradient(self, call: Call, groups: Groups) -> tuple[Buffer, Buffer]:
        job = self._job(call, Mode.GRADIENT, groups)
        losses = empty(call.weights, job.tasks, job.terms)
        gradient = empty(call.weights, job.tasks, job.size)
        self._submit(call, job, losses=losses, derivatives=gradient)
        return losses, gradient

    def jacobian(self, call: Call, groups: Groups) -> tuple[Buffer, Buffer]:
        job = self._job(call, Mode.JACOBIAN, groups)
        job.rows = call.rows("residuals")
        residuals = empty(call.weights, job.tasks, job.rows)
        jacobian = empty(call.weights, job.tasks, job.columns, job.rows)
        self._submit(call, job, values=residuals, derivatives=jacobian)
        return residuals, jacobian

    def adam(self, call: Call, plan: AdamPlan, state: AdamState) -> Buffer:
        job = self._job(call, Mode.ADAM, tuple(rate != 0 for rate in plan.rates))
        job.steps, job.tied = len(plan.schedule), plan.tied
        (job.beta1, job.beta2), job.epsilon = plan.betas, ADAM_EPSILON
        job.rates[: len(plan.rates)] = plan.rates
        # Each step's factor on the rates, and on the root of the second moment, bias corrected.
        step = state.steps + np.arange(1, job.steps + 1)
        factors = np.asarray(plan.schedule) / (1 - job.beta1**step), (1 - job.beta2**step) ** -0.5
        schedule = self.array(np.stack(factors, 1), np.dtype("float64"))
        losses = empty(call.weights, job.tasks, job.steps, job.terms)
        self._submit(call, job, losses=losses, moments=state.moments, schedule=schedule)
        return losses

    def _job(self, call: Call, mode: Mode, groups: Groups) -> Job:
        job = Job.from_buffer_copy(_blank_job(call.shape, groups, mode == Mode.JACOBIAN))
        job.mode, job.tasks, job.terms = mode, len(call.blocks), len(call.program.terms)
        return job

    def _submit(self, call: Call, job: Job, **buffers: Buffer) -> None:
        table = np.array([[block.record for block in blocks] for blocks in call.blocks], np.int64)
        buffers |= {"blocks": self.array(table, table.dtype), "weights": call.weights}
        for name, buffer in buffers.items():
            setattr(job, name, address(buffer))
        self._run(call, job)
