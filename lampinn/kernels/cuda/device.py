"""One GPU, through the CUDA driver, in the context and on the stream that torch uses."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from lampinn.errors import BackendError
from lampinn.kernels.cuda import nvrtc
from lampinn.kernels.cuda.plan import Chip


@dataclass(frozen=True)
class Function:
    handle: Any
    threads: int
    shared_bytes: int
    capacity: int  # blocks that the chip runs at once


@dataclass(eq=False)
class Device:
    driver: Any  # cuda.bindings.driver
    compile: Callable[[str, int], bytes]
    current_stream: Callable[[], int]
    tensors: torch.device

    def __post_init__(self) -> None:
        self._call("cuInit", 0)
        handle = self._call("cuDeviceGet", self.tensors.index or 0)
        self._context = self._call("cuDevicePrimaryCtxRetain", handle)

        def attribute(name: str) -> int:
            code = getattr(self.driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(self._call("cuDeviceGetAttribute", code, handle))

        self.driver_version = self._call("cuDriverGetVersion")
        self.chip = Chip(
            self._call("cuDeviceGetName", 256, handle).split(b"\0")[0].decode(),
            10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR"),
            attribute("MULTIPROCESSOR_COUNT"),
            attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        )

    def load(self, source: str, threads: int, shared_bytes: int) -> Function:
        image = self.compile(source, self.chip.architecture)
        limit = self.driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        with self._current():
            handle = self._call(
                "cuModuleGetFunction", self._call("cuModuleLoadData", image), b"run"
            )
            self._call("cuFuncSetAttribute", handle, limit, shared_bytes)
            each = self._call(
                "cuOccupancyMaxActiveBlocksPerMultiprocessor", handle, threads, shared_bytes
            )
        return Function(handle, threads, shared_bytes, max(each, 1) * self.chip.multiprocessors)

    def launch(
        self, function: Function, blocks: int, cooperative: bool, *arguments: ctypes.Structure
    ) -> None:
        """Queues the kernel and returns at once. The blocks of a cooperative one run together."""
        pointers = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        sizes = (blocks, 1, 1, function.threads, 1, 1, function.shared_bytes)
        launch = (function.handle, *sizes, self.current_stream(), ctypes.addressof(pointers))
        with self._current():
            if cooperative:
                self._call("cuLaunchCooperativeKernel", *launch)
            else:
                self._call("cuLaunchKernel", *launch, 0)

    @contextmanager
    def _current(self) -> Iterator[None]:
        self._call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            self._call("cuCtxPopCurrent")

    def _call(self, name: str, *arguments: object) -> Any:
        status, *results = getattr(self.driver, name)(*arguments)
        if status != self.driver.CUresult.CUDA_SUCCESS:
            raise BackendError(f"The CUDA driver's {name} failed with {status.name}.")
        return results[0] if results else None


def open_device(preferred: str | None = None) -> Device:
    """The GPU that `preferred` names, or else torch's current one."""
    if not torch.cuda.is_available():
        cause = "no GPU or no driver" if torch.version.cuda else "this torch is built without CUDA"
        raise BackendError(f"The CUDA backend cannot run here: {cause}.")
    index = torch.device(preferred or "cuda").index if preferred != "cpu" else None
    return _open(torch.cuda.current_device() if index is None else index)


@cache
def _open(index: int) -> Device:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise BackendError(f"The CUDA backend needs lampinn's `cuda` extra: {error}") from None
    tensors = torch.device("cuda", index)
    gpu = Device(
        driver, nvrtc.compiled, lambda: torch.cuda.current_stream(tensors).cuda_stream, tensors
    )
    compiled_for, supported = nvrtc.version()[0], gpu.driver_version // 1000
    if compiled_for > supported:
        raise BackendError(
            f"NVRTC builds for CUDA {compiled_for}, but the driver supports CUDA {supported}. "
            f"Update the driver, or run: pip install 'cuda-bindings=={supported}.*'"
        )
    return gpu
