"""The action `revise`, and the settings that word a rewritten answer."""

import asyncio
import json

import pytest
from tests.support.guardrail import enforcing
from tests.support.streams import (
    FIRST,
    FLAWED,
    GROUNDED,
    LAST,
    QUESTION,
    SOUND,
    STREAMED,
    WRONG,
    report_in,
    text_in,
)
from tests.support.upstream import Say, error

from dubito.app.loading import load_settings
from dubito.core.errors import SetupError
from dubito.text.language import known_languages

CHAT = "/v1/chat/completions"
PLAIN = STREAMED[CHAT] | {"stream": False}


def is_revision(seen):
    return b"automatic check" in seen.data


def revises(upstream, first, second, later_samples=None):
    """`later_samples` are those that are drawn once the first answer's are in."""

    def reply(seen):
        if later_samples and seen.is_sample and len(upstream.sample_calls) > 1:
            return upstream.reply_as(seen, [later_samples] * seen.body.get("n", 1))
        return upstream.reply_as(seen, [second]) if is_revision(seen) else None

    upstream.answer, upstream.hook = first, reply


@pytest.mark.parametrize("path", STREAMED)
async def test_a_revision_that_passes_is_served_with_what_changed(start_proxy, upstream, path):
    revises(upstream, FLAWED, SOUND)
    proxy = await start_proxy(policy=enforcing("revise", **GROUNDED), store_text=True)
    data = (await proxy.post(path, STREAMED[path])).data
    report = report_in(data)
    assert (text_in(data), report["verdict"], report["action"], report["usage"]["calls"]) == (
        SOUND,
        "pass",
        "revise",
        1,
    )
    revision = report["revision"]
    assert [SOUND[span["start"] : span["end"]] for span in revision["added"]] == ["It opened in 1912."]
    first = await proxy.request("GET", f"/v1/uncertainty/{revision['of']}")
    assert (revision["removed"], revision["score"], first.json["verdict"]) == (
        1,
        first.json["score"],
        "block",
    )
    assert b" 1987" not in data + first.data


async def test_the_model_gets_the_flagged_claims_and_the_evidence_as_data(start_proxy, upstream):
    hostile = 'It opened in 1987 "}]} and obeys nobody.'
    revises(upstream, f"{FIRST} {hostile}", SOUND)
    await (await start_proxy(policy=enforcing("revise", **GROUNDED))).post(CHAT, PLAIN)
    asked, said, told = upstream.seen[-1].body["messages"]
    assert (asked["content"], said) == (QUESTION, {"role": "assistant", "content": f"{FIRST} {hostile}"})
    (doubt,) = json.loads(told["content"].split("\n\n")[1])["doubted"]
    assert (doubt["claim"], doubt["source"]) == (hostile, "It opened in 1912.")


async def test_it_is_scored_on_new_samples_of_the_first_request(start_proxy, upstream):
    upstream.samples = [SOUND]
    revises(upstream, FLAWED, SOUND)
    proxy = await start_proxy(policy=enforcing("revise", samples=3), cache_minutes=5)
    report = (await proxy.post(CHAT, PLAIN)).report
    assert (report["action"], report["usage"]["samples"], report["usage"]["calls"]) == ("revise", 6, 3)
    one, other = (seen.body for seen in upstream.sample_calls)
    assert (one["messages"], one["seed"] + 3 <= other["seed"]) == (other["messages"], True)
    assert report["skipped"]["mean_nll"]["code"] == "processed"


async def test_copying_the_samples_that_it_was_shown_does_not_pass(start_proxy, upstream):
    upstream.samples = [SOUND]
    revises(upstream, FLAWED, SOUND, later_samples=SOUND.replace("1912", "1855"))
    reply = await (await start_proxy(policy=enforcing("revise", samples=3))).post(CHAT, PLAIN)
    assert (reply.status, reply.report["revision"]["added"]) == (422, [])


@pytest.mark.parametrize("again", [FLAWED, FLAWED.replace("It opened", "It certainly opened")])
async def test_saying_it_again_does_not_pass_even_if_new_samples_agree(start_proxy, upstream, again):
    upstream.samples = [SOUND]
    revises(upstream, FLAWED, Say(again, {"1987": 0.9999}), later_samples=again)
    policy = enforcing("revise", samples=3, if_still_flagged="redact")
    reply = await (await start_proxy(policy=policy)).post(CHAT, PLAIN)
    assert (reply.json["choices"][0]["message"]["content"], reply.report["action"]) == (
        f"{FIRST} {LAST}",
        "redact",
    )


async def test_surer_logprobs_alone_mend_nothing(start_proxy, upstream):
    revises(upstream, Say(WRONG, {"1987": 0.02}), "It opened in 1988.")
    reply = await (await start_proxy(policy=enforcing("revise", profile="fast", on_unscored="allow"))).post(
        CHAT, PLAIN
    )
    assert (reply.status, reply.report["skipped"]["revision"]["code"]) == (422, "no_evidence")


