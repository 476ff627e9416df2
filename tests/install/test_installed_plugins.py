"""Plugins as their authors install them, beside the built wheel."""

import csv
import math
import shlex

import pytest

SMALL = shlex.split(
    "--preset paper --width 8 --interior 64 --boundary 8 --clusters 2 --reference-steps 100 "
    "--cluster-steps 5 --meta-steps 2 --transfer-steps 20"
)


def test_the_guides_plugin_installs_passes_its_test_and_runs(environment, wheel, examples):
    environment.install(wheel)
    (_, commands), *others = examples("docs/plugins.md")
    assert "2 passed" in environment.shell(f"{commands.strip()} {shlex.join(SMALL)}")
    assert (environment.folder / "my-rod/results/report.html").exists()

    hooks = "\n".join(code for language, code in others if language == "python")
    (environment.folder / "my-rod/src/lampinn_my_rod/__init__.py").write_text(hooks)
    listed = [line.split() for line in environment.run("lampinn", "plugins").splitlines()]
    assert [row[1] for row in listed if "my-rod" in row] == ["my-rod", "birch", "first-task"]


@pytest.mark.slow
def test_the_flow_plugins_instructions_work(environment, wheel, repository, examples):
    environment.install(wheel)
    (environment.folder / "plugins").symlink_to(repository / "plugins")
    ((_, commands),) = examples("plugins/lampinn-flow/README.md")
    assert "The results are in wake" in environment.shell(commands)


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
