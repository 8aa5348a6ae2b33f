"""White-box signals on each self-hosted server, and the limits that keep them from hurting it."""

import asyncio
import json
import math
from pathlib import Path

import pytest
from aiohttp import web
from tests.support.guardrail import enforcing
from tests.support.proxy import chat_body, until
from tests.support.upstream import Say, error
from tests.support.white_box import BOS, FRESH, REPEATED, SIGNATURES, WhiteBox

from dubito.upstream.budget import Budget
from dubito.upstream.exchange import Exchange
from dubito.upstream.probe import UpstreamProbe
from dubito.upstream.target import Caller
from dubito.wire.chat import CHAT
from dubito.wire.completions import COMPLETIONS
from dubito.wire.objects import raw

each_server = pytest.mark.parametrize("server", SIGNATURES)
CHEAP = {"p_true", "pmi", "conditional_pmi"}
PASSAGE = "Marvolio opened 1912"
CAPTURES = (Path(__file__).parents[1] / "captures/forcing/vllm-0.32.jsonl").read_text().splitlines()


@each_server
async def test_pointing_at_the_server_is_enough(proxy, upstream, server):
    box = WhiteBox(upstream, server)
    upstream.answer = Say("Paris", {"Paris": 0.5})
    report = (await proxy.chat(temperature=1)).report
    assert report["status"] == "complete"
    assert report["signals"]["pmi"] == pytest.approx(FRESH - math.log(0.5))
    assert report["signals"]["p_true"] == pytest.approx(0.2)
    assert report["skipped"] == {}
    assert report["usage"]["calls"] == len(upstream.seen) - 1
    assert len(box.forcings) == 1, "pmi and conditional_pmi share a call"


@pytest.mark.parametrize(
    ("server", "policy"), [(None, {}), ("vllm", {"profile": "fast"}), ("vllm", {"white_box": False})]
)
async def test_no_call_is_made_unasked_elsewhere(start_proxy, upstream, server, policy):
    box = WhiteBox(upstream, server or "vllm")
    upstream.hook = box if server else None
    report = (await (await start_proxy(policy=policy)).chat()).report
    assert not CHEAP & (report["signals"].keys() | report["skipped"].keys())
    assert box.probes == []


async def test_a_poem_is_not_probed(proxy, upstream):
    box = WhiteBox(upstream, "vllm")
    upstream.answer = "Roses are red, violets are blue."
    assert (await proxy.chat("Write a poem about roses.")).report["kind"] == "creative"
    assert box.probes == []


async def test_any_server_with_top_logprobs_gives_p_true_by_name(start_proxy, upstream):
    box = WhiteBox(upstream, "vllm")
    box.verdicts = {"": {"True": 0.5, " true": 0.1, "False": 0.2, "The": 0.1}}
    proxy = await start_proxy(upstream={"backend": "openai"})
    report = (await proxy.chat(uncertainty={"signals": ["p_true", "pmi"]})).report
    assert report["signals"]["p_true"] == pytest.approx(0.2 / 0.8)
    assert report["skipped"]["pmi"]["code"] == "unsupported"

    box.verdicts = {"": {"Well": 0.9, "I": 0.1}}
    assert (await proxy.chat(uncertainty={"signals": ["p_true"]})).report["skipped"]["p_true"][
        "code"
    ] == "no_verdict"


@each_server
async def test_a_verdict_outside_the_top_logprobs_is_forced(proxy, upstream, server):
    WhiteBox(upstream, server).verdicts = {"": {"True": 0.9, "Yes": 0.09}}
    false = math.exp(REPEATED)  # Dubito's question has the word.
    assert (await proxy.chat()).report["signals"]["p_true"] == pytest.approx(false / (0.9 + false), abs=1e-6)


