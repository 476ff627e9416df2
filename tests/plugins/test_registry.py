"""The registry, with packages that are really on the path."""

import subprocess
import sys
from textwrap import dedent

import pytest

import lampinn as lp
from lampinn import registry

DECLARATION = """
import lampinn as lp

def declare(name):
    x = lp.coordinates("x")
    u = lp.fields("u", x)
    return lp.Family(name, lp.Box({x: (0, 1)}), u.diff(x) - 1, {"x_min": u, "x_max": []})
"""


def hook(body, name="lampinn_families"):
    return f"@lp.hookimpl\ndef {name}():\n    {body}"


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(package, source):
        module = package.replace("-", "_")
        (tmp_path / f"{module}.py").write_text(f"{DECLARATION}\n{source}\n")
        record = tmp_path / f"{module}-1.0.dist-info"
        record.mkdir()
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        # The name of lampinn's own entry point, which pluggy's loader would skip in silence.
        (record / "entry_points.txt").write_text(f"[lampinn]\nfamilies = {module}\n")
        monkeypatch.syspath_prepend(tmp_path)
        modules.append(module)

    modules = []
    registry._installed.cache_clear()
    yield install
    registry._installed.cache_clear()
    for module in modules:
        sys.modules.pop(module, None)


FAULTS = {
    "No module named 'absent'": "import absent",
    "SyntaxError": "def broken(:",
    "SystemExit": "raise SystemExit(1)",
    "no hook lampinn_familys": hook("return []", "lampinn_familys"),
    "lampinn_families lacks the decorator": "def lampinn_families(): return []",
    "implements none of": "",
    "PluginValidationError": "@lp.hookimpl\ndef lampinn_families(register): return []",
    "ZeroDivisionError": hook("return 1 / 0"),
    "must return a list": hook("return declare('alone')"),
    "returned nothing": hook("[declare('lost')]"),
    "'heat' is not an instance of lp.Family": hook("return ['heat']"),
    "not an instance of lp.Method": hook("return [lp.Method]", "lampinn_methods"),
    "a clusterer needs a name": hook("return [lp.Clusterer('', len)]", "lampinn_clusterers"),
    "its family 'late' failed: KeyError": hook("return {'late': lambda: {}[0]}"),
    "calls itself 'other'": hook("return {'late': lambda: declare('other')}"),
    "because lampinn has taken that name": hook("return [declare('burgers')]"),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_reported_and_spares_every_other_plugin(install, cause):
    install("a-faulty", FAULTS[cause])
    install("b-sound", hook("return [declare('ramp')]"))
    (failure,) = registry.failures()
    assert failure.package == "a-faulty"
    assert cause in failure.cause
    packages = {(entry.kind, entry.name): entry.package for entry in registry.entries()}
    assert packages["family", "ramp"] == "b-sound"
    assert packages["family", "burgers"] == packages["clusterer", "kmeans"] == "lampinn"


def test_a_wrong_item_spares_its_neighbours(install):
    install("mixed", hook("return [3, declare('ramp')]"))
    assert lp.family("ramp").name == "ramp"


def test_asking_for_a_contested_name_warns(install):
    install("rival", hook("return [declare('burgers')]"))
    with pytest.warns(UserWarning, match="rival .* 'burgers' is left out"):
        assert "nu" in lp.family("burgers").parameter_names


def test_an_unknown_name_lists_the_known_and_the_faults(install):
    install("broken", "import absent")
    with pytest.raises(lp.InputError, match=r"(?s)no family 'heat'.*burgers.*broken.*absent"):
        lp.family("heat")


def test_one_family_loads_neither_the_others_nor_torch():
    code = "import sys, lampinn; lampinn.family('burgers'); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "lampinn_plugins.families.burgers" in modules
    assert not modules & {"torch", "sklearn", "skfem", "lampinn_plugins.families.elasticity"}


@pytest.fixture
def write(tmp_path, monkeypatch):
    def write(source):
        (tmp_path / "mine.py").write_text(DECLARATION + dedent(source))
        return tmp_path / "mine.py"

    monkeypatch.setattr(sys, "path", sys.path.copy())
    return write


def test_a_file_gives_its_only_family_without_running_its_main_block(write):
    path = write("one = same = declare('one')\nif __name__ == '__main__': 1 / 0")
    assert lp.family(path).name == "one"


def test_one_of_a_file_s_families_is_chosen_by_variable_or_by_name(write):
    path = write("first, second = declare('one'), declare('two')")
    assert [lp.family(f"{path}:{key}").name for key in ("second", "one")] == ["two", "one"]
    with pytest.raises(lp.InputError, match=r"several families; choose from .*mine.py:first"):
        lp.family(path)
    with pytest.raises(lp.InputError, match="no family 'third'"):
        lp.family(f"{path}:third")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("declare('lost')", "no lp.Family in a top-level variable"),
        ("undefined", "mine.py, line 8: NameError"),
        ("declare('')", "mine.py, line 7: a family's first argument"),
    ],
)
def test_a_file_s_mistake_is_placed(write, source, message):
    with pytest.raises(lp.InputError, match=message):
        lp.family(write(source))
