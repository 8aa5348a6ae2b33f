"""How many samples a request pays for, and in how many rounds."""

import pytest
from aiohttp import web
from tests.support.upstream import Say

from dubito.scoring.sampling import Band
from dubito.scoring.scorers import NEWEST

SURE, UNSURE, GUESSED = (Say("Paris", {"Paris": probability}) for probability in (0.99, 0.5, 0.001))
SPLIT = ["Paris", "Lyon", "Paris", "Nice", "Lille"]
LONG_PROMPT = "Some background. " * 400 + "What is the capital of France?"


def rounds(upstream):
    return [call.body["n"] for call in upstream.sample_calls]


def without_logprobs(upstream):
    def strip(seen):
        payload = upstream.payload_for(seen)
        for choice in payload.get("choices", ()):
            choice["logprobs"] = None
        return web.json_response(payload)

    upstream.hook = strip


@pytest.mark.parametrize(
    ("samples", "expected", "verdict"),
    [
        pytest.param(["Paris"], [3], "pass", id="unanimous"),
        pytest.param(["Paris", "It is Paris.", "The capital is Paris."], [3], "pass", id="reworded"),
        pytest.param(["Lyon", "Nice", "Lille"], [3], "flag", id="scattered"),
        pytest.param(SPLIT, [3, 2], "flag", id="split, then against"),
        pytest.param(["Paris", "Lyon", "Paris", "Paris", "Paris"], [3, 2], "pass", id="split, then for"),
    ],
)
async def test_a_second_round_is_drawn_only_in_doubt(proxy, upstream, samples, expected, verdict):
    upstream.answer, upstream.samples = Say("Paris", {"Paris": 0.7}), samples
    report = (await proxy.chat()).report
    assert (rounds(upstream), report["verdict"], report["status"]) == (expected, verdict, "complete")
    assert (report["usage"]["samples"], report["usage"]["calls"]) == (sum(expected), len(expected))


@pytest.mark.parametrize("sampling", ["parallel", "after"])
async def test_a_long_prompt_is_billed_for_one_round(start_proxy, upstream, sampling):
    upstream.answer, upstream.samples = UNSURE, SPLIT
    await (await start_proxy(policy={"sampling": sampling})).chat(LONG_PROMPT)
    assert rounds(upstream) == [5]


async def test_a_strict_threshold_is_not_settled_by_three_samples(start_proxy, upstream):
    await (await start_proxy(policy={"threshold": 0.05})).chat()
    assert rounds(upstream) == [3, 2]


@pytest.mark.parametrize(
    ("answer", "samples", "expected", "verdict"),
    [
        pytest.param(SURE, SPLIT, [], "pass", id="sure"),
        pytest.param(GUESSED, SPLIT, [], "flag", id="a guess"),
        pytest.param(UNSURE, ["Paris"], [3], "pass", id="unsure, and confirmed"),
        pytest.param(UNSURE, SPLIT, [3, 2], "flag", id="unsure, and split"),
        pytest.param("I'm sorry, but I don't know.", SPLIT, [], "unscored", id="a refusal"),
    ],
)
async def test_after_lets_the_logprobs_decide(start_proxy, upstream, answer, samples, expected, verdict):
    upstream.answer, upstream.samples = answer, samples
    report = (await (await start_proxy(policy={"sampling": "after"})).chat()).report
    assert (rounds(upstream), report["verdict"]) == (expected, verdict)
    assert report["status"] == ("skipped" if verdict == "unscored" else "complete")


async def test_after_samples_when_there_are_no_logprobs(start_proxy, upstream):
    without_logprobs(upstream)
    report = (await (await start_proxy(policy={"sampling": "after"})).chat()).report
    assert (rounds(upstream), report["verdict"]) == ([3], "pass")


async def test_after_samples_json_however_sure_its_tokens_are(start_proxy, upstream):
    upstream.answer, upstream.samples = '{"city": "Paris"}', ['{"city": "Rome"}']
    proxy = await start_proxy(policy={"sampling": "after"})
    report = (await proxy.chat(response_format={"type": "json_object"})).report
    assert (rounds(upstream)[0], report["verdict"]) == (3, "flag")


@pytest.mark.parametrize("sampling", ["parallel", "after"])
async def test_a_number_of_samples_is_drawn_in_full(start_proxy, upstream, sampling):
    upstream.answer = SURE
    await (await start_proxy(policy={"sampling": sampling})).chat(uncertainty={"samples": 7})
    assert rounds(upstream) == [7]


@pytest.mark.parametrize("band", [NEWEST.stopping.before_samples, NEWEST.stopping.after_first_round])
@pytest.mark.parametrize("threshold", [0, 0.05, 0.5, 0.95, 1])
def test_a_score_at_the_threshold_is_never_settled(band, threshold):
    assert band.holds(threshold, threshold)


def test_a_band_stretches_only_towards_the_threshold():
    band = Band(0.3, 0.8)
    assert [band.holds(score, 0.25) for score in (0.14, 0.16, 0.79, 0.81)] == [False, True, True, False]
    assert [band.holds(score, 0.75) for score in (0.29, 0.31, 0.89, 0.91)] == [False, True, True, False]
