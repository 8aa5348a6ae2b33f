"""Nothing that Dubito adds may break a call, on any server, and a refusal is paid for once."""

import pytest
from aiohttp import web
from tests.support.upstream import DONE, error, stream_of

from dubito.app.settings import Settings
from dubito.app.wiring import Dubito
from dubito.upstream.upstream import KNOWN_SECONDS, UnsupportedFields

TOOLS = [{"type": "function", "function": {"name": "weather"}}]


def refuse(field, reply):
    return lambda seen: reply() if seen.body.get(field) not in (None, False) else None


def key(name):
    return {"authorization": f"Bearer {name}"}


def tgi_refusal():
    return stream_of({"error": {"message": "`top_n_tokens` must be <= 0", "http_status_code": 422}}, DONE)


LOGPROB_REFUSALS = {
    "openai": lambda: error(400, "Unsupported parameter", param="logprobs"),
    "openai reasoning": lambda: error(403, "You are not allowed to request logprobs from this model"),
    "gemini": lambda: web.json_response([{"error": {"message": 'Unknown name "logprobs"'}}], status=400),
    "tgi": lambda: web.json_response(
        {"error": "Input validation error", "error_type": "validation"}, status=422
    ),
    "openrouter": lambda: error(200, "Provider does not support logprobs"),
    "crash": lambda: error(500, "could not serialise logprobs"),
    "no reason": lambda: web.Response(status=400, text="Bad Request"),
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("refusal", LOGPROB_REFUSALS.values(), ids=LOGPROB_REFUSALS)
async def test_refused_logprobs_cost_one_attempt_and_samples_still_score(proxy, upstream, refusal, stream):
    upstream.hook = refuse("logprobs", refusal)
    first = (await proxy.chat(stream=stream)).report
    assert (first["status"], first["verdict"]) == ("complete", "pass")
    assert first["skipped"]["mean_nll"]["code"] == "unsupported"
    assert first["usage"]["calls"] == len(upstream.seen) - 1
    assert upstream.primaries[1].body.keys() == {"model", "messages", "stream"}
    upstream.seen.clear()
    await proxy.chat(stream=stream)
    assert not any("logprobs" in seen.body for seen in upstream.seen)


async def test_a_refusal_inside_a_200_stream_never_reaches_the_client(proxy, upstream):
    upstream.hook = lambda seen: (
        tgi_refusal() if seen.body.get("stream") and "logprobs" in seen.body else None
    )
    reply = await proxy.chat(stream=True)
    assert b'"error"' not in reply.data
    assert reply.report["verdict"] == "pass"


async def test_a_lesson_is_about_one_model_and_one_shape(proxy, upstream):
    refusal = LOGPROB_REFUSALS["openai"]
    upstream.hook = lambda s: refusal() if {"logprobs", "tools", "stream"} <= s.body.keys() else None
    assert "mean_nll" not in (await proxy.chat(stream=True, tools=TOOLS)).report["signals"]
    assert "mean_nll" in (await proxy.chat(stream=True)).report["signals"]
    upstream.hook = None
    assert "mean_nll" in (await proxy.chat(stream=True, tools=TOOLS, model="other")).report["signals"]


def test_lessons_expire():
    now = [0]
    lessons = UnsupportedFields(clock=lambda: now[0])
    lessons.learn("shape", None, "logprobs")
    assert lessons.refused("shape", "anyone") == {"logprobs"}
    now[0] += KNOWN_SECONDS
    assert lessons.refused("shape", "anyone") == set()


@pytest.mark.parametrize("status", [400, 401, 403])
async def test_a_request_that_fails_by_itself_teaches_nothing(proxy, upstream, status):
    upstream.hook = lambda seen: error(status, "no logprobs, n or seed for you")
    assert (await proxy.chat()).status == status
    upstream.hook = None
    report = (await proxy.chat()).report
    assert "mean_nll" in report["signals"]
    assert report["usage"]["calls"] == 1


@pytest.mark.parametrize("name", ["openai reasoning", "no reason"])
async def test_one_callers_restriction_does_not_switch_logprobs_off_for_others(proxy, upstream, name):
    def refuse_one_key(seen):
        return (
            LOGPROB_REFUSALS[name]()
            if "logprobs" in seen.body and "poor" in seen.headers["authorization"]
            else None
        )

    upstream.hook = refuse_one_key
    assert "mean_nll" not in (await proxy.chat(headers=key("poor"))).report["signals"]
    assert "mean_nll" in (await proxy.chat(headers=key("rich"))).report["signals"]


async def test_a_chance_500_teaches_nothing_but_a_steady_one_does(proxy, upstream):
    upstream.hook = refuse("logprobs", lambda: error(500, "Internal Server Error"))
    attempts = []
    for _ in range(4):
        upstream.seen.clear()
        assert (await proxy.chat(uncertainty={"profile": "fast"})).status == 200
        attempts.append(len(upstream.seen))
    assert attempts == [2, 2, 2, 1]


@pytest.mark.parametrize(
    "behaviour", ["refuses", "refuses vaguely", "returns one choice", "returns no choice", "crashes"]
)
async def test_single_calls_stand_in_where_n_does_not_work(proxy, upstream, behaviour):
    def hook(seen):
        replies = {
            "refuses": lambda: error(400, "'n' : number must be at most 1"),
            "refuses vaguely": lambda: error(400, "invalid request"),
            "returns one choice": lambda: upstream.reply_as(seen, ["Paris"]),
            "returns no choice": lambda: web.json_response({"choices": []}),
            "crashes": lambda: error(500, "Internal Server Error"),
        }
        return replies[behaviour]() if "n" in seen.body else None

    upstream.hook = hook
    assert (await proxy.chat(uncertainty={"samples": 5})).report["usage"]["samples"] == 5
    upstream.seen.clear()
    report = (await proxy.chat(uncertainty={"samples": 5})).report
    assert (report["status"], report["usage"]["samples"]) == ("complete", 5)
    seeds = [seen.body["seed"] for seen in upstream.sample_calls if "n" not in seen.body]
    assert len(set(seeds)) == 5
    assert report["usage"]["calls"] == 5


async def test_samples_adapt_to_a_reasoning_model_under_any_name(proxy, upstream):
    def reasoning_model(seen):
        for name in ("max_tokens", "temperature", "seed", "logprobs"):
            if name in seen.body:
                hint = " Use 'max_completion_tokens' instead." if name == "max_tokens" else ""
                return error(400, f"'{name}' is not supported with this model.{hint}", param=name)
        return None

    upstream.hook = reasoning_model
    assert (await proxy.chat()).report["status"] == "complete"
    assert (await proxy.chat()).report["usage"]["calls"] == 1
    assert upstream.sample_calls[-1].body.keys() == {
        "model",
        "messages",
        "n",
        "max_completion_tokens",
        "store",
    }


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "'max_tokens' or 'max_completion_tokens' is too large: the maximum context length is 512"),
        (400, "Invalid max_tokens value, the valid range of max_tokens is [1, 512]"),
        (400, "`max_tokens` must be less than or equal to `512`"),
        (413, "Request too large for this model on tokens per minute"),
    ],
)
async def test_a_tighter_limit_of_the_upstreams_caps_samples_by_itself(proxy, upstream, status, message):
    upstream.hook = refuse("max_tokens", lambda: error(status, message))
    assert (await proxy.chat()).report["status"] == "complete"
    upstream.hook = None
    await proxy.chat()
    assert "max_tokens" in upstream.sample_calls[-1].body


