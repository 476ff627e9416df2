import tomllib

import pytest

import lampinn as lp
from lampinn.cli.new_plugin import new_plugin


def test_the_entry_point_names_the_package_that_is_written(tmp_path):
    new_plugin(tmp_path / "Lampinn-Rod")
    project = tomllib.loads((tmp_path / "Lampinn-Rod" / "pyproject.toml").read_text())["project"]
    assert project["entry-points"] == {"lampinn": {"Lampinn-Rod": "lampinn_rod"}}
    assert lp.family(tmp_path / "Lampinn-Rod/src/lampinn_rod/family.py").name == "Lampinn-Rod"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        *((name, "cannot name a package") for name in ("3d", "my rod", 'a"b', "rod-")),
        *((name, "has taken the name") for name in ("burgers", "numpy", "plugins")),
    ],
)
def test_a_bad_name_writes_nothing(tmp_path, name, message):
    with pytest.raises(lp.InputError, match=message):
        new_plugin(tmp_path / name)
    assert not any(tmp_path.iterdir())


def test_existing_work_is_kept(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(lp.InputError, match="already exists"):
        new_plugin(tmp_path)
    assert (tmp_path / "README.md").read_text() == "mine"
