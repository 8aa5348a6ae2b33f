"""Stores that are slow, damaged, shared between processes, or left by an earlier release."""

import asyncio
import contextlib
import json
import sqlite3
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import pytest
from msgspec.structs import replace
from redis.asyncio import Redis
from tests.cli.test_commands import dubito, serving
from tests.store.test_contract import entry, label_of, quota
from tests.support.guardrail import bearer
from tests.support.proxy import Proxy, until
from tests.support.redis import running_redis

from dubito.app.settings import Settings
from dubito.app.stores import open_store, stored_feedback
from dubito.core.errors import ApiError, SetupError
from dubito.core.generation import Turn
from dubito.core.records import Transcript
from dubito.store.sqlite import StoreFile


@contextlib.asynccontextmanager
async def opened(place, retention_hours=1):
    store = await asyncio.to_thread(open_store, Settings(store=str(place), retention_hours=retention_hours))
    await store.start()
    try:
        yield store
    finally:
        await store.close()


def talkative(characters, age=0):
    plain = entry(age=age)
    turns = (Turn("system", "x" * characters), Turn("user", "Why?"))
    return replace(plain, transcript=Transcript(turns, "Because.", plain.report))


class SlowLink:
    """A relay to Redis that holds back each reply for `delay` seconds."""

    def __init__(self, redis):
        self.delay, self.url = 0, f"unix://{redis.folder}/slow.sock"
        self._folder = redis.folder

    async def listen(self):
        return await asyncio.start_unix_server(self._relay, self._folder / "slow.sock")

    async def _relay(self, reader, writer):
        async def copy(source, sink, is_reply):
            with contextlib.closing(sink), contextlib.suppress(OSError):
                while data := await source.read(2**20):
                    await asyncio.sleep(self.delay * is_reply)
                    sink.write(data)

        replies, commands = await asyncio.open_unix_connection(self._folder / "redis.sock")
        await asyncio.gather(copy(reader, commands, False), copy(replies, writer, True))


@pytest.fixture
async def link():
    async with running_redis() as redis, await (link := SlowLink(redis)).listen():
        link.direct = redis.url
        yield link


@pytest.mark.parametrize("policy", [{"action": "observe"}, {"action": "block", "on_unscored": "block"}])
async def test_a_slow_redis_counts_as_down_until_it_is_quick_again(link, start_proxy, policy):
    keys = {"ann": {"key": "dk-ann", "requests_per_minute": 100, "extra_tokens_per_day": 10**6}}
    proxy, ann = await start_proxy(store=link.url, keys=keys, policy=policy), bearer("dk-ann")
    await proxy.chat(headers=ann)
    link.delay = 1
    replies = [await proxy.chat(headers=ann) for _ in range(2)]
    assert [reply.status for reply in replies] == [200, 200]
    assert b"dubito_store_up 0.0" in (await proxy.request("GET", "/metrics")).data
    path = f"/v1/uncertainty/{replies[1].report['id']}"
    await proxy.request("GET", f"{path}?wait=20", headers=ann)
    assert (await proxy.post(f"{path}/feedback", {"correct": True}, ann)).status == 503

    link.delay = 0
    await until(lambda: proxy.dubito.store.is_up)
    assert (await proxy.post(f"{path}/feedback", {"correct": True}, ann)).status == 200
    async with opened(link.direct) as other:
        assert [label.id for label in await other.feedback()] == [replies[1].report["id"]]
        assert await other.get(replies[1].report["id"], None)


async def test_what_a_slow_redis_counted_late_is_counted_once(link):
    async with opened(link.url) as store:
        await store.counters.take(quota(10), 1)
        link.delay = 1
        assert [await store.counters.take(quota(10), 4) for _ in range(3)] == [4, 4, 1]
        store.counters.add(quota(10), -3)
        link.delay = 0
        await until(lambda: store.is_up)
    async with opened(link.direct) as other:
        assert await other.counters.take(quota(10), 10) == 3


async def test_a_locked_file_counts_as_down_and_loses_nothing(tmp_path):
    async with opened(tmp_path / "db") as store:
        with contextlib.closing(sqlite3.connect(tmp_path / "db")) as other:
            other.execute("BEGIN IMMEDIATE")
            store.put(held := entry())
            assert await store.counters.take(quota(10), 7) == 7
            await until(lambda: not store.is_up)
            with pytest.raises(ApiError, match="cannot be used"):
                await store.add_feedback("ann", label_of(held))
            await until(lambda: "locked" in store._health.trouble)
        await until(lambda: store.is_up)
    async with opened(tmp_path / "db") as store:
        assert await store.get(held.report.id, "ann") == held
        assert await store.counters.take(quota(10), 7) == 3


async def test_processes_on_one_file_spend_one_budget_and_keep_each_others_reports(tmp_path):
    async with opened(tmp_path / "db", 24) as one, opened(tmp_path / "db", 1) as other:
        takes = (each.counters.take(quota(100), 7) for _ in range(20) for each in (one, other))
        assert sum(await asyncio.gather(*takes)) == 100
        one.put(old := entry(age=7200))
        other.put(expired := entry(age=7200))
        await one.recent(1)
        await other.recent(1)
        assert [await one.get(each.report.id, "ann") for each in (old, expired)] == [old, None]
    async with opened(tmp_path / "db") as later:
        assert await later.counters.take(quota(100), 7) == 0


