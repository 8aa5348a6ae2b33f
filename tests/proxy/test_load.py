"""Under load, nobody waits for another's work, and what was not checked is said to be unchecked."""

import asyncio
import contextlib
import gzip
import json
import socket
import threading

import openai
import pytest
from aiohttp import web
from tests.support.proxy import chat_body, until
from tests.support.upstream import Say, chunk, sse

from dubito import Generation, Samples
from dubito.claims import matching, samples
from dubito.core.checkpoints import checkpoint
from dubito.fields import context as field_context
from dubito.scoring import registry
from dubito.server import client, hosting, load
from dubito.server.hosting import Server, listen, url_of
from dubito.workers import offload

CONTEXT = "Paris is the capital of France. " * 300
ENDLESS = f"Endless. {CONTEXT}"
IMAGE = [{"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 400_000}}]
BLOCKING = {"action": "block", "on_unscored": "block"}


def grounded(context=CONTEXT):
    return {"uncertainty": {"context": [context]}}


@pytest.fixture
def indexing(monkeypatch):
    """The contexts that have been indexed, and those under way. One that starts "Endless" never ends."""
    log, index = {"begun": 0, "running": 0}, matching.SentenceIndex

    def watched(text, *rest):
        if len(text) < len(CONTEXT) / 2:  # A sample.
            return index(text, *rest)
        log["begun"] += 1
        log["running"] += 1
        try:
            while text.startswith("Endless"):
                checkpoint()
            return index(text, *rest)
        finally:
            log["running"] -= 1

    monkeypatch.setattr(matching, "SentenceIndex", watched)
    return log


@pytest.mark.parametrize(("policy", "status"), [({}, 200), (BLOCKING, 422)])
async def test_the_deadline_stops_indexing_and_the_answer_does_not_pass(
    start_proxy, indexing, policy, status
):
    proxy = await start_proxy(policy={"deadline_ms": 400, "samples": 0, "context": True, **policy})
    reply = await proxy.chat(ENDLESS)
    assert (reply.status, reply.report["verdict"]) == (status, "block" if policy else "unscored")
    assert reply.report["skipped"]["score"]["code"] in ("deadline", "overloaded")
    await until(lambda: not indexing["running"])


@pytest.mark.parametrize("key", ["same", "other"])
async def test_a_neighbour_is_scored_meanwhile_and_work_ends_when_its_client_leaves(
    start_proxy, indexing, key
):
    proxy = await start_proxy(policy={"deadline_ms": 600_000})
    huge = asyncio.create_task(
        proxy.chat(headers={"authorization": "Bearer same"}, **grounded(ENDLESS * 400))
    )
    await until(lambda: indexing["running"])
    report = (await proxy.chat(headers={"authorization": f"Bearer {key}"}, **grounded())).report
    assert (report["status"], report["verdict"], huge.done()) == ("complete", "pass", False)
    huge.cancel()
    await until(lambda: not indexing["running"] and not proxy.dubito.traffic.in_flight)


async def test_a_context_is_indexed_once_for_all_choices(proxy, indexing):
    report = (await proxy.chat(n=8, **grounded())).report
    assert ([choice["verdict"] for choice in report["choices"]], indexing["begun"]) == (["pass"] * 8, 1)


async def test_a_context_is_indexed_once_for_the_fields_of_all_choices(proxy, upstream, monkeypatch):
    made, index = [], field_context.ValueIndex
    monkeypatch.setattr(field_context, "ValueIndex", lambda *given: made.append(1) or index(*given))
    upstream.answer = upstream.samples[0] = '{"capital": "Paris"}'
    report = (await proxy.chat(n=4, **grounded())).report
    assert ([choice["verdict"] for choice in report["choices"]], len(made)) == (["pass"] * 4, 1)


class Foremost(offload.Share):
    def charge(self, seconds):
        pass


@contextlib.contextmanager
def no_cpu_for_scoring():
    """Endless work that ranks before any request's scoring."""

    def endless():
        while True:
            checkpoint()

    with Foremost(rank=1e-9).applied():
        task = asyncio.create_task(offload.offload(10**6, endless))
    try:
        yield
    finally:
        task.cancel()


@pytest.mark.parametrize(("policy", "status"), [({}, 200), (BLOCKING, 422)])
async def test_scoring_that_cannot_begin_by_its_deadline_is_shed(start_proxy, policy, status):
    proxy = await start_proxy(policy={"deadline_ms": 100, **policy})
    with no_cpu_for_scoring():
        whole, streamed = await asyncio.gather(proxy.chat(n=2), proxy.chat(stream=True))
    for report in (*whole.report["choices"], streamed.report):
        assert report["verdict"] == ("block" if policy else "unscored")
        assert report["skipped"]["score"]["code"] == "overloaded"
    assert (whole.status, streamed.status, b"Paris" in streamed.data) == (status, status, status == 200)


async def test_no_samples_are_paid_for_while_scoring_is_backed_up(start_proxy, upstream, indexing):
    proxy = await start_proxy(policy={"deadline_ms": 600_000, "samples": 2})
    first = asyncio.create_task(proxy.chat(**grounded(ENDLESS)))
    await until(lambda: indexing["running"])
    (lane,) = offload._scheduler().lanes.values()
    lane.waited_seconds, paid = 400, len(upstream.sample_calls)
    second = asyncio.create_task(proxy.chat(**grounded()))
    await until(lambda: len(upstream.primaries) == 2)
    first.cancel()
    assert (await second).report["skipped"]["samples"]["code"] == "overloaded"
    assert len(upstream.sample_calls) == paid


async def test_samples_that_were_not_compared_in_time_count_as_missing(start_proxy, upstream, monkeypatch):
    def endless(*_):
        while True:
            checkpoint()

    monkeypatch.setattr(samples, "compare", endless)
    proxy = await start_proxy(policy={"deadline_ms": 1000, "samples": 2, **BLOCKING})
    upstream.answer, upstream.samples = "Paris is the capital. It is on the Seine.", [Say(CONTEXT[:4200])]
    reply = await proxy.chat()
    assert (reply.status, reply.json["error"]["code"]) == (422, "scoring_unavailable")


@pytest.mark.parametrize("answer", ["", "Paris", "It is Lyon. It lies on the Seine."])
async def test_a_report_is_the_same_when_every_step_waits_for_its_turn(proxy, monkeypatch, answer):
    async def report():
        body = chat_body(answer=answer, samples=[{"text": "Paris"}] * 5, **grounded())
        return (await proxy.post("/v1/uncertainty", body)).json | {"id": None}

    idle = await report()
    monkeypatch.setattr(offload, "_TURN_SECONDS", 0.00005)
    assert idle["status"] != "failed"
    assert await report() == idle


class Looked:
    pass


@pytest.mark.parametrize("blocks", ["provider", "estimator"])
async def test_a_plugin_that_blocks_loses_only_its_own_signal(start_proxy, monkeypatch, blocks):
    release, installed = threading.Event(), registry.load_entry_points

    def look_up(answer: Generation) -> Looked:
        release.wait(30 if blocks == "provider" else 0)
        return Looked()

    def stuck(looked: Looked) -> float:
        return float(release.wait(30))

    def sound(drawn: Samples) -> float:
        return len(drawn.items)

    added = {"dubito.evidence": {"look_up": look_up}, "dubito.estimators": {"stuck": stuck, "sound": sound}}
    monkeypatch.setattr(registry, "load_entry_points", lambda group: installed(group) | added[group])
    proxy = await start_proxy(policy={"signals": ["stuck", "sound"], "samples": 2, "deadline_ms": 700})
    try:
        report = (await proxy.chat()).report
    finally:
        release.set()
    assert f"before the {blocks}" in report["skipped"]["stuck"]["message"]
    assert (report["status"], report["verdict"], report["signals"]["sound"]) == ("partial", "pass", 2)


async def test_large_bodies_lose_their_samples_then_wait_for_room_and_small_ones_pass(start_proxy, upstream):
    proxy, answer = await start_proxy(max_megabytes_in_flight=2, policy={"samples": 2}), asyncio.Event()
    upstream.hook = lambda seen: wait(answer) if len(seen.data) > 100_000 else None
    bodies, large = proxy.dubito.traffic.bodies, []
    for count in range(1, 7):
        large.append(asyncio.create_task(proxy.chat(IMAGE)))
        await until(lambda count=count: len(upstream.primaries) + len(bodies.waiting) == count)
    assert (len(upstream.primaries), (await proxy.chat()).report["status"]) == (5, "complete")
    answer.set()
    shed = [(await one).report["skipped"].get("samples", {}).get("code") for one in large]
    assert shed[:5] == [None] * 4 + ["overloaded"]
    await until(lambda: bodies.held == 0)


async def wait(event):
    await event.wait()


@pytest.mark.parametrize("form", ["plain", "chunked", "gzip", "forwarded"])
async def test_a_body_that_finds_no_room_gets_a_503(start_proxy, upstream, monkeypatch, form):
    monkeypatch.setattr(load, "_ROOM_SECONDS", 0.05)
    proxy, answer = await start_proxy(max_megabytes_in_flight=1), asyncio.Event()
    upstream.hook = lambda _: wait(answer)
    alone = asyncio.create_task(proxy.chat(IMAGE * 3))  # Over the limit by itself.
    await until(lambda: upstream.primaries)
    data = json.dumps(chat_body(IMAGE)).encode()
    sent = {
        "chunked": {"data": data, "chunked": True},
        "gzip": {"data": gzip.compress(data), "headers": {"content-encoding": "gzip"}},
    }.get(form, {"data": data})
    reply = await proxy.request(
        "POST", "/v1/embeddings" if form == "forwarded" else "/v1/chat/completions", **sent
    )
    assert (reply.status, reply.json["error"]["code"], reply.headers["retry-after"]) == (
        503,
        "overloaded",
        "1",
    )
    answer.set()
    assert (await alone).status == 200
    await until(lambda: proxy.dubito.traffic.bodies.held == 0)


@contextlib.asynccontextmanager
async def raw_request(proxy, body, length=None):
    """Send a request from a socket that reads nothing."""
    loop, data = asyncio.get_running_loop(), json.dumps(body).encode()
    head = b"POST /v1/chat/completions HTTP/1.1\r\nhost: x\r\ncontent-length: %d\r\n\r\n" % (
        length or len(data)
    )
    with socket.socket() as raw:
        raw.setblocking(False)
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        await loop.sock_connect(raw, ("127.0.0.1", int(proxy.origin.rpartition(":")[2])))
        await loop.sock_sendall(raw, head + data)
        yield raw


async def test_a_body_that_stops_coming_gives_up_its_slot_and_its_room(proxy, monkeypatch):
    monkeypatch.setattr(client, "_BODY_IDLE_SECONDS", 0.05)
    async with raw_request(proxy, {}, length=10**6) as raw:
        assert (await asyncio.get_running_loop().sock_recv(raw, 4096)).startswith(b"HTTP/1.1 408")
        await until(lambda: proxy.dubito.traffic.in_flight == proxy.dubito.traffic.bodies.held == 0)


@pytest.mark.parametrize("profile", ["fast", "off"])
async def test_a_client_that_never_reads_is_dropped_and_its_call_ends(proxy, upstream, monkeypatch, profile):
    async def without_end(seen):
        reply = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await reply.prepare(seen.request)
        with contextlib.suppress(ConnectionError):
            while True:
                await reply.write(sse(chunk({"content": "la " * 30_000})))
        return reply

    monkeypatch.setattr(hosting, "_WRITE_SECONDS", 0.05)
    upstream.hook = without_end
    async with raw_request(proxy, chat_body(stream=True, uncertainty={"profile": profile})):
        await until(lambda: upstream.seen)
        await until(lambda: not proxy.dubito.traffic.in_flight)


@pytest.mark.parametrize("is_forced", [False, True])
@pytest.mark.parametrize("kind", ["chat", "responses", "unscored", "not begun"])
async def test_a_shutdown_that_cuts_a_reply_says_so(proxy, upstream, caplog, kind, is_forced):
    async def half(seen):
        reply = web.StreamResponse(headers={"content-type": "text/event-stream"})
        if kind != "not begun":
            await reply.prepare(seen.request)
            await reply.write(sse(*upstream.payload_for(seen)[:2]))
        await asyncio.Event().wait()

    async def ask():
        options = {"uncertainty": {"profile": "off" if kind == "unscored" else "fast"}}
        async with openai.AsyncOpenAI(base_url=url, api_key="k", max_retries=0) as sdk:
            if kind == "responses":
                stream = await sdk.responses.create(model="m", input="Hi", stream=True, extra_body=options)
            else:
                stream = await sdk.chat.completions.create(**chat_body(), stream=True, extra_body=options)
            async for event in stream:
                events.append(event)

    upstream.hook, events = half, []
    server, listener = Server(proxy.dubito.asgi, 600 if is_forced else 0), listen("127.0.0.1", 0)
    url = f"{url_of(listener)}/v1"
    await asyncio.to_thread(server.config.load)
    serving, asking = asyncio.create_task(server.serve([listener])), asyncio.create_task(ask())
    await until(lambda: upstream.seen if kind == "not begun" else events)
    server.should_exit, server.force_exit = True, is_forced
    await serving
    assert proxy.dubito.traffic.in_flight == 0
    with pytest.raises(openai.APIError) as cut:
        await asking
    assert cut.value.code == "shutting_down"
    assert not [record for record in caplog.records if record.exc_info]
