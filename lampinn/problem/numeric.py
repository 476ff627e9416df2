"""SymPy expressions as NumPy functions."""

from collections.abc import Callable
from functools import lru_cache, partial, reduce
from types import SimpleNamespace
from typing import Any

import numpy as np
import sympy as sp

_IN_NUMPY = {sp.sin, sp.cos, sp.tan, sp.exp, sp.log, sp.tanh, sp.Abs, sp.Piecewise}
# SymPy prints & and | as reductions, which fail where one side is a number and the other an array.
_BROADCASTING = {
    join.__name__: SimpleNamespace(reduce=partial(reduce, join))
    for join in (np.logical_and, np.logical_or)
}


@lru_cache(maxsize=4096)
def numeric(
    expressions: tuple[sp.Expr, ...], arguments: tuple[sp.Expr, ...]
) -> Callable[..., list[Any]]:
    """A function of `arguments` (symbols, fields or derivatives) with one result an expression.

    A result that depends on no array comes back as a scalar.
    """
    # lambdify writes Python source, so no name of the user's may reach it.
    plain = [sp.Symbol(f"a{index}", real=True) for index in range(len(arguments))]
    renaming = dict(zip(arguments, plain, strict=True))
    bodies = [expression.xreplace(renaming) for expression in expressions]
    # NumPy's functions take no integer beyond 64 bits.
    huge = {n: sp.Float(n, 17) for n in sp.Tuple(*bodies).atoms(sp.Integer) if abs(n) >= 2**63}
    bodies = [body.xreplace(huge) for body in bodies]
    unknown = set().union(*(body.free_symbols for body in bodies)) - set(plain)
    if unknown:
        raise KeyError(f"no value for {sorted(map(str, unknown))}")
    # SciPy's special functions take longer to import than many solves do.
    called = {call.func for body in bodies for call in body.atoms(sp.Function)}
    modules = ["numpy"] if called <= _IN_NUMPY else ["scipy", "numpy"]
    return sp.lambdify(
        plain, bodies, modules=[_BROADCASTING, *modules], cse=True, docstring_limit=0
    )
