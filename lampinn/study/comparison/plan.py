"""What a comparison covers. The command line reads this before anything heavy is imported."""

from dataclasses import dataclass, replace

from lampinn.lam.settings import Settings, preset

CONVENTIONAL = "conventional"  # the variant of `scratch` that gets this many times the steps:
CONVENTIONAL_FACTOR = 10

_TABLES = (
    "results summary claims curves conventional ablations ablation-results extrapolation rates "
    "layers clusters probes embedding routing fields"
)
WRITES = (*(f"{name}.csv" for name in _TABLES.split()), "report.html")

QUICK_SETTINGS = {
    "interior": 256,
    "boundary": 16,
    "budget": 1500,
    "transfer_steps": 100,
}


@dataclass(frozen=True)
class Plan:
    methods: tuple[str, ...]
    seeds: int = 5
    default_solver: bool = True
    validation_tasks: int = 4
    outlying_tasks: int = 3  # at each reach
    training_factors: tuple[float, ...] = (0.3, 1, 3)  # on the settings' rates, to search
    transfer_factors: tuple[float, ...] = (0.3, 1, 3, 10)


def quick(plan: Plan, settings: Settings) -> tuple[Plan, Settings]:
    """A first look. Sizes that differ from the preset's were asked for, and stay."""
    usual = preset(settings.preset)
    smaller = {
        name: value
        for name, value in QUICK_SETTINGS.items()
        if getattr(settings, name) == getattr(usual, name)
    }
    search = {"training_factors": (1,), "transfer_factors": (0.3, 1, 3)}
    plan = replace(plan, seeds=2, validation_tasks=2, outlying_tasks=1, **search)  # type: ignore[arg-type]
    return plan, replace(settings, **smaller)  # type: ignore[arg-type]
