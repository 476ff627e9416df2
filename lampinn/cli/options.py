"""The arguments and options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import Field, fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from lampinn.errors import InputError
from lampinn.lam.settings import BACKENDS, PRESETS, Settings, preset


def input_file(meaning: str) -> Any:
    return typer.Option(help=meaning, exists=True, metavar="FILE", callback=_rereadable)


def _rereadable(path: Path | None) -> Path | None:
    if path is not None and not path.is_file():
        raise typer.BadParameter(f"{path} must be a file, not a folder or a pipe.")
    return path


FamilyName = Annotated[
    str, typer.Argument(metavar="FAMILY", help="A plugin's family, file.py, or file.py:name.")
]
ModelFile = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A saved model.", exists=True, dir_okay=False)
]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")]
Workers = Annotated[int | None, typer.Option(help="Run on this many local Dask processes.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
Backend = Annotated[str, typer.Option(metavar="|".join(BACKENDS), help="Where the kernels run.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A parameter's value.")
]
At = Annotated[Path | None, input_file("A table of the points at which to write the fields.")]
Tolerance = Annotated[float | None, typer.Option(help="The relative L2 error to reach.")]
Solver = Annotated[
    str | None, typer.Option(metavar="newton|adam", help="By default, the preset's own solver.")
]
Steps = Annotated[int | None, typer.Option(help="The most steps to spend on a task.")]


def named_numbers(option: str, assignments: list[str] | None) -> dict[str, float]:
    values: dict[str, float] = {}
    for assignment in assignments or []:
        name, _, value = (part.strip() for part in assignment.partition("="))
        if name in values:
            raise InputError(f"{option} gives {name} twice.")
        try:
            values[name] = float(value)
        except ValueError:
            raise InputError(
                f"{option} needs one NAME=NUMBER, as in nu=0.02, not {assignment!r}. Repeat "
                f"{option} for each name."
            ) from None
    return values


def with_settings(command: Callable[..., int]) -> Callable[..., int]:
    """Turns a command's `settings` parameter into one option for each setting."""
    options = [_option(setting) for setting in fields(Settings)]

    @wraps(command)
    def with_options(**arguments: Any) -> int:
        given = {option.name: arguments.pop(option.name) for option in options}
        return command(settings=preset(given.pop("preset") or "default", **given), **arguments)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
    with_options.__signature__ = inspect.Signature(own + options)  # type: ignore[attr-defined]
    with_options.__annotations__ = {p.name: p.annotation for p in own + options}
    return with_options


def _option(setting: Field) -> inspect.Parameter:
    defaults = [str(setting.default)] + [
        f"{name}: {values[setting.name]}"
        for name, values in PRESETS.items()
        if values.get(setting.name, setting.default) != setting.default
    ]
    option = typer.Option(
        help=f"{setting.metadata['help']} [{'; '.join(defaults)}]",
        metavar="|".join(setting.metadata.get("choices", ())) or None,
    )
    kind: Any = setting.type
    return inspect.Parameter(
        setting.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, option],
    )