@pytest.mark.parametrize(
    ("backend", "model", "primary_adds", "sample_has", "sample_lacks"),
    [
        ("openai", "gpt-4o", {"logprobs", "top_logprobs"}, {"n", "max_completion_tokens"}, {"max_tokens"}),
        ("vllm", "m", {"logprobs", "top_logprobs"}, {"n", "top_k", "top_p"}, set()),
        ("tgi", "m", {"logprobs", "top_logprobs"}, {"seed"}, {"n", "top_p", "presence_penalty"}),
        ("ollama", "m", {"logprobs", "top_logprobs"}, {"max_tokens"}, {"n"}),
        ("openrouter", "m", {"logprobs", "top_logprobs"}, {"provider"}, {"n"}),
        ("together", "m", {"logprobs"}, {"n", "logprobs"}, {"top_logprobs"}),
        ("groq", "m", set(), {"seed"}, {"n", "logprobs"}),
        ("deepseek", "deepseek-chat", {"logprobs", "top_logprobs"}, {"logprobs"}, {"n"}),
        ("gemini", "m", set(), {"temperature"}, {"seed", "logprobs"}),
        ("anthropic", "m", set(), {"temperature"}, {"n", "seed", "logprobs"}),
    ],
)
async def test_a_known_server_is_asked_only_what_it_takes(
    start_proxy, upstream, backend, model, primary_adds, sample_has, sample_lacks
):
    proxy = await start_proxy(upstream={"backend": backend})
    assert (await proxy.chat(model=model)).report["status"] == "complete"
    assert upstream.primaries[0].body.keys() - {"model", "messages"} == primary_adds
    assert sample_has <= upstream.sample_calls[0].body.keys()
    assert not sample_lacks & upstream.sample_calls[0].body.keys()


