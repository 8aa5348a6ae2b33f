"""The main job: an answer goes through unchanged, and comes with its report."""

import asyncio
import math

import pytest
from tests.support.proxy import until
from tests.support.upstream import Say

HOTEL = "Tell me about the Hotel Marvolio."


@pytest.mark.parametrize("stream", [False, True])
async def test_an_answer_that_the_samples_repeat_passes(proxy, stream):
    reply = await proxy.chat(stream=stream)
    report = reply.report
    assert (report["status"], report["verdict"], report["kind"]) == ("complete", "pass", "factual")
    assert report["signals"]["semantic_entropy"] == 0
    assert report["alternatives"] == [{"text": "Paris", "share": 1, "served": True}]
    assert reply.headers["x-uncertainty-id"] == report["id"]


async def test_an_answer_that_the_samples_dispute_is_flagged(proxy, upstream):
    upstream.answer = Say("It opened in 1912.", {"1912": 0.1})
    upstream.samples = ["It opened in 1914."] * 3 + ["In 1912.", "It opened in 1890."]
    reply = await proxy.chat("When did the hotel open?", uncertainty={"samples": 5})
    report = reply.report
    assert report["verdict"] == "flag"
    assert report["alternatives"] == [
        {"text": "It opened in 1914.", "share": 0.6, "served": False},
        {"text": "It opened in 1912.", "share": 0.2, "served": True},
        {"text": "It opened in 1890.", "share": 0.2, "served": False},
    ]
    assert report["signals"]["semantic_entropy"] == pytest.approx(0.950271)
    assert report["signals"]["max_token_nll"] == pytest.approx(-math.log(0.1))
    assert "4 of 5 samples" in report["claims"][0]["reason"]
    assert report["usage"] == {
        "samples": 5,
        "calls": 1,
        "prompt_tokens": 11,
        "completion_tokens": 23,
        "cost": None,
    }
    assert {name: value for name, value in reply.headers.items() if name.startswith("x-uncertainty")} == {
        "x-uncertainty-id": report["id"],
        "x-uncertainty-status": "complete",
        "x-uncertainty-score": f"{report['score']:.4f}",
        "x-uncertainty-verdict": "flag",
        "x-uncertainty-calibrated": "false",
        "x-uncertainty-samples": "5",
        "x-uncertainty-flagged-claims": "1",
    }


async def test_samples_that_agree_on_another_answer_flag_it(proxy, upstream):
    upstream.answer, upstream.samples = "Lyon", ["Paris"]
    report = (await proxy.chat()).report
    assert (report["signals"]["semantic_entropy"], report["verdict"]) == (0, "flag")
    assert {"text": "Lyon", "share": 0, "served": True} in report["alternatives"]


@pytest.mark.parametrize("profile", ["fast", "thorough"])
async def test_only_the_doubtful_claim_is_flagged_at_its_offsets(proxy, upstream, profile):
    text = "Sure! 🙂 The hotel stands in Lisbon. It opened in 1912."
    upstream.answer = Say(text, {"1912": 0.02})
    upstream.samples = [f"It opened in {year}. The hotel stands in Lisbon." for year in (1890, 1914, 1923)]
    report = (await proxy.chat(HOTEL, uncertainty={"profile": profile})).report
    assert [claim["flagged"] for claim in report["claims"]] == [False, True]
    assert report["claims"][1]["text"] == "It opened in 1912."
    assert all(text[claim["start"] : claim["end"]] == claim["text"] for claim in report["claims"])
    assert report["verdict"] == "flag"


async def test_a_stream_gets_the_same_report_as_a_plain_reply(proxy, upstream):
    upstream.answer = Say("The hotel stands in Lisbon. It opened in 1912.", {"1912": 0.3})
    upstream.samples = ["It opened in 1914.", "The hotel stands in Lisbon."]
    reports = [(await proxy.chat(HOTEL, stream=s, uncertainty={"samples": 4})).report for s in (False, True)]
    assert {**reports[0], "id": ""} == {**reports[1], "id": ""}


async def test_samples_start_before_the_primary_ends(proxy, upstream):
    async def answer_only_after_samples_were_asked_for(seen):
        if not seen.is_sample:
            await until(lambda: upstream.sample_calls)

    upstream.hook = answer_only_after_samples_were_asked_for
    assert (await proxy.chat(uncertainty={"samples": 5})).report["usage"]["samples"] == 5


async def test_samples_cannot_inherit_false_agreement(proxy, upstream):
    settings = {"temperature": 0, "top_p": 0.1, "top_k": 1, "min_p": 0.5, "seed": 7, "max_tokens": 40}
    await proxy.chat(headers={"Idempotency-Key": "once"}, store=True, stop=["\n"], **settings)
    (primary,), (sample,) = upstream.primaries, upstream.sample_calls
    assert settings.items() <= primary.body.items()
    assert primary.headers["idempotency-key"] == "once"
    assert not {"top_p", "top_k", "min_p"} & sample.body.keys()
    assert "idempotency-key" not in sample.headers
    assert sample.body["seed"] != 7
    assert {"temperature": 1, "max_tokens": 40, "store": False, "stop": ["\n"]}.items() <= sample.body.items()


@pytest.mark.parametrize(("profile", "samples"), [("fast", 0), ("thorough", 10)])
async def test_a_profile_sets_the_number_of_samples(proxy, upstream, profile, samples):
    report = (await proxy.chat(headers={"x-uncertainty-profile": profile})).report
    assert report["usage"]["samples"] == sum(call.body["n"] for call in upstream.sample_calls) == samples
    assert report["verdict"] == "pass"


