"""Whether a model thinks, and how much room it needs, is learned from its replies."""

import pytest
from aiohttp import web
from tests.support.thinking import FORMS, Thinker
from tests.support.upstream import Say

from dubito import Backend
from dubito.upstream.access import UpstreamAuxiliaryModel
from dubito.upstream.budget import Budget
from dubito.upstream.exchange import Exchange
from dubito.upstream.sampler import UpstreamSampler
from dubito.upstream.target import Caller
from dubito.upstream.upstream import Upstream
from dubito.wire.chat import CHAT
from dubito.wire.objects import raw

THREE = {"samples": 3}


def spent(report):
    return report["usage"]["prompt_tokens"] + report["usage"]["completion_tokens"]


@pytest.mark.parametrize("is_slow", [False, True], ids=["answer first", "samples first"])
@pytest.mark.parametrize("form", FORMS)
async def test_the_first_request_is_scored_and_the_next_wastes_no_call(proxy, upstream, form, is_slow):
    model = Thinker(upstream, form, is_slow=is_slow)
    first = (await proxy.chat(uncertainty=THREE)).report
    assert (first["status"], first["verdict"], first["usage"]["samples"]) == ("complete", "pass", 3)
    assert model.billed == spent(first) <= 20_000
    model.cut_calls = 0
    second = (await proxy.chat(uncertainty=THREE)).report
    assert (second["status"], second["usage"]["calls"], model.cut_calls) == ("complete", 1, 0)


@pytest.mark.parametrize("route", ["stream", "responses"])
async def test_so_is_a_stream_without_usage_and_a_response(proxy, upstream, route):
    upstream.answer, upstream.samples = "Lyon", ["Paris"]
    model = Thinker(upstream, "details", is_slow=True)
    if route == "stream":
        reply = await proxy.chat(stream=True, uncertainty=THREE)
    else:
        reply = await proxy.post("/v1/responses", {"model": "m", "input": "Capital?", "uncertainty": THREE})
    assert (reply.report["verdict"], reply.report["usage"]["samples"]) == ("flag", 3)
    assert model.billed <= 20_000


async def test_a_long_thinker_gets_fewer_samples_that_finish(proxy, upstream):
    model = Thinker(upstream, "total", tokens=7500, is_slow=True)
    for _ in range(2):
        model.billed = model.cut_calls = 0
        report = (await proxy.chat(uncertainty=THREE)).report
        assert (report["verdict"], report["usage"]["samples"]) == ("pass", 2)
        assert report["skipped"]["samples"]["code"] == "budget"
        assert model.billed == spent(report) <= 20_000
    assert model.cut_calls == 0


async def test_the_clients_own_cap_is_never_raised(proxy, upstream):
    upstream.samples = [Say("", finish_reason="length")]
    report = (await proxy.chat(max_tokens=500)).report
    assert report["skipped"]["samples"]["code"] == "truncated"
    assert [call.body["max_tokens"] for call in upstream.sample_calls] == [500]


@pytest.mark.parametrize("other", [{"model": "other"}, {"reasoning_effort": "none"}])
async def test_it_is_learned_of_one_model_at_one_effort(proxy, upstream, other):
    Thinker(upstream, "details")
    await proxy.chat()
    upstream.hook = None
    await proxy.chat(**other)
    assert upstream.sample_calls[-1].body["max_tokens"] == 1024


async def test_thinking_that_shows_only_in_the_total_is_charged(proxy, upstream):
    usage = {"prompt_tokens": 20, "completion_tokens": 50, "total_tokens": 3570}
    upstream.hook = lambda seen: web.json_response(upstream.payload_for(seen) | {"usage": usage})
    report = (await proxy.chat(uncertainty=THREE)).report
    assert (report["usage"]["calls"], spent(report)) == (1, 3570)


@pytest.mark.parametrize("form", ["total", "tags"])
async def test_an_auxiliary_model_that_thinks_gets_room_and_gives_its_final_answer(proxy, upstream, form):
    model = Thinker(upstream, form, is_slow=True)
    auxiliary = UpstreamAuxiliaryModel(Caller(proxy.dubito.upstreams), "m", Budget(20_000))
    assert [await auxiliary.consult("Answer.", "Capital?", max_tokens=50) for _ in range(2)] == ["Paris"] * 2
    assert model.cut_calls == 1


def exchange_with(upstreams, model):
    body = {"model": raw(model), "messages": raw([{"role": "user", "content": "Capital?"}])}
    return Exchange.of(Caller(upstreams), CHAT.read_request(body, model), Budget(20_000))


async def test_the_sampler_returns_final_answers(proxy, upstream):
    upstream.samples = ["<|channel>thought Lyon?<channel|>Paris"]
    sampler = UpstreamSampler(exchange_with(proxy.dubito.upstreams, "m"), temperature=1)
    await sampler.draw(2)
    assert [sample.text for sample in sampler.samples] == ["Paris", "Paris"]


def test_a_plugins_pattern_still_names_models_that_think():
    upstreams = [Upstream("any", None, backend=Backend(name="mine", reasoning_models="^think"))]
    thinker, plain = exchange_with(upstreams, "thinker"), exchange_with(upstreams, "plain")
    assert (thinker.room().most, thinker.refused_fields(thinker.shape)) == (8192, {"logprobs", "temperature"})
    assert (plain.room().most, plain.refused_fields(plain.shape)) == (1024, set())
