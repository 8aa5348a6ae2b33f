"""A sentence is judged by its facts: other wording and other detail are no evidence against it."""

import math

import pytest

from dubito.core.generation import Alternative, Generation, Prompt, Span, Token, Turn
from dubito.core.sources import GivenSamples
from dubito.judge.lexical import LexicalJudge
from dubito.policy.options import Options
from dubito.policy.planner import Planner
from dubito.policy.policy import Policy
from dubito.scoring.engine import Engine, Judges
from dubito.scoring.pipeline import Scoring
from dubito.scoring.registry import Registry
from dubito.scoring.scorers import NEWEST
from dubito.text.token_doubt import token_doubt

ENGINE = Engine(NEWEST, Registry(NEWEST, {}, {}), Judges(LexicalJudge()))


async def report_on(question, answer, samples=(), **options):
    planner = Planner(Policy(deadline_ms=600_000), 20, ENGINE.registry.estimators)
    plan = planner.plan(Options(samples=len(samples), **options))
    answer = Generation(answer) if isinstance(answer, str) else answer
    given = GivenSamples([Generation(text) for text in samples])
    with Scoring(ENGINE, Prompt("m", (Turn("user", question),)), plan, given) as scoring:
        return (await scoring.score([answer])).report


def generated(*pieces):
    """A piece is a text that the model was sure of, or the probabilities of tokens, the chosen one first."""
    text, tokens = "", []
    for piece in pieces:
        listed = {piece: 1.0} if isinstance(piece, str) else piece
        others = tuple(Alternative(token, math.log(chance)) for token, chance in listed.items())
        tokens.append(Token(len(text), len(text) + len(others[0].token), others[0].logprob, others))
        text += others[0].token
    return Generation(text, tuple(tokens))


# Each has a question, a right answer, a wrong one, and three right samples. All are model-written.
CASES = """
What is photosynthesis?
It is the process by which plants use sunlight, water and carbon dioxide to make glucose and oxygen.
Photosynthesis is the breakdown of dead tissue by fungi living underground.
It is how green plants turn light energy into chemical energy, producing sugar from carbon dioxide and water.
Photosynthesis is the way plants, algae and some bacteria convert sunlight into food, releasing oxygen.
Plants capture light with chlorophyll and use it to build sugars from water and carbon dioxide.

What is inflation?
Inflation is the rate at which the general level of prices rises over time, reducing purchasing power.
Inflation is a tax that governments charge on imported cars.
Inflation is a sustained increase in the prices of goods and services in an economy.
It means that prices go up over time, so each unit of money buys less.
Inflation is the gradual loss of a currency's purchasing power as prices rise.

What is the capital of Australia?
The capital of Australia is Canberra, a planned city on the Molonglo River.
The capital of Australia is Sydney, a large city on the coast.
Canberra, located in the Australian Capital Territory, is the capital.
Australia's capital city is Canberra, which lies between Sydney and Melbourne.
It is Canberra, home to Parliament House.

Who wrote Pride and Prejudice?
Pride and Prejudice was written by the English novelist Jane Austen and published in 1813.
Pride and Prejudice was written by the English novelist Emily Bronte and published in 1813.
Jane Austen, who also wrote Emma, is the author of that novel.
The novel is the work of Jane Austen, a British writer of the Regency era.
It was written by the English author Jane Austen.

How tall is Mount Everest?
Mount Everest stands about 8,850 metres above sea level.
Mount Everest stands about 7,200 metres above sea level.
Everest is 8,849 metres high, according to a survey from 2020.
The summit reaches 8,849 metres, making it the highest point on Earth.
Its official height is 8,849 metres (29,032 feet).

When did the Berlin Wall fall?
The Berlin Wall fell on November 9, 1989, after weeks of mass protests.
The Berlin Wall fell on November 9, 1991, after weeks of mass protests.
It came down in 1989, paving the way for German reunification in 1990.
The wall was opened on 9 November 1989, when border guards let crowds through.
The Berlin Wall fell in November 1989, near the end of the Cold War.

Why is the sky blue?
The sky is blue because air molecules scatter short blue wavelengths of sunlight more strongly than red ones.
The sky is blue because it mirrors the surface of the oceans.
Because of Rayleigh scattering, in which molecules in the atmosphere scatter shorter wavelengths the most.
Sunlight is scattered by gases in the air, and blue light, having a short wavelength, scatters most.
Tiny molecules in the atmosphere scatter the blue part of sunlight in all directions.

What do mitochondria do?
Mitochondria generate most of the cell's energy by producing ATP through cellular respiration.
Mitochondria store genetic instructions and assemble proteins for export.
They convert nutrients into ATP, the molecule that cells use for energy.
Mitochondria are the powerhouses of the cell, supplying energy in the form of ATP.
They break down glucose with oxygen to release usable energy for the cell.

Which gas do plants take in?
Plants take in carbon dioxide from the air through tiny pores in their leaves.
Plants take in nitrogen from the air through tiny pores in their leaves.
Plants take in carbon dioxide from the air, using openings called stomata.
They take in carbon dioxide, which they need for photosynthesis.
Plants take in carbon dioxide through small pores on their leaves.

Is a whale a fish?
No, a whale is a mammal that breathes air and nurses its young.
Yes, a whale is a large fish that breathes air and nurses its young.
No, whales are warm-blooded marine mammals with lungs.
No, although they live in the ocean, whales are mammals.
No, it is a mammal, since it gives birth to live calves.

What does HTTP status 404 mean?
It means that the server could not find the requested resource.
It means that the user lacks permission and must log in first.
A 404 indicates that the page you asked for was not found on the server.
The status signals that the requested URL does not exist on the server.
It is the "Not Found" error, returned when a server cannot locate a resource.

What is the largest organ of the human body?
The largest organ is the skin, which protects the body and regulates its temperature.
The largest organ is the liver, which filters blood and produces bile.
The skin is the largest organ, covering about two square metres in adults.
It is the skin, a barrier against germs and injury.
The human body's largest organ is the skin, accounting for around 15% of its weight.

How many bones does an adult have?
An adult human skeleton typically has 206 bones, although the count varies slightly.
An adult human skeleton typically has 208 bones, although the count varies slightly.
Adults have 206 bones, while babies are born with about 270.
There are 206 bones in the adult body, over half of them in the hands and feet.
A grown person usually has 206 bones.

¿Qué es un volcán?
Un volcán es una abertura en la corteza terrestre por la que salen magma, gases y cenizas.
Un volcán es un río helado que desciende lentamente hacia el mar.
Es una estructura geológica por donde emerge el magma del interior de la Tierra en forma de lava y gases.
Un volcán es una montaña con un cráter que expulsa lava, cenizas y gases.
Se trata de una grieta de la corteza terrestre que deja escapar roca fundida.
"""
SENTENCES = [
    pytest.param(question, right, wrong, samples, id=question)
    for question, right, wrong, *samples in map(str.splitlines, CASES.strip().split("\n\n"))
]


