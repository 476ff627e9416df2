"""The routed network's physics loss in Taylor mode, written once for torch and for JAX.

Weights are a list: a (matrix, bias) pair a layer, with the input networks stacked along one axis,
then the routing weights. Several tasks add a leading axis to every array, weights and data alike.
"""

from collections import defaultdict
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import sympy as sp

from lampinn.problem.numeric import numeric
from peers.channels import channels_of, derivatives_in, tanh_formulas


class Layout(NamedTuple):
    stacked: bool  # one matrix product for all channels, or one for each
    batched: bool  # one batched product for all input networks, or a loop over them
    transposed: bool  # neurons by points, or points by neurons

    @classmethod
    def named(cls, name):
        """From "plain", or the options that are on, as in "stacked+transposed"."""
        options = set(name.split("+")) - {"plain"}
        return cls(**dict.fromkeys(cls._fields, False) | dict.fromkeys(options, True))


def _function(arguments, expressions, xp):
    return sp.lambdify(arguments, expressions, modules=xp.__name__.split(".")[0], cse=True)


class Network:
    """Carries one set of channels from the user's coordinates to the scaled fields."""

    def __init__(self, xp, family, channels, input_depth, layout):
        self.xp, self.family, self.input_depth, self.layout = xp, family, input_depth, layout
        centre, half_width = (
            sp.symbols(f"{n}:{len(family.coordinates)}", cls=sp.Dummy) for n in "ch"
        )
        self.arguments = (*family.coordinates, *centre, *half_width)
        features = []
        for x, c, h in zip(family.coordinates, centre, half_width, strict=True):
            angle = sp.pi * (x - c) / h
            features += [sp.sin(angle), sp.cos(angle)] if x in family.periodic else [(x - c) / h]
        # Most derivatives of the inputs are zero, and the first layer skips them.
        jets = [[self._applied(operator, f) for f in features] for _, operator in channels]
        live = [c for c, jet in enumerate(jets) if any(entry != 0 for entry in jet)]
        self.inputs = [{f: e for f, e in enumerate(jets[c]) if e != 0} for c in live]
        self.first_tanh = _function(*tanh_formulas(channels, live), xp)
        self.tanh = _function(*tanh_formulas(channels, range(len(channels))), xp)

    def _applied(self, operator, expression):
        axes = self.family.coordinates
        return sum(c * expression.diff(*zip(axes, index, strict=True)) for index, c in operator)

    def prepare(self, coordinates, scales):
        values = (*coordinates.T, *scales.centre, *scales.half_width)
        columns = (numeric(tuple(jet.values()), self.arguments)(*values) for jet in self.inputs)
        return [[np.atleast_1d(column) for column in jet] for jet in columns]

    def __call__(self, weights, inputs):
        """The outputs by channel and field, each an array over the points."""
        *arrays, routing = weights
        layers = list(zip(arrays[::2], arrays[1::2], strict=True))
        branches, meta = layers[: self.input_depth], layers[self.input_depth :]
        if self.layout.batched:
            jets = self._branch(branches, [[c[..., None, :] for c in jet] for jet in inputs])
            shares = self.xp.concatenate([self.xp.ones_like(routing[..., :1]), routing], -1)
            jets = [(jet * shares[..., None, None]).sum(-3) for jet in jets]
        else:
            jets, *others = (
                self._branch([(w[..., j, :, :], b[..., j, :]) for w, b in branches], inputs)
                for j in range(routing.shape[-1] + 1)
            )
            for j, other in enumerate(others):
                share = routing[..., j, None, None]
                jets = [jet + share * more for jet, more in zip(jets, other, strict=True)]
        for layer in meta[:-1]:
            jets = self.tanh(*self._dense(jets, *layer))
        fields = range(len(self.family.fields))
        return [
            [jet[..., f, :] if self.layout.transposed else jet[..., f] for f in fields]
            for jet in self._dense(jets, *meta[-1])
        ]

    def _branch(self, layers, inputs):
        (matrix, bias), *rest = layers
        # With so few inputs a sum of outer products, which fuses, beats a matrix product.
        jets = [
            sum(
                self._over_points(column) * self._over_neurons(matrix[..., f, :])
                for f, column in zip(features, columns, strict=True)
            )
            for features, columns in zip(self.inputs, inputs, strict=True)
        ]
        jets = self.first_tanh(jets[0] + self._over_neurons(bias), *jets[1:])
        for layer in rest:
            jets = self.tanh(*self._dense(jets, *layer))
        return jets

    def _dense(self, jets, matrix, bias):
        transposed = self.layout.transposed

        def product(jet):
            return matrix.mT @ jet if transposed else jet @ matrix

        if self.layout.stacked:
            axis = -1 if transposed else -2
            whole = product(self.xp.concatenate(jets, axis))
            split = getattr(self.xp, "chunk", self.xp.split)
            jets = split(whole, len(jets), axis)
        else:
            jets = [product(jet) for jet in jets]
        return [jets[0] + self._over_neurons(bias), *jets[1:]]

    def _over_points(self, array):
        return array[..., None, :] if self.layout.transposed else array[..., None]

    def _over_neurons(self, array):
        return array[..., None] if self.layout.transposed else array[..., None, :]


