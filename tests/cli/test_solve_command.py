import math
from pathlib import Path

import meshio
import numpy as np
import pytest

ONE = ("--set", "k=2.2", "--set", "A=1.5")


@pytest.fixture
def solve(lampinn, rod_models):
    return lambda *options, out="out": lampinn(
        "solve", rod_models["default"], "--out", out, *options
    )


def test_one_task_gives_a_row_and_a_field_file(solve, table):
    finished = solve(*ONE)
    (row,) = table("out/results.csv", drop=())
    assert finished.status == 0
    assert "Solving" in finished.stderr
    assert list(row)[:11] == [
        *("k", "A", "status", "error_estimate", "steps", "seconds", "backend", "fields"),
        *("mse", "rel_l2", "total"),
    ]
    assert (row["status"], row["extrapolated"]) == ("converged", "false")
    assert row["backend"] in ("cpu", "cuda")
    assert float(row["total"]) == pytest.approx(1.5 * (1 - math.exp(-2.2)) / 2.2, rel=1e-4)
    mesh = meshio.read(Path("out", row["fields"]))
    assert mesh.point_data["u"] == pytest.approx(1.5 * np.exp(-2.2 * mesh.points[:, 0]), abs=1e-4)


def test_a_table_keeps_its_columns_and_its_text_stays_text(solve, table):
    Path("designs.csv").write_text("Study 4\nname;K;status\n=1+1;1,5;new\n../../up;2,5;old\n")
    Path("points.csv").write_text("x\n0\n0.5\n")
    assert solve("--tasks", "designs.csv", "--set", "A=2", "--at", "points.csv").status == 0
    rows = table("out/results.csv")
    assert [list(row.values())[:5] for row in rows] == [
        ["'=1+1", "1.5", "new", "2.0", "converged"],
        ["../../up", "2.5", "old", "2.0", "converged"],
    ]
    assert list(rows[0])[:5] == ["name", "k", "status_given", "A", "status"]
    assert [row["fields"] for row in rows] == ["fields/task-1.csv", "fields/task-2.csv"]
    values = [float(point["u"]) for point in table("out/fields/task-2.csv")]
    assert values == pytest.approx([2, 2 * math.exp(-1.25)], rel=1e-3)


def test_chosen_outputs_become_columns_in_place_of_files(solve, table):
    Path("points.csv").write_text("x\n0\n1\n")
    solve(*ONE, "--output", "u", "--output", "flux", "--at", "points.csv")
    solve(*ONE, "--output", "u", "--output", "total", out="extremes")
    (at_points,), (extremes,) = table("out/results.csv"), table("extremes/results.csv")
    end = 1.5 * math.exp(-2.2)
    found = [float(at_points[name]) for name in ("u[1]", "u[2]", "flux[1]", "flux[2]")]
    assert found == pytest.approx([1.5, end, 3.3, 2.2 * end], rel=1e-3)
    assert [float(extremes[f"u[{n}]"]) for n in ("min", "max")] == pytest.approx(
        [end, 1.5], rel=1e-3
    )
    assert at_points["fields"] == ""
    assert not Path("out/fields").exists()


def test_a_missed_tolerance_exits_with_3_and_writes_everything(solve, table):
    for _ in range(2):
        assert solve(*ONE, "--tol", "1e-15", "--steps", "1").status == 3
    (row,) = table("out/results.csv")
    assert row["status"] == "budget"
    assert Path("out", row["fields"]).exists()
    assert solve(*ONE, "--solver", "adam", "--steps", "1", out="adam").status == 0


def test_tasks_out_of_range_draw_one_warning_and_are_marked(solve, table):
    Path("designs.csv").write_text("k,A\n2,1\n4,1\n5,1\n")
    finished = solve("--tasks", "designs.csv", "--no-fields")
    assert (
        finished.stderr.count("Warning: k = 4 is outside") == finished.stderr.count("Warning") == 1
    )
    assert [row["extrapolated"] for row in table("out/results.csv")] == ["false", "true", "true"]


