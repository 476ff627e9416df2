"""From a family, or its name, to a model."""

from pathlib import Path
from typing import Any

from lampinn import registry
from lampinn.files.atomic import StrPath
from lampinn.lam import settings as presets
from lampinn.lam.jobs import job_key, open_work
from lampinn.lam.model import Model
from lampinn.lam.modules import train_modules
from lampinn.lam.settings import Settings
from lampinn.lam.work import Work
from lampinn.problem.family import Family


def train(
    family: Family | StrPath,
    *,
    preset: str = "default",
    checkpoints: StrPath | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    **settings: Any,
) -> Model:
    """Trains on a family, given as itself, by a plugin's name or as `file.py`.

    `settings` are `seed`, `width` and the others that `lampinn train --help` lists. With a folder
    for `checkpoints`, the same call goes on from the work that it has finished before. `workers`
    (local processes) or `scheduler` (an address) runs the independent tasks on Dask.
    """
    chosen = presets.preset(preset, **settings)
    family = registry.family(family)
    folder = None if checkpoints is None else Path(checkpoints) / job_key("train", family, chosen)
    with open_work(folder, workers, scheduler, progress) as work:
        return train_model(family, chosen, work)


def train_model(family: Family, settings: Settings, work: Work) -> Model:
    clusterer = registry.clusterer(settings.clusterer)
    if settings.preset == "paper":
        from lampinn.lam.paper import train_paper  # Only Adam needs torch.

        return Model(family, settings, train_paper(family, settings, clusterer, work))
    return Model(family, settings, *train_modules(family, settings, clusterer, work))
