"""What each action does with an answer, on every route."""

import asyncio
import gc

import openai
import pytest
from aiohttp import web
from tests.support.guardrail import DOUBTFUL, QUESTION, RIVALS, ROUTES, SURE, enforcing, invent, leaks
from tests.support.proxy import chat_body, until
from tests.support.upstream import DONE, Say, chunk, error, stream_of

from dubito.server.scored_request import ScoredRequest

MESSAGES = chat_body(QUESTION)["messages"]
BOOM = {"error": {"message": "boom"}}
ABSTENTION = "Ask reception. 안내"
every_route = pytest.mark.parametrize(
    ("path", "body"), [(path, body | {"stream": s}) for path, body in ROUTES.items() for s in (False, True)]
)


async def stored(proxy, report, query=""):
    return await proxy.request("GET", f"/v1/uncertainty/{report['id']}{query}")


def said(reply):
    return [choice["message"]["content"] for choice in reply.json["choices"]]


@every_route
async def test_a_blocked_answer_is_a_422_that_gives_none_of_it_away(start_proxy, upstream, path, body):
    proxy = await start_proxy(policy=enforcing(), store_text=True)
    invent(upstream)
    reply = await proxy.post(path, body)
    assert (reply.status, reply.json["error"]["code"]) == (422, "uncertain_answer")
    assert (reply.headers["x-should-retry"], reply.headers["x-uncertainty-verdict"]) == ("false", "block")
    assert (reply.report["action"], [c["flagged"] for c in reply.report["claims"]]) == (
        "block",
        [False, True],
    )
    drawn = await proxy.post("/v1/uncertainty/review", {})
    assert [report["id"] for report in drawn.json["data"]] == [reply.report["id"]]
    assert leaks(reply, await stored(proxy, reply.report), drawn) == []


@every_route
async def test_an_answer_that_passes_is_served_as_under_annotate(start_proxy, proxy, upstream, path, body):
    upstream.answer, upstream.samples = SURE, [SURE]
    replies = [await each.post(path, body) for each in (await start_proxy(policy=enforcing()), proxy)]
    guarded, plain = (reply.data.replace(reply.report["id"].encode(), b"") for reply in replies)
    assert guarded == plain
    assert replies[0].headers["x-uncertainty-verdict"] == "pass"


@every_route
@pytest.mark.parametrize("action", ["abstain", "redact"])
async def test_a_rewritten_reply_gives_nothing_away(start_proxy, upstream, path, body, action):
    proxy = await start_proxy(policy=enforcing(action), store_text=True)
    invent(upstream)
    reply = await proxy.post(path, body)
    assert (reply.status, reply.report["action"]) == (200, action)
    assert leaks(reply, await stored(proxy, reply.report)) == []


@pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")
@pytest.mark.parametrize(("action", "text"), [("abstain", ABSTENTION), ("redact", SURE)])
async def test_the_sdk_reads_rewritten_replies(start_proxy, upstream, action, text):
    proxy = await start_proxy(policy=enforcing(action, abstain_text=ABSTENTION))
    invent(upstream)
    async with openai.AsyncOpenAI(base_url=proxy.url, api_key="k") as client:

        async def read_all():
            chat = {"model": "m", "messages": MESSAGES}
            yield (await client.chat.completions.create(**chat)).choices[0].message.content
            async with client.chat.completions.stream(
                **chat, stream_options={"include_usage": True}
            ) as stream:
                final = await stream.get_final_completion()
                assert (final.usage.total_tokens, final.choices[0].finish_reason) == (14, "stop")
                yield final.choices[0].message.content
            yield (await client.responses.create(model="m", input=QUESTION)).output_text
            async with client.responses.stream(model="m", input=QUESTION) as stream:
                yield (await stream.get_final_response()).output_text
            yield (await client.completions.create(model="m", prompt=QUESTION)).choices[0].text
            pieces = await client.completions.create(model="m", prompt=QUESTION, stream=True)
            yield "".join([piece.choices[0].text async for piece in pieces])

        assert [each async for each in read_all()] == [text] * 6


