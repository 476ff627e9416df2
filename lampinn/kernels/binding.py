"""One task's points, sources and coefficients, laid out as the kernels read them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from lampinn.errors import InputError
from lampinn.kernels import ir
from lampinn.kernels.lowering import Lowered, Space
from lampinn.kernels.torch_printer import evaluate
from lampinn.problem.numeric import numeric
from lampinn.problem.terms import Array, Points, Scales, Task, Term


@dataclass(frozen=True, eq=False)
class Block:
    """The values of one term: its constants, then each of its columns."""

    code: ir.TermCode
    count: int
    values: Tensor
    base: Tensor | None = None  # [fields, channels, count], added to the network's outputs

    @property
    def columns(self) -> Tensor:
        return self.values[self.code.constants :].view(self.code.columns, self.count)

    def known(self) -> dict[sp.Basic, Tensor]:
        values = (*self.columns, *self.values[: self.code.constants])
        return {ir.value(index): tensor for index, tensor in enumerate(values)}


@dataclass(frozen=True, eq=False)
class Bound:
    """A task on its points, ready for any number of kernel calls."""

    task: Task
    points: Mapping[Term, Points]
    scales: Scales
    blocks: Mapping[Term, Block]

    @cached_property
    def spans(self) -> dict[Term, slice]:
        """Each term's rows: residual by residual, point by point."""
        sizes = [block.count * len(block.code.residuals) for block in self.blocks.values()]
        ends = zip(self.blocks, sizes, accumulate(sizes), strict=True)
        return {term: slice(end - size, end) for term, size, end in ends}

    @property
    def rows(self) -> int:
        return max(span.stop for span in self.spans.values())

    def linearise(self, term: Term, jets: Tensor) -> tuple[Tensor, Tensor]:
        """The weighted residuals [..., R, N] and their slopes [..., R, F, C, N] at these jets.

        `jets` [..., F, C, N] are the whole scaled fields' `Kernel.derivatives(term)`.
        """
        block = self.blocks[term]
        *batch, fields, derivatives, count = jets.shape
        residuals, slopes = _uncollapsed(block.code, fields)
        known = block.known()
        known.update((ir.output(k), jet) for k, jet in enumerate(jets.flatten(-3, -2).unbind(-2)))
        values = jets.new_empty(*batch, len(residuals), count)
        gradients = jets.new_zeros(*batch, len(residuals), fields * derivatives, count)
        for row, residual in enumerate(residuals):
            values[..., row, :] = evaluate(residual, known, jets)
        for (row, column), slope in slopes.items():
            gradients[..., row, column, :] = evaluate(slope, known, jets)
        return values, gradients.unflatten(-2, (fields, derivatives))


@lru_cache(maxsize=1024)
def _uncollapsed(
    code: ir.TermCode, fields: int
) -> tuple[list[sp.Expr], dict[tuple[int, int], sp.Expr]]:
    """The residuals and their non-zero slopes, with each derivative an output of its own."""
    jet, derivatives = code.jet, code.jet.derivatives
    channels: dict[sp.Symbol, sp.Expr] = {}
    for field in range(fields):
        separate = {d: ir.output(field * len(derivatives) + k) for k, d in enumerate(derivatives)}
        parts = [separate[index] for index in jet.plain] + [sp.S.Zero] * len(jet.sums)
        for mix, (channel, index) in zip(code.mixes, jet.mixed, strict=True):
            parts[channel] += ir.value(mix) * separate[index]
        channels |= {ir.output(field * jet.channels + c): part for c, part in enumerate(parts)}
    residuals = [residual.xreplace(channels) for residual in code.residuals]
    return residuals, {
        (row, column): ir.slope(residual, ir.output(column))
        for row, residual in enumerate(residuals)
        for column in range(fields * len(derivatives))
        if residual.has(ir.output(column))
    }


def term_values(
    space: Space,
    term: Term,
    lowered: Lowered,
    task: Task,
    points: Points,
    scales: Scales,
    weight: float,
) -> Array:
    """What a `Block` holds, in float64."""
    code, count = lowered.code, len(points)
    if count == 0:
        raise InputError(f"{term.name!r} has no points.")
    flat = np.empty(code.constants + code.columns * count)
    constants, columns = flat[: code.constants], flat[code.constants :].reshape(-1, count)
    with np.errstate(all="ignore"):
        values = numeric(lowered.values, lowered.arguments)(
            np.sqrt(points.weights * (weight / points.weights.sum())),
            *points.coordinates.T,
            *(points.values[symbol] for symbol in lowered.supplied),
            *np.array([task[parameter.name] for parameter in space.parameters], dtype=float),
            *scales.centre,
            *scales.half_width,
            *scales.offset,
            *scales.amplitude,
            *scales.sizes[term.name],
        )
    for column, value in zip(columns, values, strict=False):
        column[:] = value
    constants[:] = values[code.columns :]
    if not np.isfinite(flat).all():
        point = points.coordinates[np.argmin(np.isfinite(columns).all(0))]
        where = dict(zip(map(str, space.coordinates), point, strict=True)) | task
        at = ", ".join(f"{name} = {value:g}" for name, value in where.items())
        raise InputError(f"A source or coefficient of {term.name!r} is not finite at {at}.")
    return flat


def to_blocks(
    codes: list[ir.TermCode], values: list[Array], dtype: torch.dtype, device: torch.device
) -> list[Block]:
    joined = torch.from_numpy(np.concatenate(values)).to(device, dtype)  # one trip to the device
    return [
        Block(code, (len(part) - code.constants) // code.columns, part)
        for code, part in zip(codes, joined.split([len(part) for part in values]), strict=True)
    ]
