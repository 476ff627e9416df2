"""Every feature through Python and the command line, at one size and at ten times that."""

import compileall
import os
import subprocess
import sys
import time
from collections import defaultdict
from functools import cache, partial
from itertools import count
from pathlib import Path

import meshio
import numpy as np
import pytest
import skfem
from matplotlib.path import Path as Outline
from scipy.spatial import KDTree
from sympy.core.cache import clear_cache

import lampinn as lp
import unseen
from lampinn.files.table_writing import write_columns
from lampinn.files.tables import read_columns
from lampinn.lam.jobs import open_work
from lampinn.lam.request import Request
from lampinn.problem.design import random_tasks
from lampinn.study.report import write_report
from lampinn.study.results import Layout

SAMPLES = 100_000
FIN = f"{unseen.__file__}:fin"
ONE_FIN = ("--set=power=2e6", "--set=spot=0.04")

# From a small process, since a child's peak memory starts at its parent's.
MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def sizes(small):
    return pytest.mark.parametrize("size", [small, 10 * small])


def best(action, repeats=1):
    def once():
        began = time.perf_counter()
        action()
        return time.perf_counter() - began

    return min(once() for _ in range(repeats))


def shown(seconds):
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.1 else f"{seconds:.3g} s"


@pytest.fixture(scope="module")
def row(results):
    """Records a feature's time at one size, and those of peers that do the same."""
    cells, others = defaultdict(list), {}

    def record(feature, size, seconds, memory=None, peers=None):
        figures = shown(seconds) + (f", {memory:.0f} MB" if memory else "")
        cells[feature].append(f"{size:,}: {figures}" if size else figures)
        others[feature] = ", ".join(f"{k} {shown(v)}" for k, v in (peers or {}).items())

    yield record
    table = [("Feature", "Small", "Large", "Beside the last"), ["---"] * 4]
    table += [(feature, *[*row, ""][:2], others[feature]) for feature, row in cells.items()]
    results.notes += ["", *(f"| {' | '.join(line)} |" for line in table)]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@cache
def trained(family):
    """With its kernels built."""
    model = lp.train(family)
    model.solve(family.centre).evaluate(points_in(family, 1))
    return model


def points_in(family, size):
    points = family.domain.interior(size, family.centre, np.random.default_rng(0))
    return dict(zip(family.coordinate_names, points.coordinates.T, strict=True))


def table_of(columns):
    write_columns("in.csv", list(columns), [list(map(np.asarray, columns.values()))])
    return "in.csv"


@sizes(1)
def test_declaring(row, size):
    row(
        "Declare a family, by coupled fields",
        size,
        best(lambda: (clear_cache(), unseen.chain_of(size)), 3),
    )


def time_shape(row, feature, size, make, peer, their_test):
    """Declaring a family on the shape, drawing points in it, and finding those points again."""
    made = []
    row(f"Declare on {feature}", size, best(lambda: made.append(unseen.fin_on(make()))))
    domain, task, rng = made[0].domain, made[0].centre, np.random.default_rng(0)
    row(
        f"Draw 100,000 points in {feature}",
        size,
        best(lambda: made.append(domain.interior(SAMPLES, task, rng))),
    )
    xs = made[1].coordinates
    peers = {peer: best(lambda: their_test(xs))}
    row(
        f"Locate 100,000 points in {feature}",
        size,
        best(lambda: domain.contains(xs, task)),
        peers=peers,
    )


