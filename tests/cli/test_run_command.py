import re
from html.parser import HTMLParser
from pathlib import Path

import meshio
import pytest

import lampinn as lp

HOSTILE = "<script>$x_{</script>"

HEAT = """
import sympy as sp, lampinn as lp
*space, t = lp.coordinates("{axes} t")
u = lp.fields("u", *space, t)
box = lp.Box({{x: (0, 1) for x in (*space, t)}})
sides = {{f"{{x}}_{{end}}": u - 1 - sum(space) for x in space for end in ("min", "max")}}
family = lp.Family(
    {name!r}, box, u.diff(t) - sum(u.diff(x, 2) for x in space),
    sides | {{"t_min": u - 1 - sum(space)}}, time=t,
)
"""

NAMED = """
import lampinn as lp
x = lp.coordinates("x")
u = lp.fields("u", x)
rod = lp.Box({{x: (0, 1)}}, name={name!r})
family = lp.Family(
    {name!r}, rod, u.diff(x) - 1, dict(zip(rod.boundaries, (u, []))),
    outputs={{{name!r}: 2 * u, {name!r} + "!": lp.integral(u)}},
)
"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = [], [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(("preset", "error"), [("default", 1e-4), ("paper", 0.1)])
def test_the_main_job_writes_a_model_results_and_a_report(
    lampinn, rod_file, small, table, preset, error
):
    assert lampinn("run", rod_file, "--out", "out", "--preset", preset, *small).status == 0
    rows = table("out/results.csv")
    assert [float(row["k"]) for row in rows] == [1.3, 2.2, 2.9]
    assert all(float(row["rel_l2"]) < error and Path("out", row["fields"]).exists() for row in rows)
    assert lp.load("out/model.lampinn").settings.preset == preset
    page = Page("out/report.html")
    assert page.tags.count("img") >= 4
    assert all(re.match("#|data:image/png", address) for address in page.addresses)
    assert all(
        word in page.text for word in ("Clusters", "Convergence", "Routing", "k**2*u - u_xx")
    )


@pytest.mark.parametrize("axes", ["x", "x y z"])
def test_a_family_with_no_parameter_reference_or_benchmark_gets_a_report(
    lampinn, small, table, axes
):
    Path("heat.py").write_text(HEAT.format(axes=axes, name=HOSTILE))
    assert lampinn("run", "heat.py", "--out", "out", "--preset", "paper", *small).status == 0
    (row,) = table("out/results.csv")
    assert "rel_l2" not in row
    page = Page("out/report.html")
    assert HOSTILE in page.text
    assert "script" not in page.tags
    assert page.tags.count("img") >= 3


def test_names_stay_text_in_kernels_tables_grids_and_paths(lampinn, small, table, tmp_path):
    name = '=1*/"&<b>/../../up??/\\'
    Path("named.py").write_text(NAMED.format(name=name))
    assert lampinn("run", "named.py", "--out=out", "--backend=cpu", *small).status == 0
    (row,) = table("out/results.csv")
    assert float(row[f"'{name}!"]) == pytest.approx(0.5, abs=1e-4)
    assert name in meshio.read(Path("out", row["fields"])).point_data
    assert "b" not in Page("out/report.html").tags
    assert {path.name for path in tmp_path.iterdir()} == {"named.py", "out"}


def test_training_replaces_a_file_only_when_asked(lampinn, rod_file, small, tmp_path):
    train = ("train", rod_file, "--out", "rod.lampinn", "--preset", "paper", *small)
    assert lampinn(*train).status == 0
    assert "already holds" in lampinn(*train).stdout
    assert lampinn(*train, "--seed", 1).status == 2
    assert lp.load("rod.lampinn").settings.seed == 0
    assert lampinn(*train, "--seed", 1, "--overwrite").status == 0
    assert lp.load("rod.lampinn").settings.seed == 1
    assert [path.name for path in tmp_path.iterdir()] == ["rod.lampinn"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("run", "burger"), "burgers"),
        (("run", "absent.py"), "no file absent.py"),
        (("run", "burgers", "--width", 10**6), "width must be"),
        (("run", "burgers", "--preset", "fast"), "default, paper"),
        (("train", "burgers", "--clusterer", "ward?"), "kmeans"),
        (("solve", __file__), "not a lampinn model"),
    ],
)
def test_bad_input_is_named_before_any_training(lampinn, arguments, message):
    finished = lampinn(*arguments, "--out", "out")
    assert finished.status == 2
    assert message in finished.stderr


def test_plugins_are_listed_with_their_packages(lampinn):
    rows = [line.split() for line in lampinn("plugins").stdout.splitlines()]
    for kind, name in [("family", "burgers"), ("clusterer", "kmeans"), ("method", "maml")]:
        assert [kind, name, "lampinn"] in rows
