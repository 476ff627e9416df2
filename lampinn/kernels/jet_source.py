"""C++ for carrying a jet through an activation and back, by Faà di Bruno's formula.

With s[k] the activation's k-th derivative, a derivative of σ(z) is the sum, over the partitions
of its coordinates into k blocks, of s[k] times the blocks' derivatives of z.
"""

from collections import Counter
from typing import NamedTuple

from sympy.utilities.iterables import multiset_partitions

from lampinn.kernels.ir import Jet, MultiIndex


class _Monomial(NamedTuple):
    order: int  # of the activation's derivative
    channels: tuple[int, ...]  # of z
    factors: tuple[str, ...] = ()  # mixes and cotangents


Polynomial = Counter[_Monomial]


def jet_source(index: int, jet: Jet) -> str:
    outputs = _forward(jet)
    forward = [f"h[{c}] = {_printed(polynomial)};" for c, polynomial in enumerate(outputs)]
    backward = [f"dz[{c}] = {_printed(_adjoint(outputs, c))};" for c in range(jet.channels)]
    indent = "\n    "
    return f"""
struct Jet{index} {{
  static constexpr int index = {index}, channels = {jet.channels}, mixes = {len(jet.mixed)};
  template <class T>
  static LP_INLINE void forward(const T* s, const T* z, const T* w, T* h) {{
    {indent.join(forward)}
  }}
  template <class T>
  static LP_INLINE void backward(const T* s, const T* z, const T* w, const T* g, T* dz) {{
    {indent.join(backward)}
  }}
}};"""


def _forward(jet: Jet) -> list[Polynomial]:
    outputs: list[Polynomial] = [Counter([_Monomial(0, ())])]
    for channel in range(1, jet.channels):
        outputs.append(Counter([_Monomial(1, (channel,))]))
    for channel, index in enumerate(jet.plain):
        outputs[channel].update(_products(jet, index, ()))
    for mix, (channel, index) in enumerate(jet.mixed):
        outputs[channel].update(_products(jet, index, (f"w[{mix}]",)))
    return outputs


def _products(jet: Jet, index: MultiIndex, factors: tuple[str, ...]) -> list[_Monomial]:
    """One monomial for each partition into two blocks or more."""
    axes = [axis for axis, order in enumerate(index) for _ in range(order)]

    def channel(block: list[int]) -> int:
        counts = Counter(axes[position] for position in block)
        return jet.plain.index(tuple(counts[axis] for axis in range(len(index))))

    return [
        _Monomial(count, tuple(sorted(map(channel, blocks))), factors)
        for count in range(2, len(axes) + 1)
        for blocks in multiset_partitions(len(axes), count)
    ]


def _adjoint(outputs: list[Polynomial], channel: int) -> Polynomial:
    """Σ g[c] ∂h[c]/∂z[channel]. The value channel enters only through s."""
    adjoint: Polynomial = Counter()
    for c, polynomial in enumerate(outputs):
        for (order, channels, factors), count in polynomial.items():
            weighted = (*factors, f"g[{c}]")
            if channel == 0:
                adjoint[_Monomial(order + 1, channels, weighted)] += count
            elif channel in channels:
                at = channels.index(channel)
                rest = channels[:at] + channels[at + 1 :]
                adjoint[_Monomial(order, rest, weighted)] += count * channels.count(channel)
    return adjoint


def _printed(polynomial: Polynomial) -> str:
    by_order: dict[int, list[str]] = {}
    for (order, channels, factors), count in sorted(polynomial.items()):
        product = [f"z[{channel}]" for channel in channels] + list(factors)
        product += [f"real({count})"] if count != 1 else []
        by_order.setdefault(order, []).append(" * ".join(product))
    return " + ".join(
        f"s[{order}] * ({' + '.join(products)})" if any(products) else f"s[{order}]"
        for order, products in by_order.items()
    )
