"""Unstructured grids and time series for ParaView."""

from collections.abc import Mapping
from html import escape
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from lampinn.files.atomic import StrPath, atomic_path


def write_vtu(
    path: StrPath,
    points: NDArray[np.float64],
    kind: str,
    cells: NDArray[np.int64],
    arrays: Mapping[str, NDArray[np.float64]],
) -> None:
    """Points and vectors of fewer than three components are padded with zeros."""
    import meshio

    data = {
        escape(name): _padded(values) if values.ndim == 2 else values
        for name, values in arrays.items()
    }
    mesh = meshio.Mesh(_padded(points), [(kind, cells.astype(np.int32))], point_data=data)
    with atomic_path(path, durable=False) as draft:
        meshio.vtu.write(draft, mesh, compression=None)


def write_pvd(path: StrPath, files: Mapping[str, float]) -> None:
    """The index of a time series: each file's name beside it, with its time."""
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(root, "Collection")
    for name, time in files.items():
        ElementTree.SubElement(collection, "DataSet", timestep=repr(float(time)), file=name)
    with atomic_path(path, durable=False) as draft:
        ElementTree.ElementTree(root).write(draft, encoding="utf-8", xml_declaration=True)


def _padded(vectors: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.pad(vectors, ((0, 0), (0, 3 - vectors.shape[1])))
