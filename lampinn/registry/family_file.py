"""A family declared in a Python file of the user's."""

import runpy
import sys
import traceback
from pathlib import Path

from lampinn.errors import InputError
from lampinn.problem.family import Family
from lampinn.registry.catalogue import describe


def family_from_file(path: Path, name: str | None) -> Family:
    """Run the file and take its only family, or the one with this variable or family name."""
    declared = {key: value for key, value in _run(path).items() if isinstance(value, Family)}
    if not declared:
        raise InputError(f"{path} leaves no lp.Family in a top-level variable")
    if name in declared:
        return declared[name]
    matches = {family for family in declared.values() if name in (None, family.name)}
    if len(matches) == 1:
        return matches.pop()
    fault = "declares several families" if matches else f"declares no family {name!r}"
    raise InputError(f"{path} {fault}; choose from {', '.join(f'{path}:{k}' for k in declared)}")


def _run(path: Path) -> dict[str, object]:
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    # As when Python runs the file, it can import its neighbours, then or from a reference function.
    folder = str(path.resolve().parent)
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        return runpy.run_path(str(path), run_name=f"lampinn_family_{path.stem}")
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        line = f", line {frames[-1].lineno}" if frames else ""
        raise InputError(f"{path}{line}: {describe(error)}") from error
