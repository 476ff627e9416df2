import csv
import signal
from dataclasses import dataclass

import pytest
from typer.testing import CliRunner

from lampinn.cli.main import app


@dataclass
class Finished:
    status: int
    stdout: str
    stderr: str


@pytest.fixture
def lampinn(tmp_path, monkeypatch):
    """Runs a command in this process, from an empty folder. A traceback fails the test."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return Finished(result.exit_code, result.stdout, result.stderr)

    return invoke


@pytest.fixture(scope="session")
def small(small_settings):
    """The small settings as options."""
    return [f"--{name.replace('_', '-')}={value}" for name, value in small_settings.items()]


@pytest.fixture(scope="session")
def small_comparison(rod_file, small):
    """Without the default solver, which is given as much time as Adam happened to take."""
    sizes = ["--quick", "--seeds=1", "--budget=100", "--reference-steps=50", "--transfer-steps=20"]
    return [rod_file, *small, *sizes, "--methods=reptile,transfer", "--no-default-solver"]


@pytest.fixture
def ctrl_c_is_heard():
    """A shell makes its background jobs deaf to it."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)


@pytest.fixture
def table(tmp_path):
    """Reads a CSV file as a list of mappings, without the times, which differ between runs."""

    def read(path, drop=("seconds", "training_seconds")):
        with (tmp_path / path).open(encoding="utf-8", newline="") as file:
            return [{k: v for k, v in row.items() if k not in drop} for row in csv.DictReader(file)]

    return read


@pytest.fixture
def designs(tmp_path):
    """Writes a table of this many designs of the rod."""

    def write(count):
        rows = (f"d{i},{1 + 2 * i / count},{2 - i / count}\n" for i in range(count))
        (tmp_path / "designs.csv").write_text("name,k,A\n" + "".join(rows))
        return "designs.csv"

    return write
