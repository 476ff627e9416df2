"""`lampinn compare`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lampinn.cli import options
from lampinn.cli.jobs import DONE, run_job
from lampinn.errors import InputError
from lampinn.lam.settings import MAX_STEPS, Settings, checked_number
from lampinn.study.comparison import plan as plans

if TYPE_CHECKING:
    from lampinn.lam.work import Work

MAX_SEEDS = 1000


@options.with_settings
def compare(
    command: typer.Context,
    family: options.FamilyName,
    out: options.Out,
    settings: Settings,
    methods: Annotated[
        str | None, typer.Option(metavar="NAME,NAME", help="By default, all that are installed.")
    ] = None,
    seeds: Annotated[int | None, typer.Option(help="Runs of each method. [5; quick: 2]")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="A first look, at small sizes.")] = False,
    default_solver: Annotated[bool, typer.Option(help="Show the default solver too.")] = True,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> int:
    """Compare methods at equal budgets, run the paper's experiments, and write a report.

    Unless you set them, it has 512 interior points and 32 on each boundary, and LAM-PINN
    takes turns of 24 + 6 steps with a meta rate of 0.003 and a routing rate of 0.03.
    """
    from lampinn import registry

    declared = registry.family(family)
    plan = plans.Plan(_method_names(methods), default_solver=default_solver)
    plan = plan.quick() if quick else plan
    asked = [name for name, value in command.params.items() if value is not None]
    settings = plans.sized(settings, quick, asked)
    if seeds is not None:
        plan = replace(plan, seeds=checked_number("seeds", seeds, int, 1, MAX_SEEDS))
    checked_number("transfer_steps", settings.transfer_steps, int, 1, MAX_STEPS)
    registry.clusterer(settings.clusterer)

    def job(folder: Path, work: "Work") -> int:
        from lampinn.study.comparison.report import compare_methods

        compare_methods(declared, settings, plan, folder, work)
        return DONE

    return run_job(
        job,
        inputs=("compare", declared, settings, asdict(plan)),
        writes=plans.WRITES,
        out=out,
        overwrite=overwrite,
        workers=workers,
        scheduler=scheduler,
    )


def _method_names(listed: str | None) -> tuple[str, ...]:
    from lampinn import registry

    if listed is None:
        return tuple(sorted(registry.methods(), key=lambda name: name != "lam"))
    names = dict.fromkeys(filter(None, map(str.strip, listed.split(","))))
    if not names:
        raise InputError("--methods needs at least one name, as in --methods lam,maml.")
    return tuple(registry.method(name).name for name in names)
