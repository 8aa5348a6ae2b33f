"""How an answer is split into claims, and how samples score and explain each."""

import pytest
from tests.support.claims import LANGUAGES, flagged, focus, scored, texts
from tests.support.upstream import Say

from dubito.core.judging import Relation

TOWER = (
    "Great question! The Eiffel Tower is a wrought-iron tower in Paris, France. It was designed by Gustave "
    "Eiffel's engineering company and completed in {} for the World's Fair. At 330 metres, it was the "
    "tallest structure in the world until 1930. Today it draws roughly seven million visitors a year. "
    "Let me know if you'd like more!"
)
TOWER_SAMPLES = [
    "The Eiffel Tower, located on the Champ de Mars in Paris, is an iron lattice tower. Gustave Eiffel's "
    "firm built it between 1887 and 1889 as the entrance to the World's Fair. It stands 330 m tall and held "
    "the record as the world's tallest structure until 1930. About 7 million people visit annually.",
    "Built for the 1889 World's Fair, the Eiffel Tower is Paris's most famous landmark. The wrought-iron "
    "structure was the work of engineer Gustave Eiffel and his company. It is 330 metres high. It remained "
    "the tallest man-made structure until the Chrysler Building was finished in 1930. Nearly 7 million "
    "tourists go up each year.",
    "The Eiffel Tower is a 330-metre iron tower in Paris, France. It was finished in 1889 for the Exposition "
    "Universelle (World's Fair) and is named after Gustave Eiffel, whose company designed it. It was the "
    "world's tallest building for 41 years. It is one of the most visited monuments in the world, with "
    "around seven million visitors per year.",
]
HOTEL = "The hotel stands in Lisbon. It opened in 1912."


async def test_a_right_answer_passes_however_the_samples_word_it(proxy):
    report = await scored(proxy, TOWER.format(1889), TOWER_SAMPLES, "Tell me about the Eiffel Tower.")
    assert (report["verdict"], len(report["claims"])) == ("pass", 4)


async def test_one_wrong_date_in_it_is_flagged_and_marked(proxy):
    report = await scored(proxy, TOWER.format(1899), TOWER_SAMPLES, "Tell me about the Eiffel Tower.")
    (claim,) = flagged(report)
    assert (focus(claim), claim["reason"]) == ("1899", "3 of 3 samples give another year, such as 1889")
    assert (report["verdict"], report["score"]) == ("flag", claim["score"])


async def test_a_date_that_the_answer_gives_elsewhere_is_no_rival(proxy):
    answer = "The old stone hotel opened in 1912. The old stone hotel was sold to a bank in 1950."
    report = await scored(proxy, answer, ["The old stone hotel opened in 1912."] * 3)
    assert not report["claims"][0]["flagged"]
    assert report["claims"][1]["score"] < 0.95


async def test_only_prose_that_asserts_something_is_a_claim(proxy):
    answer = (
        "Hello! Here are the facts:\n\n## History\n1. It opened in 1912.\n- **Rooms:** 80\n\n"
        "| City | Country |\n|---|---|\n| Lisbon | Portugal |\n\n```python\nyear = 1850  # It is old.\n```\n"
        "🙂 It has a pool. ❌ Pets are allowed. I may be wrong. Would you like to know more?"
    )
    report = await scored(proxy, answer, [answer] * 3)
    assert texts(report) == [
        "It opened in 1912.",
        "**Rooms:** 80",
        "Lisbon | Portugal",
        "It has a pool.",
        "❌ Pets are allowed.",
    ]
    assert report["verdict"] == "pass"


async def test_a_hedge_does_not_hide_the_claim_that_it_holds(proxy):
    answer = "The hotel stands in Lisbon. I'm not sure, but I think it opened in 1914."
    (claim,) = flagged(await scored(proxy, answer, [HOTEL] * 3))
    assert focus(claim) == "1914"


