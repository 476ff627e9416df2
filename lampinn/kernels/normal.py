"""The matrix of the normal equations."""

from torch import Tensor

from lampinn.kernels.backends import Dispatcher


def gram(rows: Tensor, backend: str = "auto") -> Tensor:
    """rows @ rows.mT for [..., n, m], beside `rows`. On a CPU it takes half the products."""
    dispatcher = Dispatcher(backend, rows.device)
    there = rows.detach().to(dispatcher.backend.device).contiguous()
    return dispatcher.run(lambda chosen: chosen.gram(there)).to(rows.device)
