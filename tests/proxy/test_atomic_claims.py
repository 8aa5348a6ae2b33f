"""`claims: atomic`: a model says where a sentence's facts part, and is not trusted with more."""

import asyncio
import json

import pytest
from tests.support.claims import flagged, focus, scored, texts
from tests.support.upstream import error

from dubito.claims.splitting import INSTRUCTIONS

ATOMIC = {"profile": "thorough", "claims": "atomic"}
SENTENCE = "The Hotel Marvolio stands in Lisbon, and opened in 1914."
SOURCE = "The Hotel Marvolio stands in Lisbon. The bridge opened in 1914. The Hotel Marvolio opened in 1912."
PLACE = ("The Hotel Marvolio stands in Lisbon", "The Hotel Marvolio stands in Lisbon.")
YEAR = ("opened in 1914", "The Hotel Marvolio opened in 1914.")


def pieces(*proposed, sentence=1):
    return [{"sentence": sentence, "quote": quote, "claim": claim} for quote, claim in proposed]


def consultations(upstream):
    return [seen for seen in upstream.seen if seen.body["messages"][0]["content"] == INSTRUCTIONS]


def splitting(upstream, reply):
    text = reply if isinstance(reply, str) else f"```json\n{json.dumps(reply)}\n```"
    upstream.hook = lambda seen: upstream.reply_as(seen, [text]) if seen in consultations(upstream) else None


@pytest.fixture
async def proxy(start_proxy):
    return await start_proxy(policy=ATOMIC)


async def test_only_the_wrong_part_of_a_sentence_is_flagged(proxy, upstream):
    upstream.answer, upstream.samples = f"Sure! {SENTENCE}", [SOURCE.replace("1914", "1966")]
    splitting(upstream, pieces(PLACE, YEAR))
    report = (await proxy.chat("Tell me.")).report
    assert texts(report) == ["The Hotel Marvolio stands in Lisbon,", "and opened in 1914."]
    (claim,) = flagged(report)
    assert upstream.answer[claim["start"] : claim["end"]] == claim["text"]
    assert (focus(claim), claim["statement"]) == ("1914", YEAR[1])
    assert (report["status"], report["usage"]["calls"], len(consultations(upstream))) == ("complete", 2, 1)


async def test_a_part_is_looked_up_with_its_subject(proxy, upstream):
    splitting(upstream, pieces(PLACE, YEAR))
    (claim,) = flagged(await scored(proxy, SENTENCE, context=[SOURCE]))
    assert claim["evidence"] == "The Hotel Marvolio opened in 1912."


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "Sure, here are the claims!",
        "[" * 5000 + "]",
        [],
        [{"sentence": "one"}],
        pieces(PLACE, YEAR, sentence=2),
        pieces(PLACE),
        pieces(YEAR, PLACE),
        pieces(PLACE, ("", YEAR[1])),
        pieces(PLACE, ("opened in 1912", "The Hotel Marvolio opened in 1912.")),
        pieces(PLACE, (YEAR[0], "The Hotel Marvolio opened in 1912.")),
        pieces(PLACE, (YEAR[0], "The Hotel Marvolio opened.")),
        pieces(PLACE, (YEAR[0], "The Hotel Marvolio never opened in 1914.")),
        pieces(PLACE, (YEAR[0], "The Hotel Ritz opened in 1914.")),
        pieces((SENTENCE[:-3], SENTENCE), ("14", SENTENCE)),
    ],
    ids=lambda reply: str(reply)[-40:],
)
async def test_a_split_that_loses_or_changes_anything_leaves_the_sentence_whole(proxy, upstream, reply):
    splitting(upstream, reply)
    report = await scored(proxy, SENTENCE, context=[SOURCE.replace("1914", "1966")])
    assert (texts(report), report["verdict"], report["status"]) == ([SENTENCE], "flag", "partial")
    assert report["skipped"]["claims"]["code"] == "invalid_split"


async def test_one_bad_split_does_not_undo_the_others(proxy, upstream):
    second = "Its kitchen serves fresh fish daily."
    splitting(upstream, pieces(PLACE, YEAR) + pieces(("nonsense", "Nonsense."), sentence=2))
    report = await scored(proxy, f"{SENTENCE} {second}", [SOURCE])
    assert texts(report)[1:] == ["and opened in 1914.", second]
    assert report["skipped"]["claims"]["message"].startswith("1 of 2 sentences were checked whole")


async def test_a_long_answer_is_split_in_several_calls(proxy, upstream):
    def hook(seen):
        sentences = json.loads(seen.body["messages"][1]["content"])["sentences"]
        split = [piece for one in sentences for piece in pieces(PLACE, YEAR, sentence=one["sentence"])]
        return upstream.reply_as(seen, [json.dumps(split)])

    upstream.hook = hook
    report = await scored(proxy, " ".join([SENTENCE] * 40), context=[SOURCE])
    assert (len(report["claims"]), report["status"], report["usage"]["calls"]) == (80, "complete", 3)


async def test_korean_parts_keep_their_offsets(proxy, upstream):
    splitting(
        upstream,
        pieces(
            ("호텔은 서울에 있고", "호텔은 서울에 있고."),
            ("객실은 500개입니다", "호텔의 객실은 500개입니다."),
        ),
    )
    answer = "호텔은 서울에 있고, 객실은 500개입니다."
    (claim,) = flagged(await scored(proxy, answer, context=["호텔은 서울에 있다. 호텔의 객실은 300개이다."]))
    assert (claim["text"], focus(claim)) == ("객실은 500개입니다.", "500")


async def never(_seen):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("policy", "hook", "code"),
    [
        ({"max_extra_tokens": 100}, None, "budget"),
        ({"deadline_ms": 200}, never, "deadline"),
        ({}, lambda seen: error(403, "no"), "upstream_error"),
    ],
)
async def test_sentences_are_checked_when_the_model_cannot_be_asked(
    start_proxy, upstream, policy, hook, code
):
    proxy = await start_proxy(policy=ATOMIC | policy)
    upstream.hook = hook
    report = await scored(proxy, SENTENCE, context=[SOURCE.replace("1914", "1966")])
    assert (texts(report), report["verdict"]) == ([SENTENCE], "flag")
    assert report["skipped"]["claims"]["code"] == code


@pytest.mark.parametrize(
    ("answer", "options"),
    [(SENTENCE, {"profile": "balanced"}), ("In 1912.", {}), ("I don't know.", {}), ('{"year": 1912}', {})],
)
async def test_no_call_is_spent_where_there_is_nothing_to_split(proxy, upstream, answer, options):
    report = await scored(proxy, answer, [answer], **options)
    assert (upstream.seen, "claims" in report["skipped"]) == ([], False)


async def test_the_statement_is_not_stored(proxy, upstream):
    splitting(upstream, pieces(PLACE, YEAR))
    report = await scored(proxy, SENTENCE, context=[SOURCE])
    stored = await proxy.request("GET", f"/v1/uncertainty/{report['id']}")
    assert [claim["statement"] for claim in stored.json["claims"]] == [None, None]
    assert b"Marvolio" not in stored.data
