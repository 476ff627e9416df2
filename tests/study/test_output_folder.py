import os
from pathlib import Path

import pytest

from lampinn import InputError
from lampinn.study.output import OutputFolder

PATTERNS = ("results.csv", "fields/task-*")


def job(text, tasks=2, interrupted=False):
    def write(folder, checkpoints):
        (folder / "fields").mkdir(exist_ok=True)
        checkpoints.mkdir(exist_ok=True)
        for task in range(tasks):
            if not (checkpoints / str(task)).exists():
                (folder / f"fields/task-{task}").write_text(text)
                (checkpoints / str(task)).touch()
        if interrupted:
            raise KeyboardInterrupt
        (folder / "results.csv").write_text(text)
        return 3

    return write


def fill(folder, key, write, overwrite=False):
    return OutputFolder(folder, key, PATTERNS).fill(write, overwrite)


def visible(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and ".lampinn" not in path.parts]
    return {path.name: path.read_text() for path in files}


def test_a_finished_job_is_neither_run_again_nor_replaced_unasked(tmp_path):
    assert fill(tmp_path, "a", job("first")) == (3, True)
    assert fill(tmp_path, "a", job("second")) == (3, False)
    with pytest.raises(InputError, match=r"results\.csv.*--overwrite"):
        fill(tmp_path, "b", job("second"))
    assert set(visible(tmp_path).values()) == {"first"}


def test_a_users_own_results_are_not_replaced_unasked(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        fill(tmp_path, "a", job("first"))


def test_only_the_same_job_goes_on_from_unfinished_work(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fill(tmp_path, "a", job("first", interrupted=True))
    with pytest.raises(InputError, match="--overwrite"):
        fill(tmp_path, "b", job("other"))
    fill(tmp_path, "a", job("second"))
    assert visible(tmp_path) == {"task-0": "first", "task-1": "first", "results.csv": "second"}


def test_overwriting_keeps_the_old_results_until_the_new_are_whole(tmp_path):
    fill(tmp_path, "a", job("old", tasks=3))
    (tmp_path / "fields/notes").write_text("mine")
    before = visible(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        fill(tmp_path, "b", job("new", tasks=1, interrupted=True), overwrite=True)
    assert visible(tmp_path) == before
    fill(tmp_path, "b", job("new", tasks=1), overwrite=True)
    assert visible(tmp_path) == {"task-0": "new", "results.csv": "new", "notes": "mine"}


@pytest.mark.parametrize("survives", range(9))
def test_a_stop_between_any_two_file_operations_is_made_good(tmp_path, monkeypatch, survives):
    fill(tmp_path, "a", job("old", tasks=3))
    left = iter(range(survives))

    def stopping(operation):
        def stop_or_go(*arguments, **options):
            if next(left, None) is None:
                raise KeyboardInterrupt
            return operation(*arguments, **options)

        return stop_or_go

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "rename", stopping(os.rename))
        patch.setattr(Path, "unlink", stopping(Path.unlink))
        patch.setattr(Path, "replace", stopping(Path.replace))
        fill(tmp_path, "b", job("new"), overwrite=True)
    fill(tmp_path, "b", job("new"), overwrite=True)
    assert visible(tmp_path) == {"task-0": "new", "task-1": "new", "results.csv": "new"}
