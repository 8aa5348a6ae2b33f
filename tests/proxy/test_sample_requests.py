"""What samples cost, what they leave behind upstream, and which requests get none."""

import pytest
from aiohttp import web
from tests.support.upstream import error, stream_of

FUNCTION = {"type": "function", "name": "weather"}
# 15,000 tokens, at four bytes each.
LONG = "The sea " * 7500


@pytest.mark.parametrize("backend", ["openai", "azure", None])
async def test_no_extra_call_is_stored_where_that_may_be_the_default(start_proxy, upstream, backend):
    proxy = await start_proxy(upstream={"backend": backend})
    await proxy.chat(uncertainty={"signals": ["p_true"]} if backend else {})
    assert {call.body["store"] for call in upstream.sample_calls} == {False}
    assert "store" not in upstream.primaries[0].body
    await proxy.post("/v1/completions", {"model": "m", "prompt": "Capital?"})
    assert "store" not in upstream.sample_calls[-1].body


@pytest.mark.parametrize("complaint", ['Unknown name "store"', "Bad request"])
async def test_a_server_that_does_not_know_store_is_asked_without(proxy, upstream, complaint):
    upstream.hook = lambda seen: error(400, complaint) if "store" in seen.body else None
    assert (await proxy.chat()).report["status"] == "complete"
    assert (await proxy.chat()).report["usage"]["calls"] == 1


async def test_no_guess_at_a_refusal_lets_openai_store_samples(start_proxy, upstream):
    upstream.hook = lambda seen: error(400, "Bad request") if "seed" in seen.body else None
    proxy = await start_proxy(upstream={"backend": "openai"})
    assert (await proxy.chat()).report["status"] == "complete"
    assert {call.body.get("store") for call in upstream.sample_calls} == {False}


@pytest.mark.parametrize(
    ("fields", "is_sampled"),
    [
        ({"model": "vendor/m:online"}, False),
        ({"model": "vendor/m:online:nitro"}, False),
        ({"model": "vendor/online-m:free"}, True),
        ({"tools": [{"type": "namespace", "name": "crm", "tools": [FUNCTION]}]}, True),
        ({"tools": [{"type": "namespace", "name": "crm", "tools": [{"type": "web_search"}]}]}, False),
    ],
)
@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/responses"])
async def test_only_what_runs_on_the_server_is_a_side_effect(proxy, upstream, path, fields, is_sampled):
    asked = {"input": "Capital?", "messages": [{"role": "user", "content": "Capital?"}]}
    report = (await proxy.post(path, {"model": "m", **asked, **fields})).report
    assert bool(upstream.sample_calls) == is_sampled
    assert report["skipped"].get("samples", {}).get("code") == (None if is_sampled else "side_effects")


@pytest.mark.parametrize(("tier", "of_samples"), [("priority", None), ("fast", None), ("flex", "flex")])
async def test_samples_pay_no_premium(proxy, upstream, tier, of_samples):
    await proxy.chat(service_tier=tier)
    assert upstream.primaries[0].body["service_tier"] == tier
    assert upstream.sample_calls[0].body.get("service_tier") == of_samples


def count_four_bytes_a_token(upstream):
    def hook(seen):
        reply = upstream.payload_for(seen)
        if isinstance(reply, list):
            return stream_of(*reply)
        usage = {"prompt_tokens": len(seen.body["messages"][0]["content"]) // 4, "completion_tokens": 3}
        return web.json_response(reply | {"usage": usage})

    upstream.hook = hook


async def test_a_prompt_that_fits_by_the_upstreams_count_is_sampled(proxy, upstream):
    count_four_bytes_a_token(upstream)
    for _ in range(2):
        report = (await proxy.chat(LONG)).report
        assert (report["status"], report["usage"]["samples"]) == ("complete", 5)
        assert report["usage"]["prompt_tokens"] == 15_000


async def test_one_that_does_not_fit_is_not(proxy, upstream):
    count_four_bytes_a_token(upstream)
    assert (await proxy.chat(LONG * 2)).report["skipped"]["samples"]["code"] == "budget"
    assert upstream.sample_calls == []


async def test_a_stream_without_usage_goes_by_the_models_earlier_counts(proxy, upstream):
    count_four_bytes_a_token(upstream)
    await proxy.chat(LONG[:4000], stream=True)
    report = (await proxy.chat(LONG, stream=True)).report
    assert (report["status"], report["usage"]["prompt_tokens"]) == ("complete", 15_000)
