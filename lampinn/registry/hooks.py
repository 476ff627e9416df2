"""The hooks that a plugin may implement."""

# mypy: disable-error-code="empty-body"

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from lampinn.lam.clusters import Clusterer
    from lampinn.lam.method import Method
    from lampinn.problem.family import Family

PROJECT = "lampinn"
hookimpl = pluggy.HookimplMarker(PROJECT)
_hookspec = pluggy.HookspecMarker(PROJECT)


@_hookspec
def lampinn_families() -> "Iterable[Family] | Mapping[str, Callable[[], Family]]":
    """Families or, to put off the cost, a mapping of name to a function that declares one."""


@_hookspec
def lampinn_clusterers() -> "Iterable[Clusterer] | Mapping[str, Callable[[], Clusterer]]":
    """Clustering algorithms, in either of the same two forms."""


@_hookspec
def lampinn_methods() -> "Iterable[Method] | Mapping[str, Callable[[], Method]]":
    """Meta-learning methods, in either of the same two forms."""
