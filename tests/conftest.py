from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference_dir():
    """Other people's solutions, which are kept outside the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "reference"
    if not folder.is_dir():
        pytest.skip(f"the published reference solutions are not in {folder}")
    return folder
