"""Run providers into evidence, and estimators into signals. One that fails takes only its dependants."""

import asyncio
import contextlib
import math
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from dubito.claims.reference import Reference
from dubito.core.checkpoints import with_checkpoints
from dubito.core.errors import Skipped, Unavailable
from dubito.core.evidence import Claims, Context, Deadline, Evidence, Fields, Samples, WitnessSamples
from dubito.core.generation import Generation, Prompt
from dubito.core.signals import ClaimSignal, FieldSignal, Signals, SignalTable
from dubito.core.sources import Probe
from dubito.fields.context import ContextValues
from dubito.scoring.registry import Node, Registry
from dubito.workers.failures import log_failure
from dubito.workers.offload import INLINE_CHARACTERS, offload, take_turn

# Samples may use up the deadline. What has come by then is still worth this much of Dubito's own work.
_LEAST_GRACE_SECONDS, _MOST_GRACE_SECONDS = 0.25, 1.0
_CONTEXTS = frozenset({Context, Reference, ContextValues})
# A prompt is only searched, which is this many times faster than reading it word by word.
_SEARCH_SPEED = 100


def grace_for(deadline_seconds: float) -> float:
    """Return how long past such a deadline Dubito's own providers may work."""
    return min(max(deadline_seconds, _LEAST_GRACE_SECONDS), _MOST_GRACE_SECONDS)


class EvidenceGraph:
    """The evidence on one answer, gathered on demand. Close it to cancel what is still under way.

    A provider runs as soon as its needs are there, beside any others, and only once unless they change.
    """

    def __init__(self, registry: Registry, given: Mapping[type, object], deadline: float) -> None:
        """`deadline` is in the event loop's time."""
        self.evidence = Evidence({**given, Deadline: Deadline(deadline)})
        self._registry = registry
        self._deadline = deadline
        self._grace = grace_for(deadline - asyncio.get_running_loop().time())
        prompt, context = self.evidence.find(Prompt), self.evidence.find(Context)
        self._prompt_work = sum(len(turn.text) for turn in prompt.turns) // _SEARCH_SPEED if prompt else 0
        # Under `context: auto`, values are looked up in all of a prompt, even one with no sources.
        searched = prompt.sources if prompt and self.evidence.find(ContextValues) else ()
        self._context_work = sum(map(len, context.passages if context and context.is_strict else searched))
        self._running: dict[type, asyncio.Task[None]] = {}

    @property
    def characters(self) -> int:
        """How much text there is to work on, without the context."""
        find = self.evidence.find
        answer, own, others = find(Generation), find(Samples), find(WitnessSamples)
        drawn = (*(own.items if own else ()), *(others.items if others else ()))
        return sum(one.size for one in (answer, *drawn) if one) + self._prompt_work

    def give(self, given: Mapping[type, object]) -> None:
        """Set given evidence, and forget what was made from any that has changed."""
        for kind, value in given.items():
            if self.evidence.get(kind) != value:
                self.evidence[kind] = value
                for stale in self._registry.dependants[kind]:
                    self.evidence.pop(stale, None)
                    if task := self._running.pop(stale, None):
                        task.cancel()

    def withdraw(self, kind: type, why: Skipped) -> None:
        """Keep given evidence from the providers that are yet to run. What was made from it stays."""
        self.evidence[kind] = why

    def start(self, wanted: tuple[type, ...], without: Iterable[type] = ()) -> None:
        """Start the providers of `wanted`, except those that depend on the given evidence in `without`."""
        evidence, running = self.evidence, self._running
        if not (to_do := [one for one in self._registry.providers_for(wanted) if one.gives not in evidence]):
            return
        plain = self.characters
        held_back = {made for kind in without for made in self._registry.dependants[kind]}
        for provider in to_do:
            if (kind := provider.gives) in running or kind in held_back:
                continue
            inputs = [running[need] for need in provider.needs if need in running] if running else []
            reads_context = self._context_work and not _CONTEXTS.isdisjoint(provider.needs)
            characters = plain + self._context_work if reads_context else plain
            if not inputs and (absent := evidence.why_absent(*provider.required)):
                evidence[kind] = absent
            elif inputs or provider.is_async or provider.threads or characters >= INLINE_CHARACTERS:
                running[kind] = asyncio.create_task(self._run(provider, inputs, characters))
            else:
                evidence[kind] = _call(provider, tuple(map(evidence.find, provider.needs)))

    async def gather(self, wanted: tuple[type, ...]) -> Evidence:
        """Return the evidence once each piece of `wanted` is there, or is known to be absent."""
        if not all(map(self.evidence.__contains__, wanted)):
            await take_turn()
            self.start(wanted)
        if tasks := [self._running[kind] for kind in wanted if kind in self._running]:
            await asyncio.wait(tasks)
        return self.evidence

    async def estimated_apart(self, estimators: Sequence[Node]) -> Sequence[Node]:
        """Run other packages' estimators on their threads. In their place come nodes that give the result."""
        apart = [one for one in estimators if one.threads and not self.evidence.why_absent(*one.required)]
        if not apart:
            return estimators
        # A provider that used up the grace must not take other plugins' signals with it.
        limit = max(self._deadline, asyncio.get_running_loop().time() - self._grace / 2) + self._grace
        results = await asyncio.gather(*(self._await(one, "estimator", 0, limit) for one in apart))
        given = {one.name: partial(_result, result) for one, result in zip(apart, results, strict=True)}
        return [replace(one, function=given.get(one.name, one.function)) for one in estimators]

    def close(self) -> None:
        for task in self._running.values():
            task.cancel()

    async def _run(self, provider: Node, inputs: Sequence[asyncio.Task[None]], characters: int) -> None:
        if inputs:
            await asyncio.wait(inputs)
        found = self.evidence.why_absent(*provider.required) or await self._provide(provider, characters)
        # A provider that swallows its cancellation must not put stale evidence back.
        if self._running.get(provider.gives) is asyncio.current_task():
            self.evidence[provider.gives] = found
            del self._running[provider.gives]

    def _provide(self, provider: Node, characters: int) -> Awaitable[object]:
        may_call_out = (provider.is_plugin and provider.is_async) or Probe in provider.needs
        limit = self._deadline + (0 if may_call_out else self._grace)
        return self._await(provider, "provider", characters, limit)

    async def _await(self, node: Node, role: str, characters: int, limit: float) -> object:
        arguments = tuple(map(self.evidence.find, node.needs))
        timeout, task = asyncio.timeout_at(limit), asyncio.current_task()
        try:
            async with timeout:
                if node.is_async:
                    return await node.function(*arguments)
                call = partial(_call, node, arguments)
                if node.threads:
                    return await asyncio.wrap_future(node.threads.submit(call))
                return await offload(characters, call)
        except asyncio.CancelledError as error:
            if task and task.cancelling():
                raise
            return _why(node, error)  # It awaited something that somebody else cancelled.
        except Exception as error:  # noqa: BLE001 - a plugin may raise anything, and the answer must still go out
            if not timeout.expired():
                return _why(node, error)
            return Skipped("deadline", f"the deadline passed before the {role} '{node.name}' was done")


