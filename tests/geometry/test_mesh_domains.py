import json

import meshio
import numpy as np
import pytest
import skfem
from skfem.io.meshio import to_meshio

import lampinn as lp
from lampinn.problem.geometry import Domain
from lampinn.problem.geometry.cells import cells_of
from lampinn.problem.geometry.quadrature import quadrature

x, y, z = lp.coordinates("x y z")


@pytest.fixture(params=["gmsh22 text", "gmsh22 binary", "abaqus"])
def bracket(request, tmp_path):
    """An L of area 3, whose edge x = -1 is named."""
    mesh = skfem.MeshTri.init_lshaped().refined(2)
    points = np.pad(mesh.p.T, ((0, 0), (0, 1)))
    left = mesh.facets[:, mesh.facets_satisfying(lambda p: p[0] == -1)].T
    if request.param == "abaqus":
        path = tmp_path / "part.inp"
        sets = {"clamp": np.unique(left)}
        meshio.write(path, meshio.Mesh(points, [("triangle", mesh.t.T)], point_sets=sets))
        return path
    tags = [np.full(len(left), 1), np.full(mesh.t.shape[1], 1)]
    written = meshio.Mesh(
        points,
        [("line", left), ("triangle", mesh.t.T)],
        cell_data={"gmsh:physical": tags, "gmsh:geometrical": tags},
        field_data={"clamp": np.array([1, 1]), "steel": np.array([1, 2])},
    )
    meshio.write(tmp_path / "part.msh", written, "gmsh22", binary="binary" in request.param)
    return tmp_path / "part.msh"


def fluxes(domain):
    faces = [quadrature(domain.patches(name, {})) for name in domain.boundaries]
    return sum(face.weights @ (face.coordinates * face.normals) for face in faces)


def test_groups_become_boundaries_with_outward_normals(bracket, capsys):
    capsys.readouterr()
    domain = lp.Mesh(bracket, [x, y], scale=2)
    assert capsys.readouterr() == ("", "")
    assert domain.boundaries == ("clamp", "unnamed")
    xs, normals, weights = domain.boundary("clamp", 30, {}, np.random.default_rng(0))
    assert weights.sum() == pytest.approx(4)
    np.testing.assert_allclose([xs[:, 0], normals[:, 0]], [[-2] * 30, [-1] * 30])
    np.testing.assert_allclose(fluxes(domain), 12)


def test_a_mesh_contains_what_its_polygon_does(bracket):
    domain = lp.Mesh(bracket, [x, y])
    polygon = lp.Polygon([x, y], [(-1, -1), (1, -1), (1, 0), (0, 0), (0, 1), (-1, 1)])
    xs = np.vstack([np.random.default_rng(0).uniform(-1.2, 1.2, (3000, 2)), domain.points])
    np.testing.assert_array_equal(domain.contains(xs, {}), polygon.contains(xs, {}))
    drilled = domain - lp.Ball({x: -1, y: 0}, 0.3)
    assert quadrature(drilled.patches("clamp", {})).weights.sum() == pytest.approx(1.4)
    np.testing.assert_allclose(fluxes(drilled), 3 - 0.045 * np.pi, rtol=1e-6)


def test_a_mesh_outlives_its_file(bracket):
    data = lp.Mesh(bracket, [x, y]).to_data()
    bracket.unlink()
    data["arguments"][1:] = json.loads(json.dumps(data["arguments"][1:]))
    assert Domain.from_data(data).boundaries == ("clamp", "unnamed")


@pytest.mark.parametrize("kind", [skfem.MeshHex, skfem.MeshTet, skfem.MeshQuad, skfem.MeshLine])
def test_other_cells_are_split_without_gaps(kind, tmp_path):
    written = to_meshio(kind().refined(2), encode_cell_data=False)
    block, order = written.cells[0], np.random.default_rng(0).permutation(len(written.points))
    points = np.pad(written.points, ((0, 0), (0, 3 - block.dim)))
    shuffled = meshio.Mesh(points[np.argsort(order)], [(block.type, order[block.data])])
    shuffled.write(tmp_path / "unit.vtu")
    domain = lp.Mesh(tmp_path / "unit.vtu", [x, y, z][: block.dim])
    assert quadrature(domain.patches("unnamed", {})).weights.sum() == pytest.approx(2 * block.dim)
    np.testing.assert_allclose(fluxes(domain), 1)
    xs = domain.interior(2000, {}, np.random.default_rng(0)).coordinates
    np.testing.assert_allclose([xs.mean(0) - 1 / 2, xs.var(0) - 1 / 12], 0, atol=3e-3)


def test_bad_meshes_are_refused(bracket, tmp_path):
    with pytest.raises(lp.InputError, match="dimension 2"):
        lp.Mesh(bracket, [x, y, z])
    with pytest.raises(lp.InputError, match="no mesh file"):
        lp.Mesh(tmp_path / "absent.msh", [x, y])
    (tmp_path / "notes.msh").write_text("not a mesh")
    with pytest.raises(lp.InputError, match=r"notes\.msh"):
        lp.Mesh(tmp_path / "notes.msh", [x, y])


def test_a_coarse_mesh_is_refined_unless_it_is_to_keep_its_nodes(bracket):
    domain = lp.Mesh(bracket, [x, y])
    points, _, corners = cells_of(domain, {})
    assert len(corners) > 1000
    assert np.linalg.det(np.diff(points[corners], axis=1)).sum() / 2 == pytest.approx(3)
    np.testing.assert_array_equal(cells_of(domain, {}, own_nodes=True).points, domain.points)
