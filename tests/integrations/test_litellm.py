"""The guardrail in a real LiteLLM proxy. Its pins call for a venv of its own, which `make litellm` makes."""

import asyncio
import itertools
import json
import os
import socket
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web
from tests.support import causes
from tests.support.guardrail import DOUBTFUL, QUESTION, bearer, enforcing, invent, leaks
from tests.support.programs import require_program
from tests.support.proxy import Proxy, chat_body
from tests.support.white_box import SIGNATURES, WhiteBox

KEY = bearer("sk-litellm")
OFFLINE = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_OFFLINE_MODE": "True", "LITELLM_LOG": "ERROR"}
ROOT = Path(__file__).parents[2]
PROGRAM = ROOT / ".venv-litellm/bin/litellm"


def config(upstream, default):
    def guardrail(name, policy):
        settings = {
            "judge": "lexical",
            "store": ":memory:",
            "cache_minutes": 0,
            "policies": {"default": policy},
        }
        own = {
            "guardrail": "dubito_plugins.gateways.litellm.DubitoGuardrail",
            "mode": "post_call",
            "default_on": name == default,
            "dubito": settings,
        }
        return {"guardrail_name": name, "litellm_params": own}

    passed_through = {
        "path": "/own/chat/completions",
        "target": f"{upstream.url}/chat/completions",
        "auth": False,
    }
    model = {
        "model": "openai/m",
        "api_base": upstream.url,
        "api_key": "none",
        "extra_headers": {"x-tenant": "t"},
    }
    policies = {
        "annotate": {},
        "block": enforcing(),
        "abstain": enforcing("abstain", abstain_text="No idea."),
        "clarify": enforcing("clarify", explain=["clarifications"]),
        "open": enforcing(allow_routes=["POST /v1/responses", "POST /v1/anthropic/*"]),
    }
    return {
        "model_list": [{"model_name": name, "litellm_params": model} for name in ("m", *SIGNATURES)],
        "general_settings": {"master_key": "sk-litellm", "pass_through_endpoints": [passed_through]},
        "guardrails": [guardrail(*each) for each in policies.items()],
    }


@pytest.fixture
async def litellm(upstream, tmp_path, request):
    (tmp_path / "litellm.yaml").write_text(json.dumps(config(upstream, getattr(request, "param", None))))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = "--config", tmp_path / "litellm.yaml", "--host", "127.0.0.1", "--port", str(port)
    env = (
        os.environ
        | OFFLINE
        | {"PYTHONPATH": os.pathsep.join(str(ROOT / part) for part in ("proxy", "plugins"))}
    )
    env |= {"ANTHROPIC_API_BASE": upstream.origin, "OPENAI_API_BASE": upstream.origin}
    env |= {"ANTHROPIC_API_KEY": "none", "OPENAI_API_KEY": "none"}
    process = await asyncio.create_subprocess_exec(require_program(PROGRAM), *flags, env=env)
    try:
        async with aiohttp.ClientSession() as session:
            proxy = Proxy(None, f"http://127.0.0.1:{port}", session)
            while process.returncode is None:
                try:
                    await proxy.request("GET", "/health/liveliness")
                    break
                except aiohttp.ClientError:
                    await asyncio.sleep(0.2)
            yield proxy
    finally:
        process.kill()
        await process.wait()


def said(stream):
    chunks = [event for event in stream.events if event != "[DONE]"]
    return "".join(choice["delta"].get("content") or "" for chunk in chunks for choice in chunk["choices"])


def as_if_direct(box):
    """The router reads only replies that have a message."""

    def hook(seen):
        reply = json.loads(box(seen).body)
        if "prompt_logprobs" in reply:
            reply = box.upstream.payload_for(seen) | {"prompt_logprobs": reply["prompt_logprobs"]}
        return web.json_response(reply)

    return hook


