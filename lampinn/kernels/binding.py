"""One task's points, sources and coefficients, laid out as the kernels read them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise

import numpy as np
import sympy as sp

from lampinn.arrays import Buffer, address, as_array
from lampinn.errors import InputError
from lampinn.kernels import ir
from lampinn.kernels.lowering import Lowered, Space
from lampinn.problem.numeric import numeric
from lampinn.problem.terms import Array, Points, Scales, Task, Term


@dataclass(frozen=True, eq=False)
class Block:
    """The values of one term: its constants, then each of its columns."""

    code: ir.TermCode
    count: int
    values: Buffer

    @cached_property
    def record(self) -> tuple[int, int]:
        """The `Block` of csrc/common/job.h."""
        return address(self.values), self.count

    @property
    def columns(self) -> Buffer:
        return self.values[self.code.constants :].reshape(self.code.columns, self.count)

    @property
    def root_weights(self) -> Array:
        """[N]: the factor on each point's residuals."""
        return as_array(self.columns[0])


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

    def residuals(self, term: Term, jets: Array) -> Array:
        """The weighted residuals [R, N] where the scaled fields have these jets [F, C, N].

        The jets are the term's `Kernel.derivatives`.
        """
        block = self.blocks[term]
        residuals, _ = _uncollapsed(block.code, len(jets))
        return _evaluated(residuals, block, jets)

    def slopes(self, term: Term, jets: Array) -> Array:
        """The derivatives [R, F, C, N] of those residuals in the jets."""
        block = self.blocks[term]
        _, slopes = _uncollapsed(block.code, len(jets))
        return _evaluated(slopes, block, jets).reshape(-1, *jets.shape)


def _evaluated(expressions: tuple[sp.Expr, ...], block: Block, jets: Array) -> Array:
    code, flat = block.code, as_array(block.values)
    known = (*flat[code.constants :].reshape(code.columns, -1), *flat[: code.constants])
    outputs = jets.reshape(-1, block.count)
    with np.errstate(all="ignore"):
        results = _function(expressions, len(known), len(outputs))(*known, *outputs)
    values = np.empty((len(expressions), block.count), jets.dtype)
    for row, result in zip(values, results, strict=True):
        row[:] = result
    return values


@lru_cache(maxsize=1024)
def _function(
    expressions: tuple[sp.Expr, ...], values: int, outputs: int
) -> Callable[..., list[Array]]:
    return numeric(expressions, (*map(ir.value, range(values)), *map(ir.output, range(outputs))))


@lru_cache(maxsize=1024)
def _uncollapsed(code: ir.TermCode, fields: int) -> tuple[tuple[sp.Expr, ...], tuple[sp.Expr, ...]]:
    """The residuals and their slopes, with each derivative an output of its own."""
    jet, derivatives = code.jet, code.jet.derivatives
    channels: dict[sp.Symbol, sp.Expr] = {}
    for field in range(fields):
        separate = {d: ir.output(field * len(derivatives) + k) for k, d in enumerate(derivatives)}
        parts = [separate[index] for index in jet.plain] + [sp.S.Zero] * len(jet.sums)
        for mix, (channel, index) in zip(code.mixes, jet.mixed, strict=True):
            parts[channel] += ir.value(mix) * separate[index]
        channels |= {ir.output(field * jet.channels + c): part for c, part in enumerate(parts)}
    residuals = tuple(residual.xreplace(channels) for residual in code.residuals)
    outputs = [ir.output(column) for column in range(fields * len(derivatives))]
    return residuals, tuple(ir.slope(residual, each) for residual in residuals for each in outputs)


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
    codes: tuple[ir.TermCode, ...], values: list[Array], upload: Callable[[Array], Buffer]
) -> list[Block]:
    joined = upload(np.concatenate(values))  # one trip to the device
    spans = pairwise(accumulate(map(len, values), initial=0))
    return [
        Block(code, (end - start - code.constants) // code.columns, joined[start:end])
        for code, (start, end) in zip(codes, spans, strict=True)
    ]
