"""Find plugins by entry point, and work out from their type annotations what each needs."""

import graphlib
import inspect
import typing
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from importlib.metadata import entry_points
from types import NoneType
from typing import Any

from msgspec import Struct

from dubito.core.errors import SetupError
from dubito.core.evidence import Context, Samples
from dubito.core.generation import Generation, Prompt
from dubito.core.judging import Judge
from dubito.core.sources import Probe
from dubito.policy.plan import Plan

GIVEN: frozenset[type] = frozenset({Prompt, Generation, Samples, Context, Judge, Probe, Plan})


class Plugin(Struct, frozen=True):
    name: str
    function: Callable[..., Any]
    needs: tuple[type, ...]
    required: tuple[type, ...]
    """The needs that are not annotated `| None`."""
    gives: type
    is_async: bool

    @classmethod
    def of(cls, name: str, function: Callable[..., Any]) -> "Plugin":
        hints = typing.get_type_hints(function)
        parameters = inspect.signature(function).parameters
        if missing := [parameter for parameter in (*parameters, "return") if parameter not in hints]:
            raise SetupError(f"The plugin '{name}' needs a type annotation for: {', '.join(missing)}")
        needs = tuple(_without_none(hints[parameter]) for parameter in parameters)
        required = tuple(need for need, name in zip(needs, parameters, strict=True) if need == hints[name])
        return cls(name, function, needs, required, hints["return"], inspect.iscoroutinefunction(function))


def _without_none(hint: Any) -> Any:
    options = set(typing.get_args(hint))
    return (options - {NoneType}).pop() if len(options) == 2 and NoneType in options else hint


class Registry:
    def __init__(
        self, providers: Mapping[str, Callable[..., Any]], estimators: Mapping[str, Callable[..., Any]]
    ) -> None:
        self.estimators = {name: Plugin.of(name, function) for name, function in estimators.items()}
        self._providers: dict[type, Plugin] = {}
        for name, function in providers.items():
            provider = Plugin.of(name, function)
            if (
                provider.gives in GIVEN
                or self._providers.setdefault(provider.gives, provider) is not provider
            ):
                raise SetupError(f"The plugin '{name}' gives {provider.gives.__name__}, which exists already")
        self._check()
        self.providers_for = lru_cache(maxsize=256)(self._providers_for)
        self.probing = frozenset(
            name for name in estimators if any(Probe in p.needs for p in self._providers_for((name,), ()))
        )
        """The signals that may call the served model."""

    @classmethod
    def installed(cls) -> "Registry":
        return cls(load_entry_points("dubito.evidence"), load_entry_points("dubito.estimators"))

    def _providers_for(self, signals: tuple[str, ...], wanted: tuple[type, ...]) -> tuple[Plugin, ...]:
        """Those that the signals and the wanted evidence depend on, each after what it needs."""
        order: dict[type, Plugin] = {}

        def add(needs: Iterable[type]) -> None:
            for need in needs:
                if need not in GIVEN and need not in order:
                    add(self._providers[need].needs)
                    order[need] = self._providers[need]

        add(wanted)
        for signal in signals:
            add(self.estimators[signal].needs)
        return tuple(order.values())

    def _check(self) -> None:
        for plugin in (*self._providers.values(), *self.estimators.values()):
            for need in plugin.needs:
                if need not in GIVEN and need not in self._providers:
                    name = getattr(need, "__name__", need)
                    raise SetupError(f"The plugin '{plugin.name}' needs {name}, which no provider gives")
        for estimator in self.estimators.values():
            if estimator.is_async:
                raise SetupError(f"The estimator '{estimator.name}' is async. Move its I/O into a provider")
        try:
            graphlib.TopologicalSorter({kind: p.needs for kind, p in self._providers.items()}).prepare()
        except graphlib.CycleError as error:
            circle = " -> ".join(kind.__name__ for kind in error.args[1])
            raise SetupError(f"Providers need each other in a circle: {circle}") from None


def load_entry_points(group: str) -> dict[str, Any]:
    loaded = {}
    for entry in entry_points(group=group):
        if entry.name in loaded:
            raise SetupError(f"Two installed plugins in {group} are both named '{entry.name}'")
        try:
            loaded[entry.name] = entry.load()
        except Exception as error:
            raise SetupError(f"The plugin '{entry.name}' ({entry.value}) did not load: {error}") from error
    return loaded
