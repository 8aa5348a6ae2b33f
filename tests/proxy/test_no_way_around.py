"""Neither a caller, a fault nor an odd request loosens an enforcing policy."""

import pytest
from aiohttp import web
from tests.support.guardrail import DOUBTFUL, QUESTION, RIVALS, SURE, enforcing, invent, leaks
from tests.support.proxy import chat_body
from tests.support.upstream import error


@pytest.mark.parametrize(
    "options",
    [
        {"profile": "off"},
        {"profile": "fast"},
        {"samples": 0},
        {"samples": 1},
        {"context": DOUBTFUL.text},
        {"labels": [DOUBTFUL.text, "other"]},
        {"profile": "fast", "samples": 0, "context": DOUBTFUL.text, "signals": ["cocoa"]},
    ],
)
async def test_options_cannot_loosen_it(start_proxy, upstream, options):
    upstream.answer, upstream.samples = DOUBTFUL.text, RIVALS  # Its logprobs look sure.
    reply = await (await start_proxy(policy=enforcing())).chat(QUESTION, uncertainty=options)
    assert (reply.status, reply.json["error"]["code"], leaks(reply)) == (422, "uncertain_answer", [])
    assert reply.report["usage"]["samples"] >= 3


async def test_nor_can_the_header(start_proxy, upstream):
    invent(upstream)
    proxy = await start_proxy(policy=enforcing())
    assert (await proxy.chat(QUESTION, {"x-uncertainty-profile": "off"})).status == 422


@pytest.mark.parametrize("context", [False, DOUBTFUL.text])
async def test_a_callers_context_does_not_replace_the_policys(start_proxy, upstream, context):
    upstream.answer, upstream.samples = DOUBTFUL.text, [DOUBTFUL.text]
    proxy = await start_proxy(policy=enforcing(context=[SURE]))
    assert (await proxy.chat(QUESTION, uncertainty={"context": context})).status == 422


async def test_a_caller_can_tighten_it(start_proxy, upstream):
    upstream.answer, upstream.samples = DOUBTFUL.text, [DOUBTFUL.text]
    proxy = await start_proxy(policy=enforcing())
    assert (await proxy.chat(QUESTION, uncertainty={"context": SURE})).status == 422
    upstream.seen.clear()
    reply = await proxy.chat(QUESTION, uncertainty={"profile": "thorough"})
    assert (reply.status, reply.report["usage"]["samples"]) == (200, 10)
    assert [seen.body["n"] for seen in upstream.sample_calls] == [3, 7]
    assert (await proxy.request("GET", f"/v1/uncertainty/{reply.report['id']}")).status == 200


def samples_fail(upstream):
    upstream.hook = lambda seen: error(429, "Slow down") if seen.is_sample else None


def reply_is_odd(upstream):
    upstream.hook = lambda seen: web.json_response({"result": "Paris"})


@pytest.mark.parametrize(
    ("fault", "fields", "policy"),
    [
        (samples_fail, {}, {}),
        (reply_is_odd, {}, {}),
        (None, {"web_search_options": {}}, {}),
        (None, {}, {"max_extra_tokens": 10}),
    ],
)
async def test_on_unscored_rules_on_less_evidence_than_was_asked(
    start_proxy, upstream, fault, fields, policy
):
    if fault:
        fault(upstream)
    strict, lenient = [
        await start_proxy(policy=enforcing(on_unscored=o, **policy)) for o in ("block", "allow")
    ]
    blocked = await strict.chat(**fields)
    assert (blocked.status, blocked.json["error"]["code"]) == (422, "scoring_unavailable")
    assert b"Paris" not in blocked.data
    assert b"Paris" in (await lenient.chat(**fields)).data


async def test_overload_does_not_switch_it_off(start_proxy):
    proxy = await start_proxy(policy=enforcing(), max_requests=4)
    with proxy.dubito.traffic, proxy.dubito.traffic, proxy.dubito.traffic:
        reply = await proxy.chat()
    assert (reply.status, reply.report["skipped"]["samples"]["code"]) == (422, "overloaded")


async def test_a_spoken_answer_is_scored_by_its_transcript(start_proxy, upstream):
    def hook(seen):
        texts = RIVALS[: seen.body["n"]] if seen.is_sample else [DOUBTFUL.text]
        choices = [{"index": n, "message": {"audio": {"transcript": t}}} for n, t in enumerate(texts)]
        return web.json_response({"choices": choices})

    upstream.hook = hook
    reply = await (await start_proxy(policy=enforcing())).chat(QUESTION, modalities=["text", "audio"])
    assert (reply.status, leaks(reply)) == (422, [])


@pytest.mark.parametrize(
    ("route", "status"),
    [
        ("POST /v1/messages/batches", 403),
        ("POST /v1/batches", 403),
        ("POST /v1/chat/completions/", 403),
        ("POST /v1//chat/completions", 403),
        ("GET /v1/responses/resp_1", 403),
        ("GET /v1/chat/completions", 403),
        ("POST /v1/models/m:generateContent", 403),
        ("GET /v1/models", 200),
        ("POST /v1/embeddings", 200),
        ("POST /openai/deployments/e/embeddings", 200),
    ],
)
async def test_only_routes_that_give_no_answer_are_forwarded(start_proxy, upstream, route, status):
    proxy = await start_proxy(policy={"models": {"strict": enforcing()}})
    reply = await proxy.request(*route.split(), json={"model": "m"})
    assert (reply.status, len(upstream.seen)) == (status, int(status == 200))


async def test_samples_are_not_handed_out_unchecked(start_proxy, upstream):
    upstream.answer, upstream.samples = "Paris", ["Paris"] * 9 + ["Quimby"]
    proxy = await start_proxy(policy=enforcing(samples=10))
    passed = await proxy.chat()
    upstream.samples = ["In 1912."]
    asked = await proxy.post("/v1/uncertainty", chat_body(answer="In 1800."))
    assert (passed.status, asked.json["verdict"], leaks(passed, asked)) == (200, "flag", [])
    assert [(a["text"], a["share"]) for a in passed.report["alternatives"]] == [("Paris", 0.9), (None, 0.1)]


@pytest.mark.parametrize(
    ("deployment", "model", "status"),
    [
        (None, "lax", 200),
        (None, "Strict-1", 422),
        ("strict", "lax", 422),
        ("lax", "strict", 422),
        ("strict", "other", 400),
    ],
)
async def test_the_model_picks_the_policy(start_proxy, upstream, deployment, model, status):
    invent(upstream)
    proxy = await start_proxy(policy={"models": {"strict*": enforcing(), "other": enforcing("redact")}})
    path = f"/openai/deployments/{deployment}" if deployment else "/v1"
    assert (await proxy.post(f"{path}/chat/completions", chat_body(QUESTION, model=model))).status == status


@pytest.mark.parametrize("opening", ["", "Here is the record:\n", "I don't know.\n"])
async def test_a_code_fence_is_no_hiding_place(start_proxy, upstream, opening):
    upstream.answer = f"{opening}```yaml\nbuilt: 1912\n```"
    reply = await (await start_proxy(policy=enforcing())).chat(QUESTION)
    assert (reply.status, reply.report["skipped"]["score"]["code"], leaks(reply)) == (422, "code_only", [])


async def test_only_the_routes_that_the_operator_names_are_opened(start_proxy):
    proxy = await start_proxy(policy=enforcing(allow_routes=["GET /v1/users/*"]))
    asked = [("GET", "/v1/users/me"), ("POST", "/v1/users/me"), ("GET", "/v1/batches")]
    assert [(await proxy.request(*route)).status for route in asked] == [200, 403, 403]