async def test_policies_apply_to_its_answers(litellm, upstream):
    """One test, as LiteLLM is slow to start."""

    def ask(guardrail, **fields):
        return litellm.chat(QUESTION, KEY, guardrails=[guardrail], **fields)

    assert (await ask("block")).report["verdict"] == "pass"
    invent(upstream)
    plain, streamed = await ask("annotate"), await ask("annotate", stream=True)
    assert plain.json["choices"][0]["message"]["content"] == said(streamed) == DOUBTFUL.text
    assert (
        plain.report["verdict"]
        == streamed.report["verdict"]
        == plain.headers["x-uncertainty-verdict"]
        == "flag"
    )
    assert [seen.method for seen in upstream.primaries].count("POST") == 3

    blocked, cut = await ask("block"), await ask("block", stream=True)
    assert (blocked.status, blocked.json["error"]["type"]) == (422, "uncertain_answer")
    assert b"The answer is withheld" in cut.data
    replaced, restreamed = await ask("abstain"), await ask("abstain", stream=True)
    assert replaced.json["choices"][0]["message"]["content"] == said(restreamed) == "No idea."
    others = [
        await litellm.post(path, {"model": "m", "guardrails": ["block"], "stream": stream, **body}, KEY)
        for path, body in (("/v1/responses", {"input": QUESTION}), ("/v1/completions", {"prompt": QUESTION}))
        for stream in (False, True)
    ]
    assert all(b"could return an unchecked answer" in reply.data for reply in others)
    assert leaks(blocked, cut, replaced, restreamed, *others) == []
    for name, status in (("annotate", 200), ("open", 200), ("block", 403)):
        passed_through = await litellm.post(
            "/anthropic/v1/messages", {"model": "m", "guardrails": [name]}, KEY
        )
        assert passed_through.status == status
    for name, path in (("annotate", "/v1/responses"), ("open", "/v1/responses"), ("open", "/responses")):
        allowed = await litellm.post(path, {"model": "m", "guardrails": [name], "input": "?"}, KEY)
        assert b"Zorbax" in allowed.data
    upstream.hook = lambda _: web.json_response(allowed.json)
    path = f"/v1/responses/{allowed.json['id']}"
    fetched = await litellm.request("GET", path, json={"guardrails": ["open"]}, headers=KEY)
    assert (fetched.status, b"GET /v1/responses/" in fetched.data) == (403, True)

    upstream.hook = None
    upstream.seen.clear()
    kept = {"lora_path": "legal", "cache_salt": "a1", "chat_template_kwargs": {"enable_thinking": False}}
    sent = {"x-team": "red", "Idempotency-Key": "1"}
    await ask("annotate", **kept, min_p=0.5, extra_body={"top_k": 1, "priority_lane": 2}, extra_headers=sent)
    (primary,) = upstream.primaries
    assert primary.body["top_k"] == 1
    assert upstream.sample_calls
    for seen in upstream.sample_calls:
        assert (kept | {"priority_lane": 2}).items() <= seen.body.items()
        assert not seen.body.keys() & {"top_k", "min_p", "extra_body"}
        assert seen.body.keys() - primary.body.keys() <= {
            "n",
            "seed",
            "temperature",
            "logprobs",
            "top_logprobs",
            "max_tokens",
            "max_completion_tokens",
            "store",
        }
        assert (seen.headers["x-team"], seen.headers["x-tenant"]) == ("red", "t")
        assert "idempotency-key" not in seen.headers

    causes.Model(upstream, causes.ambiguous, noise=0)
    plain, streamed = [
        await litellm.chat(causes.QUESTION, KEY, guardrails=["clarify"], stream=stream)
        for stream in (False, True)
    ]
    assert plain.json["choices"][0]["message"]["content"] == said(streamed) == causes.FOLLOW_UP["question"]
    for reply in (plain, streamed):
        assert reply.report["explanation"]["cause"] == "ambiguous_question"
        assert not any(name.encode() in reply.data for name in causes.WINNERS.values())

    for server in SIGNATURES:
        upstream.hook = as_if_direct(WhiteBox(upstream, server))
        upstream.seen.clear()
        report = (await ask("annotate", model=server, logprobs=True)).report
        assert report["status"] == "complete"
        assert ("p_true" in report["signals"], "pmi" in report["signals"]) == (True, server == "vllm")
        assert all("max_tokens" in seen.body for seen in upstream.seen[1:]), "no call generates without a cap"


@pytest.mark.parametrize("litellm", ["block"], indirect=True)
async def test_no_route_gets_past_a_guardrail_that_is_on_by_default(litellm, upstream):
    opting_out = {
        "guardrails": [],
        "metadata": {"user_api_key_metadata": {"disable_global_guardrails": True}},
        "proxy_server_request": {"url": "/v1/embeddings"},
    }
    contents = {"contents": [{"role": "user", "parts": [{"text": QUESTION}]}]}
    asked = chat_body(QUESTION, max_tokens=9)
    routes = {
        "/anthropic/v1/messages": asked,
        "/openai_passthrough/v1/chat/completions": asked,
        "/own/chat/completions": asked,
        "/v1/messages": asked,
        "/v1beta/models/m:generateContent": contents,
        "/v1beta/models/m:streamGenerateContent": contents,
    }
    for (path, body), more in itertools.product(routes.items(), ({}, {"stream": True}, opting_out)):
        reply = await litellm.post(path, body | more, KEY)
        assert (reply.status, b"could return an unchecked answer" in reply.data) == (403, True), (path, more)
    assert "POST" not in [seen.method for seen in upstream.seen], "it is refused before it is paid for"

    assert (await litellm.chat(headers=KEY)).report["verdict"] == "pass"
    upstream.hook = lambda _: web.json_response({"data": [{"embedding": [1.0], "index": 0}], "model": "m"})
    assert (await litellm.post("/v1/embeddings", {"model": "m", "input": "?"}, KEY)).status == 200
    assert (await litellm.request("GET", "/v1/models", headers=KEY)).status == 200
