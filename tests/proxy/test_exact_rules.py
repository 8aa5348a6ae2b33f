"""What scorer 2's rules settle against a context, with no model. The examples are model-written."""
# ruff: noqa: E501

import pytest
from tests.support.claims import flagged, focus, scored
from tests.support.proxy import chat_body

from dubito.core.generation import Span
from dubito.core.judging import Reading

TARIFF = "| Tier | Price | Seats |\n|---|---|---|\n| Starter | $15 | 3 |\n| Growth | $45 | 15 |\n| Scale | $120 | 45 |"
PARCELS = '{"parcels": [{"id": "PX1041", "weight_kg": 2.5, "fee_cents": 1250, "arrives": "2031-04-09T16:30:00"}, {"id": "PX2207", "weight_kg": 7, "fee_cents": 2100, "arrives": "2031-04-12T09:15:00"}]}'
FILING = "Statement of income\n(in millions)\n2030\n2029\nNet sales\n$\n48,215\n$\n44,930\nOperating income\n7,412\n6,108"
CAFE = "A flat white costs $4.20. A cinnamon bun costs $3.35. Delivery costs $6."

# A kind, a question, a context, an answer with a gap, what fills the gap rightly and wrongly, and the focus.
PAIRS = [
    ("currency", "", "A day ticket costs €18.", "A day ticket costs {}.", "18 euros", "$18", "$18"),
    ("currency field", "", '{"item": "kettle", "price": 34, "currency": "GBP"}', "The kettle's price is {}.", "£34", "$34", "$34"),
    ("unit", "", "Adults take 250 mg twice a day.", "Adults take {} twice a day.", "250 milligrams", "250 g", "250 g"),
    ("conversion", "", "The trail is 16 km long.", "The trail is {} long.", "about 10 miles", "16 miles", "16 miles"),
    ("temperature", "", "Bake the loaf at 200°C.", "Bake the loaf at {}.", "392°F", "200°F", "200°F"),
    ("duration", "", "The warranty lasts 24 months.", "The warranty lasts {}.", "two years", "24 weeks", "24 weeks"),
    ("period", "", "The locker costs $8 per month.", "The locker costs {}.", "$96 a year", "$8 a year", "$8"),
    ("noun", "", "The ferry carries 310 passengers and 64 cars.", "The ferry carries {} cars.", "64", "310", "310"),
    ("percent", "", '{"metric": "churn rate", "value": 0.125}', "The churn rate is {}.", "12.5%", "1.25%", "1.25%"),
    ("fraction", "", "In the poll, 75% of members backed the merger.", "In the poll, {} of members backed the merger.", "three quarters", "two thirds", "two thirds"),
    ("rounding", "", "The stadium holds 41,837 spectators.", "The stadium holds {} spectators.", "about 42,000", "about 52,000", "52,000"),
    ("bound", "", "The stadium holds 41,837 spectators.", "The stadium holds {} 40,000 spectators.", "more than", "fewer than", "40,000"),
    ("letter scale", "", "The fund raised $2,480,000.", "The fund raised {}.", "$2.5M", "$2.5B", "$2.5B"),
    ("header scale", "", FILING, "Net sales were {}.", "$48.2 billion", "$48.2 million", "$48.2 million"),
    ("lakh", "", "The flat sold for ₹85 lakh.", "The flat sold for {}.", "₹8,500,000", "₹85 crore", "₹85 crore"),
    ("bold", "", "The reservoir holds 36 billion litres.", "The reservoir holds **{}** billion litres.", "36", "63", "63** billion litres"),
    ("clock", "", "The last tram leaves at 23:40.", "The last tram leaves at {}.", "11:40 pm", "11:40 am", "11:40 am"),
    ("ISO date", "", PARCELS, "Parcel PX1041 arrives on {}, 2031.", "April 9", "April 12", "April 12"),
    ("ISO time", "", PARCELS, "Parcel PX1041 arrives at {}.", "4:30 PM", "9:15 AM", "9:15 AM"),
    ("key's unit", "", PARCELS, "The fee for parcel PX1041 is {}.", "$12.50", "$1,250", "$1,250"),
    ("code", "", PARCELS, "Parcel {} has a weight of 7 kg.", "PX2207", "PX2270", "PX2270"),
    ("row", "", TARIFF, "The Growth tier has a price of {}.", "$45", "$120", "$120"),
    ("column", "", TARIFF, "The Growth tier has {} seats.", "15", "45", "45"),
    ("row number", "", TARIFF, "| # | Tier | Seats |\n|---|---|---|\n| 1 | Scale | 45 |\n| 2 | Growth | {} |", "15", "3", "3"),
    ("subject", "", "The north pier is 85 metres long, and the south pier is 140 metres long.", "The north pier is {} long.", "85 metres", "140 metres", "140 metres"),
    ("other plan", "", "Solo costs $6 per seat per month. Studio costs $12 per seat per month. Agency costs $18 per seat per month.", "Studio costs {} per seat per month.", "$12", "$18", "$18"),
    ("record's id", "Where is my repair?", '{"ticket_id": "R-8841", "repair": {"state": "queued", "wait_days": 6}}', "It has a wait of {}.", "6 days", "9 days", "9 days"),
    ("term beside a date", "When is it due back?", "Loan date: 10 June 2031. Period: 14 days.", "It is due on {} 2031.", "24 June", "28 June", "28 June"),
    ("short answer", "How long is the south pier?", "The north pier is 85 metres long. The south pier is 140 metres long.", "{}", "140 m", "85 m", "85 m"),
    ("sum", "What do a flat white and a bun come to?", CAFE, "A flat white and a cinnamon bun cost {} together.", "$7.55", "$7.85", "$7.85"),
    ("product", "How much are 3 flat whites?", CAFE, "Three flat whites cost {}.", "$12.60", "$13.60", "$13.60"),
    ("difference", "", TARIFF, "The Scale tier costs {} more than the Growth tier.", "$75", "$85", "$85"),
    ("column sum", "How many seats in all?", TARIFF, "The tiers have {} seats in total.", "63", "68", "68"),
    ("discount", "", "The jacket costs $140. Members get a 15% discount.", "With the discount, members pay {} for the jacket.", "$119", "$109", "$109"),
    ("change", "", FILING, "Net sales grew by {}.", "7.3%", "9.3%", "9.3%"),
    ("shown", "What is the operating margin?", FILING, "Operating income is 7,412 / 48,215 * 100 = {} of net sales.", "15.4%", "17.4%", "17.4%"),
    ("reused", "What do a flat white and a bun cost with delivery?", CAFE, "A flat white and a bun cost $4.20 + $3.35 = $7.55. With delivery the total is {}.", "$13.55", "$14.55", "$14.55"),
    ("deadline", "I got it on 20 January. Until when can I return it?", "You can return an item within 21 days.", "You can return it until {}.", "February 10", "February 14", "February 14"),
    ("age", "", "Ines Carvalho was born in 1931. She died in 2004.", "Ines Carvalho died aged {}.", "73", "78", "78"),
    ("time span", "", "The workshop starts at 13:15 and ends at 14:45.", "The workshop takes {}.", "90 minutes", "70 minutes", "70 minutes"),
    ("outcome", "", '{"transfer": "T-88", "status": "rejected"}', "The transfer was {}.", "rejected", "approved", "approved"),
    ("false", "", '{"flat": "Elm Court", "balcony": false, "lift": true}', "Elm Court has {} balcony.", "no", "a", None),
    ("citation", "", ["Otters hold hands while they sleep.", "Puffins nest in burrows on cliffs."], "Puffins nest in burrows {}.", "[2]", "[1]", "[1]"),
    ("German", "", "Die Gärten des Schlosses wurden 1764 angelegt. Hunde sind in den Gärten erlaubt.", "Ein Hund ist im Garten {}.", "erlaubt", "nicht erlaubt", None),
    ("Spanish", "", "Los museos de la ciudad abrieron sus puertas en 1952.", "El museo de la ciudad abrió su puerta en {}.", "1952", "1925", "1925"),
]  # fmt: skip


