"""What a comparison covers. The command line reads this before anything heavy is imported."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from lampinn.lam.settings import Settings

CONVENTIONAL = "conventional"  # the variant of `scratch` that gets this many times the steps:
CONVENTIONAL_FACTOR = 10

_TABLES = (
    "results summary claims curves conventional ablations ablation-results extrapolation rates "
    "layers clusters probes embedding routing fields"
)
WRITES = (*(f"{name}.csv" for name in _TABLES.split()), "report.html")

# In place of the default preset's. Short turns keep LAM-PINN from forgetting the earlier tasks.
USUAL_SETTINGS = {
    "interior": 512,
    "boundary": 32,
    "cluster_steps": 24,
    "meta_steps": 6,
    "meta_rate": 3e-3,
    "routing_rate": 0.03,
}
QUICK_SETTINGS = {"interior": 256, "boundary": 16, "budget": 1500, "transfer_steps": 200}


@dataclass(frozen=True)
class Plan:
    methods: tuple[str, ...]
    seeds: int = 5
    default_solver: bool = True
    validation_tasks: int = 5
    outlying_tasks: int = 3  # at each reach
    draws: int = 32  # the sets of points that the steps take in turn
    training_reach: int = 4  # how many rungs the search may go from the settings' rate
    transfer_reach: int = 4

    def quick(self) -> "Plan":
        smaller = {"seeds": 2, "validation_tasks": 2, "outlying_tasks": 1, "draws": 8}
        return replace(self, training_reach=0, **smaller)  # type: ignore[arg-type]


def sized(settings: Settings, quick: bool, asked: Collection[str]) -> Settings:
    """With a comparison's own sizes, except for the settings that were `asked` for by name."""
    sizes: dict[str, Any] = dict(USUAL_SETTINGS) if settings.preset == "default" else {}
    sizes |= QUICK_SETTINGS if quick else {}
    return replace(settings, **{name: size for name, size in sizes.items() if name not in asked})
