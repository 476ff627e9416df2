"""An output folder: it resumes its own unfinished job, and never loses another job's results."""

import fcntl
import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from lampinn.errors import InputError
from lampinn.files.atomic import DRAFT_PREFIX, atomic_path

STATE = ".lampinn"


class OutputFolder:
    """`patterns` are globs that match what the job writes. Nothing else is ever touched."""

    def __init__(self, path: Path, key: str, patterns: Sequence[str]) -> None:
        self.path, self.key, self.patterns = path, key, patterns
        self._record = path / STATE / "job.json"
        self._unfinished = path / STATE / key
        self._staging = self._unfinished / "results"

    def fill(self, job: Callable[[Path, Path], int], overwrite: bool) -> tuple[int, bool]:
        """Calls `job(folder to write in, folder for checkpoints)`, unless it has finished before.

        Returns its exit status, and whether it ran. Results that it is to overwrite stay whole
        until the new ones are complete.
        """
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, and --out needs a folder.")
        with _locked(self.path):
            record = self._own_record()
            resuming = record is not None and "status" not in record
            earlier = [] if resuming else self._results(self.path)
            if earlier and not overwrite:
                if record and record["files"] == len(earlier):
                    return record["status"], False
                raise InputError(
                    f"{self.path} already holds results, such as {earlier[0]}. Choose another "
                    "--out, or add --overwrite to replace them."
                )
            if earlier or self._staging.exists():
                status = self._replace(earlier, job)
            else:
                if not resuming:  # Checkpoints may vouch for files that have since been removed.
                    shutil.rmtree(self._unfinished, ignore_errors=True)
                self._write_record()
                status = job(self.path, self._unfinished)
            self._write_record(status=status, files=len(self._results(self.path)))
            self._tidy()
            return status, True

    def _replace(self, earlier: list[Path], job: Callable[[Path, Path], int]) -> int:
        if not self._staging.exists():
            shutil.rmtree(self._unfinished, ignore_errors=True)
            self._staging.mkdir(parents=True)
        status = job(self._staging, self._unfinished)
        for name in earlier:
            (self.path / name).unlink()
        self._write_record()
        for name in self._results(self._staging):
            (self.path / name).parent.mkdir(exist_ok=True)
            shutil.move(self._staging / name, self.path / name)
        return status

    def _results(self, folder: Path) -> list[Path]:
        found = (path for pattern in self.patterns for path in folder.glob(pattern))
        return list(dict.fromkeys(path.relative_to(folder) for path in found if path.is_file()))

    def _own_record(self) -> dict | None:
        """What is known of the job whose results the folder shows, if that is this job."""
        try:
            record = json.loads(self._record.read_bytes())
            return record if record["key"] == self.key else None
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None

    def _write_record(self, **outcome: int) -> None:
        with atomic_path(self._record) as draft:
            draft.write_text(json.dumps({"key": self.key} | outcome))

    def _tidy(self) -> None:
        shutil.rmtree(self._unfinished, ignore_errors=True)
        for folder in {(self.path / pattern).parent for pattern in self.patterns}:
            for draft in folder.glob(f"{DRAFT_PREFIX}*"):
                draft.unlink()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    (folder / STATE).mkdir(parents=True, exist_ok=True)
    with (folder / STATE / "lock").open("w") as lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise InputError(f"Another lampinn command is writing to {folder}.") from None
        yield
