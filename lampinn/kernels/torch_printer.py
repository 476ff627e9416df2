"""Evaluates the IR's expressions on torch tensors."""

import operator
from collections.abc import Callable
from functools import reduce

import sympy as sp
import torch
from torch import Tensor

from lampinn.problem.expressions import SMOOTH_FUNCTIONS

_OPERATIONS: dict[type, Callable[..., Tensor]] = {
    sp.Add: lambda *terms: reduce(operator.add, terms),
    sp.Mul: lambda *factors: reduce(operator.mul, factors),
    sp.Pow: operator.pow,
    sp.And: lambda *conditions: reduce(operator.and_, conditions),
    sp.Or: lambda *conditions: reduce(operator.or_, conditions),
    sp.Not: operator.invert,
    sp.ITE: torch.where,
    sp.Eq: operator.eq,
    sp.Ne: operator.ne,
    sp.Lt: operator.lt,
    sp.Le: operator.le,
    sp.Gt: operator.gt,
    sp.Ge: operator.ge,
    **{function: getattr(torch, function.__name__) for function in SMOOTH_FUNCTIONS},
}


def evaluate(expression: sp.Basic, known: dict[sp.Basic, Tensor], like: Tensor) -> Tensor:
    """`known` holds the symbols' values, and gains those of the subexpressions."""
    if expression not in known:
        known[expression] = _compute(expression, known, like)
    return known[expression]


def _compute(expression: sp.Basic, known: dict[sp.Basic, Tensor], like: Tensor) -> Tensor:
    if expression in (sp.true, sp.false):
        return like.new_full((), bool(expression), dtype=torch.bool)
    if expression.is_number:
        return like.new_full((), float(expression) if expression.is_real else torch.nan)
    if isinstance(expression, sp.Piecewise):
        return _piecewise(expression, known, like)
    arguments = (evaluate(argument, known, like) for argument in expression.args)
    return _OPERATIONS[expression.func](*arguments)


def _piecewise(expression: sp.Piecewise, known: dict[sp.Basic, Tensor], like: Tensor) -> Tensor:
    result = like.new_full((), torch.nan)
    undecided = like.new_ones((), dtype=torch.bool)
    for piece, condition in expression.args:
        chosen = undecided & evaluate(condition, known, like)
        # A piece may be undefined where it is not chosen, and must pass no gradient from there.
        guarded = {s: known[s].where(chosen, known[s].detach()) for s in piece.free_symbols}
        result = torch.where(chosen, evaluate(piece, guarded, like), result)
        undecided = undecided & ~chosen
    return result
