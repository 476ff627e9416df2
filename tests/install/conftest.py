"""lampinn as users install it. An editable install would hide files missing from the wheel."""

import os
import shlex
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from filelock import FileLock

CHECKOUT = Path(__file__).resolve().parents[2]
ACTIVATION = """
. venv/bin/activate
unset PYTHONPATH
pip() { python -m pip "$@" --no-deps --no-index --no-build-isolation --ignore-installed; }
pytest() { python -m pytest -p no:cacheprovider "$@"; }
"""


def succeed(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{command} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


class Environment:
    """A new virtual environment that borrows this one's dependencies, but not its lampinn."""

    def __init__(self, folder):
        self.folder, self.prefix = folder, folder / "venv"
        venv.create(self.prefix, symlinks=True)
        # A folder named in a .pth file is searched last, and its own .pth files are not read.
        (packages,) = self.prefix.glob("lib/python*/site-packages")
        (packages / "borrowed.pth").write_text(
            "\n".join(p for p in sys.path if p.endswith("-packages"))
        )

    def install(self, *requirements):
        self.shell(shlex.join(["pip", "install", *map(str, requirements)]))

    def run(self, program, *arguments):
        """The output of one of its programs, which runs in `folder` and must succeed."""
        return self.shell(shlex.join(map(str, [self.prefix / "bin" / program, *arguments])))

    def shell(self, script):
        """The output of these commands, typed with the environment active."""
        return succeed("bash", "-ec", ACTIVATION + script, cwd=self.folder)


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path)


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One folder for all of pytest-xdist's workers."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session")
def repository(shared_folder):
    """A git repository of the working tree as it stands, without what git ignores."""
    folder = shared_folder / "repository"
    with FileLock(shared_folder / "repository.lock"):
        if not folder.exists():
            succeed("git", "init", folder)
            git = "git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost"
            succeed(*git, "--work-tree", CHECKOUT, "add", "--all")
            succeed(*git, "commit", "--no-verify", "--no-gpg-sign", "--message", "Snapshot")
            succeed(*git, "restore", ".")
    return folder


@pytest.fixture(scope="session")
def wheel(shared_folder, repository):
    """The path of a wheel, which `build` makes from the sdist."""
    folder = shared_folder / "dist"
    with FileLock(shared_folder / "dist.lock"):
        if not folder.exists():
            succeed(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, repository)
    (built,) = folder.glob("*.whl")
    return built
