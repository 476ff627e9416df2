import csv
import math
import shlex
import zipfile

import pytest

SMALL_JOB = shlex.split(
    "run elasticity --preset paper --backend cpu --out out --width 8 --interior 64 --boundary 8 "
    "--clusters 2 --reference-steps 100 --cluster-steps 5 --meta-steps 2 --transfer-steps 50"
)


def check_main_job(environment, monkeypatch):
    # An empty cache makes the kernels compile from the installed headers.
    monkeypatch.setenv("LAMPINN_CACHE", str(environment.folder / "cache"))
    location = environment.run("python", "-c", "import lampinn; print(lampinn.__file__)")
    assert location.startswith(str(environment.prefix))

    environment.run("lampinn", *SMALL_JOB)

    out = environment.folder / "out"
    rows = list(csv.DictReader((out / "results.csv").read_text().splitlines()))
    assert len(rows) == 10
    assert all(row["backend"] == "cpu" and math.isfinite(float(row["mse"])) for row in rows)
    assert (out / "model.lampinn").stat().st_size > 0
    assert "elasticity" in (out / "report.html").read_text()


def test_wheel_runs_the_main_job(environment, wheel, monkeypatch):
    environment.install(wheel)
    check_main_job(environment, monkeypatch)


def test_git_url_runs_the_main_job(environment, repository, monkeypatch):
    environment.install(f"git+{repository.as_uri()}")
    check_main_job(environment, monkeypatch)


@pytest.mark.parametrize(
    ("folder", "installed"),
    [
        ("lampinn", "lampinn"),
        ("plugins/lampinn_plugins", "lampinn_plugins"),
        *((f"csrc/{part}", f"lampinn/csrc/{part}") for part in ("common", "cpu", "cuda")),
    ],
)
def test_wheel_holds_every_source_file(wheel, repository, folder, installed):
    source = repository / folder
    files = {f"{installed}/{p.relative_to(source)}" for p in source.rglob("*") if p.is_file()}
    assert files
    assert files <= set(zipfile.ZipFile(wheel).namelist())
