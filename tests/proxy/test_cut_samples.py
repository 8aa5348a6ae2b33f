"""A sample that its length cap cut off supports only what it reached."""

import pytest
from aiohttp import web
from tests.support.upstream import Say, stream_of

OPENING = (
    "The old hotel by the harbour, which was built for the rich and idle guests of the town, first opened in"
)
ASKED = "When did the hotel open?"


def completes(upstream, default_cap):
    """The answer ends in 1912 and samples in 1914, if their cap lets them get that far."""

    def hook(seen):
        words = Say(f"{OPENING} {1914 if seen.is_sample else 1912}.").pieces()
        kept = words[: seen.body.get("max_tokens", default_cap)]
        reply = upstream.payload_for(seen, ["".join(kept)] * seen.body.get("n", 1))
        if isinstance(reply, list):
            return stream_of(*reply)
        for choice in reply["choices"]:
            choice["finish_reason"] = "stop" if kept == words else "length"
        usage = {"prompt_tokens": 9, "completion_tokens": len(kept) * len(reply["choices"])}
        return web.json_response(reply | {"usage": usage})

    upstream.hook = hook


@pytest.mark.parametrize("stream", [False, True])
async def test_samples_get_the_room_that_the_server_gave_the_answer(proxy, upstream, stream):
    completes(upstream, default_cap=None)
    body = {"model": "m", "prompt": ASKED, "stream": stream, "uncertainty": {"samples": 3}}
    assert (await proxy.post("/v1/completions", body)).report["verdict"] == "flag"
    again = (await proxy.post("/v1/completions", body)).report
    assert (again["verdict"], again["usage"]["calls"]) == ("flag", 1)


async def test_and_no_more_where_it_stops_at_sixteen_tokens(proxy, upstream):
    completes(upstream, default_cap=16)
    for _ in range(2):
        report = (await proxy.post("/v1/completions", {"model": "m", "prompt": ASKED})).report
        assert (report["status"], report["verdict"]) == ("complete", "pass")
    assert [call.body["max_tokens"] for call in upstream.sample_calls] == [16, 16]


@pytest.fixture
def report_on(proxy, upstream):
    """Score an answer that has no logprobs by samples that were cut off."""

    def without_logprobs(seen):
        reply = upstream.payload_for(seen)
        return web.json_response(reply | {"choices": [c | {"logprobs": None} for c in reply["choices"]]})

    async def score(answer, *samples):
        upstream.answer, upstream.hook = answer, without_logprobs
        upstream.samples = [Say(text, finish_reason="length") for text in samples]
        return (await proxy.chat(ASKED, uncertainty={"samples": 3})).report

    return score


@pytest.mark.parametrize("earlier", ["", "The hotel stands in Lisbon. "])
@pytest.mark.parametrize("cut", [OPENING, f"{OPENING} 191", OPENING.removesuffix(" first opened in")])
async def test_samples_cut_before_the_point_neither_pass_nor_flag_it(report_on, earlier, cut):
    report = await report_on(f"{earlier}{OPENING} 1912.", earlier + cut)
    assert (report["verdict"], report["claims"][-1]["score"]) == ("unscored", None)
    assert all(claim["score"] < 0.5 for claim in report["claims"][:-1])


@pytest.mark.parametrize("earlier", ["", "The hotel stands in Lisbon. "])
@pytest.mark.parametrize(
    ("cut", "verdict"),
    [
        ("It opened in 1912, to great acclaim, and", "pass"),
        ("It opened in 1912, to great acclaim. Its first guests were", "pass"),
        ("It opened in 1914, to", "flag"),
    ],
)
async def test_what_they_did_reach_counts(report_on, earlier, cut, verdict):
    assert (await report_on(f"{earlier}It opened in 1912, to great acclaim.", earlier + cut))[
        "verdict"
    ] == verdict


async def test_they_do_not_outvote_one_that_got_there(report_on):
    report = await report_on(f"{OPENING} 1912.", OPENING, OPENING, f"{OPENING} 1914 and")
    assert (report["verdict"], [one["share"] for one in report["alternatives"]]) == ("flag", [1, 0])
