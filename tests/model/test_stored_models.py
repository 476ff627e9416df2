"""Models that version 1 of the format stored. They are never written again: they must open."""

import math
from pathlib import Path

import pytest

import lampinn as lp

DATA = Path(__file__).parents[1] / "data"


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_version_1_model_opens_whole_and_solves(preset):
    model = lp.load(DATA / f"rod-{preset}-v1.lampinn")
    assert (model.settings.preset, model.settings.width) == (preset, 8)
    assert (len(model.trained.tasks), model.trained.clusters.count) == (6, 2)
    assert bool(model.modules and model.modules.members) == (preset == "default")

    solution = model.solve({"k": 2.2, "A": 1.0}, solver="newton")
    assert solution.status == "converged"
    assert solution.evaluate({"x": 0.5})["flux"] == pytest.approx(2.2 * math.exp(-1.1), rel=1e-3)
    assert solution.integrals["total"] == pytest.approx((1 - math.exp(-2.2)) / 2.2, rel=1e-4)


@pytest.mark.parametrize(("preset", "value"), [("default", 1.097636), ("paper", 0.991562)])
def test_stored_weights_and_scales_mean_what_they_did(preset, value):
    untouched = lp.load(DATA / f"rod-{preset}-v1.lampinn").solve(
        {"k": 2, "A": 1}, solver="adam", steps=0
    )
    assert untouched.evaluate({"x": 0.3})["u"] == pytest.approx(value, rel=1e-5)