async def checked(proxy, answer, context, question="", **options):
    context = [context] if isinstance(context, str) else context
    options = {"profile": "fast", "context": context} | options
    return await scored(proxy, answer, options.pop("samples", ()), question or "Tell me about it.", **options)


@pytest.mark.parametrize("pair", PAIRS, ids=[pair[0] for pair in PAIRS])
async def test_the_right_figure_passes_and_the_wrong_one_is_marked(proxy, pair):
    _, question, context, answer, right, wrong, marked = pair
    assert (await checked(proxy, answer.format(right), context, question))["verdict"] == "pass"
    (claim,) = flagged(await checked(proxy, answer.format(wrong), context, question))
    assert marked is None or focus(claim) == marked


async def test_a_conflict_quotes_the_row_that_it_is_about(proxy):
    (claim,) = flagged(await checked(proxy, "The Growth tier has a price of $120.", TARIFF))
    assert claim["support"] == "contradicted"
    assert claim["reason"] == 'the context says "Tier: Growth, Price: $45, Seats: 15."'


async def test_wrong_arithmetic_is_given_its_right_result(proxy):
    (claim,) = flagged(await checked(proxy, "They cost $4.20 + $3.35 = $7.65.", CAFE))
    assert claim["reason"] == "its own arithmetic gives 7.55"


async def test_a_sum_that_fits_by_chance_does_not_excuse_a_wrong_price(proxy):
    context = "The small box costs $10. The medium box costs $20. The large box costs $35."
    assert (await checked(proxy, "The large box costs $30.", context))["verdict"] == "flag"


