"""`dubito eval --judge llm` consults the upstream about recorded answers."""

import json

import pytest

from dubito.core.errors import SetupError

QUESTION = "What was her job?"
# Words alone rank these the wrong way round: the right answer shares none with its samples.
ROWS = [
    {"question": QUESTION, "answer": "Doctor", "samples": ["Physician"] * 4, "correct": True},
    {"question": QUESTION, "answer": "Pilot", "samples": ["Pilot", "Baker"] * 2, "correct": False},
]


@pytest.fixture
def judged(evaluate, upstream):
    rows = [{**row, "model": "m"} for row in ROWS]
    return lambda: evaluate(rows, "--judge", "llm", "--upstream", upstream.url, "--profile", "thorough")


def knows_synonyms(upstream):
    def hook(seen):
        pairs = json.loads(seen.body["messages"][1]["content"])["pairs"]
        verdicts = ("contradiction" if "Baker" in str(pair) else "entailment" for pair in pairs)
        return upstream.reply_as(seen, ["\n".join(f"{n}: {said}" for n, said in enumerate(verdicts, 1))])

    upstream.hook = hook


async def test_its_verdicts_decide_the_scores_and_are_paid_for_once(judged, evaluate, upstream):
    knows_synonyms(upstream)
    _, by_model = await judged()
    calls = len(upstream.seen)
    _, again = await judged()
    _, by_words = await evaluate(ROWS, "--profile", "thorough")

    assert [results["profiles"][0]["answers"]["auroc"] for results in (by_model, by_words)] == [1, 0]
    assert {seen.body["model"] for seen in upstream.seen} == {"m"}
    assert (len(upstream.seen), again["answers"]) == (calls, by_model["answers"])


async def test_a_judge_that_fails_is_reported_and_asked_again_next_time(judged, upstream):
    upstream.hook = lambda seen: upstream.reply_as(seen, ["They all agree!"])
    printed, _ = await judged()
    knows_synonyms(upstream)
    _, results = await judged()

    assert "the judge fell back to lexical on 2 of 2 answers" in printed
    assert results["profiles"][0]["answers"]["auroc"] == 1


async def test_it_needs_an_upstream(evaluate):
    with pytest.raises(SetupError, match="llm judge needs an upstream"):
        await evaluate(ROWS, "--judge", "llm")
