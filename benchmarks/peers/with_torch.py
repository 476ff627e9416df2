"""Taylor mode under torch.compile."""

import numpy as np
import torch

from lampinn.kernels.call import ADAM_EPSILON
from peers.base import TaylorPeer
from workloads import CHECKED_STEPS, RATE


def compiled(function):
    return torch.compile(function, fullgraph=True, dynamic=False)


class TorchPeer(TaylorPeer):
    def __init__(self, workload, layout, tf32=False):
        torch.compiler.reset()
        torch.set_float32_matmul_precision("high" if tf32 else "highest")
        super().__init__(torch, workload, layout)

    def array(self, values):
        load = self.workload
        return torch.tensor(np.ascontiguousarray(values), dtype=load.dtype, device=load.device)

    def numpy(self, array):
        return array.detach().cpu().numpy()

    def forward(self):
        fields, inputs = self.network()
        fields = compiled(fields)
        return lambda: fields(self.weights, inputs)

    def residuals(self):
        loss, data = self.loss()
        residuals = compiled(loss.residuals)
        return lambda: residuals(self.weights, data)

    def gradient(self):
        loss, data = self.loss()
        weights = [array.requires_grad_() for array in self.weights]

        @compiled
        def total(weights):
            losses = loss.losses(weights, data)
            return losses.sum(), losses.detach()

        def call():
            value, losses = total(weights)
            return losses, torch.autograd.grad(value, weights, materialize_grads=True)

        return call

    def training(self):
        gradient = self.gradient()
        on_gpu = self.workload.device == "cuda"
        adam = torch.optim.Adam(self.weights, RATE, eps=ADAM_EPSILON, fused=True, capturable=on_gpu)

        def step():
            losses, slopes = gradient()
            for array, slope in zip(self.weights, slopes, strict=True):
                array.grad = slope.contiguous()
            adam.step()
            self.weights[-1].detach().clamp_(0, 1)
            return losses

        if on_gpu:
            step = self._captured(step, adam)

        def call():
            history = [step().clone() for _ in range(CHECKED_STEPS)]
            for _ in range(self.workload.steps - CHECKED_STEPS):
                step()
            return torch.stack(history, -1)

        return call

    def _captured(self, step, adam):
        """The whole step as one CUDA graph, with the warm-up that capture needs undone."""
        start = [array.detach().clone() for array in self.weights]
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                step()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            losses = step()
        for array, values in zip(self.weights, start, strict=True):
            array.detach().copy_(values)
            for state in adam.state[array].values():
                state.zero_()

        def replay():
            graph.replay()
            return losses

        # A graph does not keep alive the tensors that it reads and writes.
        self.captured = step
        return replay

    def normal_equations(self):
        normal, data = self.normal(torch.vmap, torch.func.jacrev)
        normal = compiled(normal)
        return lambda: normal(self.weights, data)
