"""Compiles CUDA source to machine code. This needs no GPU, no driver and no toolkit."""

from types import ModuleType

from lampinn.errors import BackendError
from lampinn.kernels import cache

_OPTIONS = ("--std=c++17", "--device-as-default-execution-space", "--generate-line-info")


def compiled(source: str, architecture: int) -> bytes:
    """The cubin, from the cache if it is there."""
    entry = cache.key(source, str(architecture), *_OPTIONS, str(version()))
    if path := cache.find(entry, ".cubin"):
        return path.read_bytes()
    try:
        cubin, _ = build(source, architecture)
    except BackendError as error:
        raise BackendError(
            f"{error}\n(source: {cache.store(entry, '.cu', source.encode())})"
        ) from None
    cache.store(entry, ".cubin", cubin)
    return cubin


def build(source: str, architecture: int) -> tuple[bytes, str]:
    """The cubin, and the compiler's report of registers and spills."""
    nvrtc = _nvrtc()
    options = [*_OPTIONS, f"--gpu-architecture=sm_{architecture}", "--ptxas-options=-v"]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
        log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, log)
        report = log.decode(errors="replace").rstrip("\0")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise BackendError(f"NVRTC could not build a kernel ({status.name}):\n{report[:4000]}")
        cubin = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
        nvrtc.nvrtcGetCUBIN(program, cubin)
        return bytes(cubin), report
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def version() -> tuple[int, int]:
    _, major, minor = _nvrtc().nvrtcVersion()
    return major, minor


def _nvrtc() -> ModuleType:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()  # loads the library
    except (ImportError, RuntimeError) as error:
        raise BackendError(
            f"The CUDA kernels need NVRTC, which lampinn's `cuda` extra installs: {error}"
        ) from None
    module: ModuleType = nvrtc
    return module
