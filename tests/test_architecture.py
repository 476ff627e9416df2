import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
LAYERS = [
    *("errors", "arrays", "files", "problem", "network", "kernels", "solvers"),
    *("lam", "registry", "testing", "study", "cli"),
]


def imported_parts(path):
    """The part of lampinn behind each of the file's imports, even those inside functions."""
    names = []
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return {name.split(".")[1] for name in names if name.startswith("lampinn.")}


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    package = ROOT / "lampinn"
    files = [*package.glob(f"{layer}.py"), *package.glob(f"{layer}/**/*.py")]
    above = set(LAYERS[LAYERS.index(layer) + 1 :])
    assert files
    assert not {path.name: found for path in files if (found := imported_parts(path) & above)}


def test_every_part_has_its_layer():
    parts = {path.stem for path in (ROOT / "lampinn").glob("[a-z]*") if path.suffix in ("", ".py")}
    assert parts == set(LAYERS)


def test_shipped_plugins_use_only_the_public_api():
    files = (ROOT / "plugins").glob("**/*.py")
    private = set(LAYERS) - {"testing"}
    assert not {path.name: found for path in files if (found := imported_parts(path) & private)}