@pytest.mark.parametrize(
    ("url", "backend"),
    [
        ("https://api.openai.com/v1", "openai"),
        ("https://acme.openai.azure.com", "azure"),
        ("https://generativelanguage.googleapis.com/v1beta/openai/", "gemini"),
        ("https://api.groq.com/openai/v1", "groq"),
        ("http://gpu:8000/v1", "generic"),
    ],
)
def test_a_hosted_api_is_known_by_its_host_with_no_call(url, backend):
    settings = Settings(upstreams={"main": {"url": url}}, judge="lexical", store=":memory:")
    assert Dubito(settings).upstreams[0].backend_of("m").name == backend


@pytest.mark.parametrize(
    ("fingerprint", "backend"),
    [
        ("vllm-0.32.0-806310e0", "vllm"),
        ("b1-3c585b3", "llama.cpp"),
        ("3.3.7-native", "tgi"),
        ("fp_ollama", "ollama"),
    ],
)
async def test_a_self_hosted_server_is_known_by_its_first_reply(proxy, upstream, fingerprint, backend):
    upstream.hook = lambda seen: web.json_response(
        {**upstream.payload_for(seen), "system_fingerprint": fingerprint}
    )
    await proxy.chat()
    assert proxy.dubito.upstreams[0].backend_of("m").name == backend


@pytest.mark.parametrize(
    ("backend", "settings"),
    [
        ("tgi", {"temperature": 0.2}),
        ("tgi", {"top_p": 0.5}),
        ("tgi", {"frequency_penalty": 0.5}),
        ("tgi", {"presence_penalty": 0}),
        ("tgi", {"response_format": {"type": "regex", "value": "Paris|Lyon"}}),
        ("sglang", {}),
        ("sglang", {"temperature": 1, "repetition_penalty": 1.1}),
    ],
)
async def test_logprobs_that_the_server_has_sharpened_give_no_comfort(start_proxy, backend, settings):
    proxy = await start_proxy(upstream={"backend": backend}, policy={"profile": "fast"})
    report = (await proxy.chat(**settings)).report
    assert (report["verdict"], report["skipped"]["mean_nll"]["code"]) == ("unscored", "processed")
    assert (await proxy.chat(temperature=0, frequency_penalty=0)).report["verdict"] == "pass"


async def test_a_stream_that_asks_for_logprobs_itself_shows_its_server_too(start_proxy, upstream):
    def sglang(seen):
        *chunks, done = upstream.payload_for(seen)
        return stream_of(*(chunk | {"matched_stop": None} for chunk in chunks), done)

    upstream.hook = sglang
    proxy = await start_proxy(policy={"profile": "fast"})
    report = (await proxy.chat(stream=True, logprobs=True, temperature=0.2)).report
    assert report["skipped"]["mean_nll"]["code"] == "processed"


async def test_with_neither_logprobs_nor_samples_the_answer_arrives_unscored(proxy, upstream):
    def hook(seen):
        if seen.is_sample:
            return error(503, "down")
        reply = upstream.payload_for(seen)
        del reply["choices"][0]["logprobs"]
        return web.json_response(reply)

    upstream.hook = hook
    reply = await proxy.chat()
    assert reply.json["choices"][0]["message"]["content"] == "Paris"
    assert (reply.report["status"], reply.report["verdict"], reply.report["score"]) == (
        "failed",
        "unscored",
        None,
    )
    assert "503" in reply.report["skipped"]["score"]["message"]


async def test_every_sample_counts_where_the_servers_usage_covers_only_the_first(proxy, upstream):
    upstream.samples = ["It is Paris"]
    usage = (await proxy.chat(uncertainty={"samples": 4})).report["usage"]
    assert (usage["calls"], usage["completion_tokens"]) == (1, 4 * 3)