@each_server
@pytest.mark.parametrize("where", ["messages", "both", "option"])
async def test_each_claim_gets_its_contrast_and_its_verdict(proxy, upstream, server, where):
    WhiteBox(upstream, server).verdicts = {"Zorbax": 0.1, "": 0.7}
    text = "Marvolio opened 1912. Zorbax built Lisbon."
    upstream.answer = Say(text, dict.fromkeys(("Marvolio", "opened", "1912"), math.exp(REPEATED)))
    upstream.answer.probabilities |= dict.fromkeys(("Zorbax", "built", "Lisbon", "."), math.exp(FRESH))
    messages = [{"role": "system", "content": "Answer" if where == "option" else PASSAGE}]
    messages.append({"role": "user", "content": "When?"})
    options = {"profile": "thorough", "samples": 0, "context": where == "messages" or [PASSAGE]}
    report = (await proxy.chat(messages=messages, temperature=1, uncertainty=options)).report
    first, second = (claim["signals"] for claim in report["claims"])
    if (
        where == "option"
    ):  # The served logprobs are those without the context, where the stop is never repeated.
        assert first["context_contrast"] == pytest.approx(0, abs=1e-6)
    else:
        assert first["context_contrast"] == pytest.approx(3 * (FRESH - REPEATED) / 4)
        assert second["context_contrast"] == pytest.approx((REPEATED - FRESH) / 4)
    assert (first["p_true"], second["p_true"]) == pytest.approx((0.3, 0.9))
    assert report["signals"]["claim_p_true"] == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("server", "fields"), [("tgi", {"top_p": 0.5}), ("sglang", {"temperature": 0.3}), ("sglang", {})]
)
async def test_reshaped_logprobs_are_rescored(proxy, upstream, server, fields):
    WhiteBox(upstream, server)
    upstream.answer = "France has Paris"
    report = (await proxy.chat(**fields)).report
    assert report["signals"]["sequence_nll"] == pytest.approx(-(REPEATED + 2 * FRESH))
    assert (await proxy.chat(**fields, uncertainty={"profile": "fast"})).report["verdict"] == "unscored"


async def test_an_answer_after_hidden_reasoning_is_not_rescored(proxy, upstream):
    WhiteBox(upstream, "sglang")
    report = (await proxy.chat(temperature=0.3, reasoning_effort="low")).report
    assert report["skipped"]["mean_nll"]["code"] == "processed"


@each_server
async def test_a_given_answer_is_rescored_with_no_reply_seen_before(proxy, upstream, server):
    box = WhiteBox(upstream, server)
    given = chat_body(answer="Paris")
    assert "pmi" not in (await proxy.post("/v1/uncertainty", given | {"samples": []})).report["skipped"]
    assert box.probes == []
    assert (await proxy.post("/v1/uncertainty", given)).report["signals"]["mean_nll"] == -FRESH


@each_server
async def test_labels_outside_the_top_logprobs_get_exact_probabilities(proxy, upstream, server):
    WhiteBox(upstream, server)
    upstream.answer = "Label: Joy"
    options = {"labels": ["joy", "fear", "anger"], "samples": 0}
    report = (await proxy.chat("No fear and no joy. Which is it?", uncertainty=options)).report
    likely, unlikely = math.exp(REPEATED), math.exp(FRESH)
    assert report["signals"]["label_doubt"] == pytest.approx(1 - likely / (2 * likely + unlikely), abs=1e-6)


@pytest.mark.parametrize(
    ("server", "signal", "flag"),
    [("tgi", "pmi", "--enable-prefill-logprobs"), ("sglang", "eigenscore", "--enable-return-hidden-states")],
)
async def test_a_missing_launch_flag_is_named_and_tried_once(start_proxy, upstream, server, signal, flag):
    box = WhiteBox(upstream, server, has_flags=False)
    proxy = await start_proxy(policy=enforcing(profile="thorough"))
    for _ in range(2):
        reply = await proxy.chat()
        assert (reply.status, reply.report["status"]) == (200, "complete")
        assert flag in reply.report["skipped"][signal]["message"]
    tries = [seen for seen in box.probes if seen.body.keys() & {"parameters", "return_hidden_states"}]
    assert len(tries) == 1


