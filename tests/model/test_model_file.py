import contextlib
import copy
import random
import warnings
from dataclasses import replace

import numpy as np
import pytest

import lampinn as lp
from lampinn.files.container import read_container, write_container
from lampinn.lam.model_file import KIND, VERSION

ODD_VALUES = [None, True, -1, 0, 3, 2**70, 1e308, float("nan"), "", "x", [], [[]], {}, {"a": 1}]


@pytest.fixture
def contents(rod_models):
    return read_container(rod_models["default"], KIND, VERSION)


@pytest.fixture
def reopen(tmp_path):
    """Opens contents that were written with a valid checksum, as a faulty writer's would be."""

    def write_and_load(document, arrays, version=VERSION):
        write_container(tmp_path / "model", KIND, version, document, arrays)
        return lp.load(tmp_path / "model")

    return write_and_load


def test_truncated_altered_foreign_and_absent_files_are_refused(rod_models, tmp_path):
    whole, path = rod_models["paper"].read_bytes(), tmp_path / "model"
    for content, reason in [
        (b"", "truncated"),
        (whole[:-100], "truncated"),
        (whole[:-1] + bytes([whole[-1] ^ 1]), "checksum"),
        (whole.replace(b"rod", b"bar"), "checksum"),
        (b"k,A\n1,2\n" * 9, "not a lampinn model"),
    ]:
        path.write_bytes(content)
        with pytest.raises(lp.InputError, match=reason):
            lp.load(path)
    with pytest.raises(lp.InputError, match="no file"):
        lp.load(tmp_path / "absent")


def test_a_file_past_the_size_limit_is_not_read(tmp_path):
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(2**36)
    with pytest.raises(lp.InputError, match="larger than"):
        lp.load(tmp_path / "sparse")


def test_a_newer_version_asks_for_an_upgrade(contents, reopen):
    with pytest.raises(lp.InputError, match="upgrade"):
        reopen(*contents, version=VERSION + 1)


def test_a_model_from_a_gpu_opens_anywhere(rod_models, tmp_path):
    lp.load(rod_models["paper"], backend="cuda").save(tmp_path / "model")
    assert (
        read_container(tmp_path / "model", KIND, VERSION)[0]["model"]["settings"]["backend"]
        == "auto"
    )


def test_every_array_of_a_wrong_shape_or_type_is_refused(contents, reopen):
    document, arrays = contents
    for name, array in arrays.items():
        wrong = [array[None], array.astype(np.int8), None]
        if ".curves." not in name:
            wrong.append(np.concatenate([array, array], axis=-1))
        for replacement in wrong:
            changed = {k: v for k, v in (arrays | {name: replacement}).items() if v is not None}
            with pytest.raises(lp.InputError, match="not a valid model"):
                reopen(document, changed)


def places(tree):
    for key in list(tree) if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


def fuzz(contents, reopen, seeds):
    """How many of the changed models were refused. The rest solve or refuse to, and no more."""
    refused = 0
    for seed in seeds:
        rng, document = random.Random(seed), copy.deepcopy(contents[0])
        found = list(places(document))
        parent, key = rng.choice(found)
        other, other_key = rng.choice(found)
        if rng.random() < 0.2:
            del parent[key]
        else:
            parent[key] = copy.deepcopy(rng.choice([*ODD_VALUES, *[other[other_key]] * 5]))
        with warnings.catch_warnings(action="ignore"):
            try:
                model = reopen(document, contents[1])
            except lp.InputError:
                refused += 1
                continue
            # A changed equation would compile a kernel, which the torch backend spares.
            if document["family"] != contents[0]["family"]:
                model = replace(model, settings=replace(model.settings, backend="torch"))
            for solver in ("newton", "adam"):
                with contextlib.suppress(lp.InputError):
                    model.solve(model.family.centre, solver=solver, steps=1, tol=0.1)
    return refused


def test_a_fuzzed_description_is_refused_or_works(contents, reopen):
    assert 75 < fuzz(contents, reopen, range(150)) < 150


@pytest.mark.slow
def test_a_long_fuzz(contents, reopen):
    assert 1500 < fuzz(contents, reopen, range(150, 3150)) < 3000
