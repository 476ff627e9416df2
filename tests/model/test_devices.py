"""Whole jobs on a real GPU, and their models on a CPU."""

import numpy as np
import pytest

import lampinn as lp
from lampinn.solvers.scoring import score

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("name", ["elasticity", "helmholtz", "burgers"])
def test_the_default_preset_keeps_its_accuracy_on_either_device(name, tmp_path):
    family = lp.family(name)
    lp.train(family, backend="cuda").save(tmp_path / "model.lampinn")
    for backend in ("cuda", "cpu"):
        solutions = lp.load(tmp_path / "model.lampinn", backend).solve_many(family.benchmark)
        assert {(each.status, each.backend) for each in solutions} == {("converged", backend)}
        assert max(score(each, family)[1] for each in solutions) <= 1e-4


def test_the_paper_preset_keeps_its_accuracy_on_either_device(tmp_path):
    family = lp.family("elasticity")
    lp.train(family, preset="paper").save(tmp_path / "model.lampinn")
    for asked, backend in (("auto", "cuda"), ("cpu", "cpu")):
        solutions = lp.load(tmp_path / "model.lampinn", asked).solve_many(family.benchmark)
        assert {each.backend for each in solutions} == {backend}
        assert np.mean([score(each, family)[0] for each in solutions]) <= 1e-5
