"""The `lampinn` command. Each command imports the heavy libraries only once it runs."""

import gc
import sys
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from lampinn import __version__
from lampinn.cli.compare import compare
from lampinn.cli.infer import infer
from lampinn.cli.jobs import BAD_INPUT, INTERRUPTED
from lampinn.cli.new_plugin import new_plugin
from lampinn.cli.plugins import plugins
from lampinn.cli.solve import solve
from lampinn.cli.train import run, train
from lampinn.errors import BackendError, InputError

COMMANDS: list[Callable[..., int | None]] = [run, train, solve, infer, compare, plugins, new_plugin]
MAX_WARNINGS = 20

app = typer.Typer(
    help="Train once on a family of PDEs, then solve each new design in moments.",
    epilog="Exit status: 0 done; 2 bad input; 3 some task missed its tolerance.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"lampinn {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def _with_plain_messages(command: Callable[..., int | None]) -> Callable[..., None]:
    """Shows errors and warnings without tracebacks, and exits with the command's status."""

    @wraps(command)
    def guarded(**arguments: Any) -> None:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _warning_printer()
                status = command(**arguments)
        except BrokenPipeError:
            raise  # as under `| head`, which typer ends quietly
        except (InputError, BackendError, OSError) as error:
            _say(f"Error: {_cause(error)}")
            status = BAD_INPUT
        except KeyboardInterrupt:
            _say("Interrupted. The same command goes on from the work that is finished.")
            status = INTERRUPTED
        raise typer.Exit(status or 0)

    return guarded


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)


def _warning_printer() -> Callable[..., None]:
    """A long table can draw a warning from each task, so only the first few are shown."""
    shown: set[str] = set()

    def show(message: Warning | str, *_: Any) -> None:
        if str(message) not in shown and len(shown) <= MAX_WARNINGS:
            shown.add(str(message))
            _say(
                f"Warning: {message}"
                if len(shown) <= MAX_WARNINGS
                else "No more warnings are shown."
            )

    return show


def _say(text: str) -> None:
    print(text, file=sys.stderr)


for _command in COMMANDS:
    app.command()(_with_plain_messages(_command))


def main() -> None:
    # Searching the libraries' objects for garbage, on import and on exit, takes a third of a solve.
    gc.disable()
    try:
        app(prog_name="lampinn")
    finally:
        gc.freeze()
