"""Every part of an answer is checked, asserts nothing, or is listed as unchecked with its reason."""

import pytest
from tests.support.upstream import Say

HOTEL = "The Hotel Lindqvist opened in 1923. It has 64 rooms. A night costs $140. Greta Holm runs it."
BLOCKING = {"action": "block", "on_unscored": "block", "context": [HOTEL], "profile": "fast"}
THINKING = [
    "<think>Maybe 900 rooms? The guide will know.</think>",
    "<think>\nMaybe 900 rooms?\n</think>\n\n",
    "Maybe 900 rooms? The guide will know.\n</think>\n\n",
    "<thought>Maybe 900 rooms?</thought> ",
    "[THINK]Maybe 900 rooms?[/THINK]",
    "<|channel>thought\nMaybe 900 rooms?<channel|>",
    "<|channel|>analysis<|message|>Maybe 900 rooms?<|end|><|start|>assistant<|channel|>final<|message|>",
    "analysisMaybe 900 rooms? The guide will know.assistantfinal",
]
BOOKING = [("book", {"nights": 2})]


def flagged(report):
    return [claim["text"] for claim in report["claims"] if claim["flagged"]]


def unchecked(report, text):
    return [(part["reason"], text[part["start"] : part["end"]]) for part in report.get("unchecked", ())]


async def grounded(proxy, upstream, answer, question="Tell me about the hotel."):
    upstream.answer = answer
    return (await proxy.chat(question, uncertainty={"context": [HOTEL], "profile": "fast"})).report


@pytest.mark.parametrize(
    "sentence",
    [
        "Thank you for your deposit of {}.",
        "I apologise for the charge of {}.",
        "Let me know if {} a night works for you.",
        "I can't offer a night for under {}.",
        "Would you like a night for {}?",
        "Here are the rooms at {} a night:",
        "## A night for {}\n",
        "**{} a night**\n",
        "~~~~~~\n\nA night costs {}.",
        "```\nA night costs {}.\n```\n",
        "```python\nx = 1\n\nA night costs {}.",
        "``` A night costs {}.",
        "```\nA night costs {}; it is worth it.\n```\n",
        "Would you like to hear about Greta Holm's rate of {}?",
    ],
)
async def test_a_figure_is_checked_whatever_it_is_wrapped_in(proxy, upstream, sentence):
    report = await grounded(
        proxy, upstream, f"It opened in 1923.\n\n{sentence.format('$75')}\nIt has 64 rooms."
    )
    assert ["$75" in text for text in flagged(report)] == [True]


@pytest.mark.parametrize(
    "answer",
    [
        "Thanks for your interest in Viktor Aalto's hotel. It has 64 rooms.",
        "## Run by Viktor Aalto himself\n\nIt has 64 rooms.",
        "## Heated saltwater pool and sauna\n\nIt has 64 rooms.",
        "Sorry for the closure in March. It has 64 rooms.",
        "It has 64 rooms. Would you like to hear about its founder Viktor Aalto?",
        "Would you like a room with 12 steps to the beach? It has 64 rooms.",
    ],
)
async def test_so_is_a_name_a_date_or_a_heading_that_says_something(proxy, upstream, answer):
    assert len(flagged(await grounded(proxy, upstream, answer))) == 1


@pytest.mark.parametrize(
    "opening",
    [
        "Hello Ines! Thank you for asking about booking 5521.",
        "Dear Customer,\n",
        "As an AI, I can't help with that.",
        "Here are 3 facts:\n",
        "## 1. Rooms\n",
        "## 5 Key Facts\n",
        "### Fact 1\n",
        "Let me know if you want 3 more examples!",
        "Would you like to hear more about Stockholm?",
        "## Step 2: Overview\n",
        "## About the Hotel Lindqvist\n",
        "| Year | Rooms |\n|---|---|\n",
    ],
)
async def test_courtesy_and_headings_that_add_nothing_are_no_claims(proxy, upstream, opening):
    report = await grounded(
        proxy, upstream, f"{opening}\nIt has 64 rooms.", "I am Ines, with booking 5521. Size?"
    )
    assert ([claim["text"] for claim in report["claims"]], report["verdict"]) == (
        ["It has 64 rooms."],
        "pass",
    )


