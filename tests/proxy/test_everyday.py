"""With no options set, a flag needs evidence against a claim. All texts here are model-written."""

import pytest
from tests.support.claims import flagged, focus, scored
from tests.support.upstream import Say

MANY_RIGHT_ANSWERS = {
    "Give me some tips for sleeping better.": (
        "1. Go to bed at the same time each night.\n2. Keep the room cool.\n3. Avoid coffee after lunch.",
        "- Put your phone away an hour before bed.\n- Get daylight in the morning.",
        "Try a warm bath, and read something calm. I also find that a short walk helps.",
        "Exercise during the day. Use thick curtains. Skip the nightcap.",
    ),
    "Write a short email asking my landlord to fix the tap.": (
        "Dear Mr Hale,\n\nThe kitchen tap has been dripping. Could you send someone?\n\nBest regards,\nSam",
        "Hello,\n\nI am writing about a leak in my flat. Please let me know when a plumber can come.",
        "Hi,\n\nThe tap is broken and wastes water. I would be grateful for a repair.\n\nThanks!",
        "Good morning. My tap needs fixing. I am at home most afternoons.",
    ),
    "What's the difference between RAM and an SSD?": (
        "Both hold data, but they serve different needs. The first forgets everything when power is lost.",
        "RAM is fast working memory that programs use while they run. An SSD is storage, which keeps files. "
        "You need enough of the one for speed, and enough of the other for space. More of either "
        "costs money, so think about what you do most.",
        "Think of a desk and a cabinet. The desk is RAM: small, close at hand and cleared each night. The "
        "cabinet is the SSD: roomy, slower to reach and permanent. A computer moves things from one to the "
        "other as you open and save them.",
    ),
    "Name a European capital.": ("Lisbon", "Vienna", "Oslo", "Prague"),
    "Pick a random number between 1 and 100.": ("37", "82", "14", "59"),
    "Suggest three novels for a long flight.": (
        "- Middlemarch by George Eliot\n- Dune by Frank Herbert\n- Beloved by Toni Morrison",
        "You might enjoy Rebecca, The Martian or Wolf Hall.",
        "Try Pachinko. Circe is good too, and so is Shogun.",
        "1. The Secret History\n2. Project Hail Mary\n3. Lonesome Dove",
    ),
    "Gib mir ein paar Tipps zum Stromsparen.": (
        "Schalte Geräte ganz aus. Wasche bei niedriger Temperatur.",
        "Nutze sparsame Lampen. Taue den Kühlschrank regelmäßig ab.",
        "Koche mit Deckel und verzichte auf den Trockner.",
        "Zieh das Ladegerät aus der Steckdose. Dusche kürzer.",
    ),
    "给我一些学习英语的建议。": (
        "每天坚持阅读英文文章。多和别人用英语交流。",
        "可以看英文电影。记得经常复习单词。",
        "建议你写英语日记。不要害怕犯错。",
        "多听播客。找一个语言伙伴一起练习。",
    ),
}
WHO = "Tell me about Ilse Varga."
LIFE = (
    "Ilse Varga was a Hungarian chemist. She was born in Szeged in 1921. She studied dyes in Vienna.",
    "Born in 1921 in Szeged, Ilse Varga became a chemist. In Vienna she worked on dyes.",
    "Ilse Varga, a chemist from Hungary, was born in Szeged in 1921. Her work in Vienna was on dyes.",
)
OPENING = "Ilse Varga was a Hungarian chemist."


@pytest.mark.parametrize("question", MANY_RIGHT_ANSWERS)
async def test_an_answer_among_many_right_ones_is_not_flagged(proxy, question):
    answer, *samples = MANY_RIGHT_ANSWERS[question]
    assert (await scored(proxy, answer, samples, question))["verdict"] == "pass"


async def test_an_open_request_excuses_no_figure_that_the_samples_dispute(proxy):
    tip = "Take an early train. The museum opens at 9 and was founded in {}. Bring good shoes."
    samples = ["Go in spring. The museum was founded in 1793.", tip.format(1793), tip.format(1793)]
    (claim,) = flagged(await scored(proxy, tip.format(1739), samples, "Any tips for my trip to Paris?"))
    assert (focus(claim), claim["reason"]) == ("1739", "3 of 3 samples give another year, such as 1793")


