"""Expressions as JSON trees. Reading one calls allow-listed constructors and parses no text.

A tree is a number, a declared name, or a list of an operation and its operands.
"""

import cmath
import math
import sys
from collections.abc import Mapping
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.functions.elementary.piecewise import ExprCondPair
from sympy.functions.special.polynomials import OrthogonalPolynomial
from sympy.logic.boolalg import Boolean, BooleanFunction

from lampinn.errors import InputError
from lampinn.problem.expressions import CONSTANTS, MAX_DEPTH, MAX_NODES, MAX_ORDER, OPERATIONS

_MAX_EXPONENT = 1000
_MAX_BITS = 200_000  # of an exact power
_MAX_ARGUMENTS = {"special": 1000, "combinatorial": 20}  # by the function's package in SymPy
_CONSTANT_NAMES = {constant: name for name, constant in CONSTANTS.items()}


def to_tree(node: sp.Basic) -> Any:
    if node.is_Integer:
        return int(node)
    if node.is_Float:
        return float(node)
    if node.is_Rational:
        return ["Rational", node.p, node.q]
    if isinstance(node, sp.Symbol | AppliedUndef):
        return node.name
    if isinstance(node, sp.Derivative):
        return ["Derivative", *map(to_tree, (node.expr, *node.variables))]
    if node.is_Atom:
        return [_CONSTANT_NAMES[node]]
    return [type(node).__name__, *map(to_tree, node.args)]


def from_tree(tree: Any, names: Mapping[str, sp.Expr]) -> sp.Basic:
    remaining = MAX_NODES

    def read(node: Any, depth: int) -> sp.Basic:
        nonlocal remaining
        remaining -= 1
        if remaining < 0 or depth > MAX_DEPTH:
            raise InputError(f"an expression exceeds {MAX_NODES:,} nodes or {MAX_DEPTH} levels")
        match node:
            case str() if node in names:
                return names[node]
            case int() if abs(node) <= sys.float_info.max:
                return sp.Integer(node)
            case float() if math.isfinite(node):
                return sp.Float(node)
            case [str(name)] if name in CONSTANTS:
                return CONSTANTS[name]
            case ["Rational", int(), int(denominator)] if denominator > 0:
                return read(node[1], depth) / read(denominator, depth)
            case ["Derivative", str(field), *along] if 0 < len(along) <= MAX_ORDER:
                return read(field, depth).diff(*(_symbol(read(x, depth)) for x in along))
            case [str(name), *operands] if name in OPERATIONS:
                return _applied(OPERATIONS[name], [read(each, depth + 1) for each in operands])
        label = node[0] if isinstance(node, list) and node else node
        raise InputError(f"an expression holds {str(label)[:40]!r}, which is unknown or malformed")

    return read(tree, 1)


def _symbol(node: sp.Basic) -> sp.Symbol:
    if not isinstance(node, sp.Symbol):
        raise InputError(f"a derivative is taken along {node}, which is not a coordinate")
    return node


def _applied(operation: type, operands: list[sp.Basic]) -> sp.Basic:
    name = operation.__name__
    try:
        if not _fit(operation, operands):
            raise TypeError("numbers and truth values are mixed")
        if _is_costly(operation, operands):
            raise OverflowError("a number is too large")
        # SymPy would multiply out a factor that was kept in front of a sum.
        factored = operation is sp.Mul and [type(each) for each in operands[1:]] == [sp.Add]
        if factored and operands[0].is_Number and operands[1].free_symbols:
            return sp.Mul(*operands, evaluate=False)
        result = operation(*operands)
        numbers = [result] if _is_constant(result) else result.args
        if any(_is_constant(each) and not cmath.isfinite(each) for each in numbers):
            raise OverflowError("a number is too large or undefined")
    except Exception as error:  # SymPy has no one error for operands of the wrong number or kind
        raise InputError(f"an expression cannot apply {name}: {error}") from None
    return result


def _is_constant(node: sp.Basic) -> bool:
    return isinstance(node, sp.Expr) and node.is_number and node not in (sp.oo, -sp.oo)


def _fit(operation: type, operands: list[sp.Basic]) -> bool:
    """Whether the operands are of the kinds that the operation takes."""
    kinds = [_kind(each) for each in operands]
    if operation is ExprCondPair:
        return kinds == [sp.Expr, Boolean]
    if operation is sp.Piecewise:
        return set(kinds) == {ExprCondPair}
    return set(kinds) == {Boolean if issubclass(operation, BooleanFunction) else sp.Expr}


def _kind(node: sp.Basic) -> type:
    return next(kind for kind in (sp.Expr, ExprCondPair, Boolean) if isinstance(node, kind))


def _is_costly(operation: type, operands: list[sp.Basic]) -> bool:
    """SymPy works out powers and special functions of exact numbers, however long that takes."""
    if operation is sp.Pow:
        base, exponent = operands[0], operands[1].as_coeff_Add()[0]
        has_factor = any(each.is_number for each in sp.Mul.make_args(base))
        return _is_long(exponent, base if has_factor else sp.S.One)
    if operation is sp.exp:
        products = (term.as_coeff_Mul() for term in operands[0].atoms(sp.Mul))
        return any(rest.has(sp.log) and _is_long(factor, rest) for factor, rest in products)
    if issubclass(operation, OrthogonalPolynomial):
        return operands[0].is_number  # it would have been written out
    limit = _MAX_ARGUMENTS.get(operation.__module__.split(".")[2], math.inf)
    return any(_is_constant(each) and abs(complex(each)) > limit for each in operands)


def _is_long(exponent: sp.Expr, base: sp.Expr) -> bool:
    if not exponent.is_Rational:
        return False
    bits = sum((abs(number.p * number.q) - 1).bit_length() for number in base.atoms(sp.Rational))
    return bool(abs(exponent) > _MAX_EXPONENT or abs(exponent.p) * bits > _MAX_BITS)
