"""Separates what depends on the fields from what does not.

Sources, coefficients and scales are evaluated once a task, in float64 and outside the kernel. So
they may use any function, cancel before they are rounded, and never cause a recompilation.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

import sympy as sp
from sympy.core.relational import Relational

from lampinn.errors import InputError
from lampinn.problem.expressions import AS_BRANCHES, SMOOTH_FUNCTIONS

# A sum, as {factor that holds the fields: field-free coefficient}.
Expansion = dict[sp.Expr, sp.Expr]

_MOST_EXPANDED_TERMS = 32
_MOST_FOLDED_BRANCHINGS = 4


class Hoister:
    """Rewrites expressions so that each field-free part is one symbol, listed in `hoisted`."""

    def __init__(self, unknowns: set[sp.Symbol], term_name: str) -> None:
        self._unknowns = unknowns
        self._term_name = term_name
        self._guard: sp.Basic = sp.true  # where the branch being rewritten applies
        self.hoisted: dict[sp.Expr, sp.Symbol] = {}

    def symbol(self, coefficient: sp.Expr) -> sp.Symbol:
        coefficient = sp.Piecewise((coefficient, self._guard), (1, True))
        fresh = sp.Dummy(f"c{len(self.hoisted):04}", real=True)
        return self.hoisted.setdefault(coefficient, fresh)

    def form(self, expression: sp.Expr) -> Expansion:
        if not expression.has_xfree(self._unknowns):
            return {sp.S.One: expression}
        if expression.is_Add:
            return _collect([item for arg in expression.args for item in self.form(arg).items()])
        if expression.is_Mul:
            return reduce(self._product, map(self.form, expression.args))
        if expression.is_Pow and not expression.exp.has_xfree(self._unknowns):
            size, (base,) = self._normalised([expression.base])
            return {_power(base, self._rewritten(expression.exp)): size**expression.exp}
        if isinstance(expression, sp.Abs | sp.Max | sp.Min):
            size, arguments = self._normalised(expression.args)
            return {AS_BRANCHES[expression.func](*arguments): size}
        return {self._factor(expression): sp.S.One}

    def join(self, form: Expansion) -> sp.Expr:
        return sp.Add(*(self._literal_or_symbol(c) * factor for factor, c in form.items()))

    def _literal_or_symbol(self, coefficient: sp.Expr) -> sp.Expr:
        return coefficient if coefficient.is_Rational else self.symbol(coefficient)

    def _product(self, left: Expansion, right: Expansion) -> Expansion:
        if min(len(left), len(right)) > 1 and len(left) * len(right) > _MOST_EXPANDED_TERMS:
            return {self.join(left) * self.join(right): sp.S.One}
        return _collect([(f * g, a * b) for f, a in left.items() for g, b in right.items()])

    def _rewritten(self, expression: sp.Expr) -> sp.Expr:
        return self.join(self.form(expression))

    def _normalised(self, expressions: Sequence[sp.Expr]) -> tuple[sp.Expr, list[sp.Expr]]:
        """Their common size, and each over it: the square of 1e22 would overflow float32."""
        forms = [self.form(expression) for expression in expressions]
        size = sp.sqrt(sp.Add(1e-300, *(c**2 for form in forms for c in form.values())))
        return size, [self.join({f: c / size for f, c in form.items()}) for form in forms]

    def _piecewise(self, expression: sp.Piecewise) -> sp.Expr:
        """A coefficient need not be defined where its branch does not apply."""
        outer = undecided = self._guard
        pieces = []
        for piece, when in expression.args:
            self._guard = undecided
            condition = self._condition(when)
            if not when.has_xfree(self._unknowns):
                self._guard, undecided = undecided & when, undecided & ~when
            pieces.append((self._rewritten(piece), condition))
        self._guard = outer
        return sp.Piecewise(*pieces, (sp.nan, True))

    def _factor(self, expression: sp.Expr) -> sp.Expr:
        if expression.is_Symbol:
            return expression
        if isinstance(expression, sp.Piecewise):
            return self._piecewise(expression)
        if isinstance(expression, sp.DiracDelta):
            return sp.S.Zero  # the slope of a step in a field, almost everywhere
        if expression.func in AS_BRANCHES:
            return AS_BRANCHES[expression.func](*map(self._rewritten, expression.args))
        if expression.is_Pow or expression.func in SMOOTH_FUNCTIONS:
            return expression.func(*map(self._rewritten, expression.args))
        raise self._refusal(expression)

    def _condition(self, condition: sp.Basic) -> sp.Basic:
        if condition is sp.true:
            return condition
        if not condition.has_xfree(self._unknowns):
            return self.symbol(sp.Piecewise((1, condition), (0, True))) > 0
        if isinstance(condition, Relational):
            return condition.func(self._rewritten(condition.lhs - condition.rhs), 0)
        if isinstance(condition, sp.And | sp.Or | sp.Not | sp.ITE):
            return condition.func(*map(self._condition, condition.args))
        raise self._refusal(condition)

    def _refusal(self, expression: sp.Basic) -> InputError:
        allowed = ", ".join(function.__name__ for function in (*SMOOTH_FUNCTIONS, *AS_BRANCHES))
        return InputError(
            f"{self._term_name!r} applies {expression.func.__name__} to a field, which cannot be "
            f"lowered to a kernel. Fields take + - * / **, Piecewise, {allowed}."
        )


def _power(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    """A root is taken branch by branch, so that a flat branch has the slope 0 and not 0/0."""
    if not exponent.is_Integer and 0 < len(base.atoms(sp.Piecewise)) <= _MOST_FOLDED_BRANCHINGS:
        base = sp.piecewise_fold(base)
    return base**exponent


def _collect(items: list[tuple[sp.Expr, sp.Expr]]) -> Expansion:
    form: Expansion = defaultdict(lambda: sp.S.Zero)
    for factor, coefficient in items:
        form[factor] += coefficient
    return {factor: coefficient for factor, coefficient in form.items() if coefficient != 0}
