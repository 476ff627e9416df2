"""What the installed plugins offer, and which of them failed."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import EntryPoint
from threading import RLock
from typing import Any, Literal

import pluggy

import lampinn
from lampinn.errors import InputError
from lampinn.registry import hooks

Kind = Literal["family", "clusterer", "method"]
HOOKS: dict[Kind, str] = {
    "family": "lampinn_families",
    "clusterer": "lampinn_clusterers",
    "method": "lampinn_methods",
}


@dataclass(frozen=True)
class Entry:
    """A family, clusterer or method, and the package that it came from."""

    kind: Kind
    name: str
    package: str
    make: Callable[[], Any]

    @property
    def item(self) -> Any:
        return self.make()


@dataclass(frozen=True)
class Failure:
    """Something of a plugin's that could not be used."""

    package: str
    plugin: str  # its entry point's name
    cause: str

    def __str__(self) -> str:
        return f"{self.package} ({self.plugin}): {self.cause}"


@dataclass
class _Offer:
    source: EntryPoint
    make: Callable[[], Any]
    rivals: list[Failure]


class Catalogue:
    """Calls each hook, and makes each item, when it is first needed.

    One plugin's fault never reaches another's items, and the first to take a name keeps it.
    """

    def __init__(self, entry_points: Iterable[EntryPoint]) -> None:
        self.failures: list[Failure] = []
        self._lock = RLock()
        self._plugins: list[tuple[EntryPoint, pluggy.PluginManager]] = []
        self._offers: dict[Kind, dict[str, _Offer]] = {}
        self._made: dict[tuple[Kind, str], Any] = {}
        # Our own plugins go first, so that nothing installed later changes what a name means.
        for source in sorted(
            entry_points, key=lambda e: (_package(e) != hooks.PROJECT, _package(e), e.name)
        ):
            with self._reporting(source, "failed to load"):
                self._plugins.append((source, _manager_of(source.load())))

    def entries(self, kind: Kind) -> list[Entry]:
        """Those that work. Our own are listed without being made, which would import torch."""
        offers = sorted(self._offered(kind).items())
        return [
            Entry(kind, name, _package(offer.source), partial(self.find, kind, name))
            for name, offer in offers
            if _package(offer.source) == hooks.PROJECT or self._item(kind, name)
        ]

    def find(self, kind: Kind, name: str) -> Any:
        offers = self._offered(kind)
        if name in offers and (item := self._item(kind, name)):
            for rival in offers[name].rivals:
                warnings.warn(str(rival), stacklevel=3)
            return item
        others = ", ".join(sorted(set(offers) - {name})) or "none"
        failed = "".join(f"\nplugin fault in {failure}" for failure in self.failures)
        raise InputError(f"there is no {kind} {name!r}; installed: {others}{failed}")

    def _offered(self, kind: Kind) -> dict[str, _Offer]:
        with self._lock:
            if kind not in self._offers:
                # Stored first, so that a plugin's hook can build on an earlier plugin's item.
                self._offers[kind] = {}
                for source, manager in self._plugins:
                    with self._reporting(source, f"{HOOKS[kind]} failed"):
                        for hook in getattr(manager.hook, HOOKS[kind]).get_hookimpls():
                            self._accept(kind, source, hook.function())
            return self._offers[kind]

    def _accept(self, kind: Kind, source: EntryPoint, result: Any) -> None:
        if isinstance(result, Mapping):
            for name, make in result.items():
                self._offer(kind, source, name, make)
        elif isinstance(result, Iterable) and not isinstance(result, str):
            for item in result:
                with self._reporting(source, f"{HOOKS[kind]} returned a wrong item"):
                    _check_type(kind, item)
                    self._offer(kind, source, item.name, lambda item=item: item)  # type: ignore[misc]
        else:
            given = "nothing" if result is None else repr(result)
            raise InputError(f"it must return a list, and returned {given}")

    def _offer(self, kind: Kind, source: EntryPoint, name: Any, make: Callable[[], Any]) -> None:
        offers = self._offers[kind]
        if not isinstance(name, str) or not name:
            self._fail(source, f"a {kind} needs a name, not {name!r}")
        elif name in offers:
            owner = _package(offers[name].source)
            cause = f"its {kind} {name!r} is left out, because {owner} has taken that name"
            offers[name].rivals.append(self._fail(source, cause))
        else:
            offers[name] = _Offer(source, make, [])

    def _item(self, kind: Kind, name: str) -> Any:
        """None if it fails."""
        with self._lock:
            if (kind, name) not in self._made:
                offer, self._made[kind, name] = self._offers[kind][name], None
                with self._reporting(offer.source, f"its {kind} {name!r} failed"):
                    item = offer.make()
                    _check_type(kind, item)
                    if item.name != name:
                        raise InputError(f"it calls itself {item.name!r}")
                    self._made[kind, name] = item
            return self._made[kind, name]

    @contextmanager
    def _reporting(self, source: EntryPoint, what: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            self._fail(source, f"{what}: {describe(error)}")

    def _fail(self, source: EntryPoint, cause: str) -> Failure:
        self.failures.append(Failure(_package(source), source.name, cause))
        return self.failures[-1]


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def _manager_of(plugin: object) -> pluggy.PluginManager:
    """A manager for this plugin alone: in a shared one, one exception ends everyone's call."""
    manager = pluggy.PluginManager(hooks.PROJECT)
    manager.add_hookspecs(hooks)
    manager.register(plugin)
    live = {caller.name for caller in manager.get_hookcallers(plugin) or ()}
    known = ", ".join(HOOKS.values())
    if unknown := live - set(HOOKS.values()):
        raise InputError(f"there is no hook {', '.join(sorted(unknown))}; the hooks are {known}")
    if unmarked := [name for name in HOOKS.values() if hasattr(plugin, name) and name not in live]:
        raise InputError(f"{', '.join(unmarked)} lacks the decorator @lp.hookimpl")
    if not live:
        raise InputError(f"it implements none of {known}")
    return manager


def _check_type(kind: Kind, item: object) -> None:
    if not isinstance(item, getattr(lampinn, kind.capitalize())):
        raise InputError(f"{item!r} is not an instance of lp.{kind.capitalize()}")


def _package(source: EntryPoint) -> str:
    return source.dist.name if source.dist else source.module
