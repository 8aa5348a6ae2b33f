"""Run providers, then estimators. A plugin that fails takes only its dependants with it."""

import asyncio
import math
from collections.abc import Iterable
from functools import partial
from typing import TypeVar, cast

from dubito.core.errors import LATE, Skipped, Unavailable
from dubito.scoring.registry import Plugin
from dubito.workers.failures import log_failure
from dubito.workers.offload import offload

T = TypeVar("T")

_NOT_GATHERED = Skipped("not_requested", "the profile does not gather it")


class Evidence(dict[type, object]):
    """Each piece under its type, or the `Skipped` that says why it is absent."""

    def find(self, kind: type[T]) -> T | None:
        found = self.get(kind)
        return None if isinstance(found, Skipped) else cast("T | None", found)

    def why_absent(self, *kinds: type) -> Skipped | None:
        for kind in kinds:
            if isinstance(found := self.get(kind, _NOT_GATHERED), Skipped):
                return found
        return None


async def gather(providers: Iterable[Plugin], given: Evidence, deadline: float, characters: int) -> Evidence:
    """`deadline` is in the loop's time. `characters` says how much text there is to work on."""
    evidence = Evidence(given)
    for provider in providers:
        if provider.gives in given:
            continue
        try:
            if skipped := evidence.why_absent(*provider.required):
                evidence[provider.gives] = skipped
                continue
            call = partial(provider.function, *map(evidence.find, provider.needs))
            if provider.is_async:
                async with asyncio.timeout_at(deadline):
                    evidence[provider.gives] = await call()
            else:
                evidence[provider.gives] = await offload(characters, call)
        except TimeoutError:
            evidence[provider.gives] = LATE
        except Exception as error:  # noqa: BLE001 - a plugin may raise anything, and the answer must still go out
            evidence[provider.gives] = _why(provider, error)
    return evidence


def estimate(estimators: Iterable[Plugin], evidence: Evidence) -> tuple[dict[str, float], dict[str, Skipped]]:
    signals, skipped = {}, {}
    for estimator in estimators:
        if absent := evidence.why_absent(*estimator.required):
            skipped[estimator.name] = absent
            continue
        try:
            value = float(estimator.function(*map(evidence.find, estimator.needs)))
            if not math.isfinite(value):
                raise Unavailable("undefined", "it has no finite value for this answer")
            signals[estimator.name] = value + 0.0  # Never -0.0.
        except Exception as error:  # noqa: BLE001 - as above
            skipped[estimator.name] = _why(estimator, error)
    return signals, skipped


def _why(plugin: Plugin, error: Exception) -> Skipped:
    if isinstance(error, Unavailable):
        return error.skipped
    log_failure(f"The plugin '{plugin.name}'", error)
    return Skipped("plugin_failed", f"the plugin '{plugin.name}' failed with {type(error).__name__}")
