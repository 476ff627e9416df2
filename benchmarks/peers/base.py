"""What the torch and JAX peers share: a workload as hand-written Taylor mode holds it."""

import numpy as np
from torch.utils._pytree import tree_map

from peers.channels import channels_of
from peers.taylor import Network, TaylorLoss
from workloads import TERM_WEIGHTS


class TaylorPeer:
    """Each operation returns the call to time; `arrays` puts its result in lampinn's form."""

    def __init__(self, xp, workload, layout):
        self.xp, self.workload, self.layout = xp, workload, layout
        self.positions = _positions(workload.shape)
        flat = workload.weights.numpy()
        self.weights = [self.array(self._single(flat[:, p])) for p in self.positions]

    def array(self, values):
        raise NotImplementedError

    def numpy(self, array):
        raise NotImplementedError

    def _single(self, array):
        """One task goes without the axis of tasks, so that its products are plain ones."""
        return array[0] if len(array) == 1 else array

    def _gathered(self, tasks):
        return tree_map(lambda *arrays: self.array(self._single(np.stack(arrays))), *tasks)

    def loss(self, counts=None):
        """The loss, for these numbers of points a term, and its data."""
        load = self.workload
        counts = counts or {term: len(points) for term, points in load.points[0].items()}
        loss = TaylorLoss(self.xp, load.family, counts, load.size.input_depth, self.layout)
        tasks = zip(load.tasks, load.points, load.scales, strict=True)
        return loss, self._gathered([loss.prepare(*task, TERM_WEIGHTS) for task in tasks])

    def network(self):
        """A function of the weights and the interior points that gives the fields, and those."""
        load = self.workload
        interior = load.family.terms[0]
        value = channels_of(interior, load.family)[:1]
        network = Network(self.xp, load.family, value, load.size.input_depth, self.layout)
        inputs = network.prepare(load.points[0][interior].coordinates, load.scales[0])
        return lambda *given: self.xp.stack(network(*given)[0], -2), self._gathered([inputs])

    def normal(self, vmap, jacrev):
        """A function of the weights and data that gives JᵀJ and Jᵀr, and the data.

        A residual depends on one point, so J is a batch of small reverse sweeps.
        """
        load, xp = self.workload, self.xp
        losses, data, axes = zip(*map(self._by_point, load.family.terms), strict=True)

        def block(loss, weights, points, axes):
            def twice(weights, point):
                values = loss.residuals(weights, point)
                return values, values

            slopes, values = vmap(jacrev(twice, has_aux=True), (None, axes))(weights, points)
            values = values.reshape(-1)
            return xp.concatenate([s.reshape(len(values), -1) for s in slopes], 1), values

        def normal(weights, data):
            parts = zip(losses, data, axes, strict=True)
            blocks = [block(loss, weights, points, axis) for loss, points, axis in parts]
            jacobian, values = (xp.concatenate(part) for part in zip(*blocks, strict=True))
            return jacobian.mT @ jacobian, values @ jacobian

        return normal, data

    def _by_point(self, term):
        """A term's loss at one point, its data as a batch of such points, and the batched axes."""
        loss, data = self.loss({term: 1})
        count = len(self.workload.points[0][term])
        axes = tree_map(lambda array: 0 if len(array) == count else None, data)
        return loss, tree_map(lambda a: a[:, None] if len(a) == count else a, data), axes

    def flat(self, arrays):
        """Arrays shaped as the weights, in the order of lampinn's weight vector."""
        flat = np.empty(self.workload.weights.shape)
        for position, array in zip(self.positions, arrays, strict=True):
            flat[:, position] = self.numpy(array)
        return flat

    def arrays(self, operation, result):
        if operation == "gradient":
            losses, gradient = result
            return [self.numpy(losses), self.flat(gradient)]
        if operation == "normal_equations":
            order = np.argsort(np.concatenate([p.ravel() for p in self.positions]))
            matrix, vector = map(self.numpy, result)
            return [matrix[np.ix_(order, order)], vector[order]]
        return [self.numpy(result)]


def _positions(shape):
    """Where each entry of the peers' arrays lies in lampinn's weight vector."""
    places = np.arange(shape.size)

    def pair(layer):
        return places[layer.weight].reshape(layer.fan_out, layer.fan_in).T, places[layer.bias]

    def pairs(branch):
        return [array for layer in shape.layers if layer.branch == branch for array in pair(layer)]

    branches = (pairs(branch) for branch in range(shape.clusters + 1))
    return [*map(np.stack, zip(*branches, strict=True)), *pairs(None), places[shape.routing]]
