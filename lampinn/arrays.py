"""NumPy arrays and torch tensors side by side.

Importing torch takes longer than most solves, so this imports it only once a tensor is involved.
"""

import sys
from functools import cache
from typing import Any

import numpy as np

from lampinn.errors import InputError

Buffer = Any  # a NumPy array or a torch tensor


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def library_of(values: Buffer) -> Any:
    """`numpy` or `torch`, for the functions that both spell alike."""
    return np if isinstance(values, np.ndarray) else sys.modules["torch"]


@cache
def precision_of(dtype: Any) -> np.dtype:
    """From a name, or from a dtype of either library."""
    name = str(dtype).removeprefix("torch.")
    if name not in ("float32", "float64"):
        raise InputError(f"The precision must be float32 or float64, not {name}.")
    return np.dtype(name)


def as_array(values: Buffer, dtype: np.dtype | None = None) -> np.ndarray:
    """Contiguous, and in the same memory where it can be."""
    array = values if isinstance(values, np.ndarray) else values.numpy(force=True)
    return np.asarray(array, dtype, order="C")


def as_tensor(values: Buffer, device: str | None = None, dtype: np.dtype | None = None) -> Buffer:
    """Contiguous, outside autograd, and in the same memory where it can be."""
    import torch

    tensor = torch.from_numpy(values) if isinstance(values, np.ndarray) else values.detach()
    precision = None if dtype is None else getattr(torch, dtype.type.__name__)
    # Only a copy towards a GPU may be left to finish by itself.
    return tensor.to(device, precision, non_blocking=tensor.is_cpu).contiguous()


def like(model: Buffer, values: Buffer) -> Buffer:
    """The values in the library of `model`."""
    return as_array(values) if isinstance(model, np.ndarray) else as_tensor(values)


def empty(model: Buffer, *shape: int) -> Buffer:
    """In the library and precision of `model`, and on its device."""
    return library_of(model).empty(shape, dtype=model.dtype, device=model.device)


def address(values: Buffer) -> int:
    return values.ctypes.data if isinstance(values, np.ndarray) else values.data_ptr()
