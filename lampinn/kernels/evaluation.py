"""Networks and their derivatives at given points, on the fused kernels."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lampinn.kernels import ir
from lampinn.kernels.backends import Dispatcher
from lampinn.kernels.binding import Block
from lampinn.kernels.call import Call
from lampinn.network import Shape, input_features, periodic_axes
from lampinn.problem.family import Family
from lampinn.problem.terms import Array


def derivatives(
    family: Family,
    shape: Shape,
    weights: Tensor,
    scaled: Tensor | Array,
    indices: Sequence[ir.MultiIndex],
    hidden: bool = False,
    backend: str = "auto",
) -> Tensor:
    """[T, F, C, N]: the C derivatives `indices` of T networks' fields at N scaled points [N, D].

    With `hidden`, of the last hidden layer's neurons instead. The result is beside the weights.
    """
    count, neurons = len(scaled), shape.width if hidden else shape.outputs
    if count == 0 or len(weights) == 0:
        return weights.new_empty(len(weights), neurons, len(indices), count)
    dispatcher = Dispatcher(backend, weights.device)
    device, periodic = dispatcher.backend.device, periodic_axes(family)
    wanted = [tuple(index) for index in indices]
    jet = ir.Jet.covering(wanted)
    code = ir.TermCode(jet, columns=1 + shape.inputs)

    columns = torch.ones(code.columns, count, dtype=weights.dtype, device=device)
    columns[1:] = input_features(torch.as_tensor(scaled, dtype=torch.float64).detach(), periodic).T
    call = Call(
        ir.Program(periodic, len(family.fields), (code,)),
        shape,
        weights.detach().to(device).contiguous(),
        [(Block(code, count, columns.view(-1)),)] * len(weights),
    )
    flat = dispatcher.run(lambda chosen: chosen.evaluate(call, "hidden" if hidden else "fields"))
    jets = flat.view(len(weights), neurons, jet.channels, count)
    if tuple(wanted) != jet.plain:
        jets = jets[:, :, [jet.plain.index(index) for index in wanted]]
    return jets.to(weights.device)
