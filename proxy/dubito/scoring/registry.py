"""A scorer's providers and estimators with those of plugins, and what each needs by its type annotations."""

import graphlib
import inspect
import typing
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import lru_cache
from importlib.metadata import entry_points
from types import NoneType
from typing import Any

from msgspec import Struct

from dubito.answers.logprobs import TeacherForcing
from dubito.calibration.fusion import Fusion
from dubito.claims.reference import Reference
from dubito.claims.second_opinion import Reviewer
from dubito.core.errors import SetupError
from dubito.core.evidence import Context, Deadline, Samples, WitnessSamples
from dubito.core.generation import Generation, Prompt
from dubito.core.judging import ClaimReader, Judge
from dubito.core.sources import AuxiliaryModel, Probe
from dubito.fields.context import ContextValues
from dubito.policy.plan import Plan
from dubito.scoring.scorers import Scorer

Functions = Mapping[str, Callable[..., Any]]

_PLUGIN_THREADS = 2

GIVEN: frozenset[type] = frozenset(
    {Prompt, Generation, Samples, WitnessSamples, Context, Reference, ContextValues, Plan, Fusion, Deadline}
    | {Judge, ClaimReader, Reviewer, Probe, TeacherForcing, AuxiliaryModel}
)
"""The evidence that the pipeline gives. Providers make the rest from it."""


class Node(Struct, frozen=True):
    """A provider or an estimator: a function, with the evidence that it takes and gives."""

    name: str
    function: Callable[..., Any]
    needs: tuple[type, ...]
    required: tuple[type, ...]
    """The needs that are not annotated `| None`."""
    gives: type
    is_async: bool
    is_plugin: bool
    threads: Executor | None = None
    """Where another package's function runs. It may block, and then holds up only its own calls."""

    @classmethod
    def of(cls, name: str, function: Callable[..., Any], is_plugin: bool = False) -> "Node":
        """Read a function's annotations."""
        try:
            hints = typing.get_type_hints(function)
        except (NameError, TypeError) as error:
            raise SetupError(f"The annotations of the plugin '{name}' cannot be read: {error}") from None
        parameters = inspect.signature(function).parameters
        if missing := [parameter for parameter in (*parameters, "return") if parameter not in hints]:
            raise SetupError(f"The plugin '{name}' needs a type annotation for: {', '.join(missing)}")
        needs = tuple(_without_none(hints[parameter]) for parameter in parameters)
        required = tuple(need for need, name in zip(needs, parameters, strict=True) if need == hints[name])
        is_async = inspect.iscoroutinefunction(function)
        is_own = is_async or not is_plugin or str(function.__module__).startswith("dubito_plugins.")
        threads = None if is_own else ThreadPoolExecutor(_PLUGIN_THREADS, name)
        return cls(name, function, needs, required, hints["return"], is_async, is_plugin, threads)


def _without_none(hint: Any) -> Any:
    options = set(typing.get_args(hint))
    return (options - {NoneType}).pop() if len(options) == 2 and NoneType in options else hint


