import pytest
from tests.support.guardrail import bearer, invent
from tests.support.proxy import chat_body


@pytest.fixture
async def proxy(start_proxy, upstream):
    invent(upstream)
    return await start_proxy(cache_minutes=5)


@pytest.mark.parametrize("fields", [{}, {"stream": True}, {"temperature": 0.2, "top_p": 0.9}])
async def test_a_repeat_costs_no_samples_and_scores_the_same(proxy, upstream, fields):
    first, again = (await proxy.chat()).report, (await proxy.chat(**fields)).report
    assert (again["score"], again["alternatives"]) == (first["score"], first["alternatives"])
    assert again["usage"] == {**first["usage"], "calls": 0, "prompt_tokens": 0, "completion_tokens": 0}
    assert (len(upstream.primaries), len(upstream.sample_calls)) == (2, first["usage"]["calls"])


@pytest.mark.parametrize(
    "other",
    [
        {"headers": bearer("another")},
        {"question": "And of Spain?"},
        {"model": "other"},
        {"max_tokens": 50},
        {"stop": ["."]},
    ],
)
async def test_another_caller_or_request_draws_its_own(proxy, other):
    await proxy.chat()
    assert (await proxy.chat(**other)).report["usage"]["calls"] > 0


async def test_only_the_missing_samples_are_drawn_and_from_new_seeds(proxy, upstream):
    for count in (3, 5, 4):
        report = (await proxy.chat(seed=7, uncertainty={"samples": count})).report
        assert report["usage"]["samples"] == count
    first, second = (seen.body for seen in upstream.sample_calls)
    assert (first["n"], second["n"]) == (3, 2)
    assert second["seed"] >= first["seed"] + 3


async def test_samples_that_a_caller_gives_are_not_kept(proxy):
    await proxy.post("/v1/uncertainty", chat_body(answer="x", samples=[{"text": "x"}] * 5))
    assert (await proxy.chat()).report["usage"]["calls"] > 0