async def test_fields_that_a_server_adds_do_not_survive_a_rewrite(start_proxy, upstream):
    def hook(seen):
        if not seen.is_sample:
            payload = upstream.payload_for(seen)
            payload["choices"][0]["message"]["reasoning_content"] = payload["debug"] = "Zorbax, I think"
            return web.json_response(payload)
        return None

    invent(upstream)
    upstream.hook = hook
    assert leaks(await (await start_proxy(policy=enforcing("redact"))).chat(QUESTION)) == []


async def test_claims_keep_exact_offsets_in_redacted_text(start_proxy, upstream):
    upstream.answer = Say(f"It was built by Zorbax in 1912. {SURE}", DOUBTFUL.probabilities)
    upstream.samples = RIVALS
    reply = await (await start_proxy(policy=enforcing("redact"))).chat(QUESTION)
    assert said(reply) == [SURE]
    found = [(c["text"], c["start"], c["end"], c["flagged"]) for c in reply.report["claims"]]
    assert found == [("", 0, 0, True), (SURE, 0, len(SURE), False)]


async def test_redact_abstains_when_no_claim_would_be_left(start_proxy, upstream):
    upstream.answer, upstream.samples = "Sure! It was Zorbax.", ["It was Quimby.", "It was Vexler."]
    reply = await (await start_proxy(policy=enforcing("redact", abstain_text=ABSTENTION))).chat(
        "Who built it?"
    )
    assert (said(reply), reply.report["action"]) == ([ABSTENTION], "abstain")


@pytest.mark.parametrize("action", ["abstain", "redact"])
@pytest.mark.parametrize("is_tool", [False, True])
async def test_json_and_tool_calls_are_blocked_not_rewritten(start_proxy, upstream, action, is_tool):
    def data(who):
        return Say(None, tool_calls=[("book", {who: who})]) if is_tool else f'{{"{who}": "{who}"}}'

    upstream.answer, upstream.samples = data("Zorbax"), [data("Quimby"), data("Vexler")]
    reply = await (await start_proxy(policy=enforcing(action))).chat()
    assert (reply.status, reply.report["action"], leaks(reply)) == (422, "block", [])


@pytest.mark.parametrize("stream", [False, True])
async def test_every_choice_is_checked(start_proxy, upstream, stream):
    upstream.samples = RIVALS
    upstream.hook = lambda seen: None if seen.is_sample else upstream.reply_as(seen, [SURE, DOUBTFUL])
    blocked = await (await start_proxy(policy=enforcing())).chat(QUESTION, n=2, stream=stream)
    proxy = await start_proxy(policy=enforcing("abstain", abstain_text=ABSTENTION))
    reply = await proxy.chat(QUESTION, n=2, stream=stream)
    assert (blocked.status, leaks(blocked, reply)) == (422, [])
    assert [choice["verdict"] for choice in reply.report["choices"]] == ["pass", "block"]
    if not stream:
        assert said(reply) == [SURE, ABSTENTION]


@pytest.mark.parametrize("answer", [Say(None, refusal="No."), "I cannot help with that.", "Hello there!"])
async def test_what_asserts_nothing_is_never_blocked(start_proxy, upstream, answer):
    upstream.answer = answer
    reply = await (await start_proxy(policy=enforcing())).chat()
    assert (reply.status, reply.report["verdict"]) == (200, "unscored")


@pytest.mark.parametrize("ending", [[], [BOOM, DONE]])
async def test_half_a_stream_is_never_served(start_proxy, upstream, ending):
    upstream.hook = lambda s: None if s.is_sample else stream_of(chunk({"content": "Zorbax"}), *ending)
    reply = await (await start_proxy(policy=enforcing(on_unscored="allow"))).chat(stream=True)
    assert (reply.status, reply.json["error"]["code"], leaks(reply)) == (502, "upstream_interrupted", [])


