"""A program as self-contained C++ or CUDA source: generated per-point code in its templates."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from importlib.resources import files

import numpy as np
import sympy as sp
from sympy.printing.c import C99CodePrinter

from lampinn.kernels import ir
from lampinn.kernels.jet_source import jet_source

C_TYPES = {np.dtype("float32"): "float", np.dtype("float64"): "double"}
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_PROGRAM_HEADER = "generated/program.h"


def assemble(
    template: str, settings: Mapping[str, object], program: ir.Program | None = None
) -> str:
    """`template` under these macros, with each quoted include replaced by its text, once.

    One text is what NVRTC wants, and is all that a cache key has to cover.
    """
    seen = set()

    def text(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        body = program_source(program) if name == _PROGRAM_HEADER else _template(name)
        return _INCLUDE.sub(lambda match: text(match[1]), body)

    macros = "".join(f"#define LP_{name.upper()} {value}\n" for name, value in settings.items())
    return macros + text(template)


@cache
def _template(name: str) -> str:
    return files("lampinn.csrc").joinpath(name).read_text("utf-8").replace("#pragma once\n", "")


@lru_cache(maxsize=256)
def program_source(program: ir.Program) -> str:
    jets = [jet_source(index, jet) for index, jet in enumerate(program.jets)]
    terms = [_term_source(program, index) for index in range(len(program.terms))]
    each_term = " ".join(f"X({index})" for index in range(len(terms)))
    each_jet = " ".join(f"X({index})" for index in range(len(jets)))
    return "\n".join(
        [
            '#include "common/point.h"',
            f"constexpr int inputs = {program.inputs}, fields = {program.fields};",
            f"constexpr int term_count = {len(terms)};",
            *jets,
            *terms,
            f"#define LP_EACH_TERM(X) {each_term}",
            f"#define LP_EACH_JET(X) {each_jet}\n",
        ]
    )


def _term_source(program: ir.Program, index: int) -> str:
    term = program.terms[index]
    jet_index = program.jets.index(term.jet)
    outputs = [ir.output(k) for k in range(program.fields * term.jet.channels)]
    seeds = [sp.Symbol(f"seed[{k}]", real=True) for k in range(len(term.residuals))]
    adjoints = [
        sp.Add(
            *(s * ir.slope(r, u) for s, r in zip(seeds, term.residuals, strict=True) if r.has(u))
        )
        for u in outputs
    ]
    return f"""
struct Term{index} {{
  using Jet = Jet{jet_index};
  static constexpr int residuals = {len(term.residuals)};
  static constexpr int columns = {term.columns}, constants = {term.constants};
  static LP_INLINE void prepare(const real* v, real* x, real* w) {{
    {_assignments("x", _feature_jets(program, term))}
    {_assignments("w", [ir.value(mix) for mix in term.mixes])}
  }}
  static LP_INLINE void residual(const real* v, const real* u, real* r) {{
    {_assignments("r", list(term.residuals))}
  }}
  static LP_INLINE void adjoint(const real* v, const real* u, const real* seed, real* du) {{
    {_assignments("du", adjoints)}
  }}
}};"""


def _feature_jets(program: ir.Program, term: ir.TermCode) -> list[sp.Expr]:
    """The channels of each input feature, from the features' values."""
    cycles: list[tuple[int, list[sp.Expr]]] = []  # a feature's axis, and its derivatives along it
    for axis, periodic in enumerate(program.periodic):
        a, b = ir.value(1 + len(cycles)), ir.value(2 + len(cycles))
        if periodic:
            turns = [a, b, -a, -b, a, b]
            cycles += [(axis, [sp.pi**n * turns[n + k] for n in range(5)]) for k in (0, 1)]
        else:
            cycles.append((axis, [a, sp.S.One, *[sp.S.Zero] * 3]))

    jets = []
    for axis, along in cycles:
        of = {d: along[d[axis]] if d[axis] == sum(d) else sp.S.Zero for d in term.jet.derivatives}
        channels = [of[index] for index in term.jet.plain] + [sp.S.Zero] * len(term.jet.sums)
        for mix, (channel, index) in zip(term.mixes, term.jet.mixed, strict=True):
            channels[channel] += ir.value(mix) * of[index]
        jets += channels
    return jets


def _assignments(array: str, expressions: list[sp.Expr]) -> str:
    # The compiler finds the common subexpressions.
    printer = _Printer({"strict": True})
    lines = (f"{array}[{k}] = {printer.doprint(e)};" for k, e in enumerate(expressions))
    return "\n    ".join(lines)


class _Printer(C99CodePrinter):
    """Keeps all arithmetic in `real`, and needs no header."""

    def _literal(self, number: sp.Expr) -> str:
        return f"real({float(number)!r})"

    _print_Integer = _print_Rational = _print_Float = _print_NumberSymbol = _literal
    _print_Zero = _print_Half = _print_Pi = _print_Exp1 = _literal

    def _print(self, expression: object, **options: object) -> str:
        # Past the base class, which would print constants as the macros of math.h.
        if isinstance(expression, sp.Expr) and expression.is_number:
            return self._literal(expression) if expression.is_real else "not_a_number()"
        return str(super()._print(expression, **options))

    def _print_Pow(self, power: sp.Pow) -> str:
        base = self._print(power.base)
        if power.exp.is_Integer:
            return f"integer_power<{int(power.exp)}>({base})"
        if power.exp.is_Rational and power.exp.q == 2:
            return f"integer_power<{power.exp.p}>(sqrt({base}))"
        return f"pow({base}, {self._print(power.exp)})"
