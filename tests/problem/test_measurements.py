import numpy as np
import pytest
import sympy as sp

import lampinn as lp
from lampinn.problem.measurements import MEASURED, measurement_terms

x, t = lp.coordinates("x t")
u = lp.fields("u", x, t)
XS = (np.arange(40) + 0.5) / 40
US = np.sin(2 * np.pi * XS)


@pytest.fixture(scope="module")
def heat():
    return lp.Family(
        "heat",
        domain=lp.Box({x: (0, 1), t: (0, 1)}),
        time=t,
        periodic=[x],
        equations=[u.diff(t) - u.diff(x, 2)],
        conditions={"t_min": u - sp.sin(2 * sp.pi * x)},
        outputs={"flux": -u.diff(x)},
    )


@pytest.mark.parametrize("values", [US, US[:, None], US.tolist()])
def test_flat_and_column_shapes_are_alike(heat, values):
    ((term, points),) = measurement_terms(heat, {"x": XS, "t": 0, "u": values}, {}).items()
    assert (term.kind, term.residuals) == ("data", (u - MEASURED,))
    np.testing.assert_array_equal(points.values[MEASURED], US)
    np.testing.assert_array_equal(points.coordinates, np.stack([XS, 0 * XS], axis=1))


def test_a_meshgrid_is_flattened(heat):
    xs, ts = np.meshgrid(XS, [0.1, 0.2, 0.3])
    (points,) = measurement_terms(heat, {x: xs, t: ts, u: xs * ts}, {}).values()
    np.testing.assert_array_equal(points.values[MEASURED], points.coordinates.prod(axis=1))


def test_each_column_keeps_its_own_measured_rows(heat, tmp_path):
    path = tmp_path / "probes.csv"
    path.write_text("probe,x,t,u,flux\na,0.1,0.5,1,\nb,0.2,0.5,,2\nc,0.3,0.5,3,NaN\n")
    terms = measurement_terms(heat, path, {})
    found = {term.name: points.values[MEASURED].tolist() for term, points in terms.items()}
    assert found == {"measured u": [1, 3], "measured flux": [2]}


def test_masked_values_are_not_measured(heat):
    data = {"x": XS, "t": 0, "u": np.ma.masked_less(US, 0)}
    assert [len(points) for points in measurement_terms(heat, data, {}).values()] == [20]


def test_a_periodic_coordinate_has_no_outside(heat):
    assert measurement_terms(heat, {"x": XS + 3, "t": 0, "u": US}, {})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"u": US[:39]}, r"column u has the shape \(39,\), and needs \(40,\)"),
        ({"u": np.ones((40, 2))}, r"column u has the shape \(40, 2\), and needs \(40,\)"),
        ({"x": np.where(np.arange(40) == 7, np.nan, XS)}, "row 7 .* x must be a finite number"),
        ({"u": np.where(np.arange(40) == 3, np.inf, US)}, "row 3 .* u must be a finite number"),
        ({"u": US * np.nan}, "no measured value of u or flux"),
        ({"u": US * 1j}, "complex"),
        ({"u": ["warm"] * 40}, "must be real numbers"),
        ({"U": US}, "unknown column 'U'"),
        ({"t": 1000}, "t = 1000 lies outside the domain"),
    ],
)
def test_bad_data_are_refused_with_the_cause(heat, changes, message):
    with pytest.raises(lp.InputError, match=message):
        measurement_terms(heat, {"x": XS, "t": 0, "u": US} | changes, {})
