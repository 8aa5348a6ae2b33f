"""Other models as witnesses, through a running proxy with two scripted upstreams."""

import asyncio

import pytest
from tests.support.proxy import QUESTION, chat_body, until
from tests.support.upstream import Say, ScriptedUpstream, error

from dubito.app.loading import require_servable
from dubito.app.settings import Settings
from dubito.core.errors import SetupError
from dubito.upstream.target import Caller
from dubito.upstream.upstream import Upstream

BOOK = {
    "type": "function",
    "function": {
        "name": "book",
        "description": "Book a flight.",
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string"}, "seats": {"type": "integer"}},
        },
    },
}
LIFE = "Ada Lovelace was an English mathematician. She was born in London in {}. She worked with Babbage."


@pytest.fixture
async def other():
    async with ScriptedUpstream() as scripted:
        yield scripted


@pytest.fixture
def start(start_proxy, upstream, other):
    def start(witness_upstream=None, settings=None, **policy):
        upstreams = {
            "other": {"url": other.url, "models": ["w", "w2"], **(witness_upstream or {})},
            "main": {"url": upstream.url},
        }
        return start_proxy(None, policy={"witnesses": ["w"], **policy}, upstreams=upstreams, **settings or {})

    return start


def drawn(scripted):
    return sum(seen.body.get("n", 1) for seen in scripted.sample_calls)


def says(scripted, answer):
    scripted.answer, scripted.samples = answer, [answer]


async def test_an_error_that_every_sample_repeats_is_caught(start, upstream, other):
    says(upstream, "Lyon")
    proxy = await start()
    alone = (await proxy.chat(uncertainty={"witnesses": []})).report
    assert (alone["verdict"], other.seen) == ("pass", [])
    upstream.seen.clear()

    report = (await proxy.chat()).report
    assert (report["verdict"], report["status"]) == ("flag", "complete")
    assert report["claims"][0]["reason"] == 'the witness w says "Paris"'
    assert report["alternatives"] == [
        {"text": "Lyon", "share": 1, "served": True, "model": "m"},
        {"text": "Paris", "share": 1, "served": False, "model": "w"},
    ]
    assert (report["signals"]["witness_dissent"], report["signals"]["dissent"]) == (1, 0)
    assert (drawn(upstream), drawn(other), report["usage"]["samples"], report["usage"]["calls"]) == (
        2,
        2,
        4,
        3,
    )


async def test_a_witness_that_agrees_in_other_words_is_asked_once(start, upstream, other):
    says(other, "The capital of France is Paris, which lies on the Seine.")
    report = (await (await start()).chat()).report
    assert (report["verdict"], drawn(upstream), drawn(other)) == ("pass", 2, 1)


async def test_where_only_the_model_wavers_the_next_answer_is_its_own(start, upstream, other):
    upstream.answer, upstream.samples = Say("Paris", {"Paris": 0.4}), ["Lyon", "Nice", "Paris"]
    await (await start()).chat()
    assert (drawn(upstream), drawn(other)) == (3, 1)


async def test_a_witness_that_guesses_counts_for_less(start, upstream, other):
    says(upstream, "Lyon")
    proxy = await start()
    other.samples = [Say(city, {city: 0.2}) for city in ("Paris", "Nice")]
    guessing = (await proxy.chat()).report
    other.samples = ["Lyon"]
    agreeing = (await proxy.chat()).report
    assert agreeing["score"] < guessing["score"] < 0.5


@pytest.mark.parametrize(
    "said",
    [
        "I don't know.",
        "I'm sorry, but I can't help with that.",
        "I'm not sure about that. It might be Nice.",
        Say(None, refusal="No."),
        "",
    ],
)
async def test_a_witness_that_declines_is_no_dissent(start, other, said):
    other.samples = [said]
    proxy = await start()
    report = (await proxy.chat()).report
    alone = (await proxy.chat(uncertainty={"witnesses": [], "samples": 2})).report
    assert (report["score"], report["status"]) == (alone["score"], "complete")
    assert report["skipped"]["witness_dissent"]["code"] == "declined"


@pytest.mark.parametrize("status", [401, 404, 429, 500])
async def test_a_dead_witness_gives_a_partial_report(start, other, status):
    other.hook = lambda seen: error(status, "no")
    reply = await (await start()).chat()
    assert (reply.status, reply.report["status"], reply.report["verdict"]) == (200, "partial", "pass")
    assert reply.report["skipped"]["witnesses"]["message"].startswith("the witness w: ")