class Residuals:
    """One term's weighted residuals, with all that holds no field evaluated beforehand."""

    def __init__(self, xp, family, term):
        self.family, self.term = family, term
        pivots = [pivot for pivot, _ in channels_of(term, family)]
        count = len(family.fields)
        outputs = np.array([[sp.Dummy(real=True) for _ in family.fields] for _ in pivots])
        offsets, amplitudes = (sp.symbols(f"{n}:{count}", cls=sp.Dummy) for n in "oa")
        self.scale_symbols = (*offsets, *amplitudes)
        self.known = {}

        def channel(field, index):
            if index not in pivots:
                return sp.Integer(0)
            scaled = amplitudes[field] * outputs[pivots.index(index), field]
            return scaled if any(index) else offsets[field] + scaled

        bodies = [
            self._hoisted(
                r.xreplace({a: channel(*jet) for a, jet in derivatives_in(r, family).items()}),
                tuple(outputs.flat),
            )
            for r in term.residuals
        ]
        self.evaluate = _function([*outputs.flat, *self.known.values()], bodies, xp)

    def _hoisted(self, expression, unknowns, literal=False):
        if expression.is_Atom and (not isinstance(expression, sp.Expr) or expression in unknowns):
            return expression
        if expression.is_Atom and expression.is_number and literal:
            return expression
        if isinstance(expression, sp.Expr) and not expression.has(*unknowns):
            return self.known.setdefault(expression, sp.Dummy(real=True))
        parts = expression.args
        if expression.is_Add or expression.is_Mul:
            known, rest = expression.as_independent(*unknowns, as_Add=expression.is_Add)
            parts = (known, *expression.make_args(rest))
        # Only arithmetic takes plain numbers in torch; functions such as max need arrays.
        literal = expression.is_Add or expression.is_Mul or expression.is_Pow
        return expression.func(*(self._hoisted(part, unknowns, literal) for part in parts))

    def prepare(self, task, points, scales, weight):
        given = {
            **dict(zip(self.family.coordinates, points.coordinates.T, strict=True)),
            **{parameter: task[parameter.name] for parameter in self.family.parameters},
            **points.values,
            **dict(zip(self.scale_symbols, (*scales.offset, *scales.amplitude), strict=True)),
        }
        known = numeric(tuple(self.known), tuple(given))(*given.values())
        root = np.sqrt(weight * points.weights / points.weights.sum())
        factors = [root / size for size in scales.sizes[self.term.name]]
        return [np.atleast_1d(column) for column in known], factors

    def __call__(self, outputs, known, factors):
        values = self.evaluate(*outputs, *known)
        return [value * factor for value, factor in zip(values, factors, strict=True)]


class TaylorLoss:
    """Terms that need the same channels, as most conditions do, share a pass of the network."""

    def __init__(self, xp, family, counts, input_depth, layout):
        self.xp, self.names = xp, [term.name for term in counts]
        alike = defaultdict(list)
        for term in counts:
            alike[channels_of(term, family)].append(term)
        self.passes = [
            (
                Network(xp, family, channels, input_depth, layout),
                [(term.name, Residuals(xp, family, term)) for term in terms],
                list(pairwise(accumulate((counts[term] for term in terms), initial=0))),
            )
            for channels, terms in alike.items()
        ]

    def prepare(self, task, points, scales, weights):
        """One task's data: nested NumPy arrays, each of one entry or of one entry a point."""
        data = []
        for network, members, _ in self.passes:
            terms = [residuals.term for _, residuals in members]
            coordinates = np.concatenate([points[term].coordinates for term in terms])
            known = [
                residuals.prepare(task, points[term], scales, weights.get(term.kind, 1.0))
                for term, (_, residuals) in zip(terms, members, strict=True)
            ]
            data.append((network.prepare(coordinates, scales), known))
        return data

    def _rows(self, weights, data):
        rows = {}
        for (network, members, spans), (inputs, known) in zip(self.passes, data, strict=True):
            outputs = [field for jet in network(weights, inputs) for field in jet]
            for (name, residuals), (start, end), given in zip(members, spans, known, strict=True):
                rows[name] = residuals([output[..., start:end] for output in outputs], *given)
        return [row for name in self.names for row in rows[name]]

    def residuals(self, weights, data):
        return self.xp.concatenate(self._rows(weights, data), -1)

    def losses(self, weights, data):
        """One loss a task."""
        return sum((row * row).sum(-1) for row in self._rows(weights, data))
