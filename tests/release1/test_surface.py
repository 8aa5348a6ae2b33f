"""What programs written against release 1 rely on. Later releases may add to it, and never remove."""

import importlib.util
import json
import math
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route
from tests.release1 import reader_plugin
from tests.release1.golden import (
    BASE_POLICY,
    HERE,
    STORED,
    ask,
    assert_unchanged,
    bearer,
    dubito,
    expected,
    serving,
)
from tests.support.proxy import QUESTION, chat_body

from dubito.middleware import DubitoMiddleware

COMMANDS = ["serve", "judge", "ask", "check", "eval", "calibrate", "feedback", "benchmark"]
COMMANDS += ["fit feature-gaps", "fit c-lora", "fit textual-bayes"]
HEADERS = ["id", "status", "score", "verdict", "calibrated", "samples", "flagged-claims"]
POOL = [{"input": f"text {n}", "output": label} for n, label in enumerate("abab")]
OPTIONS = [
    *({"profile": profile} for profile in ("fast", "balanced", "thorough")),
    *({"context": context} for context in (True, False, "Paris is.", ["Paris is."])),
    *({"explain": explain} for explain in (True, ["clarifications", "demonstrations"])),
    {"samples": 2},
    {"labels": ["Paris", "Rome"]},
    {"clarifications": ["Today?", "In 1940?"]},
    {"demonstrations": POOL},
    {"demonstrations": {"pool": POOL, "sets": 2, "size": 2, "selection": "random", "method": "exact"}},
]

POLICY = {
    "profile": "thorough", "samples": 4, "signals": ["cocoa"], "context": True, "labels": ["a", "b"],
    "calibration": str(STORED / "answers.json"), "feature_gaps": str(STORED / "feature-gaps.json"),
    "prompts": str(STORED / "prompts.json"), "white_box": False, "explain": ["clarifications"],
    "demonstrations": {"sets": 3}, "clarifier_model": "small", "max_questions": 3, "sample_rate": 1,
    "sampling": "after", "claims": "atomic", "judge": "llm", "judge_model": "small", "threshold": 0.4,
    "action": "escalate", "on_unscored": "block", "allow_routes": ["GET /v1/files/*"], "abstain_text": "No.",
    "escalate_to": "large", "if_still_flagged": "redact", "deadline_ms": 5000, "max_extra_tokens": 900,
    "sample_temperature": 0.8, "models": {"small*": {"threshold": 0.3}},
}  # fmt: skip
UPSTREAM = {
    "url": "http://127.0.0.1:1/v1", "api_key": "secret", "models": ["*"], "backend": "vllm",
    "weights": str(STORED / "tiny"), "max_forced_tokens": 100, "max_forced_calls": 1,
}  # fmt: skip
KEY = {"key": "key-of-app", "policy": "default", "requests_per_minute": 5, "extra_tokens_per_day": 100}
ACTIONS = ["observe", "annotate", "block", "abstain", "redact", "clarify"]
SETTINGS = {
    "upstreams": {"main": UPSTREAM}, "keys": {"app": KEY},
    "policies": {"default": POLICY, **{name: {"action": name, "on_unscored": "allow"} for name in ACTIONS}},
    "host": "127.0.0.1", "port": 8081, "probe_host": "127.0.0.1", "probe_port": 8082, "judge": "lexical",
    "judge_model": "small", "judge_key": "key-of-judge", "store": "store.db", "store_text": True,
    "retention_hours": 48, "cache_minutes": 5, "log_format": "json", "max_samples": 30, "max_requests": 10,
    "shutdown_seconds": 5, "admin_key": "key-of-operator", "allow_anonymous": True,
}  # fmt: skip
SHORT_SETTINGS = {
    "upstream": UPSTREAM["url"],
    "upstream_api_key": "secret",
    "profile": "fast",
    "store": "store.db",
}


async def flags():
    """Of each command, as its help lists them."""
    helps = {name: await dubito(*name.split(), "--help") for name in COMMANDS}
    return {name: dict.fromkeys(re.findall(r"(?m)^  (--[\w-]+)", text), True) for name, text in helps.items()}


