"""The examples, run as users run them, against exact and published solutions.

With -s, these print the figures of docs/gallery.md.
"""

import runpy
import time
from pathlib import Path

import numpy as np
import pytest

import lampinn as lp
from lampinn.files.tables import read_columns
from lampinn.solvers.scoring import relative_l2, score

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
slow = pytest.mark.slow


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_example(name):
        began = time.process_time()
        found = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        print(f"\n{name}: {time.process_time() - began:.0f} CPU-seconds")
        assert (tmp_path / f"{name}.png").is_file()
        return found

    return run_example


def assert_honest(solution, error, limit):
    print(f"{solution}; true error {error:.1e}")
    assert error < limit
    assert solution.error_estimate > error / 5


def published_error(solution, path, fields):
    table = read_columns(path, [*solution.family.coordinate_names, *fields]).values
    return relative_l2(solution.evaluate(table), {name: table[name] for name in fields})


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_an_example_declares_a_family_and_is_in_the_gallery(path):
    assert lp.family(str(path)).name == path.stem.replace("_", "-")
    assert f"examples/{path.name}" in (EXAMPLES.parent / "docs" / "gallery.md").read_text("utf-8")


@slow
@pytest.mark.parametrize("name", ["steel_slab", "torsion", "wire_insulation", "diffusivity"])
def test_exact_solutions(name, run):
    found = run(name)
    solution = found["solution"]
    assert_honest(solution, score(solution, found["family"])[1], 1e-4)
    if name == "torsion":
        assert solution.integrals["torque"] == pytest.approx(8e8 * 0.03**4 / 15 / np.sqrt(3), 1e-4)
    if name == "wire_insulation":
        assert solution.parameters["R"] == pytest.approx(0.17 / 25, rel=0.01)


@slow
@pytest.mark.parametrize(
    ("name", "file", "limit"),
    [
        ("four_holes", "laplace_four_holes.csv", 5e-4),
        ("allen_cahn", "allen_cahn.csv", 1e-3),
        ("schrodinger", "schrodinger.csv", 1e-3),
    ],
)
def test_published_solutions(name, file, limit, run, reference_dir):
    solution = run(name)["solution"]
    error = published_error(solution, reference_dir / file, solution.family.field_names)
    print(f"{solution}; against the published solution {error:.1e}")
    assert error < limit
    assert solution.error_estimate > (error - limit / 5) / 5  # the references have errors too


@slow
def test_the_cavity_at_five_speeds(run, reference_dir):
    model, errors = run("cavity")["model"], []
    for a in (2, 4, 8, 10, 16):
        solution = model.solve({"a": a}, tol=5e-3)
        errors.append(published_error(solution, reference_dir / f"cavity_a{a}.csv", ["u", "v"]))
        print(f"{solution}; against the published solution {errors[-1]:.1e}")
    assert max(errors) < 5e-3


@slow
@pytest.mark.parametrize("name", ["helmholtz-3d", "plate-with-hole"])
def test_built_in_families_on_unseen_tasks(name, tmp_path):
    family, began = lp.family(name), time.process_time()
    model = lp.train(family)
    print(f"\n{name}: {time.process_time() - began:.0f} CPU-seconds")
    solutions = model.solve_many(family.benchmark, tol=1e-3)
    solutions[0].plot().savefig(tmp_path / f"{name}.png")
    for solution in solutions:
        assert_honest(solution, score(solution, family)[1], 1e-3)
        if "von_mises" in family.outputs:
            angles, r = np.linspace(0, np.pi / 2, 91), solution.parameters["r"]
            rim = {"x": r * np.cos(angles), "y": r * np.sin(angles)}
            exact = family.reference_values(solution.parameters, rim)["von_mises"].max()
            peak = solution.evaluate(rim)["von_mises"].max()
            print(f"peak stress off by {peak / exact - 1:.2%}")
            assert peak == pytest.approx(exact, rel=0.01)
