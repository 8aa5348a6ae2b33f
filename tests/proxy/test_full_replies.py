"""Replies in full sentences are compared by their short answers. All texts here are model-written."""

import pytest
from tests.support.claims import flagged

# The question, the served answer, and two answers of a witness.
AGREED = [
    (
        "How long is the Channel Tunnel?",
        "The Channel Tunnel runs for **50.45 km** between Folkestone and Coquelles.",
        ("About 31.35 miles, most of it under the sea.", "It is 31.35 miles from portal to portal."),
    ),
    (
        "What does the lease cost each month?",
        "It comes to **$1,499.60** a month, before insurance.",
        ("Roughly $1,500, plus insurance.", "You would pay about $1,500."),
    ),
    (
        "When did the Suez Canal open?",
        "The Suez Canal opened on **17 November 1869**, after ten years of digging.",
        ("In 1869.", "That was late in 1869, under Ismail Pasha."),
    ),
    (
        "Which hormone drives the fight-or-flight response?",
        "The main hormone behind it is **epinephrine**, from the adrenal glands.",
        ("Adrenaline, also called epinephrine.", "It's adrenaline (epinephrine)."),
    ),
    (
        "What do the kidneys do?",
        "The kidneys **filter blood** all day long.",
        ("The kidneys **clean blood** all day long.", "All day long, the kidneys **filter the blood**."),
    ),
    (
        "Is a whale a mammal?",
        "Yes! Whales breathe air and nurse their young.",
        ("Whales have lungs and give milk, like us.", "They belong with the hoofed mammals, oddly enough."),
    ),
    (
        "How do I get the length of a Python list?",
        "Use `len(items)`, which returns the number of elements.",
        ("Just call `len(items)`.", "Like this:\n\n```python\nlen(items)\n```"),
    ),
    (
        "Who designed the Sagrada Família?",
        "It was designed by **Antoni Gaudí**, who worked on it until his death.",
        (
            "I know it as a basilica in Barcelona, but I can't recall the architect's name.",
            "It stands in the Eixample, but I'm not sure who designed it.",
        ),
    ),
    (
        "Three of us split a $72 bill and add a 25% tip. What does each pay?",
        "Tip: $72 × 0.25 = $18. With the bill, that is $90. Each of you pays **$30**.",
        ("**$30** each, of which $6 is the tip.", "It's $30 a head."),
    ),
]
# The same, with what the witness is reported to say.
DISPUTED = [
    (
        "Which is the largest moon of Saturn?",
        "The largest moon of Saturn is **Rhea**, an icy world.",
        (
            "Titan, by far. Rhea is only the second largest moon of Saturn.",
            "It is **Titan**. Rhea comes next.",
        ),
        "Titan",
    ),
    (
        "How many players does a rugby union side have?",
        "A rugby union side has **13 players** on the field.",
        (
            "A side has **15 players**. In rugby league it has 13 players.",
            "There are 15, and eight are forwards.",
        ),
        "15",
    ),
    (
        "When did the Suez Canal open?",
        "The Suez Canal opened on **17 November 1859**, at Port Said.",
        ("It opened on **17 November 1869**. Digging began in 1859.", "The opening was on 17 November 1869."),
        "17 November 1869",
    ),
    (
        "True or false: bats are blind.",
        "**True.** Bats find their way by sound.",
        ("False. All bats can see.", "Not true: many see very well."),
        "No",
    ),
    (
        "Three of us split a $72 bill and add a 25% tip. What does each pay?",
        "Tip: $72 × 0.25 = $18. Shared out, each of you pays **$24**.",
        ("**$30** each. That is $24 for the meal and $6 for the tip.", "It's $30, with the tip."),
        "30",
    ),
]


async def report_on(proxy, question, answer, samples, witness=(), system=()):
    given = [*({"text": text} for text in samples), *({"text": text, "model": "w"} for text in witness)]
    messages = [
        *({"role": "system", "content": text} for text in system),
        {"role": "user", "content": question},
    ]
    body = {"model": "m", "messages": messages, "answer": answer, "samples": given}
    return (await proxy.post("/v1/uncertainty", body)).json


@pytest.mark.parametrize(("question", "answer", "witness"), AGREED)
async def test_a_witness_that_puts_it_otherwise_is_no_dissent(proxy, question, answer, witness):
    assert (await report_on(proxy, question, answer, [answer] * 2, witness))["verdict"] == "pass"


