"""A method and a clusterer from a package of their own join a comparison by being installed."""

import csv
import shlex

PROJECT = """
[project]
name = "lampinn-guest"
version = "1"

[project.entry-points.lampinn]
guest = "lampinn_guest"
"""

MODULE = """
import copy

from sklearn.cluster import AgglomerativeClustering

import lampinn as lp


@lp.hookimpl
def lampinn_clusterers():
    return [
        lp.Clusterer(
            "ward",
            fit=lambda embedding, k, seed: AgglomerativeClustering(k).fit_predict(embedding),
        )
    ]


class FirstTask(lp.Method):
    name = "first-task"

    def train(self, context):
        network = context.network()
        context.fit(network, context.tasks[0], steps=context.budget)
        return network

    def start(self, context, state, task):
        return copy.deepcopy(state)


@lp.hookimpl
def lampinn_methods():
    return [FirstTask()]
"""

COMPARE = shlex.split(
    "lampinn compare burgers --methods first-task,scratch --clusterer ward --quick --seeds 1 "
    "--no-default-solver --activation tanh --frequency 2 --width 8 --interior 64 --budget 300 "
    "--transfer-steps 16 --out out"
)


def test_an_installed_method_and_clusterer_appear_in_the_comparison(environment, wheel):
    package, out = environment.folder / "guest", environment.folder / "out"
    package.mkdir()
    (package / "pyproject.toml").write_text(PROJECT)
    (package / "lampinn_guest.py").write_text(MODULE)
    environment.install(wheel, package)
    environment.run(*COMPARE)

    def rows(name):
        return list(csv.DictReader((out / f"{name}.csv").read_text().splitlines()))

    guest, scratch = rows("summary")
    assert (guest["method"], guest["training_evaluations"]) == ("first-task", "300")
    assert float(guest["mean"]) < float(scratch["mean"])
    (ward,) = (r for r in rows("clusters") if (r["clusterer"], r["chosen"]) == ("ward", "True"))
    assert len({row["cluster"] for row in rows("embedding")}) == int(ward["k"])
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "first-task" in page
    assert ">ward<" in page
