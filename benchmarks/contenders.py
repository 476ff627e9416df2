"""Who is timed: the fused kernels, nested autograd, and the peers in each of their layouts."""

from contextlib import nullcontext
from functools import partial

import numpy as np

from lampinn.arrays import as_array
from lampinn.kernels import Kernel, derivatives, gram
from lampinn.solvers.threads import solving
from peers.taylor import Layout
from peers.with_jax import JaxPeer
from peers.with_torch import TorchPeer
from ratios import AUTOGRAD, FUSED, ONE_THREAD
from workloads import CHECKED_STEPS, RATE, TERM_WEIGHTS

PEERS = {"torch.compile": TorchPeer, "jax": JaxPeer}


class Lampinn:
    """Each operation returns the call to time; `arrays` turns its result into NumPy arrays."""

    def __init__(self, workload, backend=None, dtype=None, steps=None):
        self.workload, self.steps = workload, steps or workload.steps
        self.backend = backend or workload.device
        dtype, device = dtype or workload.dtype, workload.device
        self.kernel = Kernel(workload.family, dtype=dtype, backend=self.backend, device=device)
        weights = workload.weights.to(self.kernel.device, dtype, copy=True)
        self.weights = weights.numpy() if self.backend == "cpu" else weights
        tasks = zip(workload.tasks, workload.points, workload.scales, strict=True)
        bounds = [self.kernel.bind(*task, weights=TERM_WEIGHTS) for task in tasks]
        self.arguments = workload.shape, self.weights, bounds

    def forward(self):
        load = self.workload
        interior = load.points[0][load.family.terms[0]].coordinates
        xs = load.scales[0].scaled(interior)
        value = [(0,) * xs.shape[1]]
        arguments = load.family, load.shape, self.weights, xs, value
        return partial(derivatives, *arguments, backend=self.backend)

    def residuals(self):
        return partial(self.kernel.residuals, *self.arguments)

    def gradient(self):
        return partial(self.kernel.gradient, *self.arguments)

    def training(self):
        rates = [RATE] * (len(self.workload.shape.layers) + 1)
        return partial(self.kernel.adam, *self.arguments, rates, np.ones(self.steps))

    def normal_equations(self):
        def call():
            residuals, transposed = self.kernel.jacobian(*self.arguments)
            with solving() if self.backend == "cpu" else nullcontext():
                return gram(transposed, self.backend), transposed @ residuals[..., None]

        return call

    def arrays(self, operation, result):
        if operation == "gradient":
            result = result[0].sum(-1), result[1]
        elif operation == "training":
            result = [result[0][:, :CHECKED_STEPS]]
        elif operation != "normal_equations":
            result = [result]
        return [as_array(array) for array in result]


def contender(name, workload):
    """`name` is one of those above, or "PEER/LAYOUT", or "PEER/LAYOUT/tf32"."""
    if name in (FUSED, ONE_THREAD, AUTOGRAD):
        return Lampinn(workload, "torch" if name == AUTOGRAD else None)
    peer, layout, *tf32 = name.split("/")
    return PEERS[peer](workload, Layout.named(layout), tf32=bool(tf32))
