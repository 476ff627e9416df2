"""Taylor mode under JAX's jit."""

import jax
import jax.numpy as jnp
import numpy as np

from lampinn.kernels.call import ADAM_BETAS, ADAM_EPSILON
from peers.base import TaylorPeer
from workloads import CHECKED_STEPS, RATE


def jitted(function, *arguments):
    function = jax.jit(function)
    return lambda: jax.block_until_ready(function(*arguments))


class JaxPeer(TaylorPeer):
    def __init__(self, workload, layout, tf32=False):
        jax.config.update("jax_enable_x64", workload.size.precision == "float64")
        jax.config.update("jax_default_matmul_precision", "tensorfloat32" if tf32 else "highest")
        super().__init__(jnp, workload, layout)

    def array(self, values):
        load = self.workload
        return jax.device_put(values.astype(load.size.precision), jax.devices(load.device)[0])

    def numpy(self, array):
        return np.asarray(array)

    def forward(self):
        fields, inputs = self.network()
        return jitted(fields, self.weights, inputs)

    def residuals(self):
        loss, data = self.loss()
        return jitted(loss.residuals, self.weights, data)

    def _gradient(self):
        loss, data = self.loss()

        def total(weights, data):
            losses = loss.losses(weights, data)
            return losses.sum(), losses

        return lambda *given: jax.grad(total, has_aux=True)(*given)[::-1], data

    def gradient(self):
        gradient, data = self._gradient()
        return jitted(gradient, self.weights, data)

    def training(self):
        gradient, data = self._gradient()

        def train(weights, data):
            def step(state, count):
                weights, means, squares = state
                losses, slopes = gradient(weights, data)
                means = jax.tree.map(lambda m, g: m + (1 - ADAM_BETAS[0]) * (g - m), means, slopes)
                squares = jax.tree.map(
                    lambda v, g: v + (1 - ADAM_BETAS[1]) * (g * g - v), squares, slopes
                )
                first, second = (1 - beta**count for beta in ADAM_BETAS)
                *layers, routing = (
                    w - RATE / first * m / (jnp.sqrt(v / second) + ADAM_EPSILON)
                    for w, m, v in zip(weights, means, squares, strict=True)
                )
                return ([*layers, routing.clip(0, 1)], means, squares), losses

            zeros = jax.tree.map(jnp.zeros_like, weights)
            counts = jnp.arange(1, self.workload.steps + 1, dtype=weights[0].dtype)
            state, history = jax.lax.scan(step, (weights, zeros, zeros), counts)
            return history[:CHECKED_STEPS].T, state

        call = jitted(train, self.weights, data)
        return lambda: call()[0]

    def normal_equations(self):
        normal, data = self.normal(jax.vmap, jax.jacrev)
        return jitted(normal, self.weights, data)
