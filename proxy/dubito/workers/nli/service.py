"""The judge's HTTP app: `POST /compare` turns pairs into relations, and `/embed` texts into vectors."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from starlette.applications import Starlette

from dubito.core.judging import Pair, Relation
from dubito.workers.judging import FairQueue, route

Embed = Callable[[Sequence[str]], list[list[float]]]

PAIRS, TEXTS = "a JSON list of pairs", "a JSON list of texts"


class PairModel(Protocol):
    """What the queue needs of an NLI model."""

    @property
    def step_tokens(self) -> int:
        """Enough to use the device well, and few enough to be done in a fraction of a second."""

    def estimate_tokens(self, pair: Pair) -> int: ...

    def judge(self, pairs: Sequence[Pair]) -> list[Relation]: ...


def pair_queue(model: PairModel) -> FairQueue[Pair, Relation]:
    """Return the queue that shares `model` among requests."""
    return FairQueue(model.judge, model.estimate_tokens, model.step_tokens)


def create_app(model: PairModel, embed: Embed | None = None) -> Starlette:
    """Return the app for `model`. It has `/embed` only if `embed` is given."""
    routes = [route("/compare", list[Pair], PAIRS, pair_queue(model).submit)]
    if embed:
        # A thread of its own, so that downloading the embedding model holds up no pairs.
        submit = ThreadPoolExecutor(max_workers=1).submit
        routes.append(route("/embed", list[str], TEXTS, lambda ts: asyncio.wrap_future(submit(embed, ts))))
    return Starlette(routes=routes)
