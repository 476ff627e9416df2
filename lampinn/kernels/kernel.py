"""A family's loss as batched operations on flat weights, the same on every backend."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from lampinn.errors import InputError
from lampinn.kernels import ir
from lampinn.kernels.backends import Dispatcher
from lampinn.kernels.binding import Bound, term_values, to_blocks
from lampinn.kernels.call import AdamPlan, AdamState, Call
from lampinn.kernels.differentiable import module_losses
from lampinn.kernels.lowering import Space, lower
from lampinn.kernels.source import C_TYPES
from lampinn.network import Groups, Shape, periodic_axes
from lampinn.problem.family import Family
from lampinn.problem.terms import Points, Scales, Task, Term


class Kernel:
    """Each operation takes weights [T, shape.size] and T bound tasks, and compiles at first use."""

    def __init__(
        self,
        family: Family,
        terms: Sequence[Term] | None = None,
        dtype: torch.dtype = torch.float64,
        backend: str = "auto",
        device: torch.device | None = None,
    ) -> None:
        if dtype not in C_TYPES:
            raise InputError(f"The precision must be float32 or float64, not {dtype}.")
        self.family, self.dtype = family, dtype
        self.terms = tuple(family.terms if terms is None else terms)
        periodic = periodic_axes(family)
        self._space = Space(family.coordinates, periodic, family.fields, family.parameters)
        self._lowered = {term: lower(self._space, term) for term in self.terms}
        codes = tuple(lowered.code for lowered in self._lowered.values())
        self.program = ir.Program(periodic, len(family.fields), codes)
        self._dispatcher = Dispatcher(backend, device)

    @property
    def backend(self) -> str:
        return self._dispatcher.backend.name

    @property
    def device(self) -> torch.device:
        return self._dispatcher.backend.device

    def derivatives(self, term: Term) -> tuple[ir.MultiIndex, ...]:
        """The derivatives that `Bound.linearise` takes for this term, the value first."""
        return self._lowered[term].code.jet.derivatives

    def bind(
        self,
        task: Task,
        points: Mapping[Term, Points],
        scales: Scales,
        weights: Mapping[str, float] | None = None,
    ) -> Bound:
        """Evaluates all that is free of the fields. `weights` go by a term's name or kind."""
        weights = weights or {}
        values = []
        for term, lowered in self._lowered.items():
            weight = weights.get(term.name, weights.get(term.kind, 1.0))
            values.append(
                term_values(self._space, term, lowered, task, points[term], scales, weight)
            )
        blocks = to_blocks(list(self.program.terms), values, self.dtype, self.device)
        return Bound(task, points, scales, dict(zip(self._lowered, blocks, strict=True)))

    def add_base(self, bound: Bound, shape: Shape, weights: Tensor) -> Bound:
        """The same task, with the sum of these frozen networks added to the trained one."""
        call = self._call(shape, weights, [bound] * len(weights))
        total = self._dispatcher.run(lambda backend: backend.evaluate(call, "fields")).sum(0)
        sizes = [b.count * call.rows_per_point(b.code, "fields") for b in bound.blocks.values()]
        blocks = {}
        for (term, block), part in zip(bound.blocks.items(), total.split(sizes), strict=True):
            base = part.view(shape.outputs, -1, block.count)
            blocks[term] = replace(block, base=base if block.base is None else base + block.base)
        return replace(bound, blocks=blocks)

    def residuals(self, shape: Shape, weights: Tensor, bounds: Sequence[Bound]) -> Tensor:
        """[T, rows], weighted so that the loss is the sum of their squares."""
        call = self._call(shape, weights, bounds)
        return self._dispatcher.run(lambda backend: backend.evaluate(call, "residuals"))

    def losses(self, shape: Shape, weights: Tensor, bounds: Sequence[Bound]) -> Tensor:
        """[T, terms]"""
        return self.gradient(shape, weights, bounds, shape.select((), False, False))[0]

    def gradient(
        self, shape: Shape, weights: Tensor, bounds: Sequence[Bound], groups: Groups | None = None
    ) -> tuple[Tensor, Tensor]:
        """Losses [T, terms], and the gradient [T, size] of their sum: zero outside `groups`."""
        call, trained = self._call(shape, weights, bounds), tuple(groups or shape.select())
        return self._dispatcher.run(lambda backend: backend.gradient(call, trained))

    def jacobian(
        self, shape: Shape, weights: Tensor, bounds: Sequence[Bound], groups: Groups | None = None
    ) -> tuple[Tensor, Tensor]:
        """Residuals [T, rows], and their derivatives [T, columns, rows] in the groups' weights."""
        call, trained = self._call(shape, weights, bounds), tuple(groups or shape.select())
        return self._dispatcher.run(lambda backend: backend.jacobian(call, trained))

    def adam(
        self,
        shape: Shape,
        weights: Tensor,
        bounds: Sequence[Bound],
        rates: Sequence[float],
        schedule: Sequence[float],
        state: AdamState | None = None,
        tied: bool = False,
    ) -> tuple[Tensor, AdamState]:
        """Trains `weights` in place, and returns the loss [T, steps] before each step.

        `rates` has one for each group, 0 to freeze it, and `schedule` a factor for each step.
        Trained routing weights are clipped to [0, 1]. If `tied`, each task steps along the sum of
        all their gradients.
        """
        call = self._call(shape, weights, bounds)
        state = state or AdamState(call.weights.new_zeros(2, *call.weights.shape))
        state.moments = state.moments.to(call.weights).contiguous()
        if state.moments.shape[1:] != call.weights.shape or len(state.moments) != 2:
            raise ValueError("This Adam state belongs to other weights.")
        if len(schedule) == 0:
            return call.weights.new_empty(len(bounds), 0), state
        plan = AdamPlan([float(r) for r in rates], [float(factor) for factor in schedule], tied)
        losses = self._dispatcher.run(lambda backend: backend.adam(call, plan, state))
        state.steps += len(schedule)
        weights.detach().copy_(call.weights)  # nothing to copy, unless they had to be converted
        return losses.sum(-1), state

    def loss(self, networks: Sequence[nn.Module], bounds: Sequence[Bound]) -> Tensor:
        """[T], differentiable. Networks that have `layers()` run fused, any others in autograd."""
        return module_losses(self, networks, bounds)

    def _call(self, shape: Shape, weights: Tensor, bounds: Sequence[Bound]) -> Call:
        weights = weights.detach().to(self.device, self.dtype).contiguous()
        blocks = {id(bound): tuple(bound.blocks.values()) for bound in bounds}
        return Call(self.program, shape, weights, [blocks[id(bound)] for bound in bounds])