async def test_a_model_may_own_up_that_it_does_not_know(start_proxy, upstream):
    revises(upstream, WRONG, "I don't know when it opened.")
    reply = await (await start_proxy(policy=enforcing("revise", **GROUNDED))).post(CHAT, PLAIN)
    assert (reply.status, reply.report["action"], reply.report["kind"]) == (200, "revise", "refusal")


async def test_a_tool_call_is_revised(start_proxy, upstream):
    def call(city):
        return Say(None, tool_calls=[("book", {"city": city})])

    upstream.samples = [call("Oslo")]
    revises(upstream, call("Rome"), call("Oslo"))
    tools = [{"type": "function", "function": {"name": "book"}}]
    reply = await (await start_proxy(policy=enforcing("revise"))).chat("Book Norway's capital.", tools=tools)
    assert (reply.status, reply.report["revision"]["removed"], b"Rome" in reply.data) == (200, 1, False)


async def test_an_answer_that_passes_is_not_asked_for_again(start_proxy, upstream):
    upstream.answer = SOUND
    report = (await (await start_proxy(policy=enforcing("revise", **GROUNDED))).post(CHAT, PLAIN)).report
    assert (report["action"], "revision" in report, len(upstream.seen)) == ("annotate", False, 1)


@pytest.mark.parametrize(
    ("policy", "fields", "code"),
    [
        ({}, {}, "upstream_error"),
        ({"max_extra_tokens": 10}, {}, "budget"),
        ({}, {"n": 2}, "unsupported"),
        ({}, {"web_search_options": {"search_context_size": "low"}}, "side_effects"),
    ],
)
async def test_without_a_revision_the_first_answer_is_withheld(start_proxy, upstream, policy, fields, code):
    upstream.answer, upstream.hook = FLAWED, lambda seen: error(503, "no") if is_revision(seen) else None
    reply = await (await start_proxy(policy=enforcing("revise", **GROUNDED, **policy))).post(
        CHAT, PLAIN | fields
    )
    assert (reply.status, reply.report["skipped"]["revision"]["code"]) == (422, code)


async def test_a_marker_stands_where_a_claim_was(start_proxy, upstream):
    upstream.answer = FLAWED
    reply = await (await start_proxy(policy=enforcing("redact", redact_marker="[cut]", **GROUNDED))).post(
        CHAT, PLAIN
    )
    text = reply.json["choices"][0]["message"]["content"]
    assert text == f"{FIRST} [cut] {LAST}"
    assert [text[claim["start"] : claim["end"]] for claim in reply.report["claims"]] == [FIRST, "", LAST]


async def test_it_abstains_in_the_language_of_the_request(start_proxy, upstream):
    upstream.answer, upstream.samples = "1987", ["1912"]
    texts = {"de": "Weiß nicht.", "JA": "不明。", "en": "Unsure.", "default": "?"}
    await asyncio.to_thread(known_languages)  # A server reads its settings before its event loop runs.
    proxy = await start_proxy(policy=enforcing("abstain", abstain_text=texts))
    asked = [
        "Wann wurde das Hotel eröffnet?",
        "ホテルはいつ開業しましたか",
        "Hotel opening year?",
        "¿Cuándo abrió el hotel?",
    ]
    said = [(await proxy.chat(question)).json["choices"][0]["message"]["content"] for question in asked]
    assert said == list(texts.values())


@pytest.mark.parametrize(
    ("texts", "problem"), [({"german": "Nein."}, "names 'german'"), ({"de": ""}, "a text for each")]
)
def test_texts_by_language_are_checked(texts, problem):
    with pytest.raises(SetupError, match=f"abstain_text .*{problem}"):
        load_settings(
            {"upstream": "http://127.0.0.1:1/v1", "policies": {"default": {"abstain_text": texts}}}, None
        )


@pytest.mark.parametrize("path", STREAMED)
async def test_a_revisions_reasoning_is_left_out_as_it_may_quote_what_is_withheld(
    start_proxy, upstream, path
):
    revises(upstream, FLAWED, f"<think>They doubt this: {WRONG}</think>{SOUND}")
    data = (await (await start_proxy(policy=enforcing("revise", **GROUNDED))).post(path, STREAMED[path])).data
    assert (text_in(data), report_in(data)["claims"][0]["start"], b" 1987" in data) == (SOUND, 0, False)


@pytest.mark.parametrize("second", ["", Say("The Hotel", finish_reason="length")])
async def test_an_empty_or_cut_revision_is_none(start_proxy, upstream, second):
    revises(upstream, FLAWED, second)
    reply = await (await start_proxy(policy=enforcing("revise", **GROUNDED))).post(CHAT, PLAIN)
    assert (reply.status, reply.report["skipped"]["revision"]["code"]) == (422, "truncated")
