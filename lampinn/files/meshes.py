"""Meshes of any format that meshio reads, as simplices with named groups."""

import io
from collections import defaultdict
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lampinn.errors import InputError
from lampinn.files.atomic import StrPath

Indices = NDArray[np.int64]

SIMPLEX_CORNERS = {"vertex": 1, "line": 2, "triangle": 3, "tetra": 4}
SOLID_FACES = {
    "pyramid": ["0123", "014", "124", "234", "304"],
    "wedge": ["012", "345", "0143", "1254", "2035"],
    "hexahedron": ["0123", "4567", "0154", "1265", "2376", "3047"],
}


class SimplexMesh(NamedTuple):
    points: NDArray[np.float64]  # [N, 3 or fewer]
    cells: Indices  # [M, dimension + 1]
    facet_groups: dict[str, Indices]  # [K, dimension]
    node_groups: dict[str, Indices]


def read_mesh(path: StrPath) -> SimplexMesh:
    """Other cells are split into simplices, and curved ones are read by their corners."""
    mesh = _read(Path(path))
    dimension = max((block.dim for block in mesh.cells), default=0)
    if dimension == 0:
        raise InputError(f"{path} holds no cells")
    cells = [as_simplices(block.type, block.data) for block in mesh.cells if block.dim == dimension]
    facets = defaultdict(list)
    for name, index, members in _groups(mesh):
        block = mesh.cells[index]
        if block.dim == dimension - 1 and len(members):
            facets[name].append(as_simplices(block.type, block.data[members]))
    return SimplexMesh(
        np.asarray(mesh.points, dtype=float),
        np.concatenate(cells),
        {name: np.concatenate(blocks) for name, blocks in facets.items()},
        {name: np.asarray(nodes) for name, nodes in mesh.point_sets.items()},
    )


def is_mesh_file(path: StrPath) -> bool:
    """By its suffix. Tecplot's .dat is more often a table."""
    suffix = Path(path).suffix.lower()
    if suffix in (".csv", ".dat"):
        return False
    import meshio

    return suffix in meshio.extension_to_filetypes


def as_simplices(kind: str, cells: Indices) -> Indices:
    """Every split starts at the lowest node, so that neighbours split a shared face alike."""
    base, cells = kind.rstrip("0123456789"), np.asarray(cells, dtype=np.int64)
    if base in SIMPLEX_CORNERS:
        return cells[:, : SIMPLEX_CORNERS[base]]
    if base == "quad":
        turn = (cells[:, :4].argmin(axis=1)[:, None] + np.arange(4)) % 4
        rolled = np.take_along_axis(cells, turn, axis=1)
        return np.concatenate([rolled[:, [0, 1, 2]], rolled[:, [0, 2, 3]]])
    if base not in SOLID_FACES:
        raise InputError(f"cells of the type {kind} are not supported")
    faces = [cells[:, list(map(int, face))] for face in SOLID_FACES[base]]
    apexes, cones = np.hstack(faces).min(axis=1), []
    for face in faces:
        away = (face != apexes[:, None]).all(axis=1)
        bases = as_simplices("quad" if face.shape[1] == 4 else "triangle", face[away])
        cones.append(np.column_stack([np.resize(apexes[away], len(bases)), bases]))
    return np.concatenate(cones)


def _read(path: Path) -> Any:
    import meshio

    if not path.is_file():
        raise InputError(f"there is no mesh file {path}")
    # meshio prints what went wrong and exits, or lets its parsers' own errors through.
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            return meshio.read(path)
    except (Exception, SystemExit) as error:
        cause = "it is damaged or of another format" if isinstance(error, SystemExit) else error
        if "gmsh:physical" in str(error):
            cause = "some cells are in no physical group; save it without Gmsh's Mesh.SaveAll"
        raise InputError(f"cannot read {path} as a mesh: {cause}") from None


def _groups(mesh: Any) -> Iterator[tuple[str, int, Indices]]:
    """The name, the cell block and the members of each group."""
    sets = {name: each for name, each in mesh.cell_sets.items() if not name.startswith("gmsh:")}
    for name, blocks in sets.items():
        for index, members in enumerate(blocks):
            if members is not None:
                yield name, index, np.asarray(members, dtype=np.int64)
    names = {tuple(value): name for name, value in mesh.field_data.items() if np.size(value) == 2}
    for index, tags in enumerate(mesh.cell_data.get("gmsh:physical", [])):
        for tag in np.unique(tags[tags != 0]):
            name = names.get((tag, mesh.cells[index].dim), str(int(tag)))
            if name not in sets:
                yield name, index, np.flatnonzero(tags == tag)
    for index, tags in enumerate(mesh.cell_data.get("cell_tags", [])):  # Salome's MED
        for tag, tag_names in getattr(mesh, "cell_tags", {}).items():
            for name in tag_names:
                yield name, index, np.flatnonzero(tags == tag)