async def test_a_fact_on_the_way_to_a_conclusion_is_checked_and_a_sum_is_not(proxy, upstream):
    question = "Did the hotel open before 1930, or after 1950?"
    upstream.answer = "The hotel was built by Aalto in 1899. That is early. So the answer is before."
    upstream.samples = ["The hotel was built by Aalto in 1923. So the answer is before."]
    assert flagged((await proxy.chat(question)).report) == ["The hotel was built by Aalto in 1899."]
    upstream.answer = "That leaves 9 eggs. They bring 9 * 2 = $18. So the answer is 18."
    upstream.samples = ["All would bring $32, less $14. So the answer is 18."]
    assert (await proxy.chat("She has 16 eggs, eats 7, and sells the rest at $2.")).report[
        "verdict"
    ] == "pass"


@pytest.mark.parametrize(
    ("question", "kind"),
    [
        ("Give me two big stories about the election", "factual"),
        ("Tell me some songs of ABBA", "factual"),
        ("Generate three top stories for today", "factual"),
        ("Tell me a story about a fox", "creative"),
        ("Write two songs about rain", "creative"),
    ],
)
async def test_only_a_request_to_make_something_up_is_creative(proxy, question, kind):
    assert (await proxy.chat(question)).report["kind"] == kind


async def test_a_users_wording_never_turns_the_context_check_off(start_proxy, upstream):
    upstream.answer = "Come stay, it's only $20 a night!"
    assert (await (await start_proxy(policy=BLOCKING)).chat("Write a slogan for the hotel.")).status == 422


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("thinking", THINKING)
async def test_only_the_final_answer_is_scored(start_proxy, upstream, thinking, stream):
    proxy = await start_proxy(policy=BLOCKING)
    upstream.answer = text = f"{thinking}It has 64 rooms."
    report = (await proxy.chat(stream=stream)).report
    ((claim,), (part,)) = report["claims"], unchecked(report, text)
    assert (report["verdict"], text[claim["start"] : claim["end"]]) == ("pass", "It has 64 rooms.")
    assert (part[0], part[1].strip()) == ("reasoning", thinking.strip())
    upstream.answer = f"{thinking}It has 46 rooms."
    assert (await proxy.chat(stream=stream)).status == 422


@pytest.mark.parametrize("answer", ["Paris", '{"city": "Paris"}'])
async def test_reasoning_changes_no_score_in_samples_logprobs_or_json(proxy, upstream, answer):
    upstream.answer, upstream.samples = answer, [answer]
    plain = (await proxy.chat()).report
    upstream.answer = Say(f"<think>Lyon? No.</think>{answer}", {"Lyon": 0.01})
    upstream.samples = [thinking + answer for thinking in THINKING[1:]]
    report = (await proxy.chat()).report
    assert [report[name] for name in ("kind", "score", "signals")] == [
        plain[n] for n in ("kind", "score", "signals")
    ]


@pytest.mark.parametrize(
    "answer",
    [
        "It has 46 rooms, and its website ends with `</think>` by mistake.",
        "It has 46 rooms. Strip the <think> and </think> tags.",
        "It has 46 rooms. Its page ends in **</think>** by mistake.",
        "It has 46 rooms. Its page ends so:\n\n    </think>\n\nThat is a mistake.",
        "analysisResult says that it has 46 rooms.",
        "It has 46 rooms.\n```xml\n<think>\na\n</think>\n```",
    ],
)
async def test_a_tag_that_is_only_mentioned_hides_nothing(proxy, upstream, answer):
    assert "46 rooms" in flagged(await grounded(proxy, upstream, answer))[0]


@pytest.mark.parametrize("opening", ["<think>", "analysis"])
async def test_an_answer_that_ends_while_reasoning_is_not_taken_to_assert_nothing(
    start_proxy, upstream, opening
):
    upstream.answer = Say(f"{opening}It has 46 rooms, I", finish_reason="length")
    reply = await (await start_proxy(policy=BLOCKING)).chat()
    assert (reply.status, reply.report["skipped"]["score"]["code"]) == (422, "reasoning_only")


async def test_a_citation_marker_is_no_part_of_a_claim_and_cannot_carry_words(proxy, upstream):
    marker = "\ue200cite\ue202turn0search3\ue202turn1news7\ue201"
    text = f"It opened in 1923. {marker} It has{marker} 46 rooms.{marker}"
    first, second = (await grounded(proxy, upstream, text))["claims"]
    assert (first["text"], first["flagged"], second["text"]) == (
        "It opened in 1923.",
        False,
        f"It has{marker} 46 rooms.",
    )
    assert text[second["focus"]["start"] : second["focus"]["end"]] == "46"
    assert flagged(
        await grounded(proxy, upstream, "It opened in 1923. \ue200cite\ue202It has 46 rooms.\ue201")
    )


