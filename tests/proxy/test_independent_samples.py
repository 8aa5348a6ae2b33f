"""Samples must not agree merely because the server gives them one seed, or narrows their choice."""

import random

import pytest
from aiohttp import web
from tests.support.upstream import Say

from dubito.upstream.upstream import KNOWN_SECONDS, Independence

THREE = {"samples": 3}


def coin(upstream, clones, has_logprobs=True):
    """A fair coin by seed. With `clones`, all choices of a call get the same one."""

    def toss(seen):
        body = seen.body
        seeds = [body.get("seed", 0) + (0 if clones else at) for at in range(body.get("n", 1))]
        sides = [random.Random(seed).choice(["Heads", "Tails"]) for seed in seeds]
        reply = upstream.payload_for(seen, [Say(side, {side: 0.5}) for side in sides])
        for choice in [] if has_logprobs else reply["choices"]:
            choice["logprobs"] = None
        return web.json_response(reply)

    upstream.hook = toss


async def unanimous_tosses(proxy, count):
    reports = [(await proxy.chat("Toss a coin.", seed=at, uncertainty=THREE)).report for at in range(count)]
    return sum(report["signals"]["semantic_entropy"] == 0 for report in reports)


@pytest.mark.parametrize("has_logprobs", [True, False])
async def test_choices_that_share_a_seed_give_way_to_single_calls(proxy, upstream, has_logprobs):
    coin(upstream, clones=True, has_logprobs=has_logprobs)
    # Three fair tosses agree one time in four. More than 15 of 30 has a chance of under 0.1%.
    assert await unanimous_tosses(proxy, 30) <= 15
    assert not any("n" in call.body for call in upstream.sample_calls[-9:])


async def test_independent_choices_keep_their_one_call_though_they_often_agree(proxy, upstream):
    coin(upstream, clones=False)
    await unanimous_tosses(proxy, 5)
    upstream.seen.clear()
    assert await unanimous_tosses(proxy, 15) > 0
    assert [call.body["n"] for call in upstream.sample_calls] == [3] * 15


async def test_a_model_whose_logprobs_are_sure_is_never_checked(proxy, upstream):
    for _ in range(6):
        assert (await proxy.chat(uncertainty=THREE)).report["usage"]["calls"] == 1


def test_a_sure_model_without_logprobs_is_checked_ever_more_seldom():
    independence, checked = Independence(), []
    for call in range(1, 201):
        if independence.record_identical("m", shows_doubt=False):
            independence.record_check("m", differed=False)
            checked.append(call)
    assert checked == [4, 8, 12, 28, 92, 156]
    assert not independence.clones("m")


@pytest.mark.parametrize("chance", [0.5, 0.9, 0.99])
def test_under_one_independent_server_in_a_hundred_is_taken_to_clone(chance):
    draw = random.Random(0).random

    def differ(*tosses):
        return len(set(tosses)) > 1

    def is_mistaken():
        independence = Independence()
        while not differ(first := draw() < chance, draw() < chance, draw() < chance):
            if independence.record_identical("m", shows_doubt=True):
                independence.record_check("m", differ(first, draw() < chance, draw() < chance))
        return independence.clones("m")

    assert sum(is_mistaken() for _ in range(1000)) < 10


def test_the_verdict_lapses_and_then_one_call_renews_or_ends_it():
    now = [0]
    independence = Independence(clock=lambda: now[0])
    for _ in range(7):
        assert not independence.clones("m")
        independence.record_check("m", differed=True)
    assert (independence.clones("m"), independence.clones("other")) == (True, False)
    now[0] += KNOWN_SECONDS
    assert not independence.clones("m")
    independence.record_check("m", differed=True)
    assert independence.clones("m")
    independence.record_different("m")
    assert not independence.clones("m")


# How each server's reply on /v1/responses ends, by the fields of its `ResponsesResponse`.
ENDINGS = {
    "vllm": {"user": None, "kv_transfer_params": None, "input_messages": None, "output_messages": None},
    "sglang": {"temperature": 1.0, "text": {"format": {"type": "text"}}, "top_p": None}
    | {"truncation": "disabled", "user": None, "metadata": {}},
}


@pytest.mark.parametrize("server", ENDINGS)
async def test_a_models_own_top_k_is_lifted_on_responses_from_the_first_request(proxy, upstream, server):
    def with_top_k_of_one(seen):
        side = "Tails" if seen.body.get("top_k") == -1 else "Heads"
        return web.json_response(upstream.payload_for(seen, [Say(side, {side: 0.5})]) | ENDINGS[server])

    upstream.hook = with_top_k_of_one
    body = {"model": "m", "input": "Toss a coin.", "temperature": 1, "uncertainty": THREE}
    report = (await proxy.post("/v1/responses", body)).report
    assert proxy.dubito.upstreams[0].backend_of("m").name == server
    assert {"text": "Tails", "share": 1, "served": False} in report["alternatives"]


async def test_openais_own_reply_is_taken_for_neither(proxy, upstream):
    ending = {"text": {}, "tools": [], "top_p": 1.0, "truncation": "disabled", "usage": None, "user": None}

    def as_openai(seen):
        reply = upstream.payload_for(seen)
        usage = reply.pop("usage")
        return web.json_response(reply | ending | {"usage": usage, "metadata": {"output_messages": "1"}})

    upstream.hook = as_openai
    await proxy.post("/v1/responses", {"model": "m", "input": "Capital?"})
    assert proxy.dubito.upstreams[0].backend_of("m").name == "generic"
