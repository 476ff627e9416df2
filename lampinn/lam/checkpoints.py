"""Finished pieces of work, kept on disk as data so that an interrupted job can go on."""

import hashlib
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lampinn.arrays import Buffer, as_array, as_tensor, is_tensor
from lampinn.errors import InputError
from lampinn.files.container import Arrays, read_container, write_container
from lampinn.lam.records import is_record, record_values

KIND, VERSION = "lampinn checkpoint", 1
MISSING: Any = object()
_PLAIN = (str, int, float, type(None))


class Checkpoints:
    """A folder of results by name. It belongs to one job: whoever chooses it sees to that."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def read(self, name: str) -> Any:
        """The result kept under this name, or MISSING if there is none or it is damaged."""
        try:
            return _unpacked(*read_container(self._path(name), KIND, VERSION))
        except InputError:
            return MISSING

    def write(self, name: str, result: Any) -> None:
        arrays: Arrays = {}
        write_container(self._path(name), KIND, VERSION, _packed(result, arrays), arrays)

    def _path(self, name: str) -> Path:
        return self.folder / hashlib.sha256(name.encode()).hexdigest()[:32]


def restored_tensor(array: NDArray[Any], device: str) -> Buffer:
    """A tensor on the kind of device that it came from, if this process has one."""
    import torch

    return as_tensor(array, device if torch.cuda.is_available() else "cpu")


def _packed(value: Any, arrays: Arrays) -> Any:
    """JSON in which every list is a tag and its contents; arrays move to `arrays`."""
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) or is_tensor(value):
        key = str(len(arrays))
        arrays[key] = as_array(value)
        return ["tensor", key, value.device.type] if is_tensor(value) else ["array", key]
    kind = type(value)
    if kind in (list, tuple):
        return [kind.__name__, *[_packed(item, arrays) for item in value]]
    if isinstance(value, dict):
        return ["dict", *(_packed(pair, arrays) for pair in value.items())]
    if is_record(kind):
        return ["record", kind.__module__, kind.__name__, _packed(record_values(value), arrays)]
    raise TypeError(f"A checkpoint holds plain data, arrays and lampinn's records, not {kind}.")


def _unpacked(packed: Any, arrays: Arrays) -> Any:
    match packed:
        case ["array", key]:
            return arrays[key]
        case ["tensor", key, device]:
            return restored_tensor(arrays[key], device)
        case ["list" | "tuple" | "dict" as tag, *items]:
            collect: Any = {"list": list, "tuple": tuple, "dict": dict}[tag]
            return collect(_unpacked(item, arrays) for item in items)
        case ["record", module, name, values]:
            kind: Any = getattr(sys.modules.get(module), name, None)
            if not is_record(kind):
                raise InputError(f"{module}.{name} is not one of lampinn's records.")
            return kind(**_unpacked(values, arrays))
    return packed
