"""Networks and their derivatives at given points, on the fused kernels."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from lampinn.arrays import Buffer, as_array, empty, like, precision_of
from lampinn.kernels import ir
from lampinn.kernels.backends import Dispatcher
from lampinn.kernels.binding import Block
from lampinn.kernels.call import Call
from lampinn.network import Shape, input_features, periodic_axes
from lampinn.problem.family import Family


def derivatives(
    family: Family,
    shape: Shape,
    weights: Buffer,
    scaled: Buffer,
    indices: Sequence[ir.MultiIndex],
    hidden: bool = False,
    backend: str = "auto",
) -> Buffer:
    """[T, F, C, N]: the C derivatives `indices` of T networks' fields at N scaled points [N, D].

    With `hidden`, of the last hidden layer's neurons instead.
    """
    count, neurons = len(scaled), shape.width if hidden else shape.outputs
    if count == 0 or len(weights) == 0:
        return empty(weights, len(weights), neurons, len(indices), count)
    dispatcher = Dispatcher(backend, str(weights.device))
    precision, wanted = precision_of(weights.dtype), tuple(map(tuple, indices))
    program = _program(family, wanted)
    (code,), (jet,) = program.terms, program.jets

    columns = np.ones((code.columns, count))
    columns[1:] = input_features(as_array(scaled, columns.dtype), program.periodic).T
    block = Block(code, count, dispatcher.backend.array(columns.ravel(), precision))
    there = dispatcher.backend.array(weights, precision)
    call = Call(program, shape, there, [(block,)] * len(weights))
    flat = dispatcher.run(lambda chosen: chosen.evaluate(call, "hidden" if hidden else "fields"))
    jets = like(weights, flat).reshape(len(weights), neurons, jet.channels, count)
    if wanted == jet.plain:
        return jets
    return jets[:, :, [jet.plain.index(index) for index in wanted]]


@lru_cache(maxsize=256)
def _program(family: Family, wanted: tuple[ir.MultiIndex, ...]) -> ir.Program:
    periodic = periodic_axes(family)
    code = ir.TermCode(ir.Jet.covering(wanted), columns=1 + len(periodic) + sum(periodic))
    return ir.Program(periodic, len(family.fields), (code,))