async def gather(
    registry: Registry, given: Mapping[type, object], wanted: tuple[type, ...], deadline: float
) -> Evidence:
    """Gather evidence once, from what is given and will not change."""
    with contextlib.closing(EvidenceGraph(registry, given, deadline)) as graph:
        return await graph.gather(wanted)


def estimate(estimators: Iterable[Node], evidence: Evidence) -> SignalTable:
    """Run estimators on the evidence that is there. An estimator's return type says its level."""
    claims, fields = evidence.find(Claims), evidence.find(Fields)
    table = SignalTable(
        {}, [{} for _ in (claims.spans if claims else ())], [{} for _ in (fields.items if fields else ())], {}
    )
    for estimator in with_checkpoints(estimators):
        if absent := evidence.why_absent(*estimator.required):
            table.skipped[estimator.name] = absent
            continue
        try:
            value = estimator.function(*map(evidence.find, estimator.needs))
            if isinstance(value, FieldSignal):
                value = _enter(estimator.name, value, table.fields, "fields")
            elif isinstance(value, ClaimSignal):
                value = _enter(estimator.name, value, table.claims, "claims")
            table.answer[estimator.name] = _finite(value)
        except Exception as error:  # noqa: BLE001 - as above
            table.skipped[estimator.name] = _why(estimator, error)
    return table


def _result(result: object, *_: object) -> object:
    if isinstance(result, Skipped):
        raise Unavailable.of(result)
    return result


def _enter(name: str, signal: ClaimSignal, rows: Sequence[Signals], parts: str) -> float:
    """Write a column of the table, and return its value for the whole answer."""
    if len(signal.values) != len(rows):
        problem = f"the plugin '{name}' gave {len(signal.values)} values for {len(rows)} {parts}"
        raise Unavailable("plugin_failed", problem)
    known = [
        (row, _finite(value)) for row, value in zip(rows, signal.values, strict=True) if value is not None
    ]
    for row, value in known:
        row[name] = value
    if signal.of_answer is None and not known:
        raise Unavailable(f"no_{parts}", f"the answer has no {parts}" + " that it applies to" * bool(rows))
    return max(value for _, value in known) if signal.of_answer is None else signal.of_answer


def _finite(value: float) -> float:
    if not math.isfinite(value := float(value)):
        raise Unavailable("undefined", "it has no finite value for this answer")
    return value + 0.0  # Never -0.0.


def _call(provider: Node, arguments: Sequence[object]) -> object:
    try:
        return provider.function(*arguments)
    except Exception as error:  # noqa: BLE001 - as above
        return _why(provider, error)


def _why(node: Node, error: BaseException) -> Skipped:
    if isinstance(error, Unavailable):
        return error.skipped
    log_failure(f"The plugin '{node.name}'", error)
    return Skipped("plugin_failed", f"the plugin '{node.name}' failed with {type(error).__name__}")
