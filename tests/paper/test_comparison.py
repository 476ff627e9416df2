import csv
import math
from copy import deepcopy

import numpy as np
import pytest
import sympy as sp
import torch
from scipy import stats
from torch import nn
from typer.testing import CliRunner

import lampinn as lp
from lampinn import registry
from lampinn.cli.main import app
from lampinn.lam.checkpoints import Checkpoints
from lampinn.lam.settings import preset
from lampinn.lam.work import Work
from lampinn.study.comparison.cases import case_of, outlying_cases
from lampinn.study.comparison.plan import WRITES, Plan, sized
from lampinn.study.comparison.rates import LEVEL, best_rates, descend
from lampinn.study.comparison.report import compare_methods
from lampinn.study.comparison.statistics import ratios, summarised

SEARCH = {"validation_tasks": 1, "draws": 2, "training_reach": 0, "transfer_reach": 1}


class FirstTask(lp.Method):
    name = "first-task"

    def train(self, context):
        network = self.network(context)
        context.fit(network, context.tasks[0], steps=context.budget)
        return network

    def network(self, context):
        return context.network()

    def start(self, context, state, task):
        return deepcopy(state)


class Sequential(FirstTask):
    name = "<b>sequential$"

    def network(self, context):
        return nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))


class Raising(FirstTask):
    name = "raising"

    def train(self, context):
        raise KeyError("no such thing")


class Diverging(FirstTask):
    name = "diverging"

    def start(self, context, state, task):
        return context.network(context.initial() * torch.nan)


class Sharing(FirstTask):
    name = "sharing"

    def start(self, context, state, task):
        return state


class Overspending(FirstTask):
    name = "overspending"

    def train(self, context):
        super().train(context)
        return super().train(context)


OWN = {m.name: m() for m in (FirstTask, Sequential, Raising, Diverging, Sharing, Overspending)}


