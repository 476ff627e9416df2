"""The example plugin's references, without installing it."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import lampinn as lp
from lampinn.files.tables import read_columns


@pytest.fixture
def flow(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "plugins" / "lampinn-flow" / "src")
    return lambda name: import_module("lampinn_flow").lampinn_families()[name]()


@pytest.mark.parametrize("name", ["kovasznay", "cavity"])
def test_the_family_passes_its_check(flow, name):
    lp.check_family(flow(name))


def test_the_cavity_matches_the_published_flow(flow, reference_dir):
    table = read_columns(reference_dir / "cavity_a16.csv", list("xyuvp")).values
    found = flow("cavity").reference_values({"a": 16}, table)
    # The pressure is singular at the lid's corners.
    inner = np.maximum(abs(table["x"] - 0.5), abs(table["y"] - 0.5)) < 0.4
    for name, rows, tolerance in (("u", ..., 2e-3), ("v", ..., 2e-3), ("p", inner, 5e-3)):
        assert np.std((found[name] - table[name])[rows]) < tolerance * np.std(table[name][rows])
