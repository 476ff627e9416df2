import errno

import numpy as np
import pytest

from lampinn import InputError
from lampinn.files.atomic import atomic_path
from lampinn.files.container import read_container, write_container


@pytest.fixture
def stored(tmp_path):
    path = tmp_path / "stored"
    arrays = {"strided": np.arange(6.0).reshape(2, 3).T, "scalar": np.array(3)}
    write_container(path, "sample", 1, {"name": "ν"}, arrays)
    return path


def test_strided_and_scalar_arrays_come_back_as_they_were(stored):
    document, arrays = read_container(stored, "sample", 1)
    assert document == {"name": "ν"}
    assert arrays["strided"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert arrays["scalar"].shape == ()


def test_every_truncation_and_every_changed_byte_is_refused(stored):
    whole = stored.read_bytes()
    for position in range(len(whole)):
        flipped = whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :]
        for damaged in (whole[:position], flipped):
            stored.write_bytes(damaged)
            with pytest.raises(InputError, match="stored"):
                read_container(stored, "sample", 1)


def test_another_kind_and_a_newer_version_are_named(stored):
    with pytest.raises(InputError, match="not a model file"):
        read_container(stored, "model", 1)
    write_container(stored, "sample", 2, {}, {})
    with pytest.raises(InputError, match=r"version '2'.*upgrade"):
        read_container(stored, "sample", 1)


def test_a_failed_write_names_the_file_and_leaves_the_old_one(tmp_path):
    path = tmp_path / "results.csv"
    path.write_text("old")
    with pytest.raises(OSError, match=r"results\.csv"), atomic_path(path) as draft:
        draft.write_text("half of the n")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_replaced_file_stays_private_and_a_folder_is_not_replaced(stored):
    stored.chmod(0o600)
    write_container(stored, "sample", 1, {}, {})
    assert stored.stat().st_mode & 0o777 == 0o600
    with pytest.raises(InputError, match="folder"):
        write_container(stored.parent, "sample", 1, {}, {})
