"""Expressions as JSON trees. Reading one calls allow-listed constructors and parses no text.

A tree is a number, a declared name, or a list of an operation and its operands.
"""

import math
from collections.abc import Mapping
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.functions.special.polynomials import OrthogonalPolynomial

from lampinn.errors import InputError
from lampinn.problem.expressions import CONSTANTS, MAX_DEPTH, MAX_NODES, MAX_ORDER, OPERATIONS

# SymPy works out powers and special functions of whole numbers exactly, however long it takes.
_MAX_BITS = 4096
_MAX_SPECIAL_ARGUMENT = 200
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
            case int() if node.bit_length() <= _MAX_BITS:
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
    if _is_costly(operation, operands):
        raise InputError(f"an expression applies {operation.__name__} to too large a number")
    try:
        # SymPy would multiply out a factor that was kept in front of a sum.
        factored = operation is sp.Mul and [type(each) for each in operands[1:]] == [sp.Add]
        if factored and operands[0].is_Number:
            return sp.Mul(*operands, evaluate=False)
        result = operation(*operands)
        overflows = result.args and result.is_number and abs(complex(result)) == math.inf
    except Exception as error:  # SymPy has no one error for operands of the wrong number or kind
        raise InputError(f"an expression applies {operation.__name__} wrongly: {error}") from None
    if overflows:
        raise InputError(f"an expression's {operation.__name__} is too large a number")
    return result


def _is_costly(operation: type, operands: list[sp.Basic]) -> bool:
    if operation is sp.Pow and len(operands) == 2:
        return _bits(operands[0]) * _largest(operands[1]) > _MAX_BITS
    if operation is sp.exp:
        products = (term.as_coeff_Mul() for each in operands for term in each.atoms(sp.Mul))
        return any(
            isinstance(rest, sp.log) and _bits(rest) * _largest(factor) > _MAX_BITS
            for factor, rest in products
        )
    if issubclass(operation, OrthogonalPolynomial):
        return bool(operands) and operands[0].is_number  # it would have been written out
    is_special = operation.__module__.startswith(
        ("sympy.functions.special", "sympy.functions.combinatorial")
    )
    return is_special and any(
        each.is_number and abs(complex(each)) > _MAX_SPECIAL_ARGUMENT for each in operands
    )


def _largest(node: sp.Basic) -> float:
    return max((max(abs(number.p), number.q) for number in node.atoms(sp.Rational)), default=0)


def _bits(node: sp.Basic) -> int:
    return max(1, int(_largest(node)).bit_length())
