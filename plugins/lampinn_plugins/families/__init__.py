"""The benchmark families. Each is declared only when it is asked for."""

from collections.abc import Callable
from functools import partial
from importlib import import_module

import lampinn as lp

_NAMES = ("burgers", "elasticity", "helmholtz", "helmholtz-3d", "plate-with-hole")


@lp.hookimpl
def lampinn_families() -> dict[str, Callable[[], "lp.Family"]]:
    return {name: partial(_declare, name) for name in _NAMES}


def _declare(name: str) -> "lp.Family":
    return import_module(f"{__name__}.{name.replace('-', '_')}").family
