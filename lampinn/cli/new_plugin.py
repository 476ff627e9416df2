"""`lampinn new-plugin`: a package to start from."""

import re
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from lampinn import __version__
from lampinn.errors import InputError

_FILES = {
    "pyproject.toml": "pyproject.toml.jinja",
    "README.md": "README.md.jinja",
    "src/{module}/__init__.py": "hooks.py.jinja",
    "src/{module}/family.py": "family.py.jinja",
    "tests/test_{module}.py": "test.py.jinja",
}


def new_plugin(
    folder: Annotated[
        Path, typer.Argument(metavar="NAME", help="The new folder, package and family.")
    ],
) -> None:
    """Write an installable plugin, with a family and its test."""
    from jinja2 import Environment, PackageLoader

    name = folder.resolve().name
    module = "lampinn_" + name.lower().replace("-", "_").removeprefix("lampinn_")
    if not re.fullmatch(r"[A-Za-z]([A-Za-z0-9_-]*[A-Za-z0-9])?", name):
        raise InputError(
            f"{name!r} cannot name a package: start with a letter, and go on with letters, "
            "digits, - and _"
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists and is not an empty folder")
    if _is_taken(name, module):
        raise InputError(f"an installed package or family has taken the name {name!r}")
    loader = PackageLoader("lampinn.cli", "templates/plugin")
    templates = Environment(loader=loader, keep_trailing_newline=True)
    for pattern, template in _FILES.items():
        path = folder / pattern.format(module=module)
        path.parent.mkdir(parents=True, exist_ok=True)
        text = templates.get_template(template).render(
            name=name, module=module, version=__version__
        )
        path.write_text(text, encoding="utf-8")
    typer.echo(f"Wrote {folder}. In it, run: pip install -e '.[test]' && pytest")


def _is_taken(name: str, module: str) -> bool:
    from importlib.metadata import distributions

    from lampinn import registry

    with suppress(InputError):
        registry.family(name)
        return True
    spec = find_spec(module)  # a plain folder of that name is found too, without an origin
    return any(distributions(name=name)) or bool(spec and spec.origin)
