import re
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference_dir():
    """Other people's solutions, which are kept outside the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "reference"
    if not folder.is_dir():
        pytest.skip(f"the published reference solutions are not in {folder}")
    return folder


@pytest.fixture(scope="session")
def examples():
    """Gives the language and the code of each example on a page."""

    def read(page):
        text = (Path(__file__).resolve().parents[1] / page).read_text("utf-8")
        return re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)

    return read


@pytest.fixture(scope="session")
def rod_file():
    return Path(__file__).parent / "data" / "rod.py"


@pytest.fixture(scope="session")
def small_settings():
    sizes = {"width": 8, "interior": 64, "clusters": 2, "activation": "tanh", "frequency": 1.0}
    steps = {"reference_steps": 400, "cluster_steps": 50, "meta_steps": 10, "transfer_steps": 300}
    return sizes | steps


@pytest.fixture(scope="session")
def rod_models(rod_file, small_settings, tmp_path_factory):
    """The path of a small saved model, by preset."""
    import lampinn as lp

    folder = tmp_path_factory.mktemp("models")
    paths = {preset: folder / f"{preset}.lampinn" for preset in ("default", "paper")}
    for preset, path in paths.items():
        lp.train(rod_file, preset=preset, **small_settings).save(path)
    return paths


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.stats.get("passed", [])
    rows = [row for report in reports for name, row in report.user_properties if name == "cuda"]
    if rows:
        terminalreporter.section("compiled CUDA kernels")
        terminalreporter.line("\n".join(sorted(rows)))
