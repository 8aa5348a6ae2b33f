"""Requests with a closed set of labels."""

import math

import pytest
from aiohttp import web

MOODS = ["positive", "negative", "neutral"]
ENUM = {"type": "string", "enum": MOODS}
FORMATS = {
    "enum": ENUM,
    "only property": {"type": "object", "properties": {"mood": ENUM}},
    "pydantic": {"properties": {"mood": {"$ref": "#/$defs/Mood"}}, "$defs": {"Mood": ENUM}},
}


def without_logprobs(upstream):
    def hook(seen):
        payload = upstream.payload_for(seen, None)
        return web.json_response(payload | {"choices": [c | {"logprobs": None} for c in payload["choices"]]})

    upstream.hook = hook


async def test_without_logprobs_the_samples_are_counted_and_a_set_needs_a_calibration(proxy, upstream):
    upstream.answer, upstream.samples = (
        "Positive.",
        ["positive", "It is negative.", "POSITIVE", "**Positive**"],
    )
    without_logprobs(upstream)
    report = (await proxy.chat(uncertainty={"labels": MOODS, "samples": 4})).report
    assert report["signals"]["label_doubt"] == 0.25
    assert report["signals"]["label_entropy"] == pytest.approx(-0.75 * math.log(0.75) - 0.25 * math.log(0.25))
    assert report["skipped"]["prediction_set"]["code"] == "not_calibrated"
    assert "prediction_set" not in report


@pytest.mark.parametrize("schema", FORMATS.values(), ids=FORMATS)
async def test_an_enum_schema_gives_the_labels(proxy, upstream, schema):
    upstream.answer, upstream.samples = '{"mood": "neutral"}', ['{"mood": "neutral"}', '{"mood": "negative"}']
    without_logprobs(upstream)
    layout = {"type": "json_schema", "json_schema": {"name": "m", "schema": schema}}
    report = (await proxy.chat(response_format=layout, uncertainty={"samples": 4})).report
    assert report["signals"]["label_doubt"] == 0.5


@pytest.mark.parametrize("answer", ["A", "B)", "Yes", "no"])
async def test_a_bare_label_is_an_answer_to_score(proxy, upstream, answer):
    upstream.answer, upstream.samples = answer, ["C"]
    report = (await proxy.chat("Pick one.", uncertainty={"labels": ["A", "B", "C", "yes", "no"]})).report
    assert report["verdict"] == "flag"


async def test_an_answer_that_is_no_label_is_wholly_in_doubt(proxy):
    report = (await proxy.chat(uncertainty={"labels": MOODS})).report
    assert report["signals"]["label_doubt"] == 1


@pytest.mark.parametrize(
    ("labels", "cause"), [(["a"], "from 2"), (["a", " "], "empty"), (["a", "a"], "twice")]
)
async def test_bad_labels(proxy, labels, cause):
    error = (await proxy.chat(uncertainty={"labels": labels})).json["error"]
    assert error["param"] == "uncertainty.labels"
    assert cause in error["message"]
