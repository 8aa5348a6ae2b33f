"""Two proxies on one real Redis, and what becomes of them without it."""

import asyncio
import json

import aiohttp
import pytest
from aiohttp import web
from tests.cli.test_commands import dubito, serving
from tests.support.guardrail import bearer
from tests.support.proxy import Proxy, until
from tests.support.redis import DURABLE, running_redis

KEYS = {"ann": {"key": "dk-ann"}, "bob": {"key": "dk-bob", "extra_tokens_per_day": 3000}}
ANN, BOB = bearer("dk-ann"), bearer("dk-bob")


@pytest.fixture
async def redis():
    async with running_redis(*DURABLE) as redis:
        yield redis


@pytest.fixture
def replicas(redis, start_proxy):
    async def replicas(**settings):
        return [await start_proxy(store=redis.url, keys=KEYS, **settings) for _ in range(2)]

    return replicas


def read(proxy, report, headers=ANN):
    return proxy.request("GET", f"/v1/uncertainty/{report['id']}?wait=20", headers=headers)


def on_disk(redis):
    return b"".join(path.read_bytes() for path in redis.folder.rglob("*.aof"))


@pytest.mark.parametrize("action", ["annotate", "observe"])
async def test_a_report_is_readable_on_the_other_replica_by_its_key_alone(replicas, action):
    one, other = await replicas(policy={"action": action})
    report = (await one.chat(headers=ANN, stream=True)).report
    assert (await read(other, report)).json["status"] == "complete"
    assert (await read(other, report, BOB)).status == 404


@pytest.mark.parametrize("store_text", [False, True])
async def test_samples_and_text_reach_redis_only_with_store_text(replicas, redis, upstream, store_text):
    one, other = await replicas(store_text=store_text, cache_minutes=5)
    upstream.answer, upstream.samples = "Zorbax built it.", ["Zorbax built it."]
    asking = [(one, ANN), (other, ANN), (other, BOB)]
    calls = [(await proxy.chat("Who built Marvolio?", key)).report["usage"]["calls"] for proxy, key in asking]
    assert calls == [1, 0 if store_text else 1, 1]
    stored = await asyncio.to_thread(on_disk, redis)
    assert [word in stored for word in (b"Zorbax", b"Marvolio", b"dk-ann")] == [store_text, store_text, False]


async def test_replicas_spend_one_budget_even_if_redis_forgets_it(replicas, redis, upstream):
    upstream.hook = lambda seen: web.json_response(
        upstream.payload_for(seen) | {"usage": {"prompt_tokens": 10, "completion_tokens": 240}}
    )
    both = await replicas(policy={"samples": 1})

    async def spend(count):
        asked = [await both[n % 2].chat(headers=BOB, max_tokens=240) for n in range(count)]
        return [reply.report["usage"]["samples"] for reply in asked]

    assert await spend(6) == [1] * 6
    await redis.kill()
    await redis.start()  # Without its file.
    # A replica whose write was cut short counts alone until it tries again.
    await until(lambda: all(proxy.dubito.store.is_up for proxy in both))
    both.reverse()
    # 3,000 tokens pay for twelve samples of 250, unless the last one's prompt is estimated too high.
    assert 5 <= sum(await spend(12)) <= 6


@pytest.mark.parametrize("fault", ["killed", "frozen"])
async def test_losing_redis_loses_sharing_and_not_traffic(replicas, redis, monkeypatch, fault):
    monkeypatch.setattr("dubito.store.redis.connection.TIMEOUT_SECONDS", 0.5)
    one, other = await replicas()
    await one.chat(headers=BOB)
    await redis.kill() if fault == "killed" else redis.freeze()

    replies = await asyncio.gather(*(one.chat(headers=BOB, stream=n % 2 == 0) for n in range(2)))
    assert [reply.report["verdict"] for reply in replies] == ["pass"] * 2
    report = replies[0].report
    assert [(await read(proxy, report, BOB)).status for proxy in (one, other)] == [200, 503]
    refused = await one.post(f"/v1/uncertainty/{report['id']}/feedback", {"correct": True}, BOB)
    assert (refused.status, refused.json["error"]["code"]) == (503, "store_unavailable")
    assert (await one.request("GET", "/readyz")).status == 200
    assert b"dubito_store_up 0.0" in (await one.request("GET", "/metrics")).data

    await redis.start(*DURABLE) if fault == "killed" else redis.thaw()
    await until(lambda: one.dubito.store.is_up and other.dubito.store.is_up)
    await one.chat(headers=ANN)
    assert (await read(other, report, BOB)).status == 200


async def test_a_wrong_password_is_named_but_not_shown(start_proxy, caplog):
    async with running_redis("--requirepass", "right") as redis:
        proxy = await start_proxy(store=redis.url.replace("//", "//:hunter2@", 1))
        assert (await proxy.chat()).report["verdict"] == "pass"
    assert "password" in caplog.text
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
async def test_no_acknowledged_label_is_lost_to_kill_9(redis, upstream, tmp_path, kind):
    store, acknowledged = redis.url if kind == "redis" else tmp_path / "db", []
    async with serving(upstream, "--store", store) as process, aiohttp.ClientSession() as session:
        proxy = Proxy(None, process.url.removesuffix("/v1"), session)

        async def label_forever():
            while True:
                path = f"/v1/uncertainty/{(await proxy.chat()).report['id']}/feedback"
                acknowledged.append((await proxy.post(path, {"correct": True})).json["id"])

        labelling = asyncio.gather(*(label_forever() for _ in range(4)), return_exceptions=True)
        await until(lambda: len(acknowledged) >= 40)
        process.kill()
        await labelling
    await redis.kill()
    await redis.start(*DURABLE)
    _, exported, _ = await dubito("feedback", "--store", store)
    assert {json.loads(line)["id"] for line in exported.splitlines()} >= set(acknowledged)