def read(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def compare(tiny):
    """Runs a very small study, with this file's methods beside the installed ones."""
    settings, installed = tiny(budget=120, transfer_steps=20), registry.method

    def run(family, folder, methods, work=None, own=OWN, **options):
        small = {"seeds": 1, "default_solver": False, "outlying_tasks": 1}
        plan = Plan(methods, **(small | SEARCH | options))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(registry, "method", lambda name: own.get(name) or installed(name))
            patch.setattr("lampinn.lam.clusters.SEEDS", 2)
            compare_methods(family, settings, plan, folder, work or Work())
        return folder

    return run


@pytest.fixture(scope="module")
def study(compare, waves, tmp_path_factory):
    with pytest.warns(UserWarning, match="raising|diverging|sharing|overspending"):
        methods = ("lam", "maml", *OWN)
        return compare(
            waves, tmp_path_factory.mktemp("study"), methods, seeds=2, default_solver=True
        )


def test_a_study_writes_every_file_that_the_command_guards(study):
    assert {path.name for path in study.iterdir()} == set(WRITES)


def test_results_have_one_row_for_each_entrant_seed_and_task_at_equal_budgets(study):
    rows = read(study / "results.csv")
    keys = [
        tuple(row[name] for name in ("method", "variant", "solver", "seed", "task")) for row in rows
    ]
    entrants = {key[:3] for key in keys}
    assert len(keys) == len(set(keys)) == len(entrants) * 2 * 2
    assert {("lam", "default", "newton"), ("scratch", "cold", "newton")} < entrants
    assert ("first-task", "published", "adam") in entrants
    ran = [row for row in rows if row["solver"] == "adam" and row["status"] == "budget"]
    assert {(row["steps"], float(row["evaluations"])) for row in ran} == {("20", 20)}
    assert {row["steps"] for row in read(study / "conventional.csv")} == {"200"}


def test_the_summary_is_the_mean_of_the_results(study):
    def own(rows):
        return [row for row in rows if row["method"] == Sequential.name]

    errors = [float(row["mse"]) for row in own(read(study / "results.csv"))]
    (summary,) = own(read(study / "summary.csv"))
    assert len(set(errors)) == 4
    assert float(summary["mean"]) == pytest.approx(np.mean(errors))


def test_faulty_methods_are_shown_with_their_cause_and_the_rest_finish(study):
    rows = {row["method"]: row for row in read(study / "summary.csv")}
    causes = {"raising": "KeyError", "diverging": "not finite", "sharing": "must return a copy"}
    for name, cause in causes.items():
        assert (rows[name]["status"], rows[name]["mean"]) == ("failed", "")
        assert cause in rows[name]["message"]
    assert "over its budget" in rows["overspending"]["message"]
    assert rows["first-task"]["status"] == "done"


def test_each_method_gets_rates_with_about_its_lowest_validation_loss(study):
    tried = [row for row in read(study / "rates.csv") if row["method"] == "first-task"]
    (chosen,) = (row for row in tried if row["chosen"] == "True")
    used = {r["transfer_rate"] for r in read(study / "results.csv") if r["method"] == "first-task"}
    assert len(tried) >= 2
    assert float(chosen["loss"]) <= LEVEL * min(float(row["loss"]) for row in tried)
    assert used == {chosen["transfer_rate"]}


def test_a_bold_rate_must_win_clearly():
    def chosen(*losses):
        pairs = zip((0.01, 0.03, 0.09), losses, strict=True)
        rows = [{"rate": 0.01, "transfer_rate": rate, "loss": loss} for rate, loss in pairs]
        return best_rates(rows, preset()).get("transfer_rate")

    assert chosen(2, 1.1, 1) == 0.03
    assert chosen(2, 1.5, 1) == 0.09
    assert chosen(math.nan, math.inf, math.nan) is None


@pytest.mark.parametrize(("lowest", "chosen"), [(-3, -3), (0, 0), (2, 2), (9, 4)])
def test_the_search_goes_on_until_both_neighbours_are_worse(lowest, chosen):
    tried = []

    def loss_at(rung):
        tried.append(rung)
        return math.nan if rung > lowest + 1 else (rung - lowest) ** 2

    assert descend(loss_at, start=0, reach=4)[0] == chosen
    assert {chosen - 1, min(chosen + 1, 4)} <= set(tried)
    assert len(set(tried)) == len(tried)


def test_a_size_that_was_asked_for_stays_even_if_it_is_the_presets():
    settings = sized(preset(), quick=True, asked=["interior"])
    assert settings.interior == preset().interior
    assert settings.budget < preset().budget


def test_the_default_solver_takes_steps_and_the_same_limit_with_each_seed(study):
    rows = [row for row in read(study / "results.csv") if row["variant"] == "cold"]
    assert len({row["steps"] for row in rows}) == 1
    assert all(int(row["steps_taken"]) > 0 for row in rows)


def test_a_frozen_layer_stays_while_the_others_move(study):
    run = [row for row in read(study / "layers.csv") if row["frozen"] == "W2"]
    moved = [run[0][layer] != run[-1][layer] for layer in ("W1", "W2", "W3", "W4")]
    assert moved == [True, False, True, True]


def test_the_report_stands_alone_and_keeps_names_as_text(study):
    page = (study / "report.html").read_text(encoding="utf-8")
    assert page.count('src="data:image/png') == page.count("src=") >= 7
    assert "&lt;b&gt;sequential" in page
    assert "<b>" not in page


def test_a_study_goes_on_after_an_interruption(compare, waves, tmp_path):
    seeds = []

    class Interrupted(FirstTask):
        def train(self, context):
            seeds.append(context.settings.seed)
            if len(seeds) == 3:
                raise KeyboardInterrupt
            return super().train(context)

    work, own = Work(checkpoints=Checkpoints(tmp_path / "pieces")), {"first-task": Interrupted()}
    with pytest.raises(KeyboardInterrupt):
        compare(waves, tmp_path, ("first-task",), work, own, seeds=2)
    compare(waves, tmp_path, ("first-task",), work, own, seeds=2)
    assert seeds == [0, 0, 1, 1], "the search and the first seed ran once"
    assert len(read(tmp_path / "results.csv")) == 4


def test_a_family_with_no_parameters_and_no_reference_is_measured_by_its_loss(compare, tmp_path):
    x = lp.coordinates("x")
    u = lp.fields("u", x)
    conditions, box = {"x_min": sp.Eq(u, 1), "x_max": []}, lp.Box({x: (0, 1)})
    family = lp.Family("decay", domain=box, equations=[u.diff(x) + u], conditions=conditions)
    rows = read(compare(family, tmp_path, tuple(registry.methods())) / "summary.csv")
    assert {(row["status"], row["measure"]) for row in rows} == {("done", "loss")}


def test_the_scored_points_cover_the_domain(waves):
    xs = case_of(waves, waves.centre).points["x"]
    assert np.histogram(xs, 4, (-1, 1))[0] == pytest.approx([len(xs) / 4] * 4, rel=0.05)


@pytest.mark.parametrize("root", [math.sqrt, lambda a: math.nan if a < 0 else a**0.5])
def test_tasks_beyond_the_ranges_are_those_that_the_reference_covers(new_context, root):
    x, a = lp.coordinates("x"), lp.parameter("a", 0, 1)
    u = lp.fields("u", x)
    family = lp.Family(
        "slope",
        domain=lp.Box({x: (0, 1)}),
        equations=[u.diff(x) - a],
        conditions={"x_min": u, "x_max": []},
        reference=lambda task, points: {"u": root(task["a"]) ** 2 * points["x"]},
    )
    farthest = outlying_cases(new_context(family), 3)[1.3]
    assert [case.task["a"] for case in farthest] == pytest.approx([1.15] * 3)


def test_intervals_are_students():
    errors = np.random.default_rng(0).uniform(1, 2, (2, 5, 3))
    rows = [
        {"method": "ab"[m], "variant": "published", "solver": "adam", "steps": 1}
        | {"status": "budget", "seed": seed, "task": task, "mse": error}
        for (m, seed, task), error in np.ndenumerate(errors)
    ]
    first, by_seed = summarised(rows, "mse")[0], errors.mean(axis=2)
    interval = stats.ttest_1samp(by_seed[0], 0).confidence_interval()
    assert (first["low_95"], first["high_95"]) == pytest.approx(interval, rel=0.03)
    assert first["sd"] == pytest.approx(errors[0].mean(axis=0).std(ddof=1))
    (ratio,) = ratios(rows[:15], rows, "mse")
    interval = stats.ttest_rel(*np.log(by_seed[::-1])).confidence_interval()
    assert (math.log(ratio["low_95"]), math.log(ratio["high_95"])) == pytest.approx(interval)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--methods", "lam,mamal"], "there is no method 'mamal'"),
        (["--methods", " ,"], "at least one name"),
        (["--seeds", "0"], "seeds must be a whole number"),
        (["--transfer-steps", "0"], "transfer_steps must be"),
        (["--clusterer", "ward"], "there is no clusterer 'ward'"),
    ],
)
def test_the_command_refuses_bad_options_before_it_writes(rod_file, tmp_path, options, message):
    out = tmp_path / "out"
    result = CliRunner().invoke(app, ["compare", str(rod_file), "--out", str(out), *options])
    assert (result.exit_code, out.exists()) == (2, False)
    assert message in result.output
