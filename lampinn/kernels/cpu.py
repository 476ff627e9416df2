"""The fused CPU backend."""

import ctypes
import math
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from lampinn.arrays import Buffer, address, as_array
from lampinn.errors import BackendError
from lampinn.kernels import _runtime, toolchain  # type: ignore[attr-defined]
from lampinn.kernels.call import Call
from lampinn.kernels.ir import Program
from lampinn.kernels.native import Job, NativeBackend
from lampinn.kernels.source import C_TYPES, assemble
from lampinn.kernels.threads import thread_count

_ENGINES = {np.dtype("float32"): _runtime.FloatEngine, np.dtype("float64"): _runtime.DoubleEngine}


class CpuBackend(NativeBackend):
    name = "cpu"
    device = "cpu"

    def __init__(self) -> None:
        self._command = toolchain.compiler_command()
        toolchain.identity(self._command)  # fails now if there is no compiler

    def array(self, values: Buffer, dtype: np.dtype) -> Buffer:
        return as_array(values, dtype)

    def gram(self, rows: Buffer) -> Buffer:
        *batch, count, length = rows.shape
        out = np.empty((*batch, count, count), rows.dtype)
        engine = _engine(self._command, rows.dtype)
        engine.gram(address(rows), math.prod(batch), count, length, address(out), thread_count())
        return out

    def _run(self, call: Call, job: Job) -> None:
        dtype = call.precision
        program = _program(self._command, dtype, call.program, job.sine)
        _engine(self._command, dtype).run(program, ctypes.addressof(job), thread_count())


def _engine_source(dtype: np.dtype) -> str:
    return assemble("cpu/engine.cpp", {"real": C_TYPES[dtype]})


@lru_cache(maxsize=16)
def _engine(command: tuple[str, ...], dtype: np.dtype) -> Any:
    """One engine serves every family and size, so a new family compiles only its per-point code."""
    return _loaded(_ENGINES[dtype], *toolchain.libraries(command, _engine_source(dtype)))


@lru_cache(maxsize=1024)
def _program(command: tuple[str, ...], dtype: np.dtype, program: Program, sine: int) -> Any:
    source = assemble("cpu/program.cpp", {"real": C_TYPES[dtype], "sine": sine}, program)
    path, _ = toolchain.libraries(command, source, _engine_source(dtype))  # built side by side
    return _loaded(_runtime.Program, path)


def _loaded(load: Callable[[str], Any], path: Path) -> Any:
    try:
        return load(str(path))
    except RuntimeError as error:
        raise BackendError(f"A compiled kernel could not be loaded: {error}") from None
