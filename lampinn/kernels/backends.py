"""Which backend runs. One asked for by name runs or fails; "auto" falls back, with the reason."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import TypeVar

import torch

from lampinn.errors import BackendError, InputError
from lampinn.kernels.call import Backend
from lampinn.kernels.cpu import CpuBackend
from lampinn.kernels.cuda.backend import CudaBackend
from lampinn.kernels.cuda.device import open_device
from lampinn.kernels.oracle import TorchBackend

NAMES = ("auto", "cpu", "cuda", "torch")
Result = TypeVar("Result")


class Dispatcher:
    """Holds the chosen backend, and under "auto" replaces one that fails."""

    def __init__(self, name: str, device: torch.device | None = None) -> None:
        """`device` is where the caller's tensors already are, if that should decide."""
        if name not in NAMES:
            raise InputError(f"The backend must be one of {', '.join(NAMES)}, not {name!r}.")
        self._falls_back = name == "auto"
        on_gpu = torch.cuda.is_available() if device is None else device.type == "cuda"
        chosen: Backend | None = None
        if name == "cuda" or (name == "auto" and on_gpu):
            chosen = self._attempt(lambda: CudaBackend(open_device(device), name == "auto"))
        if name in ("cpu", "auto") and chosen is None:
            chosen = self._attempt(CpuBackend)
        self.backend = chosen or TorchBackend(device or torch.device("cpu"))

    def run(self, operation: Callable[[Backend], Result]) -> Result:
        if (result := self._attempt(lambda: operation(self.backend))) is not None:
            return result
        self.backend = TorchBackend(self.backend.device)
        return operation(self.backend)

    def _attempt(self, action: Callable[[], Result]) -> Result | None:
        try:
            return action()
        except BackendError as error:
            if not self._falls_back:
                raise
            _warn_once(f"Falling back to a slower backend. {error}")
            return None


@cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)