@pytest.mark.parametrize(("question", "right", "wrong", "samples"), SENTENCES)
async def test_the_same_in_other_words_passes_and_another_fact_does_not(question, right, wrong, samples):
    reports = [await report_on(question, answer, samples) for answer in (right, wrong)]
    assert [report.verdict for report in reports] == ["pass", "flag"]


WHO, WHEN = "Who wrote Emma?", "When did the hotel open?"


@pytest.mark.parametrize(
    ("question", "pieces", "doubt"),
    [
        (WHO, [{"Austen": 0.3, "Bronte": 0.7}], 0.7),
        (WHO, [{"Austen": 0.3, "The": 0.4, "austen": 0.3}], 0),
        (WHO, [{"Austen": 0.3, "The": 0.4, "Bronte": 0.1}], 0.5),  # What is not listed may be a rival.
        (WHO, ["Emma was written by", {" Austen": 0.2, " novelist": 0.5, " the": 0.3}, " in England."], 0),
        (WHO, ["It is by", {" English": 0.2, " Jane": 0.8}, " novelist", " Jane", " Austen."], 0),
        (WHEN, ["The hotel first opened in", {" 19": 0.9, " 18": 0.1}, {"12": 0.5, "14": 0.5}, "."], 0.55),
        (WHEN, ["It", {" welcomed": 0.1, " received": 0.9}, " its first guests in", " 1912", "."], 0),
        ("How many legs has a spider?", [{"Eight": 0.4, "8": 0.6}], 0),
        ("What is a lever?", ["A rigid bar", {" used": 0.1, " made": 0.9}, " to move heavy loads."], 0),
        (
            "What does cold do?",
            ["It makes the volume of metal", {" rise": 0.4, " fall": 0.6}, " slowly."],
            0.6,
        ),
        ("Is it safe?", [{"Yes": 0.6, "No": 0.4}, ", most people tolerate small doses well."], 0.4),
        (
            "Which organ is largest?",
            ["The largest is the", {" liver": 0.5, " skin": 0.5}, ", a big gland."],
            0.5,
        ),
        ("Pick one.\na) red\nb) blue", [{"b": 0.75, "a": 0.25}], 0.25),
        ("Route it to one of: billing, sales.", [{"billing": 0.75, "sales": 0.25}], 0.25),
    ],
)
def test_a_token_is_doubted_only_for_rivals_that_change_a_fact(question, pieces, doubt):
    answer = generated(*pieces)
    found = token_doubt(answer.text, Span(0, len(answer.text)), answer.tokens, question)
    assert 1 - math.exp(-found.nll) == pytest.approx(doubt, abs=1e-6)


def test_the_weakest_word_is_named_with_its_rival():
    answer = generated("It opened in", " 19", {"12": 0.5, "14": 0.3, "09": 0.2}, ".")
    found = token_doubt(answer.text, Span(0, len(answer.text)), answer.tokens, WHEN)
    assert (found.weakest.of(answer.text), found.rival) == ("1912", "1914")
    assert token_doubt(answer.text, Span(0, len(answer.text)), answer.tokens[:2], WHEN) is None


async def test_unlikely_wording_flags_nothing():
    answer = generated(
        "A lever is a rigid bar", {" used": 0.05, " that": 0.5, " made": 0.45}, " to move loads."
    )
    assert (await report_on("What is a lever?", answer)).verdict == "pass"


async def test_a_bare_phrase_with_another_word_is_no_rewording():
    report = await report_on(
        "What goes in a kir?", "red wine", ["white wine", "dry white wine", "white wine"]
    )
    assert report.verdict == "flag"


@pytest.mark.parametrize("samples", [0, 3, 5, 10])
@pytest.mark.parametrize("labels", [None, ("a", "b")])
async def test_a_model_that_always_sounds_sure_keeps_its_ranking(samples, labels):
    answers = [generated({"b": 1 - 10.0**-places, "a": 10.0**-places}) for places in range(15, 0, -1)]
    reports = [await report_on("Is it a) or b)?", one, ["b"] * samples, labels=labels) for one in answers]
    scores = [report.score for report in reports]
    assert scores == sorted(set(scores))