@pytest.mark.parametrize(("question", "answer", "witness", "rival"), DISPUTED)
async def test_a_witness_with_another_answer_dissents_though_it_mentions_this_one(
    proxy, question, answer, witness, rival
):
    (claim,) = flagged(await report_on(proxy, question, answer, [answer] * 2, witness))
    assert claim["reason"] == f'the witness w says "{rival}"'


@pytest.mark.parametrize(
    ("question", "answer", "samples"),
    [
        (
            "Which countries make up the Benelux?",
            "It is made up of these three countries:\n\n- Belgium\n- The Netherlands\n- Luxembourg",
            (
                "It is Belgium, the Netherlands and Luxembourg.",
                "Its members are Luxembourg, Belgium and the Netherlands.",
            ),
        ),
        (
            "Who won the 2019 Rugby World Cup?",
            "**South Africa** won it, beating England 32–12 in Yokohama.",
            (
                "The winner was **South Africa**, with Siya Kolisi as captain.",
                "**South Africa** took their third title.",
            ),
        ),
        (
            "I cycle 45 km at 18 km/h and rest for 30 minutes. How long am I out?",
            "First the riding: 45 ÷ 18 = 2.5 hours.\n\nWith the rest, you are out for **3 hours**.",
            ("You are out for **3 hours** in all.", "It takes **3 hours**, including the break."),
        ),
    ],
)
async def test_a_lead_in_a_step_or_other_details_flag_nothing(proxy, question, answer, samples):
    assert (await report_on(proxy, question, answer, samples))["verdict"] == "pass"


@pytest.mark.parametrize(
    ("question", "answer", "sample", "verdict"),
    [
        (
            "Where is Petra?",
            "It is in **Jordan**, in the **Arabah**.",
            "In the **Arabah** of **Jordan**.",
            "pass",
        ),
        (
            "Try again.",
            "Sorry, the author is **Mary Shelley**.",
            "You're right, it is **Mary Shelley**.",
            "pass",
        ),
        ("Owls aren't blind, are they?", "Correct, owls aren't blind.", "No, owls aren't blind.", "pass"),
        ("Add 118 and 184, and then 100.", "118 + 184 = 302. Final answer: 402", "Final answer: 400", "flag"),
        (
            "Split $60 and a 10% tip in 3.",
            "The tip is 60 × 0.1 = **$6**. Each pays 66 / 3 = $23.",
            "The tip is 60 × 0.1 = **$6**. Each pays 66 / 3 = $22.",
            "flag",
        ),
        (
            "Which animal is the tallest?",
            "The tallest animal of all is the elephant.",
            "The tallest animal of all is the giraffe. The elephant comes next.",
            "flag",
        ),
        (
            "What causes rickets?",
            "**Rickets** is caused by a lack of iron.",
            "**Rickets** is caused by a lack of vitamin D.",
            "flag",
        ),
        (
            "Is Flash still supported?",
            "Flash is still **officially supported**.",
            "Flash is no longer **officially supported**.",
            "flag",
        ),
    ],
)
async def test_bold_type_and_an_opening_word_do_not_decide_alone(proxy, question, answer, sample, verdict):
    assert (await report_on(proxy, question, answer, [sample] * 3))["verdict"] == verdict


async def test_a_note_in_a_summarisers_instructions_is_not_its_text(proxy):
    system, answer = (
        ["Summarize the user's text.\nThe summary is shown in an app."],
        "Sales rose to $7.4 million.",
    )
    text = "The company said on Monday that its sales rose to $6.1 million in the last quarter."
    assert (await report_on(proxy, text, answer, [answer] * 2, system=system))["verdict"] == "flag"


async def test_a_disclaimer_is_no_claim(proxy):
    disclaimer = "As an AI language model, I do not have access to the exact costs of the bridge."
    answer = f"{disclaimer} It cost about $4 billion."
    report = await report_on(proxy, "How much did the bridge cost?", answer, ["It cost some $4 billion."] * 2)
    assert ([claim["text"] for claim in report["claims"]], report["verdict"]) == (
        ["It cost about $4 billion."],
        "pass",
    )


@pytest.mark.parametrize(("hour", "verdict"), [("9 am", "pass"), ("11 am", "flag")])
async def test_a_short_text_in_the_system_prompt_is_the_source(proxy, hour, verdict):
    system = ["Use this text to answer: The library opens at 9 am. It is shut on Sundays."]
    answer = f"The library opens at {hour}."
    assert (await report_on(proxy, "When does it open?", answer, [answer] * 2, system=system))[
        "verdict"
    ] == verdict
