"""What a family's expressions are made of, and what they may be made of."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.core.relational import Relational
from sympy.functions.elementary.piecewise import ExprCondPair

from lampinn.errors import InputError
from lampinn.problem.numeric import numeric
from lampinn.problem.symbols import as_expression

MAX_ORDER = 4
MAX_NODES = 200_000
MAX_DEPTH = 100

# What the kernels can differentiate. Anything that SciPy evaluates will do where no field enters.
SMOOTH_FUNCTIONS = (
    *(sp.exp, sp.log, sp.erf, sp.erfc),
    *(sp.sin, sp.cos, sp.tan, sp.asin, sp.acos, sp.atan, sp.atan2),
    *(sp.sinh, sp.cosh, sp.tanh, sp.asinh, sp.acosh, sp.atanh),
)
# SymPy differentiates these as complex functions, or into impulses. Their branches it gets right.
AS_BRANCHES: dict[type, Any] = {
    sp.Abs: lambda a: sp.Piecewise((a, a >= 0), (-a, True)),
    sp.sign: lambda a: sp.Piecewise((1, a > 0), (-1, a < 0), (0, True)),
    sp.Min: lambda *args: reduce(lambda a, b: sp.Piecewise((a, a <= b), (b, True)), args),
    sp.Max: lambda *args: reduce(lambda a, b: sp.Piecewise((a, a >= b), (b, True)), args),
    sp.Heaviside: lambda a, at_zero: sp.Piecewise((1, a > 0), (0, a < 0), (at_zero, True)),
}
_FUNCTIONS_OF_FIELDS = (*SMOOTH_FUNCTIONS, *AS_BRANCHES, sp.Piecewise)

_RECIPROCALS = {
    **{sp.sec: sp.cos, sp.csc: sp.sin, sp.cot: sp.tan},
    **{sp.sech: sp.cosh, sp.csch: sp.sinh, sp.coth: sp.tanh},
}
# NumPy and SciPy lack these, and SymPy can take minutes over one value.
_SLOW = {"appellf1", "elliptic_pi", "lerchphi", "marcumq", "polylog", "stieltjes"}
_BUILDERS = (
    *(sp.Add, sp.Mul, sp.Pow, sp.Mod, ExprCondPair),
    *(sp.Eq, sp.Ne, sp.Lt, sp.Le, sp.Gt, sp.Ge, sp.And, sp.Or, sp.Not, sp.Xor, sp.ITE),
    *(getattr(sp.functions, name) for name in sp.functions.__all__ if name not in _SLOW),
)
# All that an expression may be built from, by the names under which it is stored.
OPERATIONS = {builder.__name__: builder for builder in _BUILDERS if isinstance(builder, type)}
CONSTANTS = {
    **{"pi": sp.pi, "E": sp.E, "EulerGamma": sp.EulerGamma, "GoldenRatio": sp.GoldenRatio},
    **{"oo": sp.oo, "-oo": -sp.oo, "true": sp.true, "false": sp.false},
}


def residuals_of(equations: Any, what: str) -> tuple[sp.Expr, ...]:
    """One equation, or a list or matrix of them, as expressions that equal zero."""
    if isinstance(equations, list | tuple | sp.MatrixBase):
        return tuple(residual for item in equations for residual in residuals_of(item, what))
    if isinstance(equations, sp.Equality):
        return residuals_of(equations.lhs - equations.rhs, what)
    if isinstance(equations, bool | sp.logic.boolalg.BooleanAtom):
        raise InputError(
            f"{what} is {equations} whatever the fields are; write an equation as sp.Eq(a, b), "
            "not a == b, with real sides that differ"
        )
    return (worked_out(equations, what),)


def worked_out(value: Any, what: str) -> sp.Expr:
    """With derivatives of single fields only, and with floats that are stored exactly."""
    expression = as_expression(value, what)
    check_size(expression, what)
    if expression.has(sp.Derivative, sp.Sum, sp.Subs, sp.UnevaluatedExpr):
        _refuse_derivatives_of_jumps(expression, what)
        expression = _with_real_fields(expression.doit())
    expression = expression.replace(
        lambda node: node.func in _RECIPROCALS and node.has(AppliedUndef),
        lambda node: 1 / _RECIPROCALS[node.func](*node.args),
    )
    expression = expression.replace(
        lambda node: isinstance(node, sp.SingularityFunction),
        lambda node: node.rewrite(sp.Heaviside),
    )
    idle = {d: sp.S.Zero for d in expression.atoms(sp.DiracDelta) if _is_idle(d, expression)}
    doubles = {number: sp.Float(float(number)) for number in expression.atoms(sp.Float)}
    expression = expression.xreplace(idle | {a: b for a, b in doubles.items() if a != b})
    check_size(expression, what)
    return expression


def _refuse_derivatives_of_jumps(expression: sp.Expr, what: str) -> None:
    """SymPy would drop their impulses."""
    for derivative in expression.atoms(sp.Derivative):
        for switch in derivative.expr.atoms(Relational):
            sides = [derivative.expr.xreplace({switch: side}) for side in (sp.true, sp.false)]
            jump = sp.nsimplify((sides[0] - sides[1]).doit(), rational=True)
            impulse = sp.DiracDelta(sp.nsimplify(switch.lhs - switch.rhs, rational=True))
            if switch.has(*derivative.variables) and not _is_idle(impulse, jump * impulse):
                raise InputError(
                    f"{what} differentiates a Piecewise that jumps where {switch} ends. That needs "
                    "an interface: declare what stands under the derivative as a field of its own"
                )


def _with_real_fields(expression: sp.Expr) -> sp.Expr:
    """SymPy cannot tell that a field's derivative is real, as in the slope of |u'|."""
    if expression.has(sp.I) or not expression.has(sp.re, sp.im, sp.sign):
        return expression

    def real(node: sp.Basic) -> sp.Basic:
        if isinstance(node, sp.re | sp.im):
            return node.args[0] if node.func is sp.re else sp.S.Zero
        if isinstance(node, sp.Derivative) and isinstance(node.expr, sp.sign):
            (argument,), (first, *others) = node.expr.args, node.variables
            slope = 2 * sp.DiracDelta(argument) * argument.diff(first)
            return reduce(sp.diff, others, slope)
        return node.doit() if isinstance(node, sp.Derivative) else node

    return expression.replace(lambda node: node.has(AppliedUndef), real)


def _is_idle(impulse: sp.Expr, expression: sp.Expr) -> bool:
    """Whether its factor vanishes where it stands, as in the second derivative of |x|³."""
    argument, marker = impulse.args[0], sp.Dummy(real=True)
    jets = {jet: sp.Dummy(real=True) for jet in jets_of([expression])}
    factor = expression.xreplace({impulse: marker}).xreplace(jets).diff(marker)
    argument = argument.xreplace(jets)
    for x in argument.free_symbols if len(impulse.args) == 1 else ():
        slope = argument.diff(x)
        if slope.is_number and slope and factor.subs(x, x - argument / slope).expand().is_zero:
            return True
    return False


def jets_of(expressions: Iterable[sp.Basic]) -> tuple[sp.Expr, ...]:
    """The fields and derivatives of fields that stand in the expressions, in a fixed order."""
    found = set()
    for expression in expressions:
        nodes = sp.preorder_traversal(expression)
        for node in nodes:
            if isinstance(node, AppliedUndef | sp.Derivative):
                found.add(node)
                nodes.skip()
    return tuple(sorted(found, key=sp.default_sort_key))


def field_of(jet: sp.Expr) -> sp.Expr:
    return jet.expr if isinstance(jet, sp.Derivative) else jet


def orders_of(jet: sp.Expr, coordinates: Sequence[sp.Symbol]) -> tuple[int, ...]:
    """How often the jet is differentiated along each coordinate."""
    variables = jet.variables if isinstance(jet, sp.Derivative) else ()
    return tuple(variables.count(coordinate) for coordinate in coordinates)


def check_size(expression: sp.Basic, what: str) -> None:
    """Refuse a tree that would exhaust the stack or the user's patience."""
    pending = [(expression, 1)]
    for _ in range(MAX_NODES):
        node, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise InputError(f"{what} is nested more than {MAX_DEPTH} deep")
        pending.extend((argument, depth + 1) for argument in node.args)
        if not pending:
            return
    raise InputError(f"{what} has more than {MAX_NODES:,} operations and operands")