async def test_a_slow_witness_is_cut_off_at_the_deadline(start, other):
    other.hook = lambda seen: asyncio.Event().wait()
    report = (await (await start(deadline_ms=300)).chat()).report
    assert (report["status"], report["verdict"]) == ("partial", "pass")
    assert report["skipped"]["witnesses"]["code"] == "deadline"
    assert "samples" not in report["skipped"]
    await until(lambda: other.seen[0].was_abandoned)


async def test_the_witness_is_asked_beside_the_clients_call(start, upstream, other):
    async def after_the_witness(seen):
        await until(lambda: other.seen)

    upstream.hook = after_the_witness
    assert (await (await start()).chat()).report["status"] == "complete"


async def test_after_a_sure_answer_only_the_witness_is_asked(start, upstream, other):
    upstream.answer = Say("Paris", {"Paris": 0.9999})
    report = (await (await start(sampling="after")).chat()).report
    assert (report["verdict"], drawn(upstream), drawn(other)) == ("pass", 0, 1)


@pytest.mark.parametrize(
    ("policy", "options", "counts"),
    [
        ({}, {"profile": "fast"}, (0, 0)),
        ({}, {"profile": "fast", "witnesses": ["w"]}, (0, 1)),
        ({"profile": "fast"}, {}, (0, 1)),
        ({}, {"profile": "thorough"}, (10, 3)),
        ({}, {"samples": 4}, (4, 1)),
        ({"sample_rate": 0}, None, (0, 0)),
        ({"max_extra_tokens": 0}, {}, (0, 0)),
    ],
)
async def test_what_is_drawn(start, upstream, other, policy, options, counts):
    await (await start(**policy)).chat(**({} if options is None else {"uncertainty": options}))
    assert (drawn(upstream), drawn(other)) == counts


async def test_no_model_is_its_own_witness(start, other):
    report = (await (await start()).chat(model="w")).report
    assert (drawn(other), report["status"]) == (3, "complete")
    assert "witness_dissent" not in report["signals"]


async def test_a_witnesss_answers_are_cached(start, other):
    proxy = await start(None, {"cache_minutes": 5})
    first, second = (await proxy.chat()).report, (await proxy.chat()).report
    assert (drawn(other), second["usage"]["calls"], second["score"]) == (1, 0, first["score"])


async def test_two_witnesses_confirm_each_other(start, upstream, other):
    says(upstream, "Lyon")
    report = (await (await start(witnesses=["w2", "w"])).chat()).report
    assert report["claims"][0]["reason"] == 'the witness w says "Paris"; the witness w2 says "Paris"'
    assert sorted(seen.body["model"] for seen in other.seen) == ["w", "w2"]


@pytest.mark.parametrize("key", [None, "of-the-witness"])
async def test_a_callers_credentials_stay_with_their_upstream(start, upstream, other, key):
    secrets = {"authorization": "Bearer secret", "x-gateway-key": "secret", "cookie": "secret"}
    proxy = await start({"api_key": key})
    await proxy.post("/v1/chat/completions?key=secret", chat_body(user="secret"), secrets)
    await proxy.post("/v1/uncertainty", chat_body(answer="Paris"), secrets)
    assert len(other.seen) == 2
    assert not any("secret" in f"{seen.headers}{seen.target}{seen.data}" for seen in other.seen)
    assert {seen.headers.get("authorization") for seen in other.seen} == {key and f"Bearer {key}"}
    assert {seen.headers["authorization"] for seen in upstream.seen} == {"Bearer secret"}


async def test_a_witness_on_the_same_upstream_gets_the_callers_key(start, upstream):
    await (await start(witnesses=["larger"])).chat(headers={"authorization": "Bearer own"}, cache_salt="s")
    (asked,) = (seen for seen in upstream.seen if seen.body["model"] == "larger")
    assert (asked.headers["authorization"], asked.body["cache_salt"]) == ("Bearer own", "s")


@pytest.mark.parametrize(
    ("model", "witness", "is_sent"),
    [("openai/a", "openai/b", True), ("openai/a", "anthropic/b", False), ("gpt-4o", "claude", False)],
)
def test_behind_litellm_a_key_stays_with_its_provider(model, witness, is_sent):
    caller = Caller([Upstream("all", None, url="litellm:")], [(b"authorization", b"Bearer own")])
    assert bool(caller.as_seen_by(witness, model).headers) == is_sent


