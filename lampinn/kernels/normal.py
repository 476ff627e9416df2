"""The matrix of the normal equations."""

from lampinn.arrays import Buffer, like, precision_of
from lampinn.kernels.backends import Dispatcher


def gram(rows: Buffer, backend: str = "auto") -> Buffer:
    """rows @ rows.mT for [..., n, m]. On a CPU it takes half the products."""
    dispatcher = Dispatcher(backend, str(rows.device))
    there = dispatcher.backend.array(rows, precision_of(rows.dtype))
    return like(rows, dispatcher.run(lambda chosen: chosen.gram(there)))
