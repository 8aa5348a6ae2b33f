"""Scoring a given answer, and reading reports back."""

import asyncio
import contextlib
import sqlite3

import pytest
from tests.support.proxy import chat_body, running_proxy
from tests.support.upstream import entry

from dubito.core.errors import SetupError
from dubito.store.sqlite import FORMAT_VERSION, StoreFile

MINE = {"authorization": "Bearer mine"}


async def fetch(proxy, report_id, query="", headers=MINE):
    return await proxy.request("GET", f"/v1/uncertainty/{report_id}{query}", headers=headers)


async def test_given_samples_are_all_used_and_none_are_drawn(proxy, upstream):
    body = chat_body(answer="Lyon", samples=[{"text": "Paris"}] * 7, gold=["Paris"])
    report = (await proxy.post("/v1/uncertainty", body)).json
    assert (report["verdict"], report["usage"]["samples"], report["usage"]["calls"]) == ("flag", 7, 0)
    assert upstream.seen == []


@pytest.mark.parametrize(("logprobs", "verdict"), [(None, "unscored"), ([entry("Paris", 0.99)], "pass")])
async def test_an_empty_list_of_samples_leaves_only_the_logprobs(proxy, upstream, logprobs, verdict):
    reply = await proxy.post("/v1/uncertainty", chat_body(answer="Paris", samples=[], logprobs=logprobs))
    assert (reply.json["verdict"], upstream.seen) == (verdict, [])


async def test_without_samples_they_are_drawn_with_the_callers_key(proxy, upstream):
    reply = await proxy.post("/v1/uncertainty", chat_body(answer="Lyon", uncertainty={"samples": 4}), MINE)
    assert (reply.json["verdict"], reply.headers["x-uncertainty-samples"]) == ("flag", "4")
    (seen,) = upstream.seen
    assert (seen.target, seen.headers["authorization"]) == ("/v1/chat/completions", "Bearer mine")
    assert "answer" not in seen.body


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (chat_body(), "`answer`"),
        (chat_body(answer="x", samples=["y"]), "`samples[0]`"),
        (chat_body(answer="x", samples=[{"text": "y"}] * 129), "<= 128"),
        (chat_body(answer="x", logprobs="high"), "`logprobs`"),
        ({"messages": chat_body()["messages"], "answer": "x"}, "`model`"),
    ],
)
async def test_a_bad_request_to_score_names_the_field(proxy, body, cause):
    reply = await proxy.post("/v1/uncertainty", body)
    assert reply.status == 400
    assert cause in reply.json["error"]["message"]


async def test_a_report_is_only_for_the_key_that_made_it(proxy):
    report = (await proxy.chat(headers=MINE)).report
    for _ in range(2):  # From memory, then from the file.
        assert (await fetch(proxy, report["id"])).json["score"] == report["score"]
        assert (await fetch(proxy, report["id"], headers={"api-key": "mine"})).status == 200
        for headers in ({"authorization": "Bearer other"}, {}):
            assert (await fetch(proxy, report["id"], headers=headers)).status == 404
        await asyncio.sleep(0.3)


async def test_wait_waits_for_a_pending_report(proxy, upstream):
    samples_may_end = asyncio.Event()

    async def hook(seen):
        if seen.is_sample:
            await samples_may_end.wait()

    upstream.hook = hook
    async with proxy.session.post(
        f"{proxy.url}/chat/completions", json=chat_body(stream=True), headers=MINE
    ) as stream:
        report_id = stream.headers["x-uncertainty-id"]
        assert (await fetch(proxy, report_id)).json["status"] == "pending"
        assert (await fetch(proxy, report_id, "?wait=0.01")).json["status"] == "pending"
        assert (await fetch(proxy, report_id, "?wait=soon")).status == 400
        waiting = asyncio.create_task(fetch(proxy, report_id, "?wait=60"))
        await asyncio.sleep(0.05)
        samples_may_end.set()
        assert (await waiting).json["status"] == "complete"


@pytest.mark.parametrize("store_text", [False, True])
async def test_reports_outlive_the_process_and_hold_text_only_if_told_to(upstream, tmp_path, store_text):
    settings = {"store": str(tmp_path / "new" / "dubito.db"), "store_text": store_text}
    upstream.answer, upstream.samples = "Zanzibar", ["Quixote"]
    async with running_proxy(upstream.url, **settings) as proxy:
        report = (await proxy.chat(headers=MINE)).report
    async with running_proxy(upstream.url, **settings) as proxy:
        stored = (await fetch(proxy, report["id"])).json
    assert (stored == report) == store_text
    assert (stored["claims"][0]["end"], stored["score"]) == (8, report["score"])
    on_disk = b"".join(file.read_bytes() for file in (tmp_path / "new").iterdir())
    assert [word in on_disk for word in (b"Zanzibar", b"Quixote", b"mine")] == [store_text, store_text, False]


def test_a_newer_store_or_another_file_is_left_alone(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "newer.db")) as db:
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    (tmp_path / "notes.txt").write_text("my notes " * 100)
    for name, cause in [("newer.db", "newer Dubito"), ("notes.txt", "not a database")]:
        with pytest.raises(SetupError, match=cause):
            StoreFile(str(tmp_path / name), 24)
    assert (tmp_path / "notes.txt").read_text() == "my notes " * 100
