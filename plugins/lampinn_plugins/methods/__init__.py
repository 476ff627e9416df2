"""LAM-PINN and the baselines that it is compared with. Each loads torch only when asked for."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name

import lampinn as lp

_CLASSES = {
    "lam": "lam:Lam",
    "scratch": "plain:Scratch",
    "transfer": "plain:Transfer",
    "nearest": "plain:Nearest",
    "maml": "maml:Maml",
    "fomaml": "maml:FirstOrderMaml",
    "reptile": "reptile:Reptile",
    "conml": "reptile:ConMl",
    "mad": "mad:Mad",
    "dats": "dats:Dats",
    "p2inn": "p2inn:P2inn",
    "hyper-lr": "hyper_lr:HyperLowRank",
}


@lp.hookimpl
def lampinn_methods() -> dict[str, Callable[[], "lp.Method"]]:
    return {name: partial(_make, place) for name, place in _CLASSES.items()}


def _make(place: str) -> "lp.Method":
    return resolve_name(f"{__name__}.{place}")()
