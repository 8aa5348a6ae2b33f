"""openai-node and the Vercel AI SDK, called in every way that node/observe.js lists."""

import json

import pytest


@pytest.fixture
def observe(node, run):
    async def observe(server, model):
        seen = json.loads(await run(node, "observe.js", server.url, model))
        assert len(seen) == 13
        return seen

    return observe


async def test_every_call_gives_what_the_upstream_gives_and_one_report(observe, proxy, upstream):
    seen, direct = await observe(proxy, "m"), await observe(upstream, "m")
    assert {way: one["error"] for way, one in direct.items() if "error" in one} == {}
    assert seen == {way: {**one, "verdicts": ["flag"]} for way, one in direct.items()}
    for way, one in seen.items():
        assert (
            '"total_tokens":14' in (text := json.dumps(one, separators=",:")) or '"totalTokens":14' in text
        ), way


async def test_the_upstreams_error_is_raised_as_it_would_be(observe, proxy, upstream):
    seen = await observe(proxy, "denied")
    assert seen == await observe(upstream, "denied")
    assert {one["status"] for one in seen.values()} == {401}


async def test_a_cut_stream_is_an_error(observe, proxy):
    errors = {way: one.get("error") for way, one in (await observe(proxy, "cut")).items() if "stream" in way}
    assert errors == dict.fromkeys(errors, "The upstream's stream ended before the answer did.")
