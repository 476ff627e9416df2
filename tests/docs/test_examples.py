"""Each page's examples run in order, in one folder. tests/install runs those that install."""

import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import meshio
import numpy as np
import pytest
import sympy as sp
from typer.testing import CliRunner

import lampinn as lp
from lampinn.cli.main import app

ROOT = Path(__file__).resolve().parents[2]
PAGES = {"README.md", *(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))}
WITH_THEIR_OWN_TESTS = {"docs/kernels.md", "docs/plugins.md"}
SLOW_EVEN_WHEN_SMALL = {"docs/comparison.md", "docs/method.md", "docs/scaling-out.md"}

SMALL = {"preset": "paper", "width": 8, "interior": 64, "boundary": 8, "clusters": 2}
SMALL |= {"reference_steps": 20, "cluster_steps": 2, "meta_steps": 2, "transfer_steps": 10}
SMALL_OPTIONS = [f"--{name.replace('_', '-')}={value}" for name, value in SMALL.items()]
SHRINKING = {
    "run": SMALL_OPTIONS,
    "train": SMALL_OPTIONS,
    "compare": [*SMALL_OPTIONS, "--quick", "--seeds=1", "--budget=200", "--no-default-solver"],
}

x, y, t = lp.coordinates("x y t")


@cache
def heated_rod():
    """A model with the names that the pages on inference and files use."""
    u = lp.fields("u", x, t)
    A, nu, R = (lp.parameter(name, 1, 1.5, levels=(1.2,)) for name in ("A", "nu", "R"))
    exact = A * (x**2 + 2 * nu * t) + R * x
    family = lp.Family(
        "heated-rod",
        lp.Box({x: (0, R), t: (0, 10)}),
        sp.Eq(u.diff(t), nu * u.diff(x, 2)),
        dict.fromkeys(("t_min", "x_min", "x_max"), u - exact),
        time=t,
        outputs={"flux": -nu * u.diff(x), "heat": lp.integral(u)},
    )
    return lp.train(family)


def with_a_solution():
    model, xs, ts = heated_rod(), np.linspace(0, 1, 8), np.linspace(9, 1, 8)
    solution = model.solve({"A": 1.2, "nu": 1.1, "R": 1.3})
    solution.save("probes.csv", at={"x": xs, "t": ts})
    Path("points.csv").write_text("x,t\n0.5,5\n")
    line = meshio.Mesh([[0, 0, 0], [1.0, 0, 0]], [("line", [[0, 1]])])
    line.write("theirs.msh", "gmsh")
    return {"model": model, "solution": solution, "xs": xs, "ts": ts}


def with_designs():
    Path("designs.csv").write_text("E,f,k\n80,1,3\n120,0.5,7\n")
    Path("probes.csv").write_text("x,y\n10,10\n")


def with_a_model():
    with_designs()
    lp.train("elasticity").save("model.lampinn")


# What a page takes its reader to have: these write the files, and return the names.
GIVEN = {
    "docs/commands.md": with_designs,
    "docs/comparison.md": lambda: Path("my_family.py").symlink_to(ROOT / "tests/data/rod.py"),
    "docs/domains.md": lambda: {"lp": lp, "x": x, "y": y, "t": t},
    "docs/families.md": lambda: {"q": lp.fields("q", x, t)},
    "docs/files.md": with_a_solution,
    "docs/inference.md": with_a_solution,
    "docs/scaling-out.md": with_a_model,
}


class Shell:
    """Runs lampinn in this process, and Dask on loopback until `cleanup` closes."""

    def __init__(self, cleanup, added):
        self.cleanup, self.added = cleanup, added
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def run(self, script):
        script = script.replace("\\\n", "").replace("head:8786", f"127.0.0.1:{self.port}")
        for line in script.splitlines():
            match shlex.split(line, comments=True):
                case [] | ["./lampinn.sh", "test" | "lint"] | ["pip", "install", "."]:
                    pass  # CI is the first two, and tests/install the last.
                case ["lampinn" | "./lampinn.sh", command, *words]:
                    words += self.added.get(command, [])
                    done = CliRunner().invoke(app, [command, *words], catch_exceptions=False)
                    assert done.exit_code == 0, f"{line}\n{done.output}"
                case ["dask", "scheduler"]:
                    self.start_dask("scheduler", f"--port={self.port}")
                case [_, "dask", "worker", *words]:
                    self.start_dask("worker", *words)
                case _:
                    pytest.fail(f"No test runs this example: {line}")

    def start_dask(self, *words):
        loopback = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0")
        process = subprocess.Popen([sys.executable, "-m", "dask", *words, *loopback])
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.terminate)


@pytest.fixture
def follow(examples, tmp_path, monkeypatch):
    """Runs a page's examples, and returns the names that they leave."""
    monkeypatch.chdir(tmp_path)

    def run(page, small=False, languages=("python", "sh")):
        names = GIVEN.get(page, dict)() or {}
        if small:
            monkeypatch.setattr(lp, "train", partial(lp.train, **SMALL))
        with ExitStack() as cleanup:
            shell = Shell(cleanup, SHRINKING if small else {})
            for language, code in examples(page):
                if language == "python" and language in languages:
                    exec(compile(code, page, "exec"), names)
                elif language in languages:
                    shell.run(code)
        return names

    return run


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(p, marks=[pytest.mark.slow] * (p in SLOW_EVEN_WHEN_SMALL))
        for p in sorted(PAGES - WITH_THEIR_OWN_TESTS)
    ],
)
def test_the_examples_run_at_small_sizes(follow, page):
    follow(page, small=True)


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/commands.md"])
def test_the_examples_run_as_they_stand(follow, page):
    assert follow(page)["solution"].status == "converged"


def test_the_readmes_example_matches_the_cole_hopf_solution(follow):
    solution, point = follow("README.md", languages=["python"])["solution"], {"x": 0.25, "t": 0.5}
    exact = lp.family("burgers").reference_values({"A": 1, "alpha": 1, "nu": 0.02}, point)["u"]
    assert solution.status == "converged"
    assert solution.evaluate(point)["u"] == pytest.approx(exact, abs=2e-4)


def test_the_torch_loop_lowers_its_loss(follow):
    names = follow("docs/kernels.md")
    loss_fn, task = names["loss_fn"], names["task"]
    untrained = lp.RoutedNetwork(names["family"], width=32)
    assert loss_fn(names["net"], task) < loss_fn(untrained, task) / 2


def test_the_guides_clusterer_and_method_pass_their_checks(follow, rod_file):
    names = follow("docs/plugins.md", languages=["python"])
    lp.check_clusterer(*names["lampinn_clusterers"]())
    lp.check_method(*names["lampinn_methods"](), rod_file)