@pytest.mark.parametrize(("source", "answer", "right", "wrong", "marked"), LANGUAGES)
async def test_values_and_negations_are_compared_exactly(proxy, source, answer, right, wrong, marked):
    assert (await scored(proxy, answer.format(right), [source] * 3))["verdict"] == "pass"
    report = await scored(proxy, answer.format(wrong), [source] * 3)
    assert [claim["flagged"] for claim in report["claims"]] == [False, True]
    if marked:
        assert focus(report["claims"][1]) == marked
    else:
        assert report["claims"][1]["reason"].startswith("contradicted by 3 of 3 samples, as in")


async def test_an_invention_is_marked_by_the_value_that_no_sample_has(proxy):
    answer = f"{HOTEL} Its ballroom was painted by Quillfeather in 1931."
    (claim,) = flagged(await scored(proxy, answer, [HOTEL] * 5, "Tell me about the Hotel Aviz."))
    assert (focus(claim), claim["reason"]) == ("1931", '"1931" is missing from 5 of 5 samples')


async def test_without_samples_the_least_likely_word_is_the_focus(proxy, upstream):
    upstream.answer = Say(HOTEL, {"1912": 0.02})
    (claim,) = flagged((await proxy.chat("Tell me about it.", uncertainty={"profile": "fast"})).report)
    assert focus(claim) == "1912"
    assert claim["reason"].startswith('the model was least sure of "1912", and weighed')


async def test_claims_with_no_evidence_are_unscored(proxy):
    report = await scored(proxy, HOTEL)
    assert (report["verdict"], [claim["score"] for claim in report["claims"]]) == ("unscored", [None, None])


class Recording:
    name = "nli"

    def __init__(self):
        self.pairs = []

    async def compare(self, pairs):
        self.pairs += pairs
        return [Relation(0.9, 0.0)] * len(pairs)


async def test_a_model_sees_a_claim_with_the_sentence_that_bears_on_it(proxy):
    judge = proxy.dubito.engine.judges.model = Recording()
    sample = "Lisbon is where the hotel stands. Its doors were first opened in 1912. It has a pool."
    report = await scored(proxy, HOTEL, [sample], profile="thorough")
    asked = {pair.hypothesis: pair.premise for pair in judge.pairs}
    assert asked["It opened in 1912."] == "Its doors were first opened in 1912."
    assert (report["judge"], report["verdict"]) == ("nli", "pass")


async def test_an_english_model_never_judges_korean(proxy):
    judge = proxy.dubito.engine.judges.model = Recording()
    source, answer, _, wrong, _ = LANGUAGES[0]
    report = await scored(proxy, answer.format(wrong), [source] * 3, "알려줘", profile="thorough")
    assert (report["judge"], report["verdict"], judge.pairs) == ("lexical", "flag", [])


async def test_the_long_answer_signals_come_when_asked_for(start_proxy):
    proxy = await start_proxy(policy={"scorer": 1})
    samples = [HOTEL, "The hotel stands in Lisbon."]
    asked = ["selfcheck_nli", "luq", "ungrounded"]
    signals = (await scored(proxy, HOTEL, samples, signals=asked, context=[HOTEL]))["signals"]
    # One claim in two lacks one sample in two. The short sample's only claim is in both others.
    assert [signals[name] for name in asked] == pytest.approx([1 / 4, (1 / 4 + 1 / 4 + 0) / 3, 0], abs=1e-6)


async def test_only_the_closest_samples_are_judged_and_a_signal_does_not_move_the_score(proxy):
    judge = proxy.dubito.engine.judges.model = Recording()
    samples = [f"The hotel stands in Lisbon. It has {word}." for word in ("gardens", "lifts", "bars")]
    samples += [
        f"The hotel stands in Lisbon. It opened {how}." for how in ("early", "late", "quietly", "soon")
    ]
    scores, counts = [], []
    for signals in ([], ["selfcheck_nli"]):
        scores.append((await scored(proxy, HOTEL, samples, profile="thorough", signals=signals))["score"])
        counts.append(len({pair for pair in judge.pairs if pair.hypothesis == "It opened in 1912."}))
    assert (counts, scores[0]) == ([3, 4], scores[1])