async def test_sglang_gives_eigenscore_and_other_servers_name_what_they_need(proxy, upstream, start_proxy):
    options = {"profile": "thorough", "samples": 3}
    WhiteBox(upstream, "sglang")
    assert (await proxy.chat(uncertainty=options)).report["signals"]["eigenscore"] == pytest.approx(-4.334712)
    WhiteBox(upstream, "vllm")
    report = (await (await start_proxy()).chat(uncertainty=options)).report
    assert "`weights`" in report["skipped"]["eigenscore"]["message"]


async def test_tgi_reads_the_beginning_of_a_text_once_and_with_the_adapter(proxy, upstream):
    box = WhiteBox(upstream, "tgi")
    await proxy.chat(model="legal-lora")
    (forcing,) = box.forcings
    assert not forcing.body["inputs"].startswith(BOS)
    assert forcing.body["parameters"]["adapter_id"] == "legal-lora"


@pytest.mark.parametrize("server", ["vllm", "sglang"])
async def test_side_calls_keep_adapter_salt_and_key_but_no_decoding_settings(proxy, upstream, server):
    box = WhiteBox(upstream, server)
    kept = {"model": "legal-lora", "cache_salt": "a1b2", "lora_path": "legal"}
    await proxy.chat(**kept, stop=["."], logit_bias={"7": 9}, headers={"authorization": "Bearer mine"})
    assert len(box.probes) > 1
    for seen in box.probes:
        assert kept.items() <= seen.body.items()
        assert not seen.body.keys() & {"stop", "logit_bias"}
        assert seen.headers["authorization"] == "Bearer mine"


@pytest.mark.parametrize(
    ("path", "body"),
    [("/v1/completions", {"prompt": "The capital is"}), ("/v1/responses", {"input": "The capital?"})],
)
async def test_the_other_apis_are_probed_too(start_proxy, upstream, path, body):
    WhiteBox(upstream, "vllm")
    upstream.answer = Say(" Paris", {"Paris": 0.5})
    report = (await (await start_proxy()).post(path, {"model": "m", **body})).report
    assert report["signals"]["pmi"] == pytest.approx(FRESH - math.log(0.5))
    assert "p_true" in report["signals"]


async def test_a_server_stays_recognised_when_it_is_due_to_be_checked_again(proxy, upstream, monkeypatch):
    monkeypatch.setattr("dubito.upstream.upstream.KNOWN_SECONDS", 0)
    WhiteBox(upstream, "tgi")
    assert (await proxy.chat()).report["signals"].keys() >= CHEAP


async def test_long_text_is_never_forced(start_proxy, upstream):
    box = WhiteBox(upstream, "vllm")
    upstream.answer = "Paris is the capital of France. " * 20
    report = (await (await start_proxy(upstream={"max_forced_tokens": 20})).chat()).report
    assert "max_forced_tokens" in report["skipped"]["pmi"]["message"]
    assert box.forcings == []


async def test_a_crash_is_not_retried_and_blocks_nothing(start_proxy, upstream):
    box = WhiteBox(upstream, "vllm")
    upstream.hook = lambda seen: error(500, "out of memory") if "prompt_logprobs" in seen.body else box(seen)
    proxy = await start_proxy(policy=enforcing())
    for _ in range(2):
        reply = await proxy.chat()
        assert (reply.status, reply.report["status"]) == (200, "complete")
        assert reply.report["skipped"]["pmi"]["code"] == "upstream_error"
    assert len(box.forcings) == 1
    assert (await (await start_proxy()).chat(uncertainty={"signals": ["pmi"]})).report["status"] == "partial"


