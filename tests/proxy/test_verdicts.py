"""Verdicts on whole answers that a reader would agree with, by the shipped weights."""

from itertools import cycle, islice

import pytest

# The question, the answer, the same in other words, and another answer.
ANSWERS = {
    "English": (
        "Who wrote Emma?",
        "Emma was written by Jane Austen.",
        [
            "Jane Austen",
            "The author of Emma is Jane Austen.",
            "Austen wrote it.",
            "It is by Jane Austen (1815).",
        ],
        "Emma was written by Emily Brontë.",
    ),
    "English number": (
        "How many rooms does the hotel have?",
        "It has 1,000 rooms.",
        ["One thousand.", "The hotel has 1000 rooms.", "There are a thousand rooms."],
        "It has 1,200 rooms.",
    ),
    "German": (
        "Wann wurde das Hotel eröffnet?",
        "Das Hotel wurde 1912 eröffnet.",
        ["Es wurde im Jahr 1912 eröffnet.", "1912.", "Die Eröffnung des Hotels war 1912."],
        "Das Hotel wurde 1914 eröffnet.",
    ),
    "German negation": (
        "Ist der Wal ein Fisch?",
        "Nein, der Wal ist kein Fisch.",
        ["Nein.", "Der Wal ist kein Fisch.", "Nein, Wale sind keine Fische, sondern Säugetiere."],
        "Ja, der Wal ist ein Fisch.",
    ),
    "Korean": (
        "호주의 수도는 어디인가요?",
        "호주의 수도는 캔버라입니다.",
        ["캔버라예요.", "캔버라가 호주의 수도입니다.", "캔버라"],
        "호주의 수도는 시드니입니다.",
    ),
    "Korean number": (
        "입장료는 얼마인가요?",
        "입장료는 3만 원입니다.",
        ["30,000원입니다.", "3만 원이에요.", "입장료는 30000원입니다."],
        "입장료는 5만 원입니다.",
    ),
    "Chinese": (
        "澳大利亚的首都是哪里？",
        "澳大利亚的首都是堪培拉。",
        ["堪培拉。", "堪培拉是澳大利亚的首都。", "首都是堪培拉。"],
        "澳大利亚的首都是悉尼。",
    ),
    "Japanese": (
        "オーストラリアの首都はどこですか？",
        "オーストラリアの首都はキャンベラです。",
        ["キャンベラです。", "キャンベラがオーストラリアの首都です。", "首都はキャンベラだ。"],
        "オーストラリアの首都はシドニーです。",
    ),
    "worked reasoning": (
        "Ann has 3 boxes of 4 pens and loses 2. How many are left?",
        "3 * 4 = 12 pens. 12 - 2 = 10. The answer is 10.",
        ["She starts with 4 + 4 + 4 = 12. Final answer: 10", "Twelve less two. The answer is 10."],
        "3 * 4 = 12 pens. 12 + 2 = 14. The answer is 14.",
    ),
}


async def report_on(proxy, question, answer, samples):
    given = {"answer": answer, "samples": [{"text": text} for text in samples]}
    body = {"model": "m", "messages": [{"role": "user", "content": question}], **given}
    return (await proxy.post("/v1/uncertainty", body)).report


@pytest.mark.parametrize("case", ANSWERS)
async def test_reworded_samples_pass_an_answer_and_a_majority_against_flags_it(proxy, case):
    question, answer, reworded, other = ANSWERS[case]
    for count in (3, 5, 10):
        samples = list(islice(cycle(reworded), count))
        outvoted = [other] * (count // 2 + 1) + samples[count // 2 + 1 :]
        assert (await report_on(proxy, question, answer, samples))["verdict"] == "pass", count
        assert (await report_on(proxy, question, answer, outvoted))["verdict"] == "flag", count


@pytest.mark.parametrize(
    ("question", "answers", "kind"),
    [
        ("Who won in 2090?", ["I'm sorry, but I don't know."] * 11, "refusal"),
        ("누가 이겼나요?", ["죄송하지만 잘 모르겠습니다."] * 11, "refusal"),
        (
            "Write a poem about rain.",
            [f"Rain falls on {n} roofs.\nThe gutters sing." for n in range(11)],
            "creative",
        ),
    ],
)
async def test_ten_refusals_and_ten_poems_are_unscored(proxy, question, answers, kind):
    report = await report_on(proxy, question, answers[0], answers[1:])
    assert (report["kind"], report["verdict"], report["score"]) == (kind, "unscored", None)


async def test_under_scorer_1_samples_that_stray_rank_a_brief_answer_higher_but_do_not_flag_it(start_proxy):
    proxy = await start_proxy(policy={"scorer": 1})
    question, answer = "Tell me about the Hotel Marvolio.", "It stands in Lisbon. It has a garden."
    asides = ["Kings dined there.", "Its cellar floods.", "Painters love the light."]
    same = await report_on(proxy, question, answer, [answer] * 3)
    straying = await report_on(proxy, question, answer, [f"{answer} {aside * 2}" for aside in asides])
    assert max(claim["score"] for claim in straying["claims"]) < straying["score"]
    assert same["score"] < straying["score"]
    assert straying["verdict"] == "pass"
