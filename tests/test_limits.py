"""Each limit that the docs state refuses what is far beyond it, in little memory and time."""

import functools
import multiprocessing
import operator
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import sympy as sp
from typer.testing import CliRunner

import lampinn as lp
from lampinn.cli.main import app

HUGE = 10**12
SPARE_BYTES, SPARE_SECONDS = 2**29, 10
MODEL = Path(__file__).parent / "data" / "rod-default-v1.lampinn"

x, y = lp.coordinates("x y")
u = lp.fields("u", x)


def line(equations, **options):
    return lp.Family("line", lp.Box({x: (0, 1)}), equations, {"x_min": u, "x_max": []}, **options)


def names(count):
    return " ".join(f"a{number}" for number in range(count))


def repeated(step, times):
    return functools.reduce(lambda inner, _: step(inner), range(times), x)


def many_coordinates():
    axes = lp.coordinates(names(40))
    lp.Family("cube", lp.Box(dict.fromkeys(axes, (0, 1))), lp.fields("u", *axes), {})


def large_mesh():
    import meshio

    cells = [("triangle", np.zeros((2_000_001, 3), np.int32) + np.arange(3, dtype=np.int32))]
    meshio.write("large.vtk", meshio.Mesh(np.eye(3), cells))
    lp.Mesh("large.vtk", [x, y])


def large_model():
    with Path("sparse").open("wb") as file:
        file.truncate(2**36)
    lp.load("sparse")


def command(*words):
    finished = CliRunner().invoke(app, [*words, "--out=out"], catch_exceptions=False)
    if finished.exit_code == 2:
        raise lp.InputError(finished.stderr)


def many_columns():
    Path("at.csv").write_text("x\n" + "0\n" * 100_000)
    command("solve", str(MODEL), "--set=k=2", "--set=A=1", "--at=at.csv", "--output=u")


def training(**settings):
    return lambda: lp.train("burgers", **settings)


def network(**sizes):
    return lambda: lp.RoutedNetwork(lp.family("burgers"), **sizes)


BEYOND = {
    "width must be .* 256": training(width=HUGE),
    "input_depth must be .* 8": training(input_depth=HUGE),
    "meta_depth must be .* 8": training(meta_depth=HUGE),
    "clusters must be .* 8": training(clusters=HUGE),
    "interior must be .* 1,000,000": training(interior=HUGE),
    "boundary must be .* 1,000,000": training(boundary=HUGE),
    "transfer_steps must be .* 10,000,000": training(transfer_steps=HUGE),
    "workers must be .* 1,024": training(workers=HUGE),
    "seeds must be .* 1,000": lambda: command(
        "compare", "burgers", "--methods=lam", f"--seeds={HUGE}"
    ),
    "width.* 1,?024": network(width=HUGE),
    "meta_depth.* 16": network(meta_depth=HUGE),
    "clusters.* 16": network(clusters=HUGE),
    "40 coordinates": many_coordinates,
    "200 fields": lambda: line([field.diff(x) for field in lp.fields(names(200), x)]),
    "500 parameters": lambda: line(
        u.diff(x) + sp.Add(*(lp.parameter(name, 0, 1) for name in names(500).split()))
    ),
    "order 1000": lambda: line(sp.Derivative(u, (x, 1000))),
    "the limit is 1024": lambda: line([u.diff(x)] * 2000),
    "200,000 operations": lambda: line(
        sp.Add(u.diff(x), repeated(lambda e: sp.atan2(e, e, evaluate=False), 60), evaluate=False)
    ),
    "100 deep": lambda: line(u.diff(x) + repeated(lambda e: (e + 1) * y, 1000)),
    "too large": lambda: line(u.diff(x) + x**HUGE),
    "10,000 vertices": lambda: lp.Polygon([x, y], np.random.default_rng(0).random((10**6, 2))),
    "100 operations": lambda: functools.reduce(
        operator.or_, (lp.Ball({x: i, y: 0}, 1, name=f"b{i}") for i in range(10**6))
    ),
    "2,000,000 cells": large_mesh,
    "larger than": large_model,
    "10,000 columns": many_columns,
    "2 to 10,000": lambda: lp.load(MODEL).solve({"k": 2, "A": 1}).save("u.vtu", resolution=HUGE),
}


def under_caps(cause, folder):
    """The system stops the process if it takes much more than it has now."""
    import torch  # noqa: F401  Its libraries alone take more address space than is spare.

    pages = int(Path("/proc/self/statm").read_text().split()[0])
    caps = {
        resource.RLIMIT_AS: pages * resource.getpagesize() + SPARE_BYTES,
        resource.RLIMIT_CPU: int(time.process_time()) + SPARE_SECONDS,
    }
    for kind, cap in caps.items():
        resource.setrlimit(kind, (cap, resource.getrlimit(kind)[1]))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        BEYOND[cause]()


@pytest.fixture(scope="module")
def process():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        yield executor


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="needs Linux")
@pytest.mark.parametrize("cause", BEYOND)
def test_a_limit_refuses_under_caps_on_memory_and_time(cause, process, tmp_path):
    with pytest.raises(lp.InputError, match=cause):
        process.submit(under_caps, cause, tmp_path).result()
