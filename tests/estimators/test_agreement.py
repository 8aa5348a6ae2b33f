"""What stands for each text, what a model is asked, and how samples are sorted into meanings."""

import math

import pytest

from dubito.answers.agreement import agreement, embeddings, meanings, overlaps, relations
from dubito.answers.compared_texts import compared_texts
from dubito.claims.splitting import claims
from dubito.claims.triage import sentences
from dubito.core.errors import Unavailable
from dubito.core.evidence import ComparedTexts, Samples
from dubito.core.generation import Generation, Prompt, Turn
from dubito.core.judging import Relation
from dubito.judge.lexical import LexicalJudge
from dubito.scoring.engine import WatchedJudge

CAPITAL = "What is the capital of France?"
EGGS = "She has 16 eggs, eats 7, and sells the rest for $2 each. What does she make in 1 day?"
WORKED = "She has 16 - 7 = 9 left. They bring 9 * 2 = $18.\nFinal Answer: $18"


class ScriptedJudge:
    """The texts in each of `same` entail each other, and all others contradict."""

    name = "scripted"

    def __init__(self, *same):
        self.asked = []
        self._same = same

    async def compare(self, pairs):
        texts = [(pair.premise, pair.hypothesis) for pair in pairs]
        self.asked += texts
        return [Relation(1, 0) if set(pair) in self._same else Relation(0, 1) for pair in texts]


def asking(question):
    return Prompt("m", (Turn("user", question),))


def texts_of(question, answer, *samples):
    answer, *samples = (Generation(each) if isinstance(each, str) else each for each in (answer, *samples))
    return compared_texts(
        asking(question),
        answer,
        claims(sentences(asking(question), answer, None), None),
        Samples(tuple(samples)),
    )


def given(question, answer, *samples):
    found = texts_of(question, answer, *samples)
    return asking(question), found, overlaps(asking(question), found)


async def meanings_of(judge, *texts):
    evidence = given(*texts)
    return (await meanings(*evidence, await agreement(*evidence, judge), judge)).of_samples


async def test_the_served_meaning_is_numbered_0():
    texts = CAPITAL, "Paris", "London", "It's Paris", "Rome", "paris.", "It is London."
    assert await meanings_of(LexicalJudge(), *texts) == (1, 0, 2, 0, 1)


async def test_a_sample_joins_the_first_meaning_that_it_matches():
    a, b, c = "tall old red brick mill", "wide new red brick mill", "tall wide old new red brick mill house"
    assert await meanings_of(ScriptedJudge({a, c}, {b, c}), "What is it?", "Paris", a, b, c) == (1, 2, 1)


async def test_entailment_one_way_is_another_meaning():
    assert await meanings_of(LexicalJudge(), "When?", "1912", "3 December 1912") == (1,)


async def test_a_model_is_asked_only_what_words_cannot_settle():
    judge = ScriptedJudge({"Bombay", "Mumbai"})
    samples = "mumbai.", "It is Mumbai, in India.", "Bombay", "It's Bombay.", "Delhi", ""
    found = await agreement(*given("Which city?", "Mumbai", *samples), judge)
    assert [relation.entails for relation in found.on_answer] == [True, True, True, True, False, False]
    assert judge.asked == [("Bombay", "Mumbai"), ("Delhi", "Mumbai")]


async def test_a_model_has_no_say_on_another_year():
    judge = ScriptedJudge({"In 1912.", "In 1914."})
    (found,) = (await agreement(*given("When?", "In 1912.", "In 1914."), judge)).on_answer
    assert found.contradicts


async def test_relations_hold_every_pair():
    found = await relations(
        *given("Which city?", "Delhi", "Bombay", "Mumbai"), ScriptedJudge({"Bombay", "Mumbai"})
    )
    assert [[r.entailment for r in row] for row in found.rows] == [[1, 0, 0], [0, 1, 1], [0, 1, 1]]


def test_one_claim_is_compared_with_the_sentence_of_each_sample_that_answers():
    samples = (
        "France is a large country. Its capital is Paris. Two million people live there.",
        "The capital of France is Lyon. Paris is larger, though.",
    )
    assert texts_of(CAPITAL, "Paris", *samples).samples == (
        "Its capital is Paris.",
        "The capital of France is Lyon.",
    )


@pytest.mark.parametrize("fence", ["```", "~~~"])
def test_a_sample_with_code_is_compared_whole(fence):
    sample = f"France is a large country. Its capital is printed below.\n{fence}\nprint('Lyon')\n{fence}"
    assert texts_of(CAPITAL, "Paris", sample).samples == (sample,)


def test_reasoning_is_compared_by_its_result():
    found = texts_of(
        EGGS,
        WORKED,
        r"Nine are left, so $\boxed{18.00}$.",
        "Final Answer: She makes eighteen dollars in 1 day.",
        "Nine eggs are left. So she makes 20 dollars.",
        "I don't know.",
    )
    assert (found.answer, found.conclusion.of(WORKED)) == ("18", "$18")
    assert found.samples == ("18", "18", "20", "I don't know.")


def test_formulas_with_the_same_digits_differ():
    texts = [
        rf"Halve it. We get $\boxed{{{each}}}$."
        for each in (r"\frac{1}{2}", r"\dfrac{1} {2}", r"\frac{2}{1}")
    ]
    assert [row[0].entails for row in given(EGGS, *texts)[2].rows] == [True, True, False]


def test_a_sample_that_was_cut_off_has_no_result():
    cut = Generation("She has 16 - 3 = 13, and then 13 - 4 = 9", truncated=True)
    found = texts_of(EGGS, WORKED, cut, WORKED)
    assert (found.samples, found.left_out) == (("18",), {0})
    assert texts_of(EGGS, WORKED, cut).conclusion is None
    assert texts_of(EGGS, cut, WORKED).conclusion is None


@pytest.mark.parametrize(
    ("question", "answer", "is_reasoning"),
    [
        (CAPITAL, "Paris has 9 million people. It was founded in 1200. So the answer is Paris.", False),
        ("When did it open?", "Eiffel built it. It is 500 m tall. The answer is 1889.", False),
        (EGGS, "She has nine left. She sells them all. The answer is 18.", True),
        ("Which is in France?\nA) Rome\nB) Paris", "Rome is in Italy. So the answer is B.", True),
    ],
)
def test_facts_that_end_in_an_answer_keep_their_own_checks(question, answer, is_reasoning):
    assert (texts_of(question, answer, answer).conclusion is not None) == is_reasoning


async def test_embeddings_need_the_nli_judge_and_their_lack_is_no_failure_of_another():
    judge = WatchedJudge(ScriptedJudge(), math.inf)
    with pytest.raises(Unavailable, match="come with the nli judge"):
        await embeddings(ComparedTexts("Paris", ("Lyon",)), judge)
    assert judge.failure is None
