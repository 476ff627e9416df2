"""The fused CPU backend."""

import ctypes
from functools import lru_cache

import torch

from lampinn.errors import BackendError
from lampinn.kernels import _runtime, toolchain  # type: ignore[attr-defined]
from lampinn.kernels.call import Call
from lampinn.kernels.ir import Program
from lampinn.kernels.native import Job, NativeBackend
from lampinn.kernels.source import C_TYPES, assemble


class CpuBackend(NativeBackend):
    name = "cpu"
    device = torch.device("cpu")

    def __init__(self) -> None:
        self._command = toolchain.compiler_command()
        toolchain.identity(self._command)  # fails now if there is no compiler

    def _run(self, call: Call, job: Job) -> None:
        kernel = _load(self._command, call.program, call.weights.dtype, job.sine)
        kernel.run(ctypes.addressof(job), torch.get_num_threads())


@lru_cache(maxsize=1024)
def _load(
    command: tuple[str, ...], program: Program, dtype: torch.dtype, sine: int
) -> _runtime.Kernel:
    """The engine serves every family and size, so a new family compiles only its per-point code."""
    real = {"real": C_TYPES[dtype]}
    paths = toolchain.libraries(
        command,
        assemble("cpu/engine.cpp", real),
        assemble("cpu/program.cpp", real | {"sine": str(sine)}, program),
    )
    try:
        return _runtime.Kernel(*map(str, paths))
    except RuntimeError as error:
        raise BackendError(f"A compiled kernel could not be loaded: {error}") from None
