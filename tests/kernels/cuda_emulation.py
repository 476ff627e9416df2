"""A stand-in for the CUDA driver, so that the real launch path runs kernels on the host.

It refuses what NVIDIA's documentation says that the driver refuses.
"""

import ctypes
from dataclasses import dataclass
from pathlib import Path

import torch
from cuda.bindings import driver

from lampinn.kernels import toolchain
from lampinn.kernels.cuda.device import Device

PRELUDE = Path(__file__).with_suffix(".h").read_text("utf-8")
LAUNCHER = """
extern "C" __attribute__((visibility("default")))
bool launch(void** arguments, unsigned grid, unsigned block, int shared_bytes, bool cooperative) {
  static_assert(sizeof(Job) + sizeof(Workspace) <= 4096, "the limit on a kernel's parameters");
  const auto kernel = [](void** at) {
    run(*static_cast<Job*>(at[0]), *static_cast<Workspace*>(at[1]));
  };
  return emulation::launch(kernel, arguments, grid, block, shared_bytes, cooperative);
}
"""
Result = driver.CUresult
SUCCESS, INVALID = Result.CUDA_SUCCESS, Result.CUDA_ERROR_INVALID_VALUE
SHARED_BYTES = {75: 64 * 1024, 80: 163 * 1024, 86: 99 * 1024, 90: 227 * 1024}
STREAM = 7


@dataclass
class Function:
    library: ctypes.CDLL
    shared_limit: int = 48 * 1024


class Driver:
    CUresult = Result
    CUdevice_attribute = driver.CUdevice_attribute
    CUfunction_attribute = driver.CUfunction_attribute

    def __init__(self, architecture, multiprocessors, shared_bytes):
        self.attributes = {
            "COMPUTE_CAPABILITY_MAJOR": architecture // 10,
            "COMPUTE_CAPABILITY_MINOR": architecture % 10,
            "MULTIPROCESSOR_COUNT": multiprocessors,
            "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": shared_bytes,
        }
        self.contexts, self.launches = [], []

    def cuInit(self, flags):
        return (SUCCESS,)

    def cuDriverGetVersion(self):
        return SUCCESS, 0

    def cuDeviceGet(self, ordinal):
        return SUCCESS, ordinal

    def cuDeviceGetName(self, length, device):
        return SUCCESS, b"emulated GPU".ljust(length, b"\0")

    def cuDeviceGetAttribute(self, attribute, device):
        return SUCCESS, self.attributes[attribute.name.removeprefix("CU_DEVICE_ATTRIBUTE_")]

    def cuDevicePrimaryCtxRetain(self, device):
        return SUCCESS, "primary"

    def cuCtxPushCurrent(self, context):
        self.contexts.append(context)
        return (SUCCESS,)

    def cuCtxPopCurrent(self):
        return SUCCESS, self.contexts.pop()

    def cuModuleLoadData(self, image):
        assert self.contexts == ["primary"]
        return SUCCESS, ctypes.CDLL(image.decode())

    def cuModuleGetFunction(self, module, name):
        assert name == b"run"
        module.launch.restype = ctypes.c_bool
        return SUCCESS, Function(module)

    def cuFuncSetAttribute(self, function, attribute, value):
        assert attribute.name == "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES"
        function.shared_limit = value
        return (
            SUCCESS if value <= self.attributes["MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"] else INVALID,
        )

    def cuOccupancyMaxActiveBlocksPerMultiprocessor(self, function, threads, shared_bytes):
        return SUCCESS, 1

    def cuLaunchKernel(self, *arguments):
        *arguments, extra = arguments
        assert extra == 0
        return self._launch(False, *arguments)

    def cuLaunchCooperativeKernel(self, function, blocks, *arguments):
        if blocks > self.attributes["MULTIPROCESSOR_COUNT"]:
            return (Result.CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,)
        return self._launch(True, function, blocks, *arguments)

    def _launch(self, cooperative, function, *arguments):
        blocks, *flat_grid, threads, y, z, shared_bytes, stream, parameters = arguments
        assert (*flat_grid, y, z, stream, self.contexts) == (1, 1, 1, 1, STREAM, ["primary"])
        if shared_bytes > function.shared_limit or not 0 < threads <= 1024 or blocks < 1:
            return (INVALID,)
        self.launches.append(blocks)
        sizes = blocks, threads, shared_bytes, cooperative
        assert function.library.launch(ctypes.c_void_p(parameters), *sizes), "barriers diverged"
        return (SUCCESS,)


def build(source, architecture):
    flags = ("-O1", "-U_FORTIFY_SOURCE", "-pthread", "-w")  # fibers jump between stacks
    command = (*toolchain.compiler_command(), *flags)
    return bytes(toolchain.libraries(command, PRELUDE + source + LAUNCHER)[0])


def emulated_gpu(architecture=90, multiprocessors=6, shared_bytes=None, build=build):
    stand_in = Driver(architecture, multiprocessors, shared_bytes or SHARED_BYTES[architecture])
    return Device(stand_in, build, lambda: STREAM, torch.device("cpu"))