async def metrics():
    """Each series with its labels, after traffic that makes them all appear."""
    row = expected("calibration-answers")["rows"][0] | {"policy": "app"}
    async with serving({"app": {"calibration": STORED / "answers.json"}}) as (proxy, models):
        await ask(proxy, models, row, "m")
        await ask(proxy, models, row, "uncalibrated")
        await ask(proxy, models, row | {"answer": "I don't know."}, "refusing")
        await proxy.request("GET", "/v1/uncertainty/none", headers=bearer("app"))
        text = (await proxy.request("GET", "/metrics")).data.decode()
    series = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    own = [one for one in series if one.name.startswith("dubito_") and not one.name.endswith("_created")]
    return {one.name: dict.fromkeys(one.labels, True) for one in own}


async def test_flags_stay():
    assert_unchanged(expected("flags"), await flags())


async def test_metrics_and_their_labels_stay():
    assert_unchanged(expected("metrics"), await metrics())


@pytest.mark.parametrize(
    "prefix", ["/v1", "/openai", "/openai/v1", "/openai/deployments/m", "/v1/deployments/m"]
)
async def test_scored_routes_and_their_headers_stay(proxy, prefix):
    bodies = {
        "chat/completions": chat_body(),
        "completions": {"model": "m", "prompt": QUESTION},
        "responses": {"model": "m", "input": QUESTION},
    }
    for path, body in bodies.items():
        whole, streamed = [
            await proxy.post(f"{prefix}/{path}", body | {"stream": on}) for on in (False, True)
        ]
        assert (whole.report["verdict"], streamed.report["verdict"]) == ("pass", "pass")
        told = [whole.headers[f"x-uncertainty-{name}"] for name in HEADERS]
        assert told[:2] + told[3:5] + told[6:] == [whole.report["id"], "complete", "pass", "false", "0"]
        assert (float(told[2]), int(told[5])) == (whole.report["score"], whole.report["usage"]["samples"])
        assert streamed.headers["x-uncertainty-id"] == streamed.report["id"]
        assert streamed.headers["x-uncertainty-status"] == "pending"


async def test_other_routes_stay(proxy):
    """Those under /v1/uncertainty are used by the tests of the scores and the stores."""
    for path in ("/healthz", "/readyz", "/metrics", "/ui", "/v1/models", "/v1/files", "/openai/models"):
        assert (await proxy.request("GET", path)).status == 200, path


async def test_request_options_stay(proxy):
    for options in OPTIONS:
        assert "verdict" in (await proxy.chat(uncertainty=options)).report, options
    assert "uncertainty" not in (await proxy.chat(headers={"x-uncertainty-profile": "off"})).json
    error = (await proxy.chat(uncertainty={"profil": "fast"})).json["error"]
    assert (error["type"], error["code"], error["param"]) == (
        "invalid_request_error",
        "invalid_option",
        "uncertainty.profil",
    )


async def test_signals_stay(proxy):
    names = expected("names")["signals"]
    report = (await proxy.chat(uncertainty={"signals": names})).report
    assert set(names) <= {*report["signals"], *report["skipped"]}


async def test_backends_stay(start_proxy, upstream):
    names = expected("names")["backends"]
    upstreams = {name: {"url": upstream.url, "backend": name, "models": [name]} for name in names}
    proxy = await start_proxy(None, upstreams=upstreams, policy={"profile": "fast"})
    assert {(await proxy.chat(model=name)).status for name in names} == {200}


def leaves(settings, path=()):
    for name, value in settings.items():
        if isinstance(value, dict) and name != "models":
            yield from leaves(value, (*path, name))
        else:
            yield (*path, name), value


def spoiled(settings):
    return {
        name: spoiled(v) if isinstance(v, dict) and name != "models" else [[]] for name, v in settings.items()
    }


