"""Powers about a corner or the centre of a hole: the one part of a solution that is not a network.

In a complex coordinate z that is zero at the corner, w = z / (1 + z) is negative only from
there to z = -1, outside the domain. So f = w^λ / λ, or log w for λ = 0, is smooth within it. The
features are the real and imaginary parts of conj(z)^m times the k-th derivative of f.
About a hole, w = z and each λ is whole.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from lampinn.problem.terms import Array

APEX, _BESIDE = 1e-9, 1e-6  # At the apex, derivatives are infinite. Those beside it stand in.


class Powers(NamedTuple):
    apex: Array  # [2], scaled
    axes: Array  # [2, 2]: the real and imaginary parts of z, for each scaled coordinate
    kinds: Array  # [K, 3]: λ, m and k
    heads: Array  # [F, 2 K]
    is_corner: bool = True

    def features(self, scaled: Array, orders: Sequence[tuple[int, ...]]) -> Array:
        """Their derivatives [2 K, C, N] at the scaled points [N, 2]."""
        slopes = self.axes @ [1, 1j]
        z = (scaled - self.apex) @ slopes
        at_apex = np.abs(z) < APEX
        z[at_apex] = _BESIDE
        exponents, which = np.unique(self.kinds[:, 0], return_inverse=True)
        m, k = self.kinds[:, 1:].T.astype(int)
        derivatives = self._derivatives(z, exponents[:, None], k.max() + max(map(sum, orders)))
        conjugates = z.conj() ** np.arange(m.max() + 1)[:, None]

        table = np.zeros((len(m), 2, len(orders), len(z)))
        for total in {sum(order) for order in orders}:
            # Of that many derivatives, those that take `bars` of them in conj(z).
            parts = np.zeros((min(total, m.max()) + 1, len(m), len(z)), complex)
            for bars, part in enumerate(parts):
                for power in range(bars, m.max() + 1):
                    rows = m == power
                    factor = math.perm(power, bars) * conjugates[power - bars]
                    part[rows] = factor * derivatives[k[rows] + total - bars, which[rows]]
            for channel, order in enumerate(orders):
                if sum(order) == total:
                    found = np.tensordot(_chain_rule(slopes, order)[: len(parts)], parts, 1)
                    if not total:
                        found[np.ix_(self.kinds[:, 0] + m > k, at_apex)] = 0
                    table[:, 0, channel], table[:, 1, channel] = found.real, found.imag
        # log r would be a source hidden in a corner, and the angle jumps on its way round a hole.
        table[~self.kinds.any(axis=1), 0 if self.is_corner else 1] = 0
        return table.reshape(-1, *table.shape[2:])

    def jets(self, scaled: Array, orders: Sequence[tuple[int, ...]]) -> Array:
        """The scaled fields' derivatives [F, C, N]."""
        pieces = np.array_split(scaled, len(scaled) // 4096 + 1)
        return np.concatenate(
            [np.tensordot(self.heads, self.features(piece, orders), 1) for piece in pieces], axis=2
        )

    def _derivatives(self, z: np.ndarray, exponents: Array, highest: int) -> np.ndarray:
        """[highest + 1, exponents, N] of f, from z (1 + b z) f' = w^λ for w = z / (1 + b z)."""
        b = int(self.is_corner)
        log = np.log(z / (1 + b * z))
        power, inverse = np.exp(exponents * log), 1 / (z * (1 + b * z))
        found = [np.where(exponents, power / np.where(exponents, exponents, 1), log)]
        found.append(inverse * power)
        for n in range(1, highest):
            rate = exponents - n * (1 + 2 * b * z)
            found.append((rate * found[n] - b * n * (n - 1) * found[n - 1]) * inverse)
        return np.array(found[: highest + 1])


def _chain_rule(slopes: np.ndarray, order: tuple[int, ...]) -> np.ndarray:
    """This derivative's share of each one in z and conj(z), by its order in conj(z)."""
    steps = ([slope, slope.conjugate()] for slope in np.repeat(slopes, order))
    return reduce(np.convolve, steps, np.ones(1, complex))
