"""Everything that a user can set, with its limits, and the two presets.

The command line builds its options from these fields, so this file imports nothing heavy.
"""

import math
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from lampinn.errors import InputError

MAX_POINTS = 1_000_000
MAX_STEPS = 10_000_000
MAX_EPOCHS = 1000
BACKENDS = ("auto", "cpu", "cuda", "torch")


def _number(default: float, low: float, high: float, meaning: str) -> Any:
    return field(default=default, metadata={"help": meaning, "range": (low, high)})


def _steps(default: int, meaning: str) -> Any:
    return _number(default, 0, MAX_STEPS, meaning)


def _rate(default: float, meaning: str) -> Any:
    return _number(default, 0, 10, meaning)


def _text(default: str, meaning: str, *choices: str) -> Any:
    return field(default=default, metadata={"help": meaning, "choices": choices})


@dataclass(frozen=True)
class Settings:
    """The values written here are the default preset's."""

    preset: str = _text("default", "The training algorithm.", "default", "paper")
    seed: int = _number(0, 0, 2**31 - 1, "Seeds the weights, points and clusters.")
    backend: str = _text("auto", "Where the kernels run.", *BACKENDS)
    precision: str = _text("float32", "The precision of Adam.", "float32", "float64")

    width: int = _number(16, 1, 256, "Neurons in each hidden layer.")
    input_depth: int = _number(1, 1, 8, "Hidden layers in each input network.")
    meta_depth: int = _number(2, 0, 8, "Hidden layers in the meta network.")
    activation: str = _text("auto", "The activation; auto tries both.", "tanh", "sin", "auto")
    frequency: float = _number(0.0, 0, 1000, "The first layer's starting frequency; 0 chooses it.")
    clusters: int = _number(0, 0, 8, "The number of clusters; 0 chooses it.")
    clusterer: str = _text("kmeans", "A plugin's clusterer.")

    interior: int = _number(1024, 1, MAX_POINTS, "Points in the interior.")
    boundary: int = _number(64, 1, MAX_POINTS, "Points on each boundary.")
    condition_weight: float = _number(
        0.0, 0, 1e9, "The conditions' weight; 0 leaves it to the solver."
    )

    reference_steps: int = _steps(1500, "Adam steps on the centre task.")
    affinity_steps: int = _steps(30, "Adam steps on each design task, to measure its affinity.")
    cluster_steps: int = _steps(200, "Adam steps on a cluster's task in each round.")
    meta_steps: int = _steps(20, "Adam steps of the meta network alone in each round.")
    epochs: int = _number(1, 1, MAX_EPOCHS, "Passes over the design in the two-phase training.")
    budget: int = _steps(8000, "Gradient evaluations for each method's training in a comparison.")
    transfer_steps: int = _steps(500, "Adam steps on a new task.")
    reference_rate: float = _rate(2e-2, "Adam's rate for the reference and the affinities.")
    rate: float = _rate(1e-2, "Adam's rate in training on the design.")
    meta_rate: float = _rate(3e-4, "Adam's rate while the meta network trains alone.")
    transfer_rate: float = _rate(1e-2, "Adam's rate on a new task.")
    routing_rate: float = _rate(0.1, "Adam's rate for the routing weights.")
    beta1: float = _number(0.9, 0, 0.9999, "What Adam keeps of its mean gradient at each step.")
    # The usual 0.999 remembers the first, large gradients for a whole run, and so crawls.
    beta2: float = _number(0.95, 0, 0.9999, "What Adam keeps of its mean squared gradient.")

    def __post_init__(self) -> None:
        for setting in fields(self):
            object.__setattr__(self, setting.name, _checked(setting, getattr(self, setting.name)))

    @property
    def betas(self) -> tuple[float, float]:
        return self.beta1, self.beta2


# How each preset differs from the values above.
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {
        "width": 32,
        "reference_steps": 3000,
        "cluster_steps": 300,
        "transfer_steps": 1000,
        "rate": 3e-3,
    },
}


def preset(name: str = "default", **overrides: Any) -> Settings:
    """A preset's settings, with those given in their place. None means the preset's own."""
    if name not in PRESETS:
        raise InputError(f"There is no preset {name!r}. The presets are: {', '.join(PRESETS)}.")
    names = [setting.name for setting in fields(Settings)]
    if unknown := sorted(overrides.keys() - names):
        raise InputError(f"There is no setting {unknown[0]!r}. They are: {', '.join(names)}.")
    given = {key: value for key, value in overrides.items() if value is not None}
    given["preset"] = name
    return Settings(**(PRESETS[name] | given))


def checked_number(name: str, value: Any, kind: Any, low: float, high: float) -> Any:
    """`value` as a plain int or float, if it is one and lies from `low` to `high`."""
    wanted, noun = (Integral, "a whole number") if kind is int else (Real, "a number")
    is_number = isinstance(value, wanted) and not isinstance(value, bool)
    if not (is_number and low <= value <= high):
        limits = f"from {low:,} to {high:,}" if math.isfinite(high) else f"of at least {low:,}"
        raise InputError(f"{name} must be {noun} {limits}, not {value!r}.")
    return kind(value)


def _checked(setting: Field, value: Any) -> Any:
    if "range" in setting.metadata:
        return checked_number(setting.name, value, setting.type, *setting.metadata["range"])
    choices = setting.metadata["choices"]
    if not isinstance(value, str) or (choices and value not in choices):
        wanted = f"one of {', '.join(choices)}" if choices else "a name"
        raise InputError(f"{setting.name} must be {wanted}, not {value!r}.")
    return value
