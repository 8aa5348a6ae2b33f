"""Keys, and what each may spend."""

import asyncio
import time

import pytest
from tests.support.guardrail import bearer, enforcing, invent
from tests.support.proxy import chat_body, running_proxy, until
from tests.support.upstream import USAGE

from dubito.upstream.budget import DailyQuota

COST = USAGE["total_tokens"]


def keys(**settings):
    return {"bot": {"key": "dk-bot", **settings}, "other": {"key": "dk-other"}}


def spent(proxy, key="bot"):
    counters = proxy.dubito.store.counters
    return counters.count(DailyQuota(counters, key, 0).quota)


@pytest.fixture
def clock(monkeypatch):
    """Stands still at 20 s past noon, unless it is moved."""
    now = [time.time() // 86400 * 86400 + 43220]
    monkeypatch.setattr("time.time", lambda: now[0])
    return now


@pytest.mark.parametrize("headers", [{}, bearer("dk-bo"), bearer("dk-bot1"), {"authorization": "Bearer"}])
async def test_without_a_valid_key_nothing_is_served_but_probes(start_proxy, upstream, headers):
    proxy = await start_proxy(keys=keys())
    for route in (
        "POST /v1/chat/completions",
        "GET /v1/models",
        "POST /v1/uncertainty",
        "GET /v1/uncertainty/x",
    ):
        reply = await proxy.request(*route.split(), json=chat_body(), headers=headers)
        assert (reply.status, reply.json["error"]["code"], b"dk-" in reply.data) == (
            401,
            "invalid_api_key",
            False,
        )
    assert ((await proxy.request("GET", "/readyz")).status, upstream.seen) == (200, [])


@pytest.mark.parametrize("own", [None, "sk-upstream"])
@pytest.mark.parametrize("settings", [{"keys": keys()}, {"admin_key": "dk-bot"}])
async def test_a_dubito_key_never_goes_upstream(start_proxy, upstream, own, settings):
    proxy = await start_proxy(upstream={"api_key": own}, **settings)
    for headers in (bearer("dk-bot"), {"api-key": "dk-bot"}):
        assert (await proxy.chat(headers=headers)).status == 200
        assert (await proxy.chat(headers=headers, uncertainty={"profile": "off"})).status == 200
        assert (await proxy.request("GET", "/v1/models", headers=headers)).status == 200
    assert not any("dk-" in str(seen.headers) for seen in upstream.seen)
    assert {seen.headers.get("authorization") for seen in upstream.seen} == {own and f"Bearer {own}"}


async def test_each_key_has_its_policy_and_its_reports(start_proxy, upstream):
    invent(upstream)
    proxy = await start_proxy(keys=keys(policy="strict"), policies={"strict": enforcing()})
    mine, theirs = [await proxy.chat(headers=bearer(key)) for key in ("dk-bot", "dk-other")]
    assert (mine.status, theirs.status) == (422, 200)
    path = f"/v1/uncertainty/{mine.report['id']}"
    assert [(await proxy.request("GET", path, headers=bearer(k))).status for k in ("dk-bot", "dk-other")] == [
        200,
        404,
    ]


async def test_the_rate_limit_is_each_keys_own_and_ends_with_the_minute(start_proxy, upstream, clock):
    proxy = await start_proxy(keys=keys(requests_per_minute=3))
    replies = await asyncio.gather(*(proxy.chat(headers=bearer("dk-bot")) for _ in range(5)))
    assert sorted(reply.status for reply in replies) == [200, 200, 200, 429, 429]
    assert ({reply.headers.get("retry-after") for reply in replies}, len(upstream.primaries)) == (
        {None, "40"},
        3,
    )
    assert (await proxy.chat(headers=bearer("dk-other"))).status == 200
    clock[0] += 40
    assert (await proxy.chat(headers=bearer("dk-bot"))).status == 200


async def test_a_spent_budget_falls_back_to_logprobs_until_the_next_day(upstream, clock, tmp_path):
    settings = {"keys": keys(extra_tokens_per_day=900), "store": str(tmp_path / "store")}
    async with running_proxy(upstream.url, **settings) as proxy:
        while (report := (await proxy.chat(headers=bearer("dk-bot"))).report)["usage"]["samples"]:
            pass
        assert (report["status"], report["verdict"]) == ("partial", "pass")
        assert "extra_tokens_per_day (900)" in report["skipped"]["samples"]["message"]
        assert spent(proxy) == COST * len(upstream.sample_calls) <= 900
        assert (await proxy.chat(headers=bearer("dk-other"))).report["status"] == "complete"
    async with running_proxy(upstream.url, **settings) as proxy:
        assert (await proxy.chat(headers=bearer("dk-bot"))).report["usage"]["samples"] == 0
        clock[0] += 12 * 3600
        assert (await proxy.chat(headers=bearer("dk-bot"))).report["usage"]["samples"] == 3


@pytest.mark.parametrize("backend", ["generic", "ollama"])
async def test_calls_under_way_could_never_pass_the_budget(start_proxy, upstream, clock, backend):
    proxy = await start_proxy(keys=keys(extra_tokens_per_day=8000), upstream={"backend": backend})
    may_answer = asyncio.Event()

    async def hook(seen):
        await may_answer.wait()

    upstream.hook = hook
    asking = asyncio.gather(*(proxy.chat(headers=bearer("dk-bot")) for _ in range(20)))
    await until(lambda: len(upstream.primaries) == 20 and upstream.sample_calls)
    may_answer.set()
    reports = [reply.report for reply in await asking]
    assert 7000 < sum(s.body.get("n", 1) * s.body["max_tokens"] for s in upstream.sample_calls) <= 8000
    reported = sum(r["usage"]["prompt_tokens"] + r["usage"]["completion_tokens"] for r in reports)
    assert spent(proxy) == reported == COST * len(upstream.sample_calls)


async def test_a_client_that_leaves_pays_only_for_the_prompt_of_its_samples(start_proxy, upstream, clock):
    proxy = await start_proxy(keys=keys(extra_tokens_per_day=8000))
    upstream.hook = lambda seen: asyncio.Event().wait()
    asking = asyncio.create_task(proxy.chat(headers=bearer("dk-bot")))
    await until(lambda: len(upstream.seen) == 2)
    assert spent(proxy) > 3000
    asking.cancel()
    await until(lambda: 0 < spent(proxy) < 50)


async def test_sample_rate_leaves_requests_to_their_logprobs(start_proxy, upstream, monkeypatch):
    proxy, draws = await start_proxy(policy={"sample_rate": 0.25}), iter([0.2, 0.3])
    monkeypatch.setattr("dubito.server.policies.random.random", lambda: next(draws))
    sampled, left_out = [(await proxy.chat()).report for _ in range(2)]
    assert (sampled["usage"]["samples"], left_out["usage"]["calls"], left_out["verdict"]) == (3, 0, "pass")
    assert "sample_rate" in left_out["skipped"]["samples"]["message"]
    assert (await proxy.chat(uncertainty={"samples": 2})).report["usage"]["samples"] == 2


async def test_a_policy_has_its_own_judge(start_proxy, upstream):
    proxy = await start_proxy(keys=keys(policy="careful"), policies={"careful": {"judge": "llm"}})
    judges = [(await proxy.chat(headers=bearer(key))).report["judge"] for key in ("dk-bot", "dk-other")]
    assert judges == ["llm", "lexical"]