@pytest.mark.parametrize(
    "reply", [lambda: stream_of(), lambda: stream_of(BOOM), lambda: web.json_response(BOOM)]
)
async def test_a_failed_request_does_not_stay_in_memory(start_proxy, upstream, reply):
    def is_forgotten():
        gc.collect()
        return not any(
            type(one) is ScoredRequest and one.policy.threshold == 0.123 for one in gc.get_objects()
        )

    upstream.hook = lambda _: reply()
    proxy = await start_proxy(policy=enforcing(profile="fast", threshold=0.123))
    assert (await proxy.chat(stream=True)).status == 502
    await until(is_forgotten)


@every_route
async def test_observe_replies_before_it_samples(start_proxy, upstream, path, body):
    proxy, may_sample = await start_proxy(policy={"action": "observe"}), asyncio.Event()

    async def hook(seen):
        if seen.is_sample:
            await may_sample.wait()

    invent(upstream)
    upstream.hook = hook
    reply = await proxy.post(path, body, {"connection": "close"})
    assert (reply.report["status"], reply.headers["x-uncertainty-status"]) == ("pending", "pending")
    assert b"Zorbax" in reply.data
    await until(lambda: upstream.sample_calls)
    assert not upstream.seen[0].is_sample
    may_sample.set()
    report = (await stored(proxy, reply.report, "?wait=20")).json
    assert (report["status"], report["verdict"], report["action"]) == ("complete", "flag", "observe")


@pytest.fixture
def escalating(start_proxy, upstream):
    async def start(strong, **policy):
        invent(upstream)
        upstream.hook = lambda seen: strong(seen) if seen.body.get("model") == "big" else None
        return await start_proxy(policy=enforcing("escalate", escalate_to="big", **policy))

    return start


@every_route
async def test_escalate_serves_and_scores_the_stronger_models_answer(escalating, upstream, path, body):
    proxy = await escalating(lambda seen: upstream.reply_as(seen, [SURE] * seen.body.get("n", 1)))
    reply = await proxy.post(path, body, {"idempotency-key": "once"})
    report = reply.report
    assert (reply.status, report["action"], report["verdict"], leaks(reply)) == (200, "escalate", "pass", [])
    assert report["usage"]["calls"] == len(upstream.seen) - 1
    second = upstream.primaries[1]
    assert (second.target, "idempotency-key" in second.headers) == (path.replace("/m/", "/big/"), False)
    (drawn,) = (await proxy.post("/v1/uncertainty/review", {})).json["data"]
    assert (drawn["action"], drawn["verdict"]) == ("escalate", "block")


async def test_an_answer_that_passes_is_not_escalated(escalating, upstream):
    proxy = await escalating(lambda seen: error(500, "unused"))
    upstream.answer = SURE
    assert ((await proxy.chat(QUESTION)).report["action"], len(upstream.primaries)) == ("annotate", 1)


@pytest.mark.parametrize(
    ("policy", "status", "action"),
    [
        ({}, 422, "block"),
        ({"if_still_flagged": "annotate"}, 200, "escalate"),
        ({"if_still_flagged": "redact"}, 200, "redact"),
    ],
)
async def test_a_stronger_answer_that_is_flagged_too(escalating, upstream, policy, status, action):
    reply = await (await escalating(lambda seen: None, **policy)).chat(QUESTION)
    assert (reply.status, reply.report["action"], len(upstream.primaries)) == (status, action, 2)


@pytest.mark.parametrize(
    ("fields", "policy", "code"),
    [
        ({}, {}, "upstream_error"),
        ({"web_search_options": {}}, {}, "side_effects"),
        ({}, {"max_extra_tokens": 900}, "budget"),
    ],
)
async def test_a_failed_escalation_says_why_and_serves_nothing(escalating, fields, policy, code):
    reply = await (await escalating(lambda seen: error(503, "down"), **policy)).chat(QUESTION, **fields)
    assert (reply.status, reply.report["skipped"]["escalation"]["code"], leaks(reply)) == (422, code, [])
