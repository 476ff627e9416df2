"""Plugins as their authors install them, beside the built wheel."""

import csv
import math
import shlex

SMALL = shlex.split(
    "--preset paper --width 8 --interior 64 --boundary 8 --clusters 2 --reference-steps 100 "
    "--cluster-steps 5 --meta-steps 2 --transfer-steps 20"
)
PYTEST = "python", "-m", "pytest", "-q", "-p", "no:cacheprovider"


def test_a_new_plugin_installs_and_passes_its_test(environment, wheel):
    environment.install(wheel)
    environment.run("lampinn", "new-plugin", "my-rod")
    environment.install(environment.folder / "my-rod")
    assert "2 passed" in environment.run(*PYTEST, "my-rod")


def test_the_flow_plugin_is_found_trained_and_compared(environment, wheel, repository):
    environment.install(wheel, repository / "plugins" / "lampinn-flow")
    listed = [line.split() for line in environment.run("lampinn", "plugins").splitlines()]
    assert ["family", "kovasznay", "lampinn-flow"] in listed
    assert ["family", "cavity", "lampinn-flow"] in listed

    environment.run("lampinn", "train", "cavity", *SMALL, "--out", "cavity.lampinn")
    assert (environment.folder / "cavity.lampinn").stat().st_size > 0

    methods = shlex.split(
        "--methods lam,transfer --seeds 1 --budget 300 --quick --no-default-solver"
    )
    environment.run("lampinn", "compare", "kovasznay", *SMALL, *methods, "--out", "out")
    rows = list(csv.DictReader((environment.folder / "out/results.csv").read_text().splitlines()))
    assert {row["method"] for row in rows} == {"lam", "transfer"}
    assert all(math.isfinite(float(row["mse"])) for row in rows)
