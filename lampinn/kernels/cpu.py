"""The fused CPU backend."""

import ctypes
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lampinn.errors import BackendError
from lampinn.kernels import _runtime, toolchain  # type: ignore[attr-defined]
from lampinn.kernels.call import Call
from lampinn.kernels.ir import Program
from lampinn.kernels.native import Job, NativeBackend
from lampinn.kernels.source import C_TYPES, assemble

_ENGINES = {torch.float32: _runtime.FloatEngine, torch.float64: _runtime.DoubleEngine}


class CpuBackend(NativeBackend):
    name = "cpu"
    device = torch.device("cpu")

    def __init__(self) -> None:
        self._command = toolchain.compiler_command()
        toolchain.identity(self._command)  # fails now if there is no compiler

    def gram(self, rows: Tensor) -> Tensor:
        *batch, count, length = rows.shape
        out = rows.new_empty(*batch, count, count)
        matrices, threads = rows.shape[:-2].numel(), torch.get_num_threads()
        engine = _engine(self._command, rows.dtype)
        engine.gram(rows.data_ptr(), matrices, count, length, out.data_ptr(), threads)
        return out

    def _run(self, call: Call, job: Job) -> None:
        dtype = call.weights.dtype
        program = _program(self._command, dtype, call.program, job.sine)
        _engine(self._command, dtype).run(program, ctypes.addressof(job), torch.get_num_threads())


def _engine_source(dtype: torch.dtype) -> str:
    return assemble("cpu/engine.cpp", {"real": C_TYPES[dtype]})


@lru_cache(maxsize=16)
def _engine(command: tuple[str, ...], dtype: torch.dtype) -> Any:
    """One engine serves every family and size, so a new family compiles only its per-point code."""
    return _loaded(_ENGINES[dtype], *toolchain.libraries(command, _engine_source(dtype)))


@lru_cache(maxsize=1024)
def _program(command: tuple[str, ...], dtype: torch.dtype, program: Program, sine: int) -> Any:
    source = assemble("cpu/program.cpp", {"real": C_TYPES[dtype], "sine": sine}, program)
    path, _ = toolchain.libraries(command, source, _engine_source(dtype))  # built side by side
    return _loaded(_runtime.Program, path)


def _loaded(load: Callable[[str], Any], path: Path) -> Any:
    try:
        return load(str(path))
    except RuntimeError as error:
        raise BackendError(f"A compiled kernel could not be loaded: {error}") from None