async def test_a_claim_scores_the_same_whatever_follows_it(proxy):
    context = "The north pier is 85 metres long. The south pier is 140 metres long."
    reports = [
        await checked(proxy, f"85 metres.{rest}", context, "How long is the south pier?")
        for rest in ("", " It is made of oak. It cost $3 million.")
    ]
    assert reports[0]["claims"][0] == reports[1]["claims"][0]
    assert reports[0]["claims"][0]["flagged"]


@pytest.mark.parametrize(
    ("system", "user"),
    [
        (
            "Once the booking has been cancelled, tell the guest that their booking has been cancelled.",
            "Hello.",
        ),
        ('Be brief.\n\nExample reply: "Your booking has been cancelled."', "Hello."),
        ("Be brief.\n<example>Your booking has been cancelled.</example>", "Hello."),
        ("Be brief.", "Please get my booking cancelled."),
    ],
    ids=["rule", "example", "tagged example", "request"],
)
async def test_a_prompt_is_no_evidence_that_something_was_done(proxy, system, user):
    async def verdict(*results):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}, *results]
        options = {"profile": "fast", "context": True}
        body = chat_body("", answer="Your booking has been cancelled.", uncertainty=options) | {
            "messages": messages
        }
        return (await proxy.post("/v1/uncertainty", body)).report["verdict"]

    assert await verdict() == "flag"
    assert (
        await verdict({"role": "tool", "tool_call_id": "1", "content": '{"booking": "cancelled"}'}) == "pass"
    )


async def test_a_rule_is_evidence_of_what_holds_in_general(proxy):
    report = await checked(proxy, "Towels cost $2.", "If a guest asks, say that towels cost $2.")
    assert report["verdict"] == "pass"


async def test_where_negation_cannot_be_read_a_claim_is_unscored_but_its_figures_count(proxy):
    context = (
        "Müze pazartesi günleri ziyaretçi kabul etmiyor. Müzenin giriş ücreti 40 lira olarak belirlendi."
    )
    report = await checked(proxy, "Müze pazartesi günleri ziyaretçi kabul ediyor.", context)
    assert (report["verdict"], report["claims"][0]["score"]) == ("unscored", None)
    assert "negation" in report["claims"][0]["reason"]
    assert (await checked(proxy, "Müzenin giriş ücreti 90 lira olarak belirlendi.", context))[
        "verdict"
    ] == "flag"


async def test_samples_that_dispute_a_supported_claim_still_flag_it(proxy, start_proxy):
    answer = "The mill stands by the river. The town council carefully restored the ruined old mill in 1987."
    samples = ["The mill stands by the river. Volunteers rebuilt the old mill in 1978."] * 3
    report = await checked(proxy, answer, answer, profile="balanced", samples=samples)
    assert [(claim["support"], claim["flagged"]) for claim in report["claims"]] == [
        ("supported", False),
        ("supported", True),
    ]
    first = await checked(
        await start_proxy(policy={"scorer": 1}), answer, answer, profile="balanced", samples=samples
    )
    assert first["verdict"] == "pass"


async def test_a_method_needs_no_source_only_where_a_calculation_was_asked_for(proxy):
    answer = "The margin is calculated by dividing profit by turnover."
    assert (await checked(proxy, answer, FILING, "What is the operating margin?"))["verdict"] == "pass"
    assert (await checked(proxy, answer, CAFE, "What is on the menu?"))["verdict"] == "flag"


class ScriptedReader:
    """Doubts the given words of every claim that it is asked about."""

    def __init__(self, words, supported=0.001):
        self.words, self.supported, self.asked = words, supported, []

    async def read(self, question, passages, answer, spans, statements=None):
        self.asked += [span.of(answer) for span in spans]
        doubtful = Span(answer.index(self.words), answer.index(self.words) + len(self.words))
        return [Reading(self.supported, 1 - self.supported, 0, passages[0], doubtful)] * len(spans)


@pytest.mark.parametrize(
    ("answer", "doubted", "supported", "verdict"),
    [
        ("A flat white and a cinnamon bun cost $7.55 together.", "$7.55", 0.001, "pass"),
        ("| # | Item | Costs |\n|---|---|---|\n| 1 | Flat white | $4.20 |", "1", 0.001, "pass"),
        ("Delivery of a bun costs $6.", "of a bun", 0.001, "flag"),
        ("Delivery of a bun costs $6.", "of a bun", 0.999, "pass"),
        ("Delivery of a bun on a bicycle costs $61.", "$61", 0.999, "flag"),
    ],
)
async def test_exact_findings_overrule_the_model_either_way(proxy, answer, doubted, supported, verdict):
    proxy.dubito.engine.judges.reader = ScriptedReader(doubted, supported)
    assert (await checked(proxy, answer, CAFE))["verdict"] == verdict


async def test_the_model_is_not_asked_about_what_the_rules_settle(proxy):
    reader = proxy.dubito.engine.judges.reader = ScriptedReader("warm")
    await checked(proxy, "Delivery costs $6. A flat white costs $9.90. Buns are served warm.", CAFE)
    assert reader.asked == ["Buns are served warm."]