def test_earlier_results_are_replaced_only_when_asked(solve, table):
    solve(*ONE)
    before = Path("out/results.csv").read_bytes()
    other = ("--set", "k=1.1", "--set", "A=1")
    assert (solve(*ONE).status, solve(*other).status) == (0, 2)
    assert Path("out/results.csv").read_bytes() == before
    assert solve(*other, "--overwrite").status == 0
    assert table("out/results.csv")[0]["k"] == "1.1"


@pytest.mark.parametrize(
    ("options", "content", "message"),
    [
        (("--set", "k=2"), "", "missing parameter 'A'"),
        (("--set", "kk=2", "--set", "A=1"), "", "unknown parameter 'kk'"),
        (("--set", "k"), "", "NAME=NUMBER"),
        (("--set", "k=nan", "--set", "A=1"), "", "finite"),
        ((*ONE, "--set", "k=3"), "", "twice"),
        ((*ONE, "--backend", "tpu"), "", "auto, cpu, cuda, torch"),
        ((*ONE, "--output", "v"), "", "u, flux, total"),
        ((*ONE, "--workers", "0"), "", "workers must be"),
        ((*ONE, "--workers", "2", "--scheduler", "tcp://127.0.0.1:0"), "", "not both"),
        (("--tasks", "absent.csv"), "", "absent.csv"),
        (("--tasks", "."), "", "must be a file"),
        (("--tasks", "in.csv"), "k,A\n", "no rows"),
        (("--tasks", "in.csv"), "k\n2\n", "no column is named A"),
        (("--tasks", "in.csv"), "k,A\n2,1\n2,one\n", "in.csv, line 3"),
        (("--tasks", "in.csv", "--set", "k=2"), "k,A\n2,1\n", "k is given by --set"),
        ((*ONE, "--at", "in.csv"), "x\n0\nhalf\n", "Error: in.csv, line 3"),
        ((*ONE, "--at", "in.csv"), "x\n", "no rows"),
        ((*ONE, "--out", "in.csv/out"), "", "in.csv/out/.lampinn: Not a directory"),
        (("--set", "k=2,A=1"), "", "Repeat --set"),
        ((*ONE, "--data", "in.csv"), "x,u\n7,1\n", "Error: in.csv, line 2"),
        ((*ONE, "--output", "u", "--at", "in.csv"), "x\n" + "0\n" * 10_001, "10,001 points"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_named_and_leaves_the_folder_free(solve, options, content, message):
    Path("in.csv").write_text(content)
    finished = solve(*options)
    assert finished.status == 2
    assert message in finished.stderr
    assert not Path("out/results.csv").exists()


def test_workers_without_dask_say_what_to_install(solve, monkeypatch):
    monkeypatch.setattr("lampinn.lam.jobs.find_spec", lambda name: None)
    assert "`cluster` extra" in solve(*ONE, "--workers=2").stderr


def test_infer_estimates_the_parameters_that_are_not_set(lampinn, rod_models, table):
    rows = (f"{x},{1.5 * math.exp(-2.2 * x)}\n" for x in (0.1, 0.4, 0.6, 0.9))
    Path("probes.csv").write_text("x,u\n" + "".join(rows))
    options = ("--data", "probes.csv", "--set", "A=1.5", "--noise", "u=0.01", "--out", "out")
    finished = lampinn("infer", rod_models["default"], *options)
    (row,) = table("out/results.csv")
    slopes = [1.5 * x * math.exp(-2.2 * x) for x in (0.1, 0.4, 0.6, 0.9)]
    assert (finished.status, finished.stdout[:4]) == (0, "k = ")
    assert (float(row["A"]), float(row["k"])) == (1.5, pytest.approx(2.2, abs=2e-3))
    assert float(row["k_standard_error"]) == pytest.approx(0.01 / math.hypot(*slopes), rel=0.02)
    assert Path("out", row["fields"]).exists()