@pytest.mark.parametrize(
    "body", [b"<html>", b"{}", b'{"choices": [{}], "prompt_logprobs": [null, {"1": {"logprob": -1}}]}']
)
async def test_a_senseless_reply_gives_no_signal(proxy, upstream, body):
    box = WhiteBox(upstream, "vllm")
    upstream.hook = lambda seen: web.Response(body=body) if "prompt_logprobs" in seen.body else box(seen)
    assert (await proxy.chat()).report["skipped"]["pmi"]["code"] in ("unreadable", "misaligned")


async def test_few_calls_run_at_once_and_a_long_queue_is_shed(start_proxy, upstream):
    box, release = WhiteBox(upstream, "vllm"), asyncio.Event()

    async def held(seen):
        if "prompt_logprobs" in seen.body:
            await release.wait()
        return box(seen)

    upstream.hook = held
    proxy = await start_proxy(
        upstream={"max_forced_calls": 1}, policy={"deadline_ms": 60_000, "signals": ["pmi"]}
    )
    asking = [asyncio.create_task(proxy.chat()) for _ in range(12)]
    await until(lambda: sum(task.done() for task in asking) == 3)
    assert len(box.forcings) == 1
    release.set()
    reports = [reply.report for reply in await asyncio.gather(*asking)]
    assert [why["code"] for report in reports if (why := report["skipped"].get("pmi"))] == ["overloaded"] * 3


async def test_a_reply_waits_in_no_queue_for_signals_that_nobody_named(start_proxy, upstream):
    box = WhiteBox(upstream, "vllm")
    upstream.hook = lambda seen: asyncio.Event().wait() if "prompt_logprobs" in seen.body else box(seen)
    proxy = await start_proxy(upstream={"max_forced_calls": 1}, policy={"deadline_ms": 60_000})
    held = asyncio.create_task(proxy.chat())
    await until(lambda: box.forcings)
    report = (await proxy.chat()).report
    assert (report["status"], report["skipped"]["pmi"]["code"]) == ("complete", "overloaded")
    held.cancel()


async def test_the_deadline_and_the_budget_hold(start_proxy, upstream):
    box = WhiteBox(upstream, "vllm")
    report = (await (await start_proxy(policy={"max_extra_tokens": 5, "samples": 0})).chat()).report
    assert ({report["skipped"][name]["code"] for name in CHEAP}, box.probes) == ({"budget"}, [])

    upstream.hook = lambda seen: asyncio.Event().wait() if "prompt_logprobs" in seen.body else box(seen)
    report = (await (await start_proxy(policy={"deadline_ms": 300, "samples": 0})).chat()).report
    assert (report["verdict"], report["skipped"]["pmi"]["code"]) == ("pass", "deadline")


@pytest.mark.parametrize("call", [json.loads(line) for line in CAPTURES[1:]], ids=range(len(CAPTURES) - 1))
async def test_a_real_vllm_agrees_with_the_embedded_model(proxy, upstream, call):
    """benchmarks/forcing.py captured both, on SmolLM2-135M-Instruct."""
    replies = [json.loads(line) for line in CAPTURES]
    api, sent = (CHAT if "messages" in call["request"] else COMPLETIONS), call["request"]
    if api is CHAT:
        body, text = {"messages": sent["messages"][:-1]}, sent["messages"][-1]["content"]
    else:
        body, text = {"prompt": sent["prompt"][:24]}, sent["prompt"][24:]
    upstream.hook = lambda seen: web.Response(
        text=next((one for one in replies if one["request"] == seen.body), replies[0])["body"]
    )
    request = api.read_request(
        {name: raw(value) for name, value in {**body, "model": "smol"}.items()}, "smol"
    )
    probe = UpstreamProbe(Exchange.of(Caller(proxy.dubito.upstreams), request, Budget(1000)))
    tokens = await probe.force(request.prompt.messages, text)
    assert [token.logprob for token in tokens] == pytest.approx(call["embedded"], abs=0.01)
    assert (tokens[0].start, tokens[-1].end) == (0, len(text))
