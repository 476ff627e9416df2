"""Which backend runs. One asked for by name runs or fails; "auto" falls back, with the reason."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import TypeVar

from lampinn.errors import BackendError, InputError
from lampinn.kernels.call import Backend
from lampinn.kernels.cpu import CpuBackend

NAMES = ("auto", "cpu", "cuda", "torch")
Result = TypeVar("Result")


class Dispatcher:
    """Holds the chosen backend, and under "auto" replaces one that fails."""

    def __init__(self, name: str, device: str | None = None) -> None:
        """`device` is where the caller's values already are, if that should decide."""
        if name not in NAMES:
            raise InputError(f"The backend must be one of {', '.join(NAMES)}, not {name!r}.")
        self._falls_back = name == "auto"
        chosen: Backend | None = None
        if name == "cuda" or (name == "auto" and _is_gpu(device)):
            chosen = self._attempt(lambda: _cuda_backend(device, verifies=name == "auto"))
        if name in ("cpu", "auto") and chosen is None:
            chosen = self._attempt(CpuBackend)
        self.backend = chosen or _torch_backend(device or "cpu")

    def run(self, operation: Callable[[Backend], Result]) -> Result:
        if (result := self._attempt(lambda: operation(self.backend))) is not None:
            return result
        self.backend = _torch_backend(self.backend.device)
        return operation(self.backend)

    def _attempt(self, action: Callable[[], Result]) -> Result | None:
        try:
            return action()
        except BackendError as error:
            if not self._falls_back:
                raise
            _warn_once(f"Falling back to a slower backend. {error}")
            return None


# These three import torch, which the CPU backend does without.


def _is_gpu(device: str | None) -> bool:
    if device is not None:
        return device.startswith("cuda")
    import torch

    return torch.cuda.is_available()


def _cuda_backend(device: str | None, verifies: bool) -> Backend:
    from lampinn.kernels.cuda.backend import CudaBackend
    from lampinn.kernels.cuda.device import open_device

    return CudaBackend(open_device(device), verifies)


def _torch_backend(device: str) -> Backend:
    from lampinn.kernels.oracle import TorchBackend

    return TorchBackend(device)


@cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)