def check_lowerable(expression: sp.Expr, what: str) -> None:
    """Name the first construct that neither the kernels nor NumPy can evaluate."""
    if expression.has(sp.I) or any(p.is_number and not p.is_real for p in expression.atoms(sp.Pow)):
        raise InputError(f"{what} is complex; use one field a real part and one an imaginary part")
    if expression.has(sp.nan, sp.zoo):
        raise InputError(f"{what} holds an undefined value, such as a division by zero")
    if expression.has(sp.DiracDelta):
        raise InputError(
            f"{what} holds DiracDelta, which is zero at every sampled point. Spread a point source "
            "over a narrow Gaussian. A discontinuous coefficient under a derivative needs an "
            "interface: declare the flux as a field of its own"
        )
    for node in sp.preorder_traversal(expression):
        if reason := _obstacle(node):
            raise InputError(f"{what} cannot be lowered: {node} {reason}")


def _obstacle(node: sp.Basic) -> str | None:
    unknown = "has no counterpart in NumPy or SciPy"
    if isinstance(node, sp.Derivative):
        if not isinstance(node.expr, AppliedUndef):
            return "is a derivative that SymPy cannot work out"
        if not node.derivative_count.is_Integer or node.derivative_count > MAX_ORDER:
            return f"is of order {node.derivative_count}, and the limit is {MAX_ORDER}"
    elif isinstance(node, sp.Subs):
        return "fixes a coordinate; the key of a condition says where it holds"
    elif isinstance(node, sp.concrete.expr_with_limits.ExprWithLimits | sp.Limit):
        return "is not a pointwise expression; integrals are outputs, written with lp.integral"
    elif isinstance(node, sp.Symbol | sp.Rational | sp.Float | sp.Tuple | AppliedUndef):
        return None
    elif OPERATIONS.get(type(node).__name__) is not type(node):
        return None if node in CONSTANTS.values() else unknown
    elif isinstance(node, sp.Function) and not isinstance(node, _FUNCTIONS_OF_FIELDS):
        if node.has(AppliedUndef):
            known = ", ".join(function.__name__ for function in _FUNCTIONS_OF_FIELDS)
            return f"applies {node.func} to a field, and the kernels know powers, {known}"
        if not _is_numeric(node):
            return unknown
    return None


def _is_numeric(node: sp.Expr) -> bool:
    symbols = tuple(sorted(node.free_symbols, key=str))
    try:
        with np.errstate(all="ignore"):
            numeric((node,), symbols)(*[np.array([0.3, 0.7])] * len(symbols))
    except (NameError, TypeError, ValueError, NotImplementedError):
        return False
    return True