@sizes(1000)
def test_polygons(row, size):
    angles = np.linspace(0, 2 * np.pi, size, endpoint=False)
    vertices = 0.1 * (1 + 0.2 * np.sin(9 * angles))[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    make = partial(lp.Polygon, [unseen.x, unseen.y], vertices, "edge")
    time_shape(
        row, "a polygon, by vertices", size, make, "Matplotlib", Outline(vertices).contains_points
    )


@sizes(100_000)
def test_meshes(row, size):
    mesh = skfem.MeshTri.init_tensor(np.linspace(0, 0.1, size // 500 + 1), np.linspace(0, 0.1, 251))
    points = np.pad(mesh.p.T, ((0, 0), (0, 1)))
    meshio.write("part.vtu", meshio.Mesh(points, [("triangle", mesh.t.T)]))
    make = partial(lp.Mesh, "part.vtu", [unseen.x, unseen.y])
    tree = KDTree(mesh.p.T)
    time_shape(row, "a mesh, by triangles", size, make, "SciPy's nearest node", tree.query)


@pytest.mark.parametrize("levels", [3, 27])
def test_training(row, levels):
    trained(unseen.front)
    family = unseen.front_with(np.linspace(2, 6, levels))
    row("Train `front`, by design tasks", 3 * levels, best(lambda: lp.train(family)))


@pytest.mark.parametrize(
    ("name", "size"),
    [("fin", 1), ("front", 1), ("fin", 200), ("fin", 2000), ("front", 5), ("front", 50)],
)
def test_solving(row, name, size):
    model = trained(getattr(unseen, name))
    tasks, found = random_tasks(model.family, size, seed=0), []
    if size == 1:
        row(f"`solve` of `{name}`", None, best(lambda: found.append(model.solve(*tasks)), 5))
    else:
        row(f"`solve_many` of `{name}`", size, best(lambda: found.extend(model.solve_many(tasks))))
    assert {solution.status for solution in found} == {"converged"}


@cache
def solved(family):
    return trained(family).solve(random_tasks(family, 1, seed=1)[0])


def readings(size):
    points = points_in(unseen.front, size)
    return points | {
        "u": np.random.default_rng(0).normal(solved(unseen.front).evaluate(points)["u"], 0.01)
    }


@sizes(1000)
def test_inferring(row, size):
    data, found = readings(size), []
    trained(unseen.front).infer(readings(20))
    row(
        "`infer` of `front`, by readings",
        size,
        best(lambda: found.append(trained(unseen.front).infer(data))),
    )
    assert found[0].parameters == pytest.approx(solved(unseen.front).parameters, rel=0.03)


@sizes(100_000)
@pytest.mark.parametrize("name", ["fin", "front"])
def test_evaluating(row, name, size):
    family = getattr(unseen, name)
    evaluate = partial(solved(family).evaluate, points_in(family, size))
    row(f"`evaluate` of `{name}`, by points", size, best(evaluate, 2))


@sizes(100_000)
def test_writing_and_reading(row, size):
    solution, points = solved(unseen.front), points_in(unseen.front, size)
    grid = partial(solution.save, "out.vtu", resolution=round(size**0.5))
    row("Evaluate and save as VTU, by nodes", size, best(grid, 2))
    values = np.column_stack([*points.values(), solution.evaluate(points)["u"]])
    peers = {"`numpy.savetxt`": best(lambda: np.savetxt("theirs.csv", values, delimiter=","))}
    row(
        "Evaluate and save as CSV, by rows",
        size,
        best(lambda: solution.save("out.csv", points)),
        peers=peers,
    )
    peers = {"`numpy.loadtxt`": best(lambda: np.loadtxt("out.csv", delimiter=",", skiprows=1))}
    row("Read that table", size, best(lambda: read_columns("out.csv", "xtu")), peers=peers)


@sizes(10)
def test_reporting(row, size):
    model, layout = trained(unseen.fin), Layout(unseen.fin)
    solutions = model.solve_many(random_tasks(unseen.fin, size, seed=0))
    rows = [dict(zip(layout.columns, layout.row(each, None), strict=True)) for each in solutions]
    write = partial(write_report, "report.html", model, Request.of(model.settings), solutions, rows)
    row("A run's report, by tasks", size, best(write, 2))


@pytest.mark.parametrize(("place", "workers"), [("in one process", None), ("on Dask", 2)])
def test_an_empty_piece(row, tmp_path, place, workers):
    pieces, stages = {str(number): (number,) for number in range(200)}, map(str, count())
    with open_work(tmp_path, workers) as work:
        seconds = best(lambda: work.map(next(stages), abs, pieces), 3)
    row(f"An empty piece of work and its checkpoint, {place}", None, seconds / len(pieces))


def command(*arguments, repeats=1, **variables):
    """The seconds of a whole process, and the peak memory in MB of it or its largest child."""

    def run(number):
        lampinn = [sys.executable, "-m", "lampinn", *(each.format(number) for each in arguments)]
        said = subprocess.check_output(
            [sys.executable, "-c", MEASURE, *lampinn], env=os.environ | variables
        )
        return tuple(map(float, said.split()))

    return min(map(run, range(repeats)))


def saved(family):
    trained(family).save("model")
    return "model"


def test_short_commands(row, tmp_path):
    compileall.compile_dir(lp.__path__[0], quiet=True)  # as pip does
    solve = ("solve", saved(unseen.fin), *ONE_FIN)
    row("`lampinn --help`", None, *command("--help", repeats=5))
    row("`lampinn solve` of `fin`, with a VTU file", None, *command(*solve, "--out={}", repeats=5))
    row(
        "The same, building its kernels",
        None,
        *command(*solve, "--out=cold", LAMPINN_CACHE=str(tmp_path / "cache")),
    )
    plate = ("solve", saved(lp.family("elasticity")), "--set=E=70", "--set=f=1", "--set=k=3")
    row("`lampinn solve` of `elasticity`", None, *command(*plate, "--out=plate{}", repeats=5))
    row("`lampinn plugins`", None, *command("plugins"))
    row("`lampinn train` of `fin`", None, *command("train", FIN, "--out=trained"))
    row("`lampinn run` of `fin`", None, *command("run", FIN, "--out=run"))
    row(
        "`lampinn infer` of `front`, from 1,000 readings",
        None,
        *command(
            "infer", saved(unseen.front), "--data", table_of(readings(1000)), "--out=inferred"
        ),
    )


@sizes(100_000)
def test_solving_at_points(row, size):
    solve = ("solve", saved(unseen.fin), *ONE_FIN, "--at", table_of(points_in(unseen.fin, size)))
    row("`lampinn solve --at`, by points", size, *command(*solve, "--out=out"))


def solve_table(family, size, *options):
    tasks = random_tasks(family, size, seed=0)
    table = table_of({name: [task[name] for task in tasks] for name in family.parameter_names})
    return command("solve", saved(family), "--tasks", table, *options, "--out=out")


@sizes(10)
def test_a_table_with_field_files(row, size):
    row("`lampinn solve --tasks` of `fin`, with VTU files", size, *solve_table(unseen.fin, size))


def solve_elasticity(size, options):
    Path("corner.csv").write_text("x,y\n10,10\n")
    return solve_table(
        lp.family("elasticity"), size, "--output=u", "--at=corner.csv", *options.split()
    )


@sizes(1000)
@pytest.mark.parametrize("options", ["", " --workers=2"])
def test_a_table_at_one_point(row, size, options):
    row(
        f"`lampinn solve --tasks{options}` of `elasticity`, at one point",
        size,
        *solve_elasticity(size, options),
    )


@pytest.mark.slow
def test_a_long_table(row):
    row("The same, longer", 100_000, *solve_elasticity(100_000, "--workers=2"))
