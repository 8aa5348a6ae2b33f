"""The review desk: deal answers to several reviewers, take their labels, and say what the labels show."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from dubito.core.errors import ApiError
from dubito.core.records import Feedback
from dubito.core.store import Counters, Quota
from dubito.server.client import Client
from dubito.server.context import Services
from dubito.server.reports import MAX_DRAWN, Label, read_body, store_label
from dubito.server.ui import admit, entry_of, query_of, reply, shown

_FIRST_DRAW, _HISTORY = 8, 50
# A card is one reviewer's for the rest of this period and all of the next.
_PERIOD_SECONDS = 300
_THRESHOLDS = [tenth / 10 for tenth in range(1, 10)]


class _Hand(Struct):
    """What a reviewer has in hand."""

    holding: str | None = None
    skipped: frozenset[str] = frozenset()


class _Reviewer(Struct):
    reviewer: Annotated[str, Meta(min_length=1, max_length=100)] = "reviewer"
    max_error: Annotated[float, Meta(ge=0.001, le=0.999)] = 0.1


async def next_card(services: Services, client: Client) -> None:
    """Deal one answer that nobody else is reading, as a list, which is empty if there is none."""
    team, store = admit(services, client), services.store
    if not services.stores_text:
        raise ApiError(409, "no_text", "A reviewer must read the answers, so set store_text: true.")
    hand = read_body(await client.body() or b"{}", _Hand)
    if hand.holding in hand.skipped:
        _put_back(store.counters, hand.holding or "")
    count, passed_over = _FIRST_DRAW, set(hand.skipped)
    while True:
        entries = await store.review(team.caller if team else None, count, for_desk=True)
        # Answers from before `store_text` was on cannot be read, and stay drawn until they expire.
        for entry in sorted(entries, key=lambda entry: entry.report.id != hand.holding):
            name = entry.report.id
            if (
                entry.transcript
                and name not in passed_over
                and (name == hand.holding or await _take(store.counters, name))
            ):
                return await reply(client, [shown(entry)])
            passed_over.add(name)
        if len(entries) < count or count >= MAX_DRAWN:
            return await reply(client, [])
        count *= 2


def _leases(report_id: str) -> list[Quota]:
    now = int(time.time() // _PERIOD_SECONDS)
    return [
        Quota(f"card:{report_id}:{period}", 1, (period + 2) * _PERIOD_SECONDS) for period in (now, now + 1)
    ]


async def _take(counters: Counters, report_id: str) -> bool:
    this, following = _leases(report_id)
    return bool(await counters.take(this, 1) and await counters.take(following, 1))


def _put_back(counters: Counters, report_id: str) -> None:
    for lease in _leases(report_id):
        counters.add(lease, -1)


async def label(services: Services, client: Client) -> None:
    """Store a reviewer's label. Only the same reviewer can change it."""
    entry, reviewer = await entry_of(services, client), query_of(client, _Reviewer).reviewer
    given, report = (
        read_body(await client.body(), Label),
        entry.transcript.report if entry.transcript else entry.report,
    )
    if not await store_label(services.store, entry, report, given, reviewer):
        raise ApiError(409, "labelled", "Another reviewer has labelled this answer, and that label stands.")
    await reply(client, {"id": report.id, "correct": given.correct, "drawn": entry.is_drawn})


async def labels(services: Services, client: Client) -> None:
    """Show a reviewer's latest labels, and what all labels show of each policy and model."""
    team, asked = admit(services, client), query_of(client, _Reviewer)
    given = await services.store.feedback(team.caller if team else None)
    groups = defaultdict[tuple[str, str], list[Feedback]](list)
    for one in given:
        groups[one.policy, one.seen.method.model if one.seen else one.model].append(one)
    own = sorted((one for one in given if one.reviewer == asked.reviewer), key=lambda one: -one.created)
    found = [
        {
            "policy": policy,
            "model": model,
            "progress": await asyncio.to_thread(services.progress, group, asked.max_error),
            **_by_threshold([one for one in group if one.is_drawn]),
        }
        for (policy, model), group in sorted(groups.items(), key=lambda group: -len(group[1]))
    ]
    history = [{"id": one.id, "created": one.created, "correct": one.correct} for one in own[:_HISTORY]]
    await reply(client, {"given": len(own), "history": history, "groups": found})


def _by_threshold(drawn: Sequence[Feedback]) -> dict[str, object]:
    """Count the right and the wrong answers that each threshold would flag. Complaints would bias that."""
    right, wrong = ([one.score for one in drawn if one.correct is side] for side in (True, False))

    def flagged(scores: Sequence[float | None], threshold: float) -> int:
        return sum(score is not None and score >= threshold for score in scores)

    rows = [{"threshold": t, "right": flagged(right, t), "wrong": flagged(wrong, t)} for t in _THRESHOLDS]
    return {
        "right": len(right),
        "wrong": len(wrong),
        "unscored": (right + wrong).count(None),
        "thresholds": rows,
    }
