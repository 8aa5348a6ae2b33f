"""The SQLite file and the Redis contents that release 1 wrote open whole."""

import contextlib
import functools
import itertools
import json
import shutil
import time
from unittest import mock

from redis.asyncio import Redis
from tests.release1.golden import (
    BASE_POLICY,
    STORED,
    assert_unchanged,
    bearer,
    dubito,
    expected,
    read_lines,
    serving,
)
from tests.support.proxy import chat_body
from tests.support.redis import running_redis

WRITTEN_AT = 1_790_000_040
# Redis expires keys by its own clock, which cannot be set back.
RETENTION_HOURS = 100 * 365 * 24
POLICIES = {"app": BASE_POLICY, "guard": BASE_POLICY | {"action": "abstain", "on_unscored": "allow"}}
KEYS = {
    "app": {"policy": "app"},
    "guard": {"policy": "guard"},
    "hurried": {"policy": "app", "requests_per_minute": 1},
    "thrifty": {"policy": "app", "extra_tokens_per_day": 5000},
}
PARIS = {"answer": "Paris", "samples": ["Paris"], "chances": {}}


def clock_from(start):
    """Counts last only for their minute or day, so the stores are read when they were written."""
    return mock.patch.object(time, "time", functools.partial(next, itertools.count(start, 0.0001)))


def with_keys(store):
    keys = {name: {"key": f"key-of-{name}", **own} for name, own in KEYS.items()}
    kept = {"store": store, "store_text": True, "retention_hours": RETENTION_HOURS}
    return serving(POLICIES, keys=keys, admin_key="key-of-operator", **kept)


def without_keys(store):
    """Callers are told apart by their own upstream keys, and no text is kept."""
    return serving({}, upstream={}, store=store, retention_hours=RETENTION_HOURS)


async def review(proxy, caller, count):
    drawn = await proxy.post("/v1/uncertainty/review", {"count": count}, bearer(caller))
    return sorted(report["id"] for report in drawn.json["data"])


async def callers_view(proxy, caller, ids):
    async def read(report_id, key):
        return await proxy.request("GET", f"/v1/uncertainty/{report_id}", headers=bearer(key))

    waiting = await review(proxy, caller, 1)
    return {
        "reports": {report_id: (await read(report_id, caller)).json for report_id in ids},
        "to_another_key": (await read(ids[0], "hurried")).status,
        "awaiting_review": waiting,
        "unlabelled": await review(proxy, caller, 1000),
        "receipt": (
            await proxy.post(f"/v1/uncertainty/{waiting[0]}/feedback", {"correct": True}, bearer(caller))
        ).json,
    }


async def transcript(proxy, report_id):
    """Only the web page shows the text that a model was asked."""
    page = bearer("operator") | {"x-dubito-ui": "1"}
    return (await proxy.request("GET", f"/ui/api/entries/{report_id}", headers=page)).json["transcript"]


async def contents(store, ids):
    """All that a user can see of a store. `ids` has the reports of each caller."""
    with clock_from(WRITTEN_AT + 30):
        exported = await dubito("feedback", "--store", store)
        found = {"ids": ids, "feedback": [json.loads(line) for line in exported.splitlines()]}
        async with without_keys(store) as (proxy, _):
            found["own"] = await callers_view(proxy, "own", ids["own"])
        async with with_keys(store) as (proxy, models):
            for caller in ("app", "guard"):
                found[caller] = await callers_view(proxy, caller, ids[caller])
            found["transcripts"] = [await transcript(proxy, ids[caller][0]) for caller in ("app", "guard")]
            models.cue("m", PARIS)
            hurried, thrifty = [
                await proxy.post("/v1/chat/completions", chat_body(), bearer(key))
                for key in ("hurried", "thrifty")
            ]
            spent = thrifty.report["skipped"].get("samples", {}).get("code")
            return found | {"over_the_rate": hurried.status, "over_the_budget": spent}


@contextlib.asynccontextmanager
async def restored_redis():
    async with running_redis() as server, Redis.from_url(server.url) as client:
        for command in read_lines(STORED / "redis.jsonl"):
            await client.execute_command(*command)
        yield server.url


async def test_the_sqlite_store_opens_whole(tmp_path):
    pinned = expected("sqlite")
    assert_unchanged(pinned, await contents(str(shutil.copy(STORED / "store.db", tmp_path)), pinned["ids"]))


async def test_the_redis_store_opens_whole():
    pinned = expected("redis")
    async with restored_redis() as url:
        assert_unchanged(pinned, await contents(url, pinned["ids"]))
