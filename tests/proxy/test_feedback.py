"""Labels: who may give them, which may certify, and that they last."""

import asyncio
import sqlite3

import pytest
from tests.support import causes
from tests.support.guardrail import enforcing

from dubito.store.sqlite import StoreFile

MINE, THEIRS = {"authorization": "Bearer mine"}, {"authorization": "Bearer theirs"}


def label(proxy, report, headers=MINE, **body):
    return proxy.post(f"/v1/uncertainty/{report['id']}/feedback", body, headers)


async def review(proxy, count, headers=MINE):
    return (await proxy.post("/v1/uncertainty/review", {"count": count}, headers)).json["data"]


async def test_a_label_is_on_disk_with_its_signals_when_acknowledged_and_outlives_the_report(
    start_proxy, upstream, tmp_path
):
    path = str(tmp_path / "store.db")
    proxy = await start_proxy(store=path, store_text=True)
    upstream.answer = "It opened in 1912. It has Zebra rooms."
    report = (await proxy.chat("Tell me about the Marvolio.", MINE)).report
    first = {name: report["claims"][0][name] for name in ("start", "end")}
    reply = await label(proxy, report, correct=False, claims=[{**first, "correct": False}])
    assert reply.json == {"id": report["id"], "correct": False, "drawn": False}

    def after_expiry():
        other = StoreFile(path, retention_hours=-1)
        sqlite3.connect(path, isolation_level=None).execute("UPDATE summaries SET expires = 0")
        other.write([])
        return other.feedback(), sqlite3.connect(path).execute("SELECT feedback FROM feedback").fetchone()[0]

    (kept,), stored = await asyncio.to_thread(after_expiry)
    assert (kept.correct, kept.signals, kept.seen.score) == (False, report["signals"], report["score"])
    assert [(claim.start, claim.correct) for claim in kept.claims] == [(0, False)]
    assert not any(word in stored for word in ("Zebra", "Marvolio", "mine"))


async def test_a_later_label_replaces_the_earlier(proxy):
    report = (await proxy.chat(headers=MINE, stream=True)).report
    for correct in (False, True):
        await label(proxy, report, correct=correct)
    assert [each.correct for each in await proxy.dubito.store.feedback()] == [True]


async def test_another_key_can_neither_label_nor_review_an_answer(proxy):
    report = (await proxy.chat(headers=MINE)).report
    assert (await label(proxy, report, THEIRS, correct=False)).status == 404
    assert await review(proxy, 5, THEIRS) == []
    assert await proxy.dubito.store.feedback() == []


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "`correct`"),
        ({"correct": "no"}, "`bool`"),
        ({"correct": False, "drawn": True}, "`drawn`"),
        ({"correct": False, "claims": [{"start": 1, "end": 2, "correct": False}]}, "no claim from 1 to 2"),
        ({"correct": True, "claims": [{"start": 0, "end": 5, "correct": False}]}, "no wrong claim"),
    ],
)
async def test_a_bad_label_is_refused_with_its_cause(proxy, body, cause):
    reply = await label(proxy, (await proxy.chat(headers=MINE)).report, **body)
    assert reply.status == 400
    assert cause in reply.json["error"]["message"]


async def test_review_draws_each_question_once_and_repeats_what_awaits_a_label(proxy):
    for number in (*range(6), 0, 0, 0, 1):
        await proxy.chat(f"Which city is number {number}?", MINE)
    first = await review(proxy, 4)
    assert await review(proxy, 4) == first
    for report in first[:3]:
        assert (await label(proxy, report, correct=True)).json["drawn"] is True
    rest = await review(proxy, 100)
    assert len(rest) == 3
    assert first[3] in rest
    for report in rest:
        await label(proxy, report, correct=True)
    assert await review(proxy, 100) == []
    assert len({each.question for each in await proxy.dubito.store.feedback() if each.is_drawn}) == 6


async def test_a_complaint_certifies_only_once_it_is_drawn_and_labelled_again(proxy):
    report = (await proxy.chat(headers=MINE)).report
    assert (await label(proxy, report, correct=False)).json["drawn"] is False
    assert [each["id"] for each in await review(proxy, 1)] == [report["id"]]
    assert [each.is_drawn for each in await proxy.dubito.store.feedback()] == [False]
    assert (await label(proxy, report, correct=False)).json["drawn"] is True


async def test_a_label_on_a_clarifying_question_is_not_taken_for_one_on_the_answer(start_proxy, upstream):
    causes.Model(upstream, causes.ambiguous, noise=0)
    proxy = await start_proxy(policy=enforcing("clarify", explain=["clarifications"]))
    await proxy.chat(causes.QUESTION, MINE)
    (report,) = await review(proxy, 1)
    assert (report["action"], (await label(proxy, report, correct=True)).json["drawn"]) == ("clarify", False)
    assert [each.seen for each in await proxy.dubito.store.feedback()] == [None]
