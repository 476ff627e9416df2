"""What shows only in a process of its own: what a command imports, and how it ends."""

import subprocess
import sys

import pytest

LAMPINN = (sys.executable, "-m", "lampinn")
SLOW_TO_IMPORT = {"torch", "distributed", "matplotlib", "sklearn", "scipy.stats"}


@pytest.fixture
def imported_by(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-X", "importtime", *LAMPINN[1:], *arguments]
        finished = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path)
        return {line.split("|")[-1].strip() for line in finished.stderr.splitlines()}

    return run


def test_help_imports_no_numerical_library(imported_by):
    assert imported_by("solve", "--help") & {"typer", "numpy", "sympy", *SLOW_TO_IMPORT} == {
        "typer"
    }


def test_a_solve_imports_nothing_slow(imported_by, rod_models):
    imported = imported_by("solve", rod_models["default"], "--set=k=2", "--set=A=1", "--out=out")
    assert not imported & SLOW_TO_IMPORT


def test_default_training_needs_neither_torch_nor_dask(imported_by, rod_file, small):
    assert not imported_by("train", rod_file, *small, "--out=model") & {"torch", "distributed"}


def test_a_reader_that_stops_early_causes_no_message(tmp_path):
    command = [*LAMPINN, "new-plugin", tmp_path / "my-rod"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
