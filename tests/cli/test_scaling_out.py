import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

import lampinn as lp
from lampinn.lam.checkpoints import Checkpoints

distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")

from lampinn.lam.dask_executor import dask_executor, worker_environments  # noqa: E402
from lampinn.lam.work import Work  # noqa: E402


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler on loopback, and two worker processes that each have a folder of their own."""
    with distributed.LocalCluster(n_workers=0, dashboard_address="127.0.0.1:0") as scheduler:
        address = scheduler.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--host=127.0.0.1"]
        command += [
            "--nthreads=1",
            "--no-nanny",
            "--no-dashboard",
            "--dashboard-address=127.0.0.1:0",
        ]
        workers = [subprocess.Popen(command, cwd=tmp_path_factory.mktemp("worker")) for _ in "ab"]
        try:
            scheduler.wait_for_workers(2, timeout=120)
            yield address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


@pytest.fixture
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def test_training_on_a_cluster_gives_the_model_of_one_process(
    cluster, rod_file, rod_models, small_settings
):
    there = lp.train(rod_file, scheduler=cluster[0], **small_settings).modules.members
    here = lp.load(rod_models["default"]).modules.members
    assert len(there) > 1
    for theirs, ours in zip(there, here, strict=True):
        assert (theirs.networks[0].weights == ours.networks[0].weights).all()


def test_a_family_travels_without_its_plugin_and_warnings_come_back(cluster):
    def inspect(family):
        import warnings

        warnings.warn("from afar", stacklevel=1)
        return family.parameter_names, family.reference, "lampinn_plugins.families" in sys.modules

    with dask_executor(None, cluster[0]) as executor, pytest.warns(UserWarning, match="from afar"):
        found = Work(executor=executor).map("", inspect, {"": ()}, (lp.family("elasticity"),))
    assert found == [(("E", "f", "k"), None, False)]


@pytest.mark.slow
@pytest.mark.usefixtures("one_thread")
def test_a_comparison_on_a_cluster_gives_the_tables_of_one_process(
    cluster, lampinn, small_comparison, table
):
    compare = ("compare", *small_comparison, "--methods=lam,maml", "--default-solver")
    assert lampinn(*compare, "--out=here").status == 0
    assert lampinn(*compare, "--out=there", "--scheduler", cluster[0]).status == 0
    for path in Path("here").glob("*.csv"):
        # The default solver is given as much time as Adam happened to take.
        here, there = (
            [row for row in table(Path(folder, path.name)) if row.get("solver") != "newton"]
            for folder in ("here", "there")
        )
        assert there == here, path.name
    rows = table("there/results.csv")
    assert {row["solver"] for row in rows} == {"adam", "newton"}
    assert all(float(row["rel_l2"]) >= 0 for row in rows)


@pytest.mark.usefixtures("one_thread")
def test_a_killed_worker_loses_and_repeats_no_row(
    cluster, lampinn, rod_models, designs, table, monkeypatch
):
    address, workers = cluster
    Path("points.csv").write_text("x\n0.5\n")
    solve = ("solve", rod_models["default"], "--tasks", designs(80), "--at", "points.csv")
    lampinn(*solve, "--out", "here")
    write, written = Checkpoints.write, []

    def write_and_kill(*arguments):
        written.append(write(*arguments))
        if len(written) == 3:
            workers[0].kill()

    monkeypatch.setattr(Checkpoints, "write", write_and_kill)
    assert lampinn(*solve, "--out", "there", "--scheduler", address).status == 0
    assert workers[0].poll() is not None
    assert [row["name"] for row in table("there/results.csv")] == [f"d{i}" for i in range(80)]
    assert table("there/results.csv") == table("here/results.csv")
    for path in Path("here/fields").iterdir():
        assert path.read_bytes() == Path("there/fields", path.name).read_bytes()


def test_local_workers_are_other_processes():
    def process():
        return os.getpid()

    with dask_executor(1, None) as executor:
        (worker,) = set(Work(executor=executor).map("", process, {"a": (), "b": ()}))
    assert worker != os.getpid()


@pytest.mark.slow
@pytest.mark.usefixtures("ctrl_c_is_heard")
def test_ctrl_c_closes_local_workers_quietly_as_they_start_or_work(
    lampinn, rod_models, designs, table
):
    solve = ("solve", rod_models["default"], "--tasks", designs(120), "--no-fields")
    command = [sys.executable, "-m", "lampinn", *solve, "--out=broken", "--workers=2"]
    for moment in (lambda p: len(p.children()) > 1, lambda _: Path("broken/results.csv").exists()):
        process = psutil.Popen(command, start_new_session=True, stderr=subprocess.PIPE, text=True)
        while process.poll() is None and not moment(process):
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGINT)
        # This waits for the workers too, since they hold the same pipe.
        said = process.communicate(timeout=60)[1].splitlines()
        assert process.returncode == 130
        assert all(line.startswith(("Solving", "Interrupted")) for line in said), said
    assert lampinn(*solve, "--out=broken").status == lampinn(*solve, "--out=unbroken").status == 0
    assert table("broken/results.csv") == table("unbroken/results.csv")


def test_each_local_worker_gets_one_of_the_visible_gpus():
    def dealt(*arguments):
        return [each.get("CUDA_VISIBLE_DEVICES") for each in worker_environments(*arguments)]

    assert dealt(3, 2, None) == ["0", "1", "0"]
    assert dealt(2, 2, "5,7") == ["5", "7"]
    assert dealt(2, 0, None) == [None, None]
