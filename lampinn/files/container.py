"""A JSON document and named arrays in one checksummed safetensors file."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from lampinn.errors import InputError
from lampinn.files.atomic import StrPath, atomic_path

Arrays = dict[str, NDArray[Any]]

MAX_BYTES = 2**30


def write_container(
    path: StrPath, kind: str, version: int, document: Any, arrays: Mapping[str, NDArray[Any]]
) -> None:
    # safetensors writes an array's memory as it lies, whatever its strides say.
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    metadata = {"format": kind, "version": str(version), "document": json.dumps(document)}
    metadata["sha256"] = _checksum(metadata, contiguous)
    with atomic_path(path) as draft:
        draft.write_bytes(safetensors.numpy.save(contiguous, metadata))


def read_container(path: StrPath, kind: str, newest: int) -> tuple[Any, Arrays]:
    """The document and arrays, once the file proves whole, of this kind and not too new."""
    metadata, arrays = _read(Path(path), kind)
    if metadata.get("format") != kind:
        raise InputError(f"{path} is not a {kind} file.")
    version = metadata.get("version", "")
    if version not in map(str, range(1, newest + 1)):
        raise InputError(
            f"{path} is in version {version[:20]!r} of the format, and this lampinn reads up to "
            f"version {newest}. A newer lampinn probably wrote it: upgrade to open it."
        )
    if metadata.pop("sha256", None) != _checksum(metadata, arrays):
        raise InputError(f"{path} is damaged or was altered: its checksum does not match.")
    try:
        return json.loads(metadata["document"]), arrays
    except (KeyError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: its description is not readable JSON.") from error


def _read(path: Path, kind: str) -> tuple[dict[str, str], Arrays]:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than a {kind} file may be, {MAX_BYTES:,} bytes.")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            return file.metadata() or {}, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{path} is truncated, damaged or not a {kind} file: {error}.") from error


def _checksum(metadata: Mapping[str, str], arrays: Arrays) -> str:
    layout = {name: [array.dtype.str, array.shape] for name, array in arrays.items()}
    digest = hashlib.sha256(json.dumps([metadata, layout], sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
