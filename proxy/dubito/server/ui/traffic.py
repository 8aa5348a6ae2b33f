"""The page's view of all stored traffic: searched and paged, or summed up."""

import asyncio
import math
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Mapping
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import asdict

from dubito.core.records import Feedback, Summary
from dubito.core.store import Store
from dubito.server.client import Client
from dubito.server.context import Services
from dubito.server.ui import admit, query_of, reply

_PAGE, _READ_AT_ONCE = 50, 500
# A long search replies with how far it has come, and the page asks for the rest.
_SEARCH_SECONDS = 2
_PERIODS, _BINS, _MOST_GROUPS = 24, 20, 50


class _Filter(Struct, frozen=True):
    """Which answers to look at. What is left out does not narrow them."""

    key: str | None = None
    model: str | None = None
    policy: str | None = None
    verdict: str | None = None
    cause: str | None = None
    min_score: float | None = None
    label: Literal["right", "wrong", "none"] | None = None
    search: str = ""
    since: float = 0
    before: float = math.inf
    hours: Annotated[float, Meta(gt=0, le=100_000)] = 24
    """Of the overview."""

    def admits(self, row: Summary) -> bool:
        named = (
            (getattr(self, name), getattr(row, name))
            for name in ("key", "model", "policy", "verdict", "cause")
        )
        is_doubtful = self.min_score is None or (row.score is not None and row.score >= self.min_score)
        return is_doubtful and all(wanted in (None, given) for wanted, given in named)


async def _rows(store: Store, since: float, before: float) -> AsyncIterator[Summary]:
    while rows := await store.recent(_READ_AT_ONCE, before):
        for row in rows:
            if row.created < since:
                return
            yield row
        before = rows[-1].created


async def recent(services: Services, client: Client) -> None:
    """List a page of answers, newest first. `before` in the reply is where the next page starts."""
    team, asked, store = admit(services, client), query_of(client, _Filter), services.store
    labels = {label.id: label for label in await store.feedback(team.caller if team else None)}
    found, give_up = list[dict[str, object]](), time.monotonic() + _SEARCH_SECONDS
    async for row in _rows(store, asked.since, asked.before):
        label = _label_of(row, labels)
        is_wanted = (not team or row.key == team.key) and asked.admits(row) and asked.label in (None, label)
        if is_wanted and await _mentions(store, row, asked.search.strip().casefold()):
            found.append(asdict(row) | {"label": label})
        if len(found) == _PAGE or time.monotonic() > give_up:
            return await reply(client, {"rows": found, "before": row.created})
    return await reply(client, {"rows": found, "before": None})


def _label_of(row: Summary, labels: Mapping[str, Feedback]) -> str:
    return "none" if row.id not in labels else "right" if labels[row.id].correct else "wrong"


async def _mentions(store: Store, row: Summary, words: str) -> bool:
    if words in f"{row.id}\n{row.model}\n{row.question or ''}".casefold():
        return True
    if row.question is None or not (entry := await store.get(row.id, None)) or not entry.transcript:
        return False
    said = (entry.transcript, *entry.transcript.others)
    return any(
        words in text.casefold() for text in (*(one.answer for one in said), *(t.text for t in said[0].turns))
    )


class _Totals(Struct):
    """Some answers, counted. A sum of money leaves out those with no known price."""

    answers: int = 0
    flagged: int = 0
    withheld: int = 0
    unscored: int = 0
    cost: float | None = None
    answer_cost: float | None = None
    unpriced: int = 0

    def add(self, row: Summary) -> None:
        self.answers += 1
        self.flagged += row.verdict in ("flag", "block") and row.score is not None
        self.withheld += row.verdict == "block"
        self.unscored += row.score is None
        if row.cost is None:
            self.unpriced += 1
        else:
            self.cost = (self.cost or 0) + row.cost
            self.answer_cost = (self.answer_cost or 0) + (row.answer_cost or 0)


async def overview(services: Services, client: Client) -> None:
    """Sum up the last hours: in all, by period, by key and by model, with the commonest causes."""
    team, asked, now = admit(services, client), query_of(client, _Filter), time.time()
    since, seconds = now - 3600 * asked.hours, 3600 * asked.hours / _PERIODS
    total, periods, scores = _Totals(), [_Totals() for _ in range(_PERIODS)], [0] * _BINS
    keys, models = defaultdict[str, _Totals](_Totals), defaultdict[str, _Totals](_Totals)
    flags, lacks = Counter[str](), Counter[str]()
    async for row in _rows(services.store, since, now):
        if (team and row.key != team.key) or not asked.admits(row):
            continue
        period = periods[min(_PERIODS - 1, int((row.created - since) / seconds))]
        for totals in (total, period, keys[row.key or ""], models[row.model]):
            totals.add(row)
        if row.score is not None:
            scores[min(_BINS - 1, int(row.score * _BINS))] += 1
        if row.cause:
            (lacks if row.score is None else flags)[row.cause] += 1
        if total.answers % _READ_AT_ONCE == 0:
            await asyncio.sleep(0)
    summed = {"total": total, "since": since, "seconds": seconds, "periods": periods, "scores": scores}
    causes = {"flags": flags.most_common(), "lacks": lacks.most_common()}
    await reply(client, summed | causes | {"keys": _busiest(keys), "models": _busiest(models)})


def _busiest(groups: Mapping[str, _Totals]) -> list[tuple[str, _Totals]]:
    return sorted(groups.items(), key=lambda group: -group[1].answers)[:_MOST_GROUPS]
