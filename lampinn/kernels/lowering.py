"""From a term in the user's symbols and units to kernel code and the values that it reads."""

from dataclasses import dataclass
from functools import lru_cache

import sympy as sp

from lampinn.kernels import ir
from lampinn.kernels.collapsing import Unknowns, collapse
from lampinn.kernels.hoisting import Hoister
from lampinn.problem.expressions import field_of, jets_of, orders_of
from lampinn.problem.terms import Term


@dataclass(frozen=True)
class Space:
    """What lowering needs to know of a family."""

    coordinates: tuple[sp.Symbol, ...]
    periodic: tuple[bool, ...]
    fields: tuple[sp.Expr, ...]
    parameters: tuple[sp.Symbol, ...]


@dataclass(frozen=True)
class Lowered:
    code: ir.TermCode
    values: tuple[sp.Expr, ...]  # in the order that the code numbers them
    # What the values are functions of: root weight, coordinates, `supplied`, parameters, then
    # the scales' centre, half_width, offset, amplitude and sizes.
    arguments: tuple[sp.Symbol, ...]
    supplied: tuple[sp.Symbol, ...]  # by Points.values


def _dummies(name: str, count: int, **assumptions: bool) -> list[sp.Symbol]:
    return [sp.Dummy(f"{name}{index:02}", real=True, **assumptions) for index in range(count)]


@lru_cache(maxsize=1024)
def lower(space: Space, term: Term) -> Lowered:
    root_weight = sp.Dummy("root_weight", positive=True)
    centre = _dummies("centre", len(space.coordinates))
    half_width = _dummies("half_width", len(space.coordinates), positive=True)
    offset = _dummies("offset", len(space.fields))
    amplitude = _dummies("amplitude", len(space.fields), positive=True)
    sizes = _dummies("size", len(term.residuals), positive=True)

    unknowns: Unknowns = {}
    in_user_units = {}
    for derivative, (field, index) in _derivatives(space, term).items():
        symbol = sp.Dummy(f"u{len(unknowns):03}", real=True)
        unknowns[symbol] = field, index
        gain = amplitude[field] / sp.Mul(*(h**n for h, n in zip(half_width, index, strict=True)))
        in_user_units[derivative] = gain * symbol + (0 if any(index) else offset[field])

    hoister = Hoister(set(unknowns), term.name)
    leading = [root_weight, *_features(space, centre, half_width)]
    for expression in leading:
        hoister.symbol(expression)
    forms = [
        hoister.form(residual.xreplace(in_user_units) / size)
        for residual, size in zip(term.residuals, sizes, strict=True)
    ]

    collapsed = collapse(forms, unknowns)
    jet = collapsed.jet
    plain = {symbol: place for symbol, place in unknowns.items() if place[1] in jet.plain}
    mixes = [hoister.symbol(weight) for weight in collapsed.mixes]
    forms = [{f: c for f, c in form.items() if f in plain or f not in unknowns} for form in forms]
    for residual, field, which, factor in collapsed.uses:
        forms[residual][ir.output(field * jet.channels + len(jet.plain) + which)] = factor
    residuals = [hoister.symbol(root_weight) * hoister.join(form) for form in forms]

    declared = {*space.coordinates, *space.parameters}
    supplied = sorted(sp.Tuple(*term.residuals).free_symbols - declared, key=str)
    per_point = (root_weight, *space.coordinates, *supplied)
    columns = [value for value in hoister.hoisted if value.has_xfree(set(per_point))]
    values = columns + [value for value in hoister.hoisted if value not in columns]
    number = {hoister.hoisted[value]: index for index, value in enumerate(values)}
    names = {symbol: ir.value(index) for symbol, index in number.items()} | {
        symbol: ir.output(field * jet.channels + jet.plain.index(index))
        for symbol, (field, index) in plain.items()
    }
    code = ir.TermCode(
        jet,
        columns=len(columns),
        constants=len(values) - len(columns),
        mixes=tuple(number[mix] for mix in mixes),
        residuals=tuple(residual.xreplace(names) for residual in residuals),
    )
    arguments = (*per_point, *space.parameters, *centre, *half_width, *offset, *amplitude, *sizes)
    return Lowered(code, tuple(values), arguments, tuple(supplied))


def _derivatives(space: Space, term: Term) -> dict[sp.Expr, tuple[int, ir.MultiIndex]]:
    """Each field and each derivative in the term, in a fixed order."""
    jets = jets_of([*space.fields, *term.residuals])
    found = {j: (space.fields.index(field_of(j)), orders_of(j, space.coordinates)) for j in jets}
    return dict(sorted(found.items(), key=lambda item: item[1]))


def _features(space: Space, centre: list[sp.Symbol], half_width: list[sp.Symbol]) -> list[sp.Expr]:
    features: list[sp.Expr] = []
    for x, periodic, c, h in zip(
        space.coordinates, space.periodic, centre, half_width, strict=True
    ):
        scaled = (x - c) / h
        features += [sp.sin(sp.pi * scaled), sp.cos(sp.pi * scaled)] if periodic else [scaled]
    return features