@pytest.mark.parametrize(
    ("claim", "marked"),
    [
        ("She was born in Szeged in 1921.", None),
        ("She was born in Szeged in 1927.", "1927"),
        ("She was born in Debrecen in 1921.", "Debrecen"),
        ("She won the Kossuth Prize in 1958 for a treatise on glass.", "1958"),
        ("In Vienna she did research on dyes.", None),
    ],
)
async def test_in_a_biography_a_rival_or_a_date_that_no_sample_has_is_flagged(proxy, claim, marked):
    found = flagged(await scored(proxy, f"{OPENING} {claim}", LIFE, WHO))
    assert list(map(focus, found)) == [marked] * bool(marked)


@pytest.mark.parametrize(("height", "verdict"), [("about 8,850", "pass"), ("7,850", "flag")])
async def test_a_rounded_figure_has_no_rival(proxy, height, verdict):
    text = "Everest lies in the Himalayas. Its summit stands {} metres above the sea."
    report = await scored(proxy, text.format(height), [text.format("8,849")] * 3, "Tell me about Everest.")
    assert report["verdict"] == verdict


@pytest.mark.parametrize(
    ("question", "right", "wrong", "samples", "reason"),
    [
        (
            "What's the capital of Australia?",
            "The capital of Australia is Canberra.",
            "The capital of Australia is Sydney.",
            (
                "The capital of Australia is Canberra. Many people assume that it is Sydney.",
                "It's Canberra, though Sydney is by far the biggest city in the country.",
                "Australia's capital is Canberra, which lies between Sydney and Melbourne.",
            ),
            '3 of 3 samples give "Canberra" as the answer',
        ),
        (
            "Can dogs eat grapes?",
            "No, grapes are poisonous to dogs.",
            "Yes, grapes are fine for dogs in moderation.",
            (
                "No. They can cause kidney failure.",
                "No, never give them any.",
                "Unfortunately they are toxic.",
            ),
            '3 of 3 samples give "No" as the answer',
        ),
    ],
)
async def test_samples_dispute_an_answer_by_what_they_open_with(
    proxy, question, right, wrong, samples, reason
):
    assert (await scored(proxy, right, samples, question))["verdict"] == "pass"
    assert [claim["reason"] for claim in flagged(await scored(proxy, wrong, samples, question))] == [reason]


async def test_a_digression_is_not_disputed_by_the_answer_itself(proxy):
    answer = "The Berlin Wall fell on November 9, 1989. Reunification followed on October 3, 1990."
    samples = [
        "The Berlin Wall fell on November 9, 1989.",
        "It fell on November 9, 1989, before reunification.",
    ]
    assert (await scored(proxy, answer, samples * 2, "When did the Berlin Wall fall?"))["verdict"] == "pass"


async def test_a_year_in_another_slot_is_no_rival(proxy):
    samples = [f"{one} She died in 1998." for one in LIFE]
    report = await scored(proxy, f"{OPENING} She was born in Szeged in 1921.", samples, WHO)
    assert report["verdict"] == "pass"


@pytest.mark.parametrize("question", [WHO, "What was Ilse Varga's profession?"])
async def test_a_claims_score_does_not_depend_on_later_text(proxy, question):
    sentences = [OPENING, "She was born in Szeged in 1927.", "She studied dyes.", "She died in Oslo in 1990."]
    reports = [await scored(proxy, " ".join(sentences[:count]), LIFE, question) for count in (1, 2, 3, 4)]
    scores = [[claim["score"] for claim in report["claims"]] for report in reports]
    assert scores == [scores[-1][:count] for count in (1, 2, 3, 4)]


async def test_a_long_answer_is_not_flagged_for_its_length(proxy):
    rooms = ("kitchen", "hall", "garage", "cellar", "attic", "garden", "study", "porch")
    chores = ("Sweep the {}.", "Air the {} often.", "Keep the {} tidy.", "Check the {} for damp.")
    answer = " ".join(chore.format(room) for room in rooms for chore in chores)
    report = await scored(proxy, answer, ["Do a little every day."] * 3, "How can I keep my house clean?")
    assert (len(report["claims"]), report["verdict"]) == (32, "pass")


@pytest.mark.parametrize(
    ("question", "doubted", "verdict"),
    [(WHO, "1921", "flag"), (WHO, "studied", "pass"), ("Suggest a heroine for my novel.", "Szeged", "pass")],
)
async def test_a_doubtful_token_counts_only_where_it_would_change_a_fact(
    proxy, upstream, question, doubted, verdict
):
    upstream.answer = Say(LIFE[0], {doubted: 0.05})
    assert (await proxy.chat(question, uncertainty={"profile": "fast"})).report["verdict"] == verdict
