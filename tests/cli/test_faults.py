"""Interruptions and full disks: nothing is lost, and the same command goes on."""

import itertools
import random
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from lampinn.files.container import read_container
from lampinn.lam.checkpoints import Checkpoints
from lampinn.lam.model_file import KIND, VERSION

pytestmark = pytest.mark.usefixtures("ctrl_c_is_heard")

WAITING_JOB = """
from pathlib import Path
from lampinn.study.output import OutputFolder
OutputFolder(Path("out"), "other", []).fill(lambda *_: len(input("started\\n")), False)
"""

KILLED_AT_THIRD_CHECKPOINT = """
import itertools, signal
from lampinn.cli.main import main
from lampinn.lam.checkpoints import Checkpoints

write, calls = Checkpoints.write, itertools.count(1)
def write_or_die(*arguments):
    signal.raise_signal(signal.SIGKILL) if next(calls) == 3 else write(*arguments)
Checkpoints.write = write_or_die
main()
"""


@pytest.fixture(
    params=[
        "train default",
        "train paper",
        "solve",
        pytest.param("compare", marks=pytest.mark.slow),
    ]
)
def command(request, rod_file, rod_models, small, small_comparison, designs):
    """The command's arguments, up to the value of --out."""
    name, *preset = request.param.split()
    arguments = {
        "train": [rod_file, *small, "--preset", *preset],
        "solve": [rod_models["default"], "--tasks", designs(25)],
        "compare": small_comparison,
    }
    return [name, *map(str, arguments[name]), "--out"]


@pytest.fixture
def outcome(table):
    def read(name):
        path = Path(name)
        if path.is_file():
            document, arrays = read_container(path, KIND, VERSION)
            return document, {key: array.tobytes() for key, array in arrays.items()}
        files = {file.name: file.read_bytes() for file in path.glob("fields/*")}
        return {file.name: table(file) for file in path.glob("*.csv")}, files

    return read


@contextmanager
def checkpoints(monkeypatch, interrupt_at=None):
    """Lists the checkpoints as they are written, and presses Ctrl-C just before one of them."""
    write, written = Checkpoints.write, []

    def watched(self, name, result):
        if len(written) == interrupt_at:
            signal.raise_signal(signal.SIGINT)
        write(self, name, result)
        written.append(name)

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "write", watched)
        yield written


def test_ctrl_c_after_every_piece_repeats_none_and_changes_nothing(
    lampinn, command, outcome, monkeypatch
):
    with checkpoints(monkeypatch) as unbroken:
        assert lampinn(*command, "unbroken").status == 0
    for piece in unbroken:
        with checkpoints(monkeypatch, interrupt_at=1) as written:
            finished = lampinn(*command, "broken")
        assert (written, finished.status) == ([piece], 0 if piece == unbroken[-1] else 130)
    assert len(unbroken) > 3
    assert outcome("broken") == outcome("unbroken")


def test_sigkill_loses_only_the_piece_under_way(lampinn, command, outcome, monkeypatch):
    with checkpoints(monkeypatch) as unbroken:
        lampinn(*command, "unbroken")
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_THIRD_CHECKPOINT, *command, "broken"])
    assert killed.returncode == -signal.SIGKILL
    with checkpoints(monkeypatch) as resumed:
        assert lampinn(*command, "broken").status == 0
    assert resumed == unbroken[2:]
    assert outcome("broken") == outcome("unbroken")


@pytest.mark.slow
def test_signals_at_random_moments_change_nothing(lampinn, command, outcome, tmp_path):
    lampinn(*command, "unbroken")
    rng = random.Random(0)
    for attempt in itertools.count():
        before = set(tmp_path.rglob("*"))
        process = subprocess.Popen([sys.executable, "-m", "lampinn", *command, "broken"])
        while process.poll() is None and set(tmp_path.rglob("*")) <= before:
            time.sleep(0.02)
        with suppress(subprocess.TimeoutExpired):
            process.wait(rng.uniform(0, 0.05 * 2**attempt))
        process.send_signal(rng.choice([signal.SIGINT, signal.SIGKILL]))
        if process.wait() == 0:
            break
        assert process.returncode in (130, -signal.SIGINT, -signal.SIGKILL)
    assert attempt > 0
    assert outcome("broken") == outcome("unbroken")


def test_a_changed_family_is_not_mixed_with_old_work(lampinn, rod_file, small, monkeypatch):
    train = ("train", "rod.py", "--preset", "paper", *small, "--out", "model")
    Path("rod.py").write_text(rod_file.read_text())
    with checkpoints(monkeypatch, interrupt_at=3) as before:
        lampinn(*train)
    Path("rod.py").write_text(rod_file.read_text().replace("k**2", "k**3"))
    with checkpoints(monkeypatch) as after:
        lampinn(*train)
    assert after[:3] == before


def test_a_changed_table_is_not_mixed_with_old_rows(
    lampinn, rod_models, designs, table, monkeypatch
):
    solve = ("solve", rod_models["default"], "--no-fields", "--out", "out", "--tasks")
    with checkpoints(monkeypatch, interrupt_at=1):
        lampinn(*solve, designs(12))
    assert [row["name"] for row in table("out/results.csv")] == [f"d{i}" for i in range(8)]
    assert lampinn(*solve, designs(10)).status == 2
    with checkpoints(monkeypatch) as written:
        assert lampinn(*solve, designs(10), "--overwrite").status == 0
    assert len(written) == 2


@contextmanager
def room_for(size):
    """The system refuses to grow any file beyond this, as a full disk does."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_leaves_the_earlier_files_whole(lampinn, command, outcome):
    lampinn(*command, "out")
    earlier = outcome("out")
    for size in (10, 3000):
        with room_for(size):
            finished = lampinn(*command, "out", "--overwrite")
        assert finished.status == 2
        assert "File too large" in finished.stderr
        assert outcome("out") == earlier
    assert lampinn(*command, "out", "--overwrite").status == 0
    assert outcome("out") == earlier


def test_a_folder_in_use_is_refused(rod_models, lampinn):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", WAITING_JOB], **pipes) as other:
        other.stdout.readline()
        finished = lampinn("solve", rod_models["paper"], "--set=k=2", "--set=A=1", "--out=out")
        other.communicate(b"\n")
    assert finished.status == 2
    assert "Another lampinn command" in finished.stderr
