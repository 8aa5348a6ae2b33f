"""Teacher forcing scores the answer's own tokens after the client's own prompt, on every server."""

import pytest
from tests.support.proxy import chat_body
from tests.support.upstream import error
from tests.support.white_box import FRESH, REPEATED, WhiteBox


@pytest.mark.parametrize("answer", ["a", "t", "ant"])
async def test_tgi_scores_an_answer_that_also_occurs_in_the_next_header(proxy, upstream, answer):
    box = WhiteBox(upstream, "tgi")
    report = (await proxy.post("/v1/uncertainty", chat_body(f"Is it {answer}", answer=answer))).report
    assert box.forcings[0].body["inputs"] == f"<user>Is it {answer}<assistant>{answer}"
    assert report["signals"]["sequence_nll"] == -REPEATED


@pytest.mark.parametrize(("answer", "tokens"), [("北京", 3), ("Paris 😊", 4), ("Café 서울", 5), ("CAFÉ»", 2)])
async def test_sglang_scores_characters_that_it_spells_in_fragments(proxy, upstream, answer, tokens):
    WhiteBox(upstream, "sglang")
    report = (await proxy.post("/v1/uncertainty", chat_body(answer=answer))).report
    assert report["signals"]["sequence_nll"] == -FRESH * tokens


@pytest.mark.parametrize(("choice", "logprob"), [(None, REPEATED), ("auto", REPEATED), ("none", FRESH)])
async def test_sglang_sees_the_tools_only_if_the_answer_did(proxy, upstream, choice, logprob):
    WhiteBox(upstream, "sglang")
    tools = [{"type": "function", "function": {"name": "Paris"}}]
    report = (await proxy.chat(tools=tools, tool_choice=choice, temperature=0.3)).report
    assert report["signals"]["sequence_nll"] == -logprob


@pytest.mark.parametrize(
    ("status", "message", "calls"),
    [
        (404, "Not Found", 1),
        (400, "{'type': 'missing', 'loc': ('body', 'prompt'), 'msg': 'Field required'}", 1),
        (400, "Conversation roles must alternate", 2),
    ],
)
async def test_an_sglang_that_cannot_tokenize_messages_is_asked_once(proxy, upstream, status, message, calls):
    box = WhiteBox(upstream, "sglang")
    upstream.hook = lambda seen: error(status, message) if seen.target == "/v1/tokenize" else box(seen)
    for _ in range(2):
        assert ("0.5.12" in (await proxy.chat()).report["skipped"]["pmi"]["message"]) == (calls == 1)
    assert [seen.target for seen in upstream.seen].count("/v1/tokenize") == calls


async def test_no_extra_call_repeats_sglangs_request_id(proxy, upstream):
    WhiteBox(upstream, "sglang")
    await proxy.chat(rid="mine")
    assert [seen.body.get("rid") for seen in upstream.primaries] == ["mine"]
    assert {seen.body.get("rid") for seen in upstream.sample_calls} == {None}


async def test_labels_are_not_forced_without_the_reasoning_that_led_to_them(proxy, upstream):
    box, upstream.answer = WhiteBox(upstream, "vllm"), "<think>Hm.</think>joy"
    await proxy.chat(uncertainty={"labels": ["joy", "fear"], "samples": 0})
    assert "fear" not in [seen.body["messages"][-1]["content"] for seen in box.forcings]
