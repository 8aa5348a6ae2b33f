"""Rate limits, clients that leave, overload, and requests that must not be repeated."""

import asyncio
import contextlib

import pytest
from tests.support.proxy import until
from tests.support.upstream import error

from dubito.core.errors import Unavailable
from dubito.upstream import http


class ModelJudge:
    """Stands where the NLI judge would, and does as it is told."""

    name = "nli"

    def __init__(self, proxy, behaviour):
        self.behaviour, self.calls, self.was_cancelled = behaviour, 0, False
        proxy.dubito.engine.judges.model = self

    async def compare(self, pairs):
        self.calls += 1
        try:
            return await self.behaviour()
        except asyncio.CancelledError:
            self.was_cancelled = True
            raise


async def hang(*_):
    await asyncio.Event().wait()


async def dead():
    raise Unavailable("judge_unavailable", "the NLI model is not running")


async def abandon(request):
    request.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await request


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("status", [400, 401, 404, 429, 500, 503])
async def test_an_upstream_error_passes_with_its_status_body_and_retry_after(proxy, upstream, status, stream):
    upstream.hook = lambda seen: error(status, "no", {"retry-after": "7"}, code="theirs")
    reply = await proxy.chat(stream=stream)
    assert (reply.status, reply.data) == (status, error(status, "no", code="theirs").body)
    assert reply.headers["retry-after"] == "7"


async def test_a_429_is_not_retried_and_pauses_that_callers_samples(proxy, upstream):
    upstream.hook = lambda seen: error(429, "slow down", {"retry-after": "30"})
    await proxy.chat()
    assert (len(upstream.primaries), len(upstream.sample_calls)) in [(1, 0), (1, 1)]
    upstream.hook = None
    report = (await proxy.chat()).report
    assert (report["status"], report["skipped"]["samples"]["code"]) == ("partial", "rate_limited")
    assert report["usage"]["calls"] == 0
    assert (await proxy.chat(headers={"authorization": "Bearer other"})).report["status"] == "complete"


async def test_a_sample_is_retried_after_a_passing_fault_and_each_call_is_counted(proxy, upstream):
    upstream.hook = lambda seen: (
        error(503, "busy") if seen.is_sample and len(upstream.sample_calls) == 1 else None
    )
    report = (await proxy.chat(uncertainty={"samples": 4})).report
    assert (report["status"], report["usage"]["samples"], report["usage"]["calls"]) == ("complete", 4, 2)


async def test_a_failed_primary_cancels_its_samples(proxy, upstream):
    async def hook(seen):
        await (hang() if seen.is_sample else until(lambda: upstream.sample_calls))
        return error(502, "bad gateway")

    upstream.hook = hook
    assert (await proxy.chat()).status == 502
    await until(lambda: upstream.sample_calls[0].was_abandoned)


@pytest.mark.parametrize("stream", [False, True])
async def test_a_client_that_leaves_before_the_first_token_ends_every_call(proxy, upstream, stream):
    upstream.hook = hang
    request = asyncio.create_task(proxy.chat(stream=stream))
    await until(lambda: len(upstream.seen) == 2)
    await abandon(request)
    await until(lambda: all(seen.was_abandoned for seen in upstream.seen))


@pytest.mark.parametrize("stream", [False, True])
async def test_a_client_that_leaves_cancels_judging(proxy, upstream, stream):
    upstream.samples, judge = ["The Eternal City"], ModelJudge(proxy, hang)
    request = asyncio.create_task(proxy.chat(stream=stream))
    await until(lambda: judge.calls)
    await abandon(request)
    await until(lambda: judge.was_cancelled and proxy.dubito.traffic.in_flight == 0)


@pytest.mark.parametrize(("behaviour", "code"), [(dead, "judge_unavailable"), (hang, "deadline")])
async def test_the_lexical_judge_stands_in_for_a_model_that_fails(start_proxy, upstream, behaviour, code):
    proxy = await start_proxy(policy={"deadline_ms": 1000})
    upstream.samples = ["The Eternal City"]
    ModelJudge(proxy, behaviour)
    report = (await proxy.chat()).report
    assert (report["status"], report["judge"], report["verdict"]) == ("partial", "lexical", "flag")
    assert report["skipped"]["judge"]["code"] == code


