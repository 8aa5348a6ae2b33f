"""Metrics, JSON logs and spans."""

import asyncio
import json
import re
from pathlib import Path

import aiohttp
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families
from tests.cli.test_commands import start
from tests.support.guardrail import QUESTION, SECRETS, bearer, invent
from tests.support.proxy import Proxy
from tests.support.upstream import ScriptedUpstream, error

from dubito.telemetry.metrics import MAX_MODELS

DASHBOARD = (Path(__file__).parents[2] / "charts/dubito/dashboard.json").read_text()
TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


async def families(proxy):
    return list(text_string_to_metric_families((await proxy.request("GET", "/metrics")).data.decode()))


async def test_metrics_add_up_to_the_reports(start_proxy, upstream):
    proxy = await start_proxy(keys={"bot": {"key": "dk-bot"}})
    reports = [(await proxy.chat(headers=bearer("dk-bot"))).report]
    invent(upstream)
    reports.append((await proxy.chat(QUESTION, bearer("dk-bot"), stream=True)).report)
    upstream.answer = "I cannot help with that."
    reports.append((await proxy.chat(headers=bearer("dk-bot"))).report)
    upstream.answer, upstream.hook = "Paris", lambda seen: error(429, "Slow down") if seen.is_sample else None
    reports.append((await proxy.chat(headers=bearer("dk-bot"))).report)
    await proxy.chat()
    samples = [sample for family in await families(proxy) for sample in family.samples]

    def total(name, **labels):
        return sum(
            s.value for s in samples if s.name == f"dubito_{name}" and labels.items() <= s.labels.items()
        )

    assert [total("answers_total", key="bot", verdict=v) for v in ("pass", "flag", "unscored")] == [2, 1, 1]
    assert total("score_sum") == sum(report["score"] or 0 for report in reports)
    assert total("extra_tokens_total", kind="prompt") == sum(r["usage"]["prompt_tokens"] for r in reports)
    assert total("unscored_total", reason="asserts_nothing") == 1
    assert total("shortfalls_total", part="samples", reason="rate_limited") == 1
    assert total("added_latency_seconds_count") == 4
    assert total("errors_total", code="invalid_api_key") == 1


async def test_callers_cannot_make_series_without_bound(proxy):
    for number in range(MAX_MODELS + 10):
        await proxy.chat(model=f'a "model"\n{number}', uncertainty={"profile": "fast"})
    (answers,) = [family for family in await families(proxy) if family.name == "dubito_answers"]
    assert len(answers.samples) == MAX_MODELS + 1
    assert [sample.value for sample in answers.samples if sample.labels["model"] == "other"] == [10]


async def test_the_dashboard_asks_only_for_metrics_that_exist(proxy):
    asked = {re.sub("_(total|sum|count|bucket)$", "", name) for name in re.findall(r"dubito_\w+", DASHBOARD)}
    assert len(asked) > 8
    assert asked <= {family.name for family in await families(proxy)}


async def test_logs_and_spans_tell_of_each_report_and_hold_no_text(upstream):
    invent(upstream)
    async with ScriptedUpstream() as collector, aiohttp.ClientSession() as session:
        collector.hook = lambda seen: web.Response(content_type="application/x-protobuf")
        env = {"DUBITO_LOG_FORMAT": "json", "OTEL_EXPORTER_OTLP_ENDPOINT": collector.origin}
        process = await start("serve", "--upstream", upstream.url, "--port", 0, env=env)
        try:
            ready = json.loads(await process.stderr.readline())
            proxy = Proxy(None, re.search(r"base_url=(\S+)/v1", ready["message"])[1], session)
            headers = bearer("sk-secret") | {"traceparent": f"00-{TRACE}-{PARENT}-01"}
            report = (await proxy.chat(QUESTION, headers, model="m\n\x1b[2J")).report
        finally:
            process.terminate()
            _, logged = await asyncio.wait_for(process.communicate(), 60)

    (line,) = map(json.loads, logged.splitlines())
    assert (line["id"], line["score"], line["model"]) == (report["id"], report["score"], "m\n\x1b[2J")
    (export,) = collector.seen
    (span,) = ExportTraceServiceRequest.FromString(export.data).resource_spans[0].scope_spans[0].spans
    assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE, PARENT)
    (event,) = span.events
    values = {each.key: each.value.double_value or each.value.string_value for each in event.attributes}
    assert event.name == "gen_ai.evaluation.result"
    assert values["gen_ai.evaluation.score.value"] == report["score"]
    assert values["gen_ai.evaluation.score.label"] == "flag"
    assert not any(word in logged + export.data for word in (*SECRETS, b"hotel", b"sk-secret"))
