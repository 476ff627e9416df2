"""C++ for carrying a jet through an activation and back.

Forward is Faà di Bruno's formula. With s[k] the activation's k-th derivative, a derivative of σ(z)
is the sum, over the partitions of its coordinates into k blocks, of s[k] times the blocks'
derivatives of z. A change of z is multiplied by the jet p of σ'(z), so backward is the transpose of
Leibniz's rule, whose terms are the partitions into two blocks.
"""

from collections import Counter
from itertools import groupby
from typing import NamedTuple

from sympy.utilities.iterables import multiset_partitions

from lampinn.kernels.ir import Jet, MultiIndex


class _Monomial(NamedTuple):
    channels: tuple[int, ...]  # one for each block, sorted
    mix: tuple[int, ...] = ()  # none or one


Polynomial = Counter[_Monomial]


def jet_source(index: int, jet: Jet) -> str:
    outputs = _partitions(jet)
    quadratic = [Counter({m: n for m, n in p.items() if len(m.channels) <= 2}) for p in outputs]
    return f"""
struct Jet{index} {{
  static constexpr int index = {index}, channels = {jet.channels}, leaves = {jet.leaves};
  static constexpr int mixes = {len(jet.mixed)};
  template <class T>
  static LP_INLINE void compose(const T* s, const T* z, const T* w, T* h) {{
    {_assignments("h", [_composed(polynomial) for polynomial in outputs])}
  }}
  template <class T>
  static LP_INLINE void compose_quadratic(const T* s, const T* z, const T* w, T* h) {{
    {_assignments("h", [_composed(polynomial) for polynomial in quadratic])}
  }}
  template <class T>
  static LP_INLINE void pull_back(const T* p, const T* w, const T* g, T* dz) {{
    {_assignments("dz", [_pulled_back(quadratic, c) for c in range(jet.channels)])}
  }}
}};"""


def _partitions(jet: Jet) -> list[Polynomial]:
    """For each channel, a monomial for each partition."""
    outputs = [Counter([_Monomial((c,) if c else ())]) for c in range(jet.channels)]
    for channel, index in enumerate(jet.plain):
        outputs[channel].update(_products(jet, index, ()))
    for mix, (channel, index) in enumerate(jet.mixed):
        outputs[channel].update(_products(jet, index, (mix,)))
    for which, axis, slope in jet.slopes:
        first = jet.plain.index(tuple(int(a == axis) for a in range(len(jet.plain[0]))))
        outputs[len(jet.plain) + which][_Monomial((first, len(jet.plain) + slope))] += 1
    return outputs


def _products(jet: Jet, index: MultiIndex, mix: tuple[int, ...]) -> list[_Monomial]:
    """The partitions into two plain blocks or more. The jet's slopes stand for any others."""
    axes = [axis for axis, order in enumerate(index) for _ in range(order)]

    def derivative(block: list[int]) -> MultiIndex:
        counts = Counter(axes[position] for position in block)
        return tuple(counts[axis] for axis in range(len(index)))

    partitions = (
        list(map(derivative, blocks))
        for count in range(2, len(axes) + 1)
        for blocks in multiset_partitions(len(axes), count)
    )
    return [
        _Monomial(tuple(sorted(map(jet.plain.index, blocks))), mix)
        for blocks in partitions
        if set(blocks) <= set(jet.plain)
    ]


def _composed(polynomial: Polynomial) -> str:
    orders = sorted({len(monomial.channels) for monomial in polynomial})
    parts = (Counter({m: n for m, n in polynomial.items() if len(m.channels) == k}) for k in orders)
    return " + ".join(_times(f"s[{k}]", part, "z") for k, part in zip(orders, parts, strict=True))


def _pulled_back(quadratic: list[Polynomial], channel: int) -> str:
    if channel == 0:
        return " + ".join(f"g[{c}] * p[{c}]" for c in range(len(quadratic)))
    terms = []
    for c, polynomial in enumerate(quadratic):
        partners: Polynomial = Counter()
        for (channels, mix), count in polynomial.items():
            if channel in channels:
                partner = sum(channels) - channel  # the value, for the partition into one block
                partners[_Monomial((partner,), mix)] += count * channels.count(channel)
        if partners:
            terms.append(_times(f"g[{c}]", partners, "p"))
    return " + ".join(terms)


def _times(factor: str, polynomial: Polynomial, array: str) -> str:
    """factor * polynomial by Horner's rule. Numbers stay with the mixes, which neurons share."""
    terms = []
    for first, group in groupby(sorted(polynomial.items()), lambda item: item[0].channels[:1]):
        rest = Counter({_Monomial(m.channels[1:], m.mix): count for m, count in group})
        if first:
            terms.append(_times(f"{array}[{first[0]}]", rest, array))
            continue
        for (_, mix), count in rest.items():
            number = [f"real({count})"] if count != 1 else []
            terms.append(" * ".join([*number, *(f"w[{k}]" for k in mix)]))
    return f"{factor} * ({' + '.join(terms)})" if any(terms) else factor


def _assignments(array: str, expressions: list[str]) -> str:
    return "\n    ".join(
        f"{array}[{c}] = {expression};" for c, expression in enumerate(expressions)
    )