async def test_a_caller_chooses_only_among_the_policys_witnesses(start, upstream, other):
    proxy = await start()
    for path in ("/v1/chat/completions", "/v1/uncertainty"):
        reply = await proxy.post(path, chat_body(answer="Paris", uncertainty={"witnesses": ["w2"]}))
        assert (reply.status, reply.json["error"]["param"]) == (400, "uncertainty.witnesses")
    assert upstream.seen == other.seen == []


async def test_a_caller_cannot_dismiss_an_enforcing_policys_witness(start, upstream, other):
    says(upstream, "Lyon")
    proxy = await start(action="block", on_unscored="block")
    reply = await proxy.chat(uncertainty={"witnesses": [], "profile": "fast"})
    assert reply.status != 200
    assert b"Lyon" not in reply.data
    assert b"Paris" not in reply.data


async def test_a_request_with_side_effects_reaches_no_witness(start, other):
    report = (await (await start()).chat(web_search_options={"search_context_size": "low"})).report
    assert (report["skipped"]["witnesses"]["code"], other.seen) == ("side_effects", [])


async def test_the_first_servers_private_fields_are_left_out(start, other):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    messages = [
        {"role": "developer", "content": [{"type": "text", "text": "Be brief.", "cache_control": {}}]},
        {"role": "assistant", "content": "Hello.", "reasoning_content": "A greeting."},
        {"role": "user", "content": QUESTION},
    ]
    private = {"guided_json": schema, "top_k": 5, "chat_template_kwargs": {}, "logit_bias": {"1": 5}}
    await (await start()).chat(messages=messages, stop=["\n"], max_tokens=50, stream=True, **private)
    sent = other.seen[0].body
    assert (sent.pop("seed") is not None, sent.pop("store")) == (True, False)
    assert sent == {
        "model": "w",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "assistant", "content": "Hello."},
            {"role": "user", "content": QUESTION},
        ],
        "response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}},
        "stop": ["\n"],
        "max_tokens": 50,
        "temperature": 1,
        "logprobs": True,
        "top_logprobs": 2,
    }


async def test_other_protocols_reach_the_witness_as_chat(start, other):
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "Book Oslo."}]},
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x"},
        {"type": "function_call", "call_id": "c1", "name": "book", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": "Which city?"},
    ]
    proxy = await start()
    tools = [{"type": "function", **BOOK["function"]}]
    await proxy.post(
        "/v1/responses", {"model": "m", "instructions": "Be brief.", "input": items, "tools": tools}
    )
    await proxy.post("/v1/completions", {"model": "m", "prompt": QUESTION})
    stored = await proxy.post("/v1/responses", {"model": "m", "input": "And?", "previous_response_id": "r"})

    assert [seen.target for seen in other.seen] == ["/v1/chat/completions"] * 2
    call = {"id": "c1", "type": "function", "function": {"name": "book", "arguments": "{}"}}
    assert other.seen[0].body["tools"] == [BOOK]
    assert other.seen[0].body["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Book Oslo."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "Which city?"},
    ]
    assert other.seen[1].body["messages"] == [{"role": "user", "content": QUESTION}]
    assert stored.report["skipped"]["witnesses"]["code"] == "unsupported"


async def test_only_the_claim_that_a_witness_disputes_is_flagged(start, upstream, other):
    says(upstream, LIFE.format(1825))
    says(other, "Ada Lovelace wrote the first program. Born in London in 1815, she died young.")
    report = (await (await start()).chat("Tell me about Ada Lovelace.")).report
    assert [claim["flagged"] for claim in report["claims"]] == [False, True, False]
    claim = report["claims"][1]
    assert claim["reason"] == "the witness w gives another year: 1815"
    assert upstream.answer[claim["focus"]["start"] : claim["focus"]["end"]] == "1825"


async def test_where_many_answers_are_right_a_witness_may_give_another(start, upstream, other):
    says(upstream, "Mango")
    says(other, "Apple")
    assert (await (await start()).chat("Name a fruit.")).report["verdict"] != "flag"


