"""What a method sees: a family's design, a budget, and the one engine that trains networks."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lampinn.errors import InputError
from lampinn.kernels.differentiable import layers_of, module_losses
from lampinn.kernels.torch_adam import Adam
from lampinn.lam.clusters import Clusterer
from lampinn.lam.engine import FORWARD_COST, Counts, Engine, schedule
from lampinn.lam.first_layer import FirstLayer, choose_first_layer, seeded
from lampinn.lam.settings import Settings
from lampinn.network import Layers, Shape, flatten
from lampinn.network.modules import RoutedNetwork, initial_weights
from lampinn.problem.design import design_tasks, unit_coordinates
from lampinn.problem.family import Family
from lampinn.problem.terms import Array, Task


class Context(Engine):
    """Counts each gradient evaluation in `spent`, for a method to hold against `budget`."""

    def __init__(
        self, family: Family, settings: Settings, clusterer: Clusterer, draws: int = 1
    ) -> None:
        super().__init__(family, settings, draws=draws)
        self.clusterer = clusterer
        self.tasks = design_tasks(family)
        self.budget = settings.budget
        self.rate = settings.rate
        self.generator = seeded(settings.seed)

    @property
    def remaining(self) -> int:
        """The whole gradient evaluations that are left of the budget."""
        return max(0, int(self.budget - self.spent))

    @cached_property
    def first_layer(self) -> FirstLayer:
        """It is the same for every method, so finding it is charged to none."""
        spent, chosen = self.spent, choose_first_layer(self, self._shape(self.settings.width))
        self.spent = spent
        return chosen

    @cached_property
    def shape(self) -> Shape:
        """The plain network whose number of weights is nearest to the routed network's."""
        width = self.settings.width
        size = self._shape(width, self.settings.clusters).size
        plain = min(map(self._shape, range(width, 3 * width + 1)), key=lambda s: abs(s.size - size))
        return replace(plain, activation=self.first_layer.activation)

    def initial(self, shape: Shape | None = None) -> Tensor:
        """New random weights [size], in the engine's precision and on its device."""
        frequency = self.first_layer.frequency
        return self.tensor(initial_weights(shape or self.shape, self.generator, frequency))

    def network(
        self, weights: Tensor | Array | None = None, shape: Shape | None = None
    ) -> RoutedNetwork:
        """A module with a copy of these flat weights, or new ones; by default, of `self.shape`."""
        shape = shape or self.shape
        weights = self.initial(shape) if weights is None else self.tensor(weights)
        sizes = (shape.clusters, shape.width, shape.input_depth, shape.meta_depth)
        return RoutedNetwork(
            self.family, *sizes, shape.activation, scales=self.scales, weights=weights
        )

    def places(self, tasks: Sequence[Task]) -> Tensor:
        """The parameters [T, P], from -1 to 1 over their ranges, each on its declared scale."""
        return self.tensor(2 * unit_coordinates(self.family, tasks) - 1)

    def nearest(self, task: Task) -> int:
        """The index of the design task whose parameters are nearest to this one's."""
        return int((self.places(self.tasks) - self.places([task])).square().sum(1).argmin())

    def batches(self, size: int, cost: float = 1, reserve: float = 0) -> list[list[int]]:
        """As many batches of the design's indices as the budget allows, less `reserve`.

        Each member costs `cost`. They come from shuffled passes, so all tasks get equal turns.
        """
        size = min(size, len(self.tasks))
        count = max(0, int((self.remaining - reserve) / (size * cost)))
        order: list[int] = []
        while len(order) < count * size:
            order += torch.randperm(len(self.tasks), generator=self.generator).tolist()
        return [order[start : start + size] for start in range(0, count * size, size)]

    def loss(
        self, network: nn.Module, task: Task, draw: int = 0, interior: int | None = None
    ) -> Tensor:
        """The physics loss, differentiable, on the points of this draw."""
        return self.losses([network], [task], draw, [interior] if interior else None)[0]

    def losses(
        self,
        networks: Sequence[nn.Module],
        tasks: Sequence[Task],
        draw: int = 0,
        interior: Counts = None,
    ) -> Tensor:
        """[T]: each network's loss on its task, in one kernel call. More points cost more."""
        self.spent += self._cost(tasks, interior) * (1 if torch.is_grad_enabled() else FORWARD_COST)
        return module_losses(self.kernel, networks, self.bounds(tasks, draw, interior))

    def flat_losses(
        self, shape: Shape, weights: Tensor, tasks: Sequence[Task], interior: Counts = None
    ) -> Tensor:
        """`losses` for weights [T, size] that are computed all together, which is much faster."""
        fixed = weights.detach()
        losses, gradients = self.gradients(shape, fixed, tasks, interior=interior)
        return losses + torch.linalg.vecdot(weights - fixed, gradients)

    def fit(self, network: nn.Module, task: Task, steps: int, rate: float | None = None) -> Array:
        """Trains whatever in the network requires a gradient, and returns each step's loss."""
        return self.fit_many([network], [task], steps, rate)[0]

    def fit_many(
        self,
        networks: Sequence[nn.Module],
        tasks: Sequence[Task],
        steps: int,
        rate: float | None = None,
    ) -> Array:
        """`fit` for each pair at once: [T, steps]. A shared parameter follows the summed loss."""
        rate, steps = self.rate if rate is None else rate, int(steps)
        for network in networks:
            network.to(self.kernel.device)
        if rates := self._native_rates(networks, rate):
            return self._fit_natively(networks, tasks, rates, steps)

        routings = [layers.routing for layers in map(layers_of, networks) if layers is not None]
        clipped = [routing for routing in routings if isinstance(routing, nn.Parameter)]
        trainable = {p: rate for network in networks for p in network.parameters()}
        trainable |= dict.fromkeys(clipped, self.settings.routing_rate)
        by_rate = defaultdict(list)
        for parameter, own_rate in trainable.items():
            if parameter.requires_grad:
                by_rate[own_rate].append(parameter)
        groups = [{"params": group, "lr": own_rate} for own_rate, group in by_rate.items()]
        if not groups:
            return np.empty((len(tasks), 0))
        history = self.minimise(groups, lambda _: self.losses(networks, tasks), steps, clip=clipped)
        return history.reshape(steps, len(tasks)).T

    def minimise(
        self,
        parameters: Iterable[Tensor] | Iterable[dict],
        objective: Callable[[int], Tensor],
        steps: int,
        rate: float | None = None,
        clip: Sequence[Tensor] = (),
    ) -> Array:
        """Adam on the sum of `objective(step)`, whose values it returns, with the usual schedule.

        `parameters` are tensors, or groups of "params" with their "lr". `clip` stays in [0, 1].
        """
        rate = self.rate if rate is None else rate
        given: list[Any] = list(parameters)
        groups: list[Any] = given if isinstance(given[0], dict) else [{"params": given}]
        if unknown := sorted({key for group in groups for key in group} - {"params", "lr"}):
            raise InputError(
                f"A group of parameters takes 'params' and 'lr', not {unknown[0]!r}: all methods "
                "share one Adam. Add a penalty to the objective, or use your own optimiser."
            )
        rated = [(group["params"], group.get("lr", rate)) for group in groups]
        optimiser, history = Adam(rated, self.settings.betas), []
        for step, factor in enumerate(schedule(steps).tolist()):
            values = objective(step)
            optimiser.step(values, factor)
            for tensor in clip:
                tensor.detach().clamp_(0, 1)
            self.steps_taken += 1
            history.append(values.detach())
        return torch.stack(history).numpy(force=True).astype(float) if history else np.empty(0)

    def _shape(self, width: int, clusters: int = 0) -> Shape:
        depths = self.settings.input_depth, self.settings.meta_depth
        return Shape.of(self.family, width, *depths, clusters)

    def _native_rates(self, networks: Sequence[nn.Module], rate: float) -> list[float] | None:
        """The rate of each layer, if the networks are alike and made of their own parameters."""
        plans: set[tuple[Shape, tuple[bool, ...]]] = set()
        parameters = []
        for layers in map(layers_of, networks):
            if layers is None or not all(isinstance(t, nn.Parameter) for t in layers.tensors()):
                return None
            parameters += layers.tensors()
            plans.add((flatten(layers)[0], tuple(t.requires_grad for t in layers.tensors())))
        if len(plans) > 1 or len(set(map(id, parameters))) < len(parameters):
            return None
        shape, trains = plans.pop()
        dense, routing = trains[: 2 * len(shape.layers)], trains[2 * len(shape.layers) :]
        if dense[::2] != dense[1::2]:  # a bias is frozen without its weight, or the reverse
            return None
        return [rate * flag for flag in dense[::2]] + [self.settings.routing_rate * any(routing)]

    def _fit_natively(
        self, networks: Sequence[nn.Module], tasks: Sequence[Task], rates: list[float], steps: int
    ) -> Array:
        all_layers: list[Layers] = [network.layers() for network in networks]  # type: ignore[operator]
        with torch.no_grad():
            shapes, rows = zip(*map(flatten, all_layers), strict=True)
            weights = torch.stack(rows)
            history = self.adam(shapes[0], weights, tasks, rates, steps)
            for layers, row in zip(all_layers, weights, strict=True):
                for own, new in zip(layers.tensors(), shapes[0].split(row).tensors(), strict=False):
                    own.copy_(new)
        return history
