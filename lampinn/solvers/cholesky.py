"""SciPy's Cholesky routines without the GIL, which its own wrappers hold: tasks share a process."""

import ctypes
from collections.abc import Callable

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

from lampinn.problem.terms import Array


def factorise(matrix: Array) -> bool:
    """Replaces a symmetric matrix by its factor, and says whether it was positive definite."""
    failed = ctypes.c_int()
    _potrf(b"L", len(matrix), matrix, len(matrix), ctypes.byref(failed))
    return not failed.value


def solve(factor: Array, sides: Array) -> Array:
    """The solutions [..., n] for right-hand sides [..., n]."""
    size, solutions = len(factor), np.array(sides, float, order="C")
    if solutions.size == size:  # twice as fast as the routine for matrices
        for transposed in (b"N", b"T"):
            _trsv(b"L", transposed, b"N", size, factor, size, solutions, 1)
    else:
        failed = ctypes.byref(ctypes.c_int())
        _potrs(b"L", size, solutions.size // size, factor, size, solutions, size, failed)
    return solutions


def _routine(module: object, name: str) -> Callable[..., None]:
    """A Fortran routine, which takes everything by its address."""
    capsule, python = ctypes.py_object(module.__pyx_capi__[name]), ctypes.pythonapi  # type: ignore[attr-defined]
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyCapsule_GetName", python))(capsule)
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyCapsule_GetPointer", python))
    routine = ctypes.CFUNCTYPE(None)(pointer(capsule, ctypes.c_void_p(signature)))
    return lambda *arguments: routine(*map(_address, arguments))


def _address(argument: object) -> object:
    if isinstance(argument, np.ndarray):
        return _DOUBLES.from_param(argument)
    return ctypes.byref(ctypes.c_int(argument)) if isinstance(argument, int) else argument


_DOUBLES = np.ctypeslib.ndpointer(np.float64, flags="C_CONTIGUOUS")
_potrf, _potrs = _routine(cython_lapack, "dpotrf"), _routine(cython_lapack, "dpotrs")
_trsv = _routine(cython_blas, "dtrsv")
