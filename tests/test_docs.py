import re
from pathlib import Path

import pytest

import lampinn as lp

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


def run_first_example(page):
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)[1], names)
    return names


def test_the_readmes_example_matches_the_cole_hopf_solution():
    solution, point = run_first_example("README.md")["solution"], {"x": 0.25, "t": 0.5}
    exact = lp.family("burgers").reference_values({"A": 1, "alpha": 1, "nu": 0.02}, point)["u"]
    assert solution.status == "converged"
    assert solution.evaluate(point)["u"] == pytest.approx(exact, abs=2e-4)


def test_the_torch_loop_lowers_its_loss():
    names = run_first_example("docs/kernels.md")
    loss_fn, task = names["loss_fn"], names["task"]
    untrained = lp.RoutedNetwork(names["family"], width=32)
    assert loss_fn(names["net"], task) < loss_fn(untrained, task) / 2
