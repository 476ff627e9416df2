from itertools import count, islice

import numpy as np
import pytest
import torch

from lampinn.lam.checkpoints import MISSING, Checkpoints
from lampinn.lam.work import Work
from lampinn.problem.terms import Scales

PIECES = {str(number): (number,) for number in range(5)}


def test_a_second_run_does_only_what_the_first_left(tmp_path):
    work, calls = Work(checkpoints=Checkpoints(tmp_path)), []

    def power(exponent, failing, number):
        if number == failing:
            raise KeyboardInterrupt
        calls.append(number)
        return number**exponent

    with pytest.raises(KeyboardInterrupt):
        work.map("powers", power, PIECES, shared=(2, 3))
    assert work.map("powers", power, PIECES, shared=(2, None)) == [0, 1, 4, 9, 16]
    assert calls == [0, 1, 2, 3, 4]


def test_scopes_keep_equal_names_apart(tmp_path):
    work = Work(checkpoints=Checkpoints(tmp_path))
    assert [work.within(seed).once("fit", str, seed) for seed in "aba"] == list("aba")


def test_a_damaged_checkpoint_is_computed_again(tmp_path):
    work = Work(checkpoints=Checkpoints(tmp_path))
    work.once("piece", str, "first")
    (kept,) = tmp_path.iterdir()
    kept.write_bytes(kept.read_bytes()[:-3])
    assert work.once("piece", str, "second") == "second"


def test_pieces_are_drawn_as_their_results_are_taken():
    endless = ((str(number), (number,)) for number in count())
    stream = Work().stream("endless", abs, endless, finish=lambda name, result: name * result)
    assert list(islice(stream, 4)) == ["", "1", "22", "333"]


def test_checkpoints_keep_types_and_exact_values(tmp_path):
    checkpoints = Checkpoints(tmp_path)
    scales = Scales(*np.eye(4), {"interior": np.array([0.1])})
    plain = [0.1 + 0.2, float("inf"), None, ("list", {(1, 2): True})]
    checkpoints.write("all", (plain, scales, torch.ones(2, 3).T / 3))
    kept_plain, kept_scales, kept_tensor = checkpoints.read("all")
    assert kept_plain == plain
    assert kept_scales.sizes["interior"].tolist() == [0.1]
    assert torch.equal(kept_tensor, torch.ones(3, 2) / 3)
    assert checkpoints.read("other") is MISSING
    with pytest.raises(TypeError, match="plain data"):
        checkpoints.write("code", print)
