"""Finds, by the physics loss alone, the activation and frequency that a family's networks need.

Adam does not carry a small first layer from low frequencies to high ones: it has to start there.
"""

from dataclasses import replace
from typing import NamedTuple

import torch

from lampinn.lam.engine import Engine
from lampinn.network import ACTIVATIONS, Shape
from lampinn.network.modules import initial_weights

FREQUENCIES = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
TRIAL_SHARE = 0.1  # of the reference's steps
HELD_OUT = 1  # the draw that judges a trial, because high frequencies can fit points alone


class FirstLayer(NamedTuple):
    activation: str
    frequency: float


def choose_first_layer(engine: Engine, shape: Shape) -> FirstLayer:
    """The best of short trials on the centre task, among whatever the settings leave open."""
    settings = engine.settings
    activations = list(ACTIVATIONS) if settings.activation == "auto" else [settings.activation]
    frequencies = (settings.frequency,) if settings.frequency else FREQUENCIES
    candidates = [FirstLayer(name, value) for name in activations for value in frequencies]
    if len(candidates) == 1:
        return candidates[0]

    tasks, steps = [engine.family.centre] * len(frequencies), TRIAL_SHARE * settings.reference_steps
    losses = []
    for activation in activations:
        trial = replace(shape, activation=activation)
        starts = [
            initial_weights(trial, seeded(settings.seed), frequency) for frequency in frequencies
        ]
        weights = engine.tensor(torch.stack(starts))
        engine.adam(trial, weights, tasks, settings.reference_rate, round(steps))
        losses.append(engine.values(trial, weights, tasks, HELD_OUT))
    return candidates[int(torch.cat(losses).nan_to_num(torch.inf).argmin())]


def seeded(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed)
