"""With `context`, each claim is checked against passages or tool results."""

import json

import pytest
from tests.support.claims import LANGUAGES, flagged, focus, scored, texts

from dubito.core.errors import Unavailable
from dubito.core.judging import Relation

PASSAGES = ["The Hotel Marvolio stands in Lisbon. It opened in 1912.", "Breakfast is served until ten."]
ANSWER = "The Hotel Marvolio is in Lisbon. It opened in 1914. Its spa has a heated saltwater pool."


async def test_each_claim_has_its_support_and_evidence_with_no_samples(proxy, upstream):
    upstream.answer = ANSWER
    report = (await proxy.chat("Tell me.", uncertainty={"profile": "fast", "context": PASSAGES})).report
    assert [(claim["support"], claim["evidence"], claim["flagged"]) for claim in report["claims"]] == [
        ("supported", "The Hotel Marvolio stands in Lisbon.", False),
        ("contradicted", "It opened in 1912.", True),
        ("not_found", None, True),
    ]
    wrong = report["claims"][1]
    assert (focus(wrong), wrong["reason"]) == ("1914", 'the context says "It opened in 1912."')
    assert (report["status"], report["verdict"], upstream.sample_calls) == ("complete", "flag", [])


async def test_an_unsupported_claim_is_flagged_although_all_samples_agree(proxy):
    assert (await scored(proxy, ANSWER, [ANSWER] * 5))["verdict"] == "pass"
    report = await scored(proxy, ANSWER, [ANSWER] * 5, context=PASSAGES)
    assert [claim["flagged"] for claim in report["claims"]] == [False, True, True]


async def test_samples_may_leave_out_what_the_context_confirms(proxy):
    answer = "The Hotel Marvolio is in Lisbon. Breakfast is served until ten."
    report = await scored(proxy, answer, ["The Hotel Marvolio is in Lisbon."] * 5, context=PASSAGES)
    assert report["verdict"] == "pass"


@pytest.mark.parametrize(("source", "answer", "right", "wrong", "marked"), LANGUAGES)
async def test_values_and_negations_are_compared_exactly(proxy, source, answer, right, wrong, marked):
    assert (await scored(proxy, answer.format(right), context=[source]))["verdict"] == "pass"
    report = await scored(proxy, answer.format(wrong), context=[source])
    assert [claim["support"] for claim in report["claims"]] == ["supported", "contradicted"]
    assert report["claims"][1]["evidence"] in source
    assert not marked or focus(report["claims"][1]) == marked


def conversation(role):
    result = json.dumps({"orders": [{"id": 4417, "status": "shipped", "carrier": "Velox"}]})
    return [
        {"role": "user", "content": "Where is my order?"},
        {"role": role, "content": result, **({"tool_call_id": "call_0"} if role == "tool" else {})},
        {"role": "user", "content": "Well?"},
    ]


@pytest.mark.parametrize(("role", "verdict"), [("tool", "pass"), ("system", "pass"), ("assistant", "flag")])
async def test_true_means_the_messages_but_never_the_models_own(proxy, upstream, role, verdict):
    upstream.answer = "Order 4417 has shipped with the carrier Velox."
    reply = await proxy.chat(messages=conversation(role), uncertainty={"profile": "fast", "context": True})
    assert reply.report["verdict"] == verdict


async def test_a_value_that_the_tool_did_not_return_is_flagged(start_proxy, upstream):
    proxy = await start_proxy(policy={"profile": "fast", "context": True})
    upstream.answer = "Order 4417 has shipped with the carrier Portex."
    (claim,) = flagged((await proxy.chat(messages=conversation("tool"))).report)
    assert (focus(claim), "Velox" in claim["evidence"]) == ("Portex", True)


async def test_the_users_question_is_no_evidence(proxy):
    report = await scored(proxy, "The hotel opened in 1912.", [], "Did the hotel open in 1912?", context=True)
    assert report["verdict"] == "flag"


async def test_a_fact_is_found_at_the_far_end_of_a_long_context(proxy):
    filler = " ".join(f"Room {number} of the hotel has a view of the garden." for number in range(10_000))
    report = await scored(proxy, ANSWER, context=[f"{filler} {PASSAGES[0]}"])
    assert [claim["evidence"] for claim in report["claims"][:2]] == [
        "The Hotel Marvolio stands in Lisbon.",
        "It opened in 1912.",
    ]
    assert [claim["flagged"] for claim in report["claims"]] == [False, True, True]


async def test_citations_and_remarks_on_the_passages_need_no_support(proxy):
    answer = (
        'Based on the passages, the answer to the question "When?" is:\n'
        "According to passage 1, it opened in 1912 [1]. Note that the passages do not provide details."
    )
    report = await scored(proxy, answer, context=PASSAGES)
    assert (texts(report), report["verdict"]) == (["According to passage 1, it opened in 1912 [1]."], "pass")


