"""A family's loss as batched operations on flat weights, the same on every backend."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lampinn.arrays import Buffer, empty, is_tensor, like, precision_of
from lampinn.kernels import ir
from lampinn.kernels.backends import Dispatcher
from lampinn.kernels.binding import Bound, term_values, to_blocks
from lampinn.kernels.call import ADAM_BETAS, AdamPlan, AdamState, Betas, Call
from lampinn.kernels.lowering import Space, lower
from lampinn.network import Groups, Shape, periodic_axes
from lampinn.problem.family import Family
from lampinn.problem.terms import Points, Scales, Task, Term


class Kernel:
    """Each operation takes weights [T, shape.size] and T bound tasks, and compiles at first use.

    Weights in NumPy give results in NumPy. Tensors give tensors, on the kernel's device.
    """

    def __init__(
        self,
        family: Family,
        terms: Sequence[Term] | None = None,
        dtype: Any = "float64",
        backend: str = "auto",
        device: str | None = None,
    ) -> None:
        self.family, self.precision = family, precision_of(dtype)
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
    def device(self) -> str:
        return self._dispatcher.backend.device

    def derivatives(self, term: Term) -> tuple[ir.MultiIndex, ...]:
        """The derivatives that `Bound.residuals` takes for this term, the value first."""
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
        blocks = to_blocks(self.program.terms, values, self._array)
        return Bound(task, points, scales, dict(zip(self._lowered, blocks, strict=True)))

    def residuals(self, shape: Shape, weights: Buffer, bounds: Sequence[Bound]) -> Buffer:
        """[T, rows], weighted so that the loss is the sum of their squares."""
        call = self._call(shape, weights, bounds)
        return like(
            weights, self._dispatcher.run(lambda chosen: chosen.evaluate(call, "residuals"))
        )

    def losses(self, shape: Shape, weights: Buffer, bounds: Sequence[Bound]) -> Buffer:
        """[T, terms]"""
        return self.gradient(shape, weights, bounds, shape.select((), False, False))[0]

    def gradient(
        self, shape: Shape, weights: Buffer, bounds: Sequence[Bound], groups: Groups | None = None
    ) -> tuple[Buffer, Buffer]:
        """Losses [T, terms], and the gradient [T, size] of their sum: zero outside `groups`."""
        call, trained = self._call(shape, weights, bounds), tuple(groups or shape.select())
        losses, gradient = self._dispatcher.run(lambda backend: backend.gradient(call, trained))
        return like(weights, losses), like(weights, gradient)

    def jacobian(
        self, shape: Shape, weights: Buffer, bounds: Sequence[Bound], groups: Groups | None = None
    ) -> tuple[Buffer, Buffer]:
        """Residuals [T, rows], and their derivatives [T, columns, rows] in the groups' weights."""
        call, trained = self._call(shape, weights, bounds), tuple(groups or shape.select())
        residuals, jacobian = self._dispatcher.run(lambda backend: backend.jacobian(call, trained))
        return like(weights, residuals), like(weights, jacobian)

    def adam(
        self,
        shape: Shape,
        weights: Buffer,
        bounds: Sequence[Bound],
        rates: Sequence[float],
        schedule: Sequence[float],
        state: AdamState | None = None,
        tied: bool = False,
        betas: Betas = ADAM_BETAS,
    ) -> tuple[Buffer, AdamState]:
        """Trains `weights` in place, and returns the loss [T, steps] before each step.

        `rates` has one for each group, 0 to freeze it, and `schedule` a factor for each step.
        Trained routing weights are clipped to [0, 1]. If `tied`, each task steps along the sum of
        all their gradients.
        """
        call = self._call(shape, weights, bounds)
        state = state or AdamState(np.zeros((2, *weights.shape), self.precision))
        state.moments = self._array(state.moments)
        if state.moments.shape[1:] != call.weights.shape or len(state.moments) != 2:
            raise ValueError("This Adam state belongs to other weights.")
        if len(schedule) == 0:
            return empty(weights, len(bounds), 0), state
        plan = AdamPlan(list(map(float, rates)), list(map(float, schedule)), tied, betas)
        losses = self._dispatcher.run(lambda backend: backend.adam(call, plan, state))
        state.steps += len(schedule)
        writable = weights.detach() if is_tensor(weights) else weights
        writable[...] = like(weights, call.weights)  # the same memory, unless they were converted
        return like(weights, losses.sum(-1)), state

    def _array(self, values: Buffer) -> Buffer:
        return self._dispatcher.backend.array(values, self.precision)

    def _call(self, shape: Shape, weights: Buffer, bounds: Sequence[Bound]) -> Call:
        weights = self._array(weights)
        blocks = {id(bound): tuple(bound.blocks.values()) for bound in bounds}
        return Call(self.program, shape, weights, [blocks[id(bound)] for bound in bounds])