def test_processes_that_start_together_all_get_the_new_file(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        for path in (str(tmp_path / f"{number}.db") for number in range(20)):
            for file in list(pool.map(StoreFile, [path] * 4, [1] * 4)):
                file.close()
            with contextlib.closing(sqlite3.connect(path)) as db:
                assert db.execute("PRAGMA journal_mode").fetchone() == ("wal",)


async def test_damage_to_any_page_gives_an_error_of_one_line(tmp_path, caplog):
    async with opened(tmp_path / "whole") as store:
        store.put(kept := talkative(6000))
        await store.add_feedback("ann", label_of(kept))
        await store.counters.take(quota(10), 1)
    whole, messages = await asyncio.to_thread((tmp_path / "whole").read_bytes), []

    async def attempt(work):
        try:
            await work
        except (ApiError, SetupError) as error:
            messages.append(str(error))

    async def use(path):
        async with opened(path) as store:
            store.put(entry())
            assert await store.counters.take(quota(10), 1) == 1
            for work in (store.get(kept.report.id, "ann"), store.recent(5), store.review("ann", 5)):
                await attempt(work)
            await attempt(store.add_feedback("ann", label_of(kept)))

    for start in range(0, len(whole), 4096):
        for junk in (b"\xff", b"\0"):
            path = tmp_path / f"{start}-{junk.hex()}"
            await asyncio.to_thread(path.write_bytes, whole[:start] + junk * 4096 + whole[start + 4096 :])
            await attempt(asyncio.to_thread(asyncio.run, stored_feedback(Settings(store=str(path)))))
            await attempt(use(path))
    assert all(any(cause in each for each in messages) for cause in ("be opened", "be read", "be used"))
    assert not any("\n" in each or "xxx" in each for each in (*messages, *caplog.messages))
    assert "Traceback" not in caplog.text


@pytest.mark.parametrize("turns", range(4))
async def test_a_close_right_after_a_request_leaves_nothing_running(tmp_path, turns):
    def running():
        return asyncio.all_tasks(), {each for each in threading.enumerate() if each.name.startswith("store")}

    tasks, threads = running()
    async with asyncio.timeout(20), opened(tmp_path / "db") as store:
        await asyncio.sleep(0.01)
        store.put(last := entry())
        store.counters.add(quota(10), 7)
        for _ in range(turns):
            await asyncio.sleep(0)
    assert (running()[0] <= tasks, running()[1] <= threads) == (True, True)
    with pytest.raises(ApiError, match="stopping"):
        await store.add_feedback("ann", label_of(last))
    async with opened(tmp_path / "db") as store:
        assert (await store.get(last.report.id, "ann"), await store.counters.take(quota(10), 7)) == (last, 3)


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
@pytest.mark.parametrize("has_summaries", [True, False])
async def test_traffic_is_listed_without_holding_its_transcripts(tmp_path, kind, has_summaries):
    characters, entries = 50_000, [talkative(50_000, age) for age in range(300)]
    async with running_redis() as redis, Redis.from_url(redis.url) as client:
        place = redis.url if kind == "redis" else tmp_path / "db"
        async with opened(place) as store:
            for each in entries:
                await store.put(each)
        if not has_summaries and kind == "redis":  # As release 1 left it.
            await client.delete(*await client.keys("*:summary:*"))
        elif not has_summaries:
            with contextlib.closing(sqlite3.connect(place)) as db:
                db.execute("DROP TABLE summaries")
        async with opened(place) as store:
            tracemalloc.start()
            try:
                listed, (_, peak) = await store.recent(1000), tracemalloc.get_traced_memory()
            finally:
                tracemalloc.stop()
    entries.sort(key=lambda each: -each.created)
    assert [(row.id, row.question) for row in listed] == [(each.report.id, "Why?") for each in entries]
    assert peak < len(entries) * characters / 3


async def test_two_proxies_with_the_default_store_share_it_and_survive_kill_9(upstream, tmp_path):
    env = {"XDG_DATA_HOME": str(tmp_path), "HOME": str(tmp_path), "DUBITO_STORE": ""}
    env |= {"DUBITO_KEYS__ANN__KEY": "dk-ann", "DUBITO_KEYS__ANN__EXTRA_TOKENS_PER_DAY": "100000"}
    async with aiohttp.ClientSession() as session, serving(upstream, env=env) as first:

        async def label_one(process):
            proxy = Proxy(None, process.url.removesuffix("/v1"), session)
            path = f"/v1/uncertainty/{(await proxy.chat(headers=bearer('dk-ann'))).report['id']}/feedback"
            return (await proxy.post(path, {"correct": True}, bearer("dk-ann"))).json["id"]

        async with serving(upstream, env=env) as second:
            labelled = [await label_one(first), await label_one(second)]
            second.kill()
        async with serving(upstream, env=env) as again:
            labelled += [await label_one(again), await label_one(first)]
            _, exported, _ = await dubito("feedback", env=env)
    assert [json.loads(line)["id"] for line in exported.splitlines()] == labelled