async def test_an_english_model_never_judges_another_language(proxy, upstream):
    upstream.answer, upstream.samples, judge = "수도는 서울입니다.", ["부산입니다."], ModelJudge(proxy, dead)
    report = (await proxy.chat("한국의 수도는 어디입니까?")).report
    assert (judge.calls, report["judge"], report["verdict"]) == (0, "lexical", "flag")


async def test_a_full_sample_pool_sheds_samples_and_never_holds_up_an_answer(
    start_proxy, upstream, monkeypatch
):
    monkeypatch.setattr(http, "EXTRA_CONNECTIONS", 2)
    proxy = await start_proxy()
    upstream.hook = lambda seen: hang() if seen.is_sample else None
    stuck = [asyncio.create_task(proxy.chat()) for _ in range(2)]
    await until(lambda: len(upstream.sample_calls) == 2)
    assert (await proxy.chat()).report["skipped"]["samples"]["code"] == "overloaded"
    for request in stuck:
        await abandon(request)
    await until(lambda: all(seen.was_abandoned for seen in upstream.sample_calls))
    upstream.hook = None
    assert (await proxy.chat()).report["status"] == "complete"


async def test_overload_sheds_judging_then_samples_then_requests(start_proxy, upstream):
    proxy = await start_proxy(max_requests=4)
    ModelJudge(proxy, dead)
    upstream.hook = lambda seen: hang() if seen.body["model"] == "slow" else None
    stuck, replies = [], []
    for _ in range(4):
        stuck.append(asyncio.create_task(proxy.chat(model="slow")))
        await until(lambda: proxy.dubito.traffic.in_flight == len(stuck))
        replies.append(await proxy.chat())
    calm, busy, strained, full = replies
    assert calm.report["status"] == "complete"
    assert (busy.report["skipped"]["judge"]["code"], busy.report["usage"]["samples"]) == ("overloaded", 3)
    assert (strained.report["skipped"]["samples"]["code"], strained.report["usage"]["calls"]) == (
        "overloaded",
        0,
    )
    assert (full.status, full.json["error"]["code"], full.headers["retry-after"]) == (503, "overloaded", "1")
    assert (await proxy.request("GET", "/healthz")).status == 200
    for request in stuck:
        await abandon(request)


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/v1/responses", {"tools": [{"type": "web_search"}]}),
        (
            "/v1/responses",
            {"tools": [{"type": "function", "name": "f"}, {"type": "mcp", "server_label": "x"}]},
        ),
        ("/v1/responses", {"background": True}),
        ("/v1/responses", {"conversation": "conv_1"}),
        ("/v1/responses", {"prompt": {"id": "pmpt_1"}}),
        ("/v1/chat/completions", {"web_search_options": {}}),
    ],
)
async def test_a_request_with_side_effects_is_sent_once_even_if_it_crashes(proxy, upstream, path, fields):
    body = {
        "model": "m",
        "input": "Capital?",
        "messages": [{"role": "user", "content": "Capital?"}],
        **fields,
    }
    assert (await proxy.post(path, body)).report["skipped"]["samples"]["code"] == "side_effects"
    upstream.hook = lambda seen: error(500, "Internal Server Error")
    assert (await proxy.post(path, body)).status == 500
    assert len(upstream.seen) == 2


async def test_samples_on_the_responses_api_are_single_calls_and_never_stored(proxy, upstream):
    body = {
        "model": "m",
        "input": "Capital?",
        "previous_response_id": "resp_0",
        "uncertainty": {"samples": 3},
    }
    assert (await proxy.post("/v1/responses", body)).report["usage"]["calls"] == 3
    assert "store" not in upstream.primaries[0].body
    for seen in upstream.sample_calls:
        assert (seen.body["store"], seen.body["previous_response_id"]) == (False, "resp_0")
        assert not {"n", "seed", "max_tokens"} & seen.body.keys()