@pytest.mark.parametrize("settings", [SETTINGS, SHORT_SETTINGS], ids=["whole", "short"])
async def test_settings_and_their_variables_stay(settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "store.db").write_bytes((STORED / "store.db").read_bytes())
    (tmp_path / "good.yaml").write_text(json.dumps(settings))
    assert await dubito("feedback", "--config", "good.yaml")

    # Variables beat the file, so this one is accepted only if every variable is read.
    (tmp_path / "bad.yaml").write_text(json.dumps(spoiled(settings)))
    variables = {
        f"DUBITO_{'__'.join(path).upper()}": value if isinstance(value, str) else json.dumps(value)
        for path, value in leaves(settings)
    }
    assert await dubito("feedback", DUBITO_CONFIG="bad.yaml", **variables)
    del variables["DUBITO_STORE"]
    with pytest.raises(Exception, match="store"):
        await dubito("feedback", DUBITO_CONFIG="bad.yaml", **variables)


async def test_the_manuals_plugin_installs_and_runs(start_proxy, upstream, tmp_path, monkeypatch):
    install = ["install", "-q", "--no-deps", "--no-build-isolation", "--target", tmp_path, HERE / "plugin"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)  # noqa: ASYNC221 - nothing else runs
    monkeypatch.syspath_prepend(tmp_path)
    proxy = await start_proxy()
    upstream.answer, upstream.samples = "Paris", ["It is Paris"]
    report = (await proxy.chat(uncertainty={"signals": ["length_spread"], "samples": 1})).report
    assert (
        report["signals"]["length_spread"] == 0.5
    )  # One word and three: a deviation of 1 about a mean of 2.


async def test_plugins_get_the_same_evidence(start_proxy, upstream, tmp_path, monkeypatch):
    (installed := tmp_path / "reader-1.0.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: reader\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text(reader_plugin.ENTRY_POINTS)
    monkeypatch.syspath_prepend(tmp_path)
    proxy = await start_proxy(policy=BASE_POLICY, upstream={"backend": "mine"})
    upstream.samples = ["Rome"]
    options = {"signals": ["reader", "abstainer"], "samples": 2, "context": ["It is Paris."]}
    report = (await proxy.chat(uncertainty=options)).report
    assert (report["signals"]["reader"], report["skipped"]["abstainer"]["code"]) == (0.25, "my_reason")
    assert [seen.body["top_k"] for seen in upstream.sample_calls] == [-1, -1]
    read = {
        "prompt": ["m", [["user", QUESTION]], QUESTION],
        "answer": ["Paris", [], False, False],
        "samples": ["Rome", "Rome"],
        "tokens": [[0, 5, math.log(0.98), 5]],
        "meanings": [1, 1],
        "context": ["It is Paris."],
        "relation": [1.0, 0.0, 0.0],
    }
    assert_unchanged(read, reader_plugin.READ)


async def test_the_middleware_takes_the_same_arguments(tmp_path):
    async def complete(request):
        choice = {"message": {"role": "assistant", "content": "Paris"}, "finish_reason": "stop"}
        return JSONResponse({"choices": [{"index": 0, **choice}]})

    (config := tmp_path / "dubito.yaml").write_text("policies: {default: {samples: 1}}")
    app = Starlette(routes=[Route("/v1/chat/completions", complete, methods=["POST"])])
    wrapped = DubitoMiddleware(app, config=config, judge="lexical", store=":memory:")
    async with httpx.AsyncClient(
        transport=httpx.ASGITransport(wrapped), base_url="http://127.0.0.1"
    ) as client:
        report = (await client.post("/v1/chat/completions", json=chat_body())).json()["uncertainty"]
        assert (report["verdict"], report["usage"]["samples"]) == ("pass", 1)
        assert (await client.get("/dubito/metrics")).status_code == 200


def test_litellm_finds_the_guardrail_where_its_configuration_names_it():
    """It is not imported, as that would load litellm."""
    module = importlib.util.find_spec("dubito_plugins.gateways.litellm")
    assert "DubitoGuardrail" in Path(module.origin).read_text()
