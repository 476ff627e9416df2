"""Whole commands as a user runs them, and what spreading work over Dask costs."""

import csv
import os
import subprocess
import sys
from itertools import count

import pytest

import lampinn as lp
from lampinn.files.tables import write_table
from lampinn.lam.jobs import open_work
from lampinn.problem.design import random_tasks

PIECES = 200


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "elasticity.lampinn"
    lp.train("elasticity").save(path)
    return path


def python(*arguments):
    """Runs a process to its end, and returns its peak memory in MB."""
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0
    return usage.ru_maxrss / 1024


def test_help(benchmark):
    benchmark.pedantic(python, ("-m", "lampinn", "--help"), rounds=5, warmup_rounds=1)


def test_importing_torch_and_sympy_alone(benchmark):
    benchmark.pedantic(python, ("-c", "import torch, sympy"), rounds=3, warmup_rounds=1)


def test_one_solve(benchmark, model, tmp_path):
    folders = (tmp_path / str(number) for number in count())
    command = ("-m", "lampinn", "solve", model, "--set=E=80", "--set=f=1", "--set=k=3", "--out")
    benchmark.pedantic(lambda: python(*command, next(folders)), rounds=3, warmup_rounds=1)


@pytest.mark.parametrize("designs", [1000, 10_000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_a_table_of_designs_on_two_workers(benchmark, model, tmp_path, designs, capsys):
    pytest.importorskip("distributed")
    table, corner = tmp_path / "designs.csv", tmp_path / "corner.csv"
    with write_table(table, ["E", "f", "k"]) as write:
        for task in random_tasks(lp.family("elasticity"), designs, seed=0):
            write(task)
    corner.write_text("x,y\n10,10\n")
    command = ("-m", "lampinn", "solve", model, "--tasks", table, "--output=u", "--at", corner)
    peak = benchmark.pedantic(python, (*command, "--workers=2", "--out", tmp_path / "out"))
    with (tmp_path / "out/results.csv").open() as results:
        assert sum(row["status"] == "converged" for row in csv.DictReader(results)) == designs
    with capsys.disabled():
        print(f"\n{designs:,} designs: {peak:.0f} MB in the largest process")


@pytest.mark.parametrize("workers", [None, 2])
def test_200_empty_pieces_with_checkpoints(benchmark, tmp_path, workers):
    if workers:
        pytest.importorskip("distributed")
    pieces, stages = {str(number): (number,) for number in range(PIECES)}, map(str, count())
    with open_work(tmp_path, workers) as work:
        found = benchmark.pedantic(
            lambda: work.map(next(stages), abs, pieces), rounds=3, warmup_rounds=1
        )
    assert found == list(range(PIECES))