class Registry:
    """The providers and estimators that serve with one scorer. Building it checks that they fit together."""

    def __init__(self, scorer: Scorer, providers: Functions, estimators: Functions) -> None:
        """`providers` and `estimators` are the plugins', by name."""
        self.estimators = {
            function.__name__: Node.of(function.__name__, function) for function in scorer.stages.signals
        }
        """Those that a request can name."""
        weighed = {name for model in scorer.fusion.models for name in model.weights}
        self.score_inputs = (
            *(node for name, node in self.estimators.items() if name in weighed),
            *(Node.of(name, function) for name, function in scorer.stages.part_signals.items()),
        )
        """The estimators that the scorer's weights read."""
        self.score_needs = tuple(dict.fromkeys(need for node in self.score_inputs for need in node.needs))
        for name, function in estimators.items():
            if name in self.estimators or name in scorer.stages.part_signals:
                raise SetupError(f"The plugin '{name}' has the name of one of Dubito's own signals")
            self.estimators[name] = Node.of(name, function, is_plugin=True)
        own = (Node.of(function.__name__, function) for function in scorer.stages.providers)
        self._providers: dict[type, Node] = {}
        for node in (*own, *(Node.of(*named, is_plugin=True) for named in providers.items())):
            if node.gives in GIVEN or self._providers.setdefault(node.gives, node) is not node:
                raise SetupError(
                    f"The plugin '{node.name}' gives {node.gives.__name__}, which exists already"
                )
        self._check()
        self.providers_for = lru_cache(maxsize=512)(self._providers_for)
        self.estimators_for = lru_cache(maxsize=256)(self._estimators_for)
        self.needs_of = lru_cache(maxsize=256)(self._needs_of)
        self.dependants = {
            given: frozenset(
                kind
                for kind in self._providers
                if any(given in p.needs for p in self._providers_for((kind,)))
            )
            for given in GIVEN
        }
        """For each given piece of evidence, all that is made from it, directly or not."""
        self.probing = frozenset(
            name for name, node in self.estimators.items() if self.dependants[Probe].intersection(node.needs)
        )
        """The signals that may call the served model."""

    @classmethod
    def installed(cls, scorer: Scorer) -> "Registry":
        """Build one with the plugins that are installed."""
        return cls(scorer, load_entry_points("dubito.evidence"), load_entry_points("dubito.estimators"))

    def _estimators_for(self, signals: tuple[str, ...]) -> tuple[Node, ...]:
        """Return the estimators of the score and of these signals. A profile's may not be installed."""
        named = (self.estimators[name] for name in signals if name in self.estimators)
        return tuple({node.name: node for node in (*self.score_inputs, *named)}.values())

    def _needs_of(self, signals: tuple[str, ...], with_probe: bool = True) -> tuple[type, ...]:
        """Return the evidence that these signals read, with or without those that call the served model."""
        names = (
            name for name in signals if name in self.estimators and (with_probe or name not in self.probing)
        )
        return tuple(dict.fromkeys(need for name in names for need in self.estimators[name].needs))

    def _providers_for(self, wanted: tuple[type, ...]) -> tuple[Node, ...]:
        """Return the providers that the wanted evidence depends on, each after those that it needs."""
        order: dict[type, Node] = {}

        def add(needs: Iterable[type]) -> None:
            for need in needs:
                if need not in GIVEN and need not in order:
                    add(self._providers[need].needs)
                    order[need] = self._providers[need]

        add(wanted)
        return tuple(order.values())

    def _check(self) -> None:
        for node in (*self._providers.values(), *self.estimators.values(), *self.score_inputs):
            for need in node.needs:
                if need not in GIVEN and need not in self._providers:
                    name = getattr(need, "__name__", need)
                    raise SetupError(f"The plugin '{node.name}' needs {name}, which no provider gives")
        for estimator in self.estimators.values():
            if estimator.is_async:
                raise SetupError(f"The estimator '{estimator.name}' is async. Move its I/O into a provider")
        try:
            graphlib.TopologicalSorter({kind: p.needs for kind, p in self._providers.items()}).prepare()
        except graphlib.CycleError as error:
            circle = " -> ".join(kind.__name__ for kind in error.args[1])
            raise SetupError(f"Providers need each other in a circle: {circle}") from None


def load_entry_points(group: str) -> dict[str, Any]:
    """Import what the installed packages register in `group`, by name."""
    loaded = {}
    for entry in entry_points(group=group):
        if entry.name in loaded:
            raise SetupError(f"Two installed plugins in {group} are both named '{entry.name}'")
        try:
            loaded[entry.name] = entry.load()
        except Exception as error:
            raise SetupError(f"The plugin '{entry.name}' ({entry.value}) did not load: {error}") from error
    return loaded
