"""What every store must do, run against SQLite and a real Redis."""

import asyncio
import contextlib
import time
from collections import Counter

import pytest
from msgspec.structs import replace
from tests.support.redis import running_redis

from dubito.app.settings import Settings
from dubito.app.stores import open_store
from dubito.core.generation import Turn
from dubito.core.records import Case, Entry, Feedback, Method, Observation, Transcript
from dubito.core.report import Claim, Report, new_report_id
from dubito.core.store import Quota
from dubito.store.memory import MemoryCache

SEEN = Observation(
    method=Method(
        model="m", profile="fast", first_samples=0, max_samples=0, samples_wait=False, sample_temperature=1,
        stopping_threshold=0.5, has_context=False, splits_sentences=False, rules="",
    ),
    case=Case(
        kind="factual", judge=None, has_logprobs=True, has_labels=False, in_one_round=False, temperature=None
    ),
    score=0.2,
    signals={"mean_nll": 0.1},
)  # fmt: skip


def entry(caller="ann", question="q", status="complete", age=0, seen=SEEN):
    report = Report(id=new_report_id(), status=status, threshold=0.5)
    return Entry(caller=caller, report=report, created=time.time() - age, question=question, seen=seen)


def label_of(labelled, correct=True):
    known = {"id": labelled.report.id, "is_drawn": labelled.is_drawn, "question": labelled.question}
    return Feedback(**known, created=1, correct=correct, score=0.2, signals={}, seen=labelled.seen)


def quota(limit, name="tokens"):
    return Quota(name, limit, time.time() + 600)


@pytest.fixture(params=["sqlite", "redis"])
async def opened(request, tmp_path):
    async with contextlib.AsyncExitStack() as stack:
        redis = request.param == "redis" and await stack.enter_async_context(running_redis())

        @contextlib.asynccontextmanager
        async def opened():
            store = open_store(
                Settings(store=redis.url if redis else str(tmp_path / "db"), retention_hours=1)
            )
            await store.start()
            async with contextlib.AsyncExitStack() as closing:
                closing.push_async_callback(store.close)
                yield store

        yield opened


@pytest.fixture
async def store(opened):
    async with opened() as store:
        yield store


async def test_an_entry_is_readable_at_once_and_only_by_its_caller_and_the_operator(store):
    store.put(mine := entry())
    for _ in ("at once", "once written"):
        assert [await store.get(mine.report.id, who) for who in ("ann", "bob", None)] == [mine, None, mine]
        await store.recent(1)
    assert await store.get("unc_absent", "ann") is None


async def test_everything_outlives_a_restart(opened):
    plain = entry()
    report = replace(plain.report, claims=(Claim("서울 😀", 0, 4, 0.9, True, "a\0b"),))
    full = replace(plain, report=report, transcript=Transcript((Turn("user", "?"),), "서울 😀", report))
    async with opened() as store:
        store.put(full)
        await store.add_feedback("ann", label_of(full))
        await store.counters.take(quota(10), 7)
    async with opened() as store:
        assert await store.get(full.report.id, "ann") == full
        assert await store.feedback() == [label_of(full)]
        assert await store.counters.take(quota(10), 7) == 3


async def test_waiting_ends_with_the_final_report_or_the_time(store):
    await store.put(pending := entry(status="pending"))
    assert await store.get(pending.report.id, "ann", 0.01) == pending
    assert await store.recent(5) == []
    waiting = asyncio.create_task(store.get(pending.report.id, "ann", 60))
    await asyncio.sleep(0.01)
    await store.put(final := replace(pending, report=replace(pending.report, status="complete")))
    assert await waiting == final


async def test_reports_expire_and_labels_do_not(store):
    await store.put(old := entry(age=3601))
    await store.add_feedback("ann", label_of(old))
    assert (await store.recent(5), await store.review("ann", 5)) == ([], [])
    assert await store.get(old.report.id, "ann") is None
    assert await store.feedback() == [label_of(old)]


async def test_recent_is_newest_first(store):
    entries = [entry(caller, age=age) for caller, age in (("ann", 3), ("bob", 1), ("ann", 2))]
    for each in entries:
        await store.put(each)
    assert await store.recent(2) == [each.summary() for each in entries[1:]]


async def test_a_question_is_drawn_once_and_comes_again_until_it_is_labelled(store):
    for question in "aabc":
        await store.put(entry(question=question))
    await store.put(entry(question="shed", seen=None))
    await store.put(entry("bob", "d"))
    first = await store.review("ann", 2)
    assert first == await store.review("ann", 2)
    assert (await store.get(first[0].report.id, "ann")).is_drawn
    await store.add_feedback("ann", label_of(first[0]))
    await store.put(entry(question=first[0].question))
    assert sorted(e.question for e in await store.review("ann", 9)) == sorted({*"abc"} - {first[0].question})
    assert len(await store.review(None, 9)) == 3
    assert [each.question for each in await store.review("bob", 9)] == ["d"]


async def test_a_question_asked_often_is_drawn_no_more_often(store):
    callers = [f"caller{number}" for number in range(200)]
    await asyncio.gather(
        *(store.put(entry(caller, q)) for caller in callers for q in ["often"] * 9 + ["once"])
    )
    drawn = Counter([(await store.review(caller, 1))[0].question for caller in callers])
    # Fair draws fall outside this once in 10^8 runs. Drawing by request would give about 20.
    assert 60 <= drawn["once"] <= 140


async def test_a_later_label_replaces_the_earlier(store):
    entries = sorted((entry() for _ in range(700)), key=lambda each: each.report.id)
    await asyncio.gather(*(store.add_feedback("ann", label_of(each)) for each in reversed(entries)))
    await store.add_feedback("ann", changed := label_of(entries[0], correct=False))
    assert await store.feedback() == [changed, *map(label_of, entries[1:])]


async def test_a_quota_is_never_overdrawn_and_takes_back_what_was_not_spent(store):
    counters = store.counters
    assert sum(await asyncio.gather(*(counters.take(quota(100), 7) for _ in range(50)))) == 100
    counters.add(quota(100), -5)
    assert await counters.take(quota(100), 7) == 5
    counters.add(quota(100), 20)
    assert [await counters.take(quota(limit), 50) for limit in (100, 130)] == [0, 10]
    assert await counters.take(quota(1, "other"), 1) == 1


async def test_a_cache_returns_what_was_put_until_it_expires(store):
    cache = store.cache(MemoryCache(10_000))
    cache.put({b"\0kept": b"\xff"}, 60)
    cache.put({b"brief": b"1"}, 0.001)
    await cache.get([b"absent"])
    await asyncio.sleep(0.02)
    assert await cache.get([b"absent", b"\0kept", b"brief"]) == [None, b"\xff", None]