@pytest.mark.parametrize("samples", [0, 2])
async def test_of_worked_reasoning_only_the_results_are_compared(start, upstream, other, samples):
    says(upstream, "Each box has 4 * 3 = 12 pens. So 5 boxes have 12 * 5 = 50 pens. The answer is 50.")
    proxy, question = await start(samples=samples), "5 boxes each hold 4 rows of 3 pens. How many pens?"
    says(other, "There are 5 * 4 = 20 rows, and 20 * 3 = 60 pens. The answer is 60.")
    disputed = (await proxy.chat(question)).report
    says(other, "There are 10 * 1 = 10 pairs, and 10 * 5 = 50 pens. The answer is 50.")
    assert (disputed["verdict"], (await proxy.chat(question)).report["verdict"]) == ("flag", "pass")
    assert disputed["claims"][-1]["reason"] == 'the witness w says "60"'


async def test_only_the_field_that_a_witness_disputes_is_flagged(start, upstream, other):
    says(upstream, Say(None, tool_calls=[("book", {"city": "Oslo", "seats": 2})]))
    says(other, Say(None, tool_calls=[("book", {"seats": 3, "city": "Oslo"})]))
    proxy, question = await start(), "Book Oslo for me and my 2 sons, so 3 of us."
    report = (await proxy.chat(question, tools=[BOOK])).report
    flagged = {field["path"]: field["reason"] for field in report["fields"] if field["flagged"]}
    assert flagged == {"/seats": "the witness w has another value"}
    other.samples = [Say(None, tool_calls=[("book", {"city": "Oslo", "seats": n})]) for n in (1, 4)]
    assert (await proxy.chat(question, tools=[BOOK])).report["verdict"] == "pass"


async def test_labels_are_compared_as_labels(start, upstream, other):
    says(upstream, "positive")
    proxy = await start(labels=["positive", "negative"])
    verdicts = {}
    for said in ("I would call this review Positive.", "The sentiment is negative.", "Somewhat mixed."):
        says(other, said)
        verdicts[said] = (await proxy.chat("Classify: the soup was cold.")).report["verdict"]
    assert list(verdicts.values()) == ["pass", "flag", "pass"]


async def test_a_given_sample_of_another_model_is_a_witnesss(start_proxy, upstream):
    samples = [{"text": "Lyon"}, {"text": "Lyon", "model": "m"}, *[{"text": "Paris", "model": "w"}] * 2]
    body = chat_body(answer="Lyon", samples=samples)
    report = (await (await start_proxy()).post("/v1/uncertainty", body)).report
    assert (report["verdict"], report["status"], report["usage"]["samples"]) == ("flag", "complete", 4)
    assert (report["signals"]["dissent"], report["signals"]["witness_dissent"]) == (0, 1)
    first = (await (await start_proxy(policy={"scorer": 1})).post("/v1/uncertainty", body)).report
    assert (first["signals"]["dissent"], upstream.seen) == (0.5, [])


async def test_beside_given_samples_only_a_named_witness_is_asked(start, other):
    proxy, body = await start(), chat_body(answer="Lyon", samples=[{"text": "Lyon"}] * 2)
    assert ((await proxy.post("/v1/uncertainty", body)).report["verdict"], other.seen) == ("pass", [])
    named = await proxy.post("/v1/uncertainty", body | {"uncertainty": {"witnesses": ["w"]}})
    assert named.report["verdict"] == "flag"


async def test_settings_that_cannot_work_are_refused(start):
    with pytest.raises(SetupError, match="witnesses needs scorer 2"):
        await start(scorer=1)
    upstreams = {"main": {"url": "http://127.0.0.1:1/v1", "models": "m"}}
    with pytest.raises(SetupError, match=r"No upstream serves policies\.default\.witnesses"):
        require_servable(Settings(upstreams=upstreams, policies={"default": {"witnesses": "w"}}))


async def test_after_an_escalation_the_witness_still_has_the_callers_key_and_providers(
    start, upstream, other
):
    says(upstream, "Paris")
    upstream.answer, provider = "Lyon", {"only": ["azure"]}
    proxy = await start(witnesses=["beside"], action="escalate", escalate_to="w", on_unscored="block")
    await proxy.chat(headers={"authorization": "Bearer own"}, provider=provider)
    asked = [seen for seen in upstream.seen if seen.body["model"] == "beside"]
    assert (other.primaries != [], asked[0].body["provider"]) == (True, provider)
    assert {seen.headers.get("authorization") for seen in asked} == {"Bearer own"}