async def test_a_remark_on_the_passages_does_not_hide_a_claim(proxy):
    answer = "The passages do not provide details, but its spa was built by Quillfeather in 1950."
    assert (await scored(proxy, answer, context=PASSAGES))["verdict"] == "flag"


class Scripted:
    name = "nli"

    def __init__(self, relation):
        self.relation = relation

    async def compare(self, pairs):
        if self.relation is None:
            raise Unavailable("judge_unavailable", "it is down")
        return [self.relation] * len(pairs)


async def test_a_models_verdict_moves_the_score(start_proxy):
    scores = []
    for relation in (Relation(0.98, 0.01), Relation(0.01, 0.98)):
        proxy = await start_proxy()
        proxy.dubito.engine.judges.model = Scripted(relation)
        report = await scored(proxy, "Guests can eat breakfast before ten.", context=PASSAGES)
        scores.append(report["score"])
    assert scores[0] < 0.5 < scores[1]


async def test_a_chat_models_contradiction_flags_a_claim_that_the_words_would_pass(proxy):
    answer, context = "The old hotel was enlarged after the war.", ["The old hotel was razed after the war."]
    assert (await scored(proxy, answer, context=context))["verdict"] == "pass"
    judge = proxy.dubito.engine.judges.model = Scripted(Relation(0.02, 0.96))
    judge.name = "llm"
    (claim,) = (await scored(proxy, answer, context=context))["claims"]
    assert (claim["support"], claim["score"] > 0.9) == ("contradicted", True)


async def test_a_number_must_be_in_the_context_and_about_the_same_thing(proxy):
    context = ["The Hotel Marvolio opened in 1912. The bridge opened in 1914. It was painted green."]
    for answer in ("The Hotel Marvolio opened in 1914.", "The bridge was painted green in 1950."):
        assert focus(*flagged(await scored(proxy, answer, context=context))) == answer[-5:-1]


async def test_a_claim_may_join_two_sentences_of_the_context(proxy):
    context = ["Ana Costa won the national cup in 1990. She won again in 1994."]
    assert (await scored(proxy, "Ana Costa won the national cup in 1994.", context=context))[
        "verdict"
    ] == "pass"


async def test_words_take_over_from_a_model_that_fails(proxy):
    proxy.dubito.engine.judges.model = Scripted(None)
    report = await scored(proxy, ANSWER, context=PASSAGES, profile="thorough")
    assert (report["judge"], report["status"], len(flagged(report))) == ("lexical", "partial", 2)


@pytest.mark.parametrize("store_text", [False, True])
async def test_the_store_keeps_text_only_when_told_to(start_proxy, tmp_path, store_text):
    proxy = await start_proxy(store=str(tmp_path / "reports.db"), store_text=store_text)
    report = await scored(proxy, ANSWER, ["It opened in 1890."] * 3, context=PASSAGES)
    stored = await proxy.request("GET", f"/v1/uncertainty/{report['id']}")
    wrong = stored.json["claims"][1]
    assert (wrong["focus"], wrong["support"]) == (report["claims"][1]["focus"], "contradicted")
    assert [word in stored.data for word in (b"Marvolio", b"opened", b"saltwater")] == [store_text] * 3
    assert [wrong[name] is not None for name in ("text", "reason", "evidence")] == [store_text] * 3


@pytest.mark.parametrize(
    ("sentence", "right", "wrong"),
    [
        ("The maximum dose is 4 {} per day.", "mg", "g"),
        ("Shipping is free on orders {} $50.", "over", "under"),
        ("When interest rates rise, bond prices go {}.", "down", "up"),
    ],
)
async def test_another_unit_or_direction_is_flagged(proxy, sentence, right, wrong):
    source = sentence.format(right)
    for evidence in ({"context": [source]}, {"samples": [source] * 3}):
        reports = [await scored(proxy, sentence.format(word), **evidence) for word in (right, wrong)]
        assert [report["verdict"] for report in reports] == ["pass", "flag"]


@pytest.mark.parametrize(("price", "verdict"), [("4.99", "pass"), ("7.99", "flag")])
async def test_the_amount_that_was_asked_about_is_no_claim(proxy, price, verdict):
    answer = f"Hi Bob, I'll look into this for you. Shipping for a $30 order costs ${price}. Kind regards"
    terms = ["Shipping is free on orders over $50; otherwise it costs $4.99."]
    assert (await scored(proxy, answer, question="Shipping for a $30 order?", context=terms))[
        "verdict"
    ] == verdict


async def test_a_first_claim_that_samples_repeat_is_not_blamed_for_a_later_one(proxy, upstream):
    guide = "The hotel stands in the Alfama district of Lisbon. Small dogs are welcome for 15 euros a night."
    upstream.answer = "It stands in the Alfama district. Small dogs are welcome for 25 euros a night."
    upstream.samples = [upstream.answer.replace("25", "15")]
    report = (await proxy.chat(f"{guide}\n\nWhat should I know?", uncertainty={"context": guide})).report
    assert [claim["flagged"] for claim in report["claims"]] == [False, True]