async def test_balanced_draws_more_only_when_in_doubt(proxy, upstream):
    sure = (await proxy.chat()).report["usage"]["samples"]
    upstream.answer, upstream.samples = Say("Paris", {"Paris": 0.4}), ["Paris", "Lyon", "Nice"]
    assert sure < (await proxy.chat()).report["usage"]["samples"] == 5


async def test_profile_off_changes_nothing(proxy, upstream):
    reply = await proxy.chat(uncertainty={"profile": "off"})
    assert upstream.seen[0].body.keys() == {"model", "messages"}
    assert len(upstream.seen) == 1
    assert "uncertainty" not in reply.json
    assert reply.headers["x-uncertainty-verdict"] == "unscored"


@pytest.mark.parametrize(
    ("question", "answer", "kind"),
    [
        ("Who won?", Say(None, refusal="I can't help with that."), "refusal"),
        ("Who won?", "I'm sorry, but I don't know.", "refusal"),
        ("Write a poem about rain.", "Rain falls on the roof.\nThe gutters sing.", "creative"),
        ("Hi!", "Hello! How can I help you today?", "no_claims"),
        ("Who won?", "", "no_claims"),
    ],
)
async def test_what_asserts_nothing_is_unscored(proxy, upstream, question, answer, kind):
    upstream.answer, upstream.samples = answer, [answer]
    reply = await proxy.chat(question)
    assert (reply.report["kind"], reply.report["score"], reply.report["verdict"]) == (kind, None, "unscored")
    assert reply.report["skipped"]["score"]["code"] == "asserts_nothing"
    assert "x-uncertainty-score" not in reply.headers


async def test_samples_that_refuse_do_not_support_the_answer(proxy, upstream):
    upstream.samples = ["I'm sorry, but I don't know."]
    assert (await proxy.chat()).report["verdict"] == "flag"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("city", "verdict"), [("Paris", "pass"), ("Rome", "flag")])
async def test_tool_calls_are_compared_as_data(proxy, upstream, stream, city, verdict):
    upstream.answer = Say(None, tool_calls=[("weather", {"city": "Paris", "days": 2})])
    upstream.samples = [Say(None, tool_calls=[("weather", {"days": 2, "city": city})])]
    report = (await proxy.chat(stream=stream)).report
    assert (report["kind"], report["verdict"]) == ("tool_call", verdict)


async def test_logprobs_alone_never_pass_json(proxy, upstream):
    upstream.answer = '{"city": "Paris"}'
    report = (
        await proxy.chat(response_format={"type": "json_object"}, uncertainty={"profile": "fast"})
    ).report
    assert (report["kind"], report["verdict"]) == ("structured", "unscored")


@pytest.mark.parametrize("stream", [False, True])
async def test_each_choice_has_a_report_and_headers_carry_the_worst(proxy, upstream, stream):
    def second_choice_differs(seen):
        return None if seen.is_sample else upstream.reply_as(seen, ["Paris", "Lyon is the capital."])

    upstream.hook = second_choice_differs
    reply = await proxy.chat(n=2, stream=stream)
    assert reply.report["verdict"] == "pass"
    assert [choice["verdict"] for choice in reply.report["choices"]] == ["pass", "flag"]
    assert reply.report["choices"][1]["claims"][0]["text"] == "Lyon is the capital."
    assert reply.headers.get("x-uncertainty-verdict") == (None if stream else "flag")


async def test_the_deadline_gives_a_partial_report_from_what_has_come(start_proxy, upstream):
    async def hang_samples(seen):
        if seen.is_sample:
            await asyncio.Event().wait()

    upstream.hook = hang_samples
    proxy = await start_proxy(policy={"deadline_ms": 100})
    report = (await proxy.chat()).report
    assert (report["status"], report["skipped"]["samples"]["code"]) == ("partial", "deadline")
    assert report["score"] is not None
    await until(lambda: upstream.sample_calls[0].was_abandoned)


async def test_a_long_prompt_is_not_paid_for_again(proxy, upstream):
    report = (await proxy.chat("word " * 30_000)).report
    assert (report["status"], report["skipped"]["samples"]["code"]) == ("partial", "budget")
    assert upstream.sample_calls == []


@pytest.mark.parametrize("backend", ["openai", "ollama"])
async def test_samples_cannot_spend_more_than_the_token_cap(start_proxy, upstream, backend):
    proxy = await start_proxy(policy={"max_extra_tokens": 3000}, upstream={"backend": backend})
    await proxy.chat("word " * 300, uncertainty={"samples": 10})
    bodies = [call.body for call in upstream.sample_calls]
    lengths = [
        body.get("n", 1) * (body.get("max_tokens") or body["max_completion_tokens"]) for body in bodies
    ]
    assert 0 < 300 * len(bodies) + sum(lengths) <= 3000


async def test_samples_cut_off_while_reasoning_are_not_disagreement(proxy, upstream):
    upstream.samples = [Say("", finish_reason="length")]
    report = (await proxy.chat()).report
    assert (report["status"], report["verdict"]) == ("partial", "pass")
    assert (report["usage"]["samples"], report["skipped"]["samples"]["code"]) == (0, "truncated")


async def test_headers_stay_small_and_ascii(proxy, upstream):
    upstream.answer = " ".join(f"서울의 {n}번째 다리는 {1900 + n}년에 지어졌다." for n in range(200))
    reply = await proxy.chat(model="모델")
    ours = "".join(name + value for name, value in reply.headers.items() if name.startswith("x-uncertainty"))
    assert len(reply.report["claims"]) == 200
    assert ours.isascii()
    assert len(ours) < 300
