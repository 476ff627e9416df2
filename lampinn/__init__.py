"""Train once on a family of PDEs, then solve each new design in moments."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that the command line starts without torch or SymPy.
_EXPORTS = {
    "BackendError": "errors",
    "Ball": "problem.geometry",
    "Box": "problem.geometry",
    "Clusterer": "lam.clusters",
    "Context": "lam.context",
    "Family": "problem.family",
    "InputError": "errors",
    "LamPinn": "lam.lam_method",
    "LayeredNetwork": "network",
    "Layers": "network",
    "Mesh": "problem.geometry",
    "Method": "lam.method",
    "Model": "lam.model",
    "Part": "problem.geometry",
    "PhysicsLoss": "kernels.physics_loss",
    "Point": "problem.geometry",
    "Polygon": "problem.geometry",
    "RoutedNetwork": "network",
    "Shape": "network",
    "Task": "problem.terms",
    "Solution": "solvers.solution",
    "check_clusterer": "testing",
    "check_family": "testing",
    "check_method": "testing",
    "coordinates": "problem.symbols",
    "family": "registry",
    "fields": "problem.symbols",
    "hookimpl": "registry",
    "integral": "problem.symbols",
    "load": "lam.model",
    "normal": "problem.symbols",
    "parameter": "problem.symbols",
    "train": "study.training",
}
__all__ = sorted(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'lampinn' has no attribute {name!r}")
    return getattr(import_module(f"lampinn.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