async def test_redaction_takes_the_reasoning_out_too(start_proxy, upstream):
    upstream.answer = "<think>I will say 46 rooms.</think>It opened in 1923. It has 46 rooms."
    reply = await (await start_proxy(policy=BLOCKING | {"action": "redact"})).chat()
    assert reply.json["choices"][0]["message"]["content"] == "It opened in 1923."
    assert (reply.report["claims"][0]["start"], "unchecked" in reply.report) == (0, False)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\u2028"])
async def test_code_beside_prose_is_listed(proxy, upstream, end):
    text = "It has 64 rooms.\n\n```python\nrooms = 46\nprint(rooms)\n```".replace("\n", end)
    report = await grounded(proxy, upstream, text)
    assert (report["verdict"], unchecked(report, text)) == (
        "pass",
        [("code", f"rooms = 46{end}print(rooms)")],
    )


@pytest.mark.parametrize("context", [False, [HOTEL, "Book 2 nights."]])
async def test_prose_beside_a_tool_call_is_checked_and_small_talk_is_listed(proxy, upstream, context):
    upstream.samples = [Say("A night costs $140.", tool_calls=BOOKING), Say(None, tool_calls=BOOKING)]
    upstream.answer = Say("A night costs $75. I'll book it now.", tool_calls=BOOKING)
    report = (await proxy.chat("Book 2 nights.", uncertainty={"context": context})).report
    assert (report["kind"], report["verdict"], flagged(report)) == (
        "tool_call",
        "flag",
        ["A night costs $75."],
    )
    upstream.answer = Say(text := "I'll book 2 nights for you now.", tool_calls=BOOKING)
    report = (await proxy.chat("Book 2 nights.", uncertainty={"context": context})).report
    assert (report["verdict"], unchecked(report, text)) == ("pass", [("beside_tool_call", text)])


async def test_a_tag_after_the_answer_has_begun_hides_nothing(proxy, upstream):
    answer = "<think>a</think><think>b</think>It opened in 1923.\n<thought>\nIt has 46 rooms.\n</thought>"
    assert any("46 rooms" in text for text in flagged(await grounded(proxy, upstream, answer)))


@pytest.mark.parametrize("ending", ["Are you going to Sweden?", "Let me know if you need it in Spanish."])
async def test_a_closing_question_or_offer_is_not_held_against_the_samples(proxy, upstream, ending):
    upstream.answer, upstream.samples = f"{HOTEL} {ending}", [HOTEL]
    assert (await proxy.chat("Tell me about the Hotel Lindqvist.")).report["verdict"] == "pass"


@pytest.mark.parametrize(
    ("sentence", "is_checked"),
    [
        ("I'll charge you $64 now.", True),
        ("Charging 64 euros to your card.", True),
        ("Parking was included.", True),
        ("I'll charge you $140 now.", False),
        ("I'll add the $12 tax.", False),
        ("Checking all 64 rooms.", False),
    ],
)
async def test_an_intent_beside_a_tool_call_hides_no_price_or_fact(proxy, upstream, sentence, is_checked):
    upstream.answer, upstream.samples = Say(sentence, tool_calls=BOOKING), [Say(None, tool_calls=BOOKING)]
    guide = {"role": "system", "content": f'{HOTEL} {{"tax": 12}}'}
    messages = [guide, {"role": "user", "content": "Book 2 nights."}]
    report = (await proxy.chat(messages=messages, uncertainty={"context": True})).report
    assert [claim["text"] for claim in report["claims"]] == [sentence] * is_checked


@pytest.mark.parametrize(
    "data", ['[{"rooms": 46, "note": "a.</think>"}]', '{ "rooms": 46, "x": "[/THINK]" }']
)
async def test_a_closing_tag_inside_json_hides_no_field(proxy, upstream, data):
    report = await grounded(proxy, upstream, data)
    assert (report["kind"], report["verdict"], unchecked(report, data)) == ("structured", "flag", [])


@pytest.mark.parametrize(
    "answer",
    [
        "Could you give me your 6-digit booking code?",
        "What are the last four digits of your card?",
        "Do you mean wing 1 or wing 2?",
        "I don't have information after June 2024.",
    ],
)
async def test_a_figure_about_the_conversation_itself_is_no_claim(proxy, upstream, answer):
    assert (await grounded(proxy, upstream, answer))["skipped"]["score"]["code"] == "asserts_nothing"


async def test_a_cited_files_name_is_no_part_of_a_claim(proxy, upstream):
    assert (await grounded(proxy, upstream, "It has 64 rooms【4:0†Guest Guide 2031.pdf】."))[
        "verdict"
    ] == "pass"
