"""Steady incompressible flow. Each family is declared only when it is asked for."""

from collections.abc import Callable
from importlib import import_module

import lampinn as lp


@lp.hookimpl
def lampinn_families() -> dict[str, Callable[[], "lp.Family"]]:
    return {
        "cavity": lambda: import_module("lampinn_flow.cavity").family,
        "kovasznay": lambda: import_module("lampinn_flow.kovasznay").family,
    }
