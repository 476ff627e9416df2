"""What a backend is asked, and what it must offer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from lampinn.arrays import Buffer, precision_of
from lampinn.kernels.binding import Block
from lampinn.kernels.ir import Program, TermCode
from lampinn.network import Groups, Shape

Output = Literal["residuals", "fields", "hidden"]


@dataclass(frozen=True, eq=False)
class Call:
    """A batch of tasks, checked here so that no wrong shape reaches native code."""

    program: Program
    shape: Shape
    weights: Buffer  # [tasks, size], from `Backend.array`
    blocks: Sequence[Sequence[Block]]  # by task, then by term

    def __post_init__(self) -> None:
        program, shape, weights = self.program, self.shape, self.weights
        if (shape.inputs, shape.outputs) != (program.inputs, program.fields):
            raise ValueError(
                f"The network has {shape.inputs} inputs and {shape.outputs} outputs, but the "
                f"family needs {program.inputs} and {program.fields}."
            )
        needed = (len(self.blocks), shape.size)
        if weights.shape != needed or not self.blocks:
            raise ValueError(f"Weights must be {needed}, not {tuple(weights.shape)}.")
        for blocks in self.distinct_blocks:
            if tuple(block.code for block in blocks) != program.terms:
                raise ValueError("A task was bound to the terms of another kernel.")
            if _storage(blocks[0].values) != _storage(weights):
                raise ValueError("A task was bound in another precision or on another device.")

    @property
    def precision(self) -> np.dtype:
        return precision_of(self.weights.dtype)

    @property
    def distinct_blocks(self) -> list[Sequence[Block]]:
        return list({id(blocks): blocks for blocks in self.blocks}.values())

    def rows_per_point(self, code: TermCode, output: Output) -> int:
        if output == "residuals":
            return len(code.residuals)
        return code.jet.channels * (self.shape.width if output == "hidden" else self.shape.outputs)

    def rows(self, output: Output) -> int:
        """The length of one task's output, which all the tasks must share."""
        lengths = {
            sum(block.count * self.rows_per_point(block.code, output) for block in blocks)
            for blocks in self.distinct_blocks
        }
        if len(lengths) > 1:
            raise ValueError(f"The tasks of this call need equal rows, not {sorted(lengths)}.")
        return lengths.pop()


def _storage(values: Buffer) -> tuple[np.dtype, str]:
    return precision_of(values.dtype), str(values.device)


@dataclass
class AdamState:
    moments: Buffer  # [2, tasks, size]: the running means of the gradient and of its square
    steps: int = 0


Betas = tuple[float, float]  # what each step keeps of those two means
ADAM_BETAS = (0.9, 0.999)
ADAM_EPSILON = 1e-12  # well under the gradients of a scaled loss near 1e-8


@dataclass(frozen=True)
class AdamPlan:
    rates: Sequence[float]  # for each group; 0 freezes it
    schedule: Sequence[float]  # for each step, a factor on the rates
    tied: bool  # every task steps along the sum of all their gradients
    betas: Betas = ADAM_BETAS


class Backend(Protocol):
    name: str
    device: str  # as torch names it

    def array(self, values: Buffer, dtype: np.dtype) -> Buffer:
        """The values, contiguous, in the memory that this backend works on."""

    def evaluate(self, call: Call, output: Output) -> Buffer:
        """[tasks, rows]: term by term, then by residual or by neuron and channel, then by point."""

    def gradient(self, call: Call, groups: Groups) -> tuple[Buffer, Buffer]:
        """Losses [tasks, terms], and the gradient [tasks, size] of their sum: 0 where frozen."""

    def jacobian(self, call: Call, groups: Groups) -> tuple[Buffer, Buffer]:
        """Residuals [tasks, rows], and the transposed Jacobian [tasks, columns, rows]."""

    def adam(self, call: Call, plan: AdamPlan, state: AdamState) -> Buffer:
        """Updates the weights and the moments. Returns the losses [tasks, steps, terms]."""

    def gram(self, rows: Buffer) -> Buffer:
        """rows @ rows.mT, for contiguous rows."""
