"""`context: auto`, the default: a request's own sources are evidence. All texts here are model-written."""

import json

import pytest
from tests.support.claims import flagged, focus

SHOP = """You are the assistant of an outdoor shop. Unused items can be returned within 30 days of delivery.
Standard shipping costs $6.95 and is free on orders over $75. Support is open on weekdays."""
ORDER = {"order": "A-2207", "status": "shipped", "carrier": "Nordpost", "total": 84.5}
FAST = {"profile": "fast"}


def user(text):
    return {"role": "user", "content": text}


def under_policy(question):
    return [{"role": "system", "content": SHOP}, user(question)]


def after_tool(result):
    call = {"id": "c1", "type": "function", "function": {"name": "get_order", "arguments": "{}"}}
    return [
        user("What did my order come to?"),
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": json.dumps(result)},
    ]


SOURCES = {
    "a system prompt": (
        under_policy("What does shipping cost?"),
        "Standard shipping costs {}.",
        "$6.95",
        "$9.95",
    ),
    "a tool's result": (after_tool(ORDER), "Your order's total is {}.", "$84.50", "$48.50"),
    "an id with an underscore": (
        after_tool({"refund_id": "rf_3318"}),
        "The refund's id is {}.",
        "rf_3318",
        "rf_3381",
    ),
    "a pasted document": (
        [user("Context: The ferry to Aldersey leaves at 9:40 and carries 310 passengers.\n\nHow many fit?")],
        "The ferry carries {} passengers.",
        "310",
        "130",
    ),
    "a summary": (
        [user("Summarise this: The council met on Monday. It approved a budget of $4.2 million for roads.")],
        "The council approved {} for roads.",
        "$4.2 million",
        "$2.4 million",
    ),
    "a translation": (
        [user("Translate into German: The bridge opened in 1912 and is 300 metres long.")],
        "Die Brücke wurde {} eröffnet und ist 300 Meter lang.",
        "1912",
        "1921",
    ),
}


async def report_on(proxy, upstream, messages, answer, samples=None, **options):
    upstream.answer, upstream.samples = answer, samples or [answer]
    return (await proxy.chat(messages=messages, uncertainty=options)).report


@pytest.mark.parametrize("options", [FAST, {}])
@pytest.mark.parametrize("source", SOURCES)
async def test_sources_clear_a_right_value_and_flag_a_wrong_one_that_all_samples_repeat(
    proxy, upstream, source, options
):
    messages, answer, right, wrong = SOURCES[source]
    report = await report_on(proxy, upstream, messages, answer.format(right), **options)
    assert (report["verdict"], report["claims"][0]["support"]) == ("pass", "supported")
    (claim,) = flagged(await report_on(proxy, upstream, messages, answer.format(wrong), **options))
    assert focus(claim).lstrip("$") == wrong.lstrip("$")


@pytest.mark.parametrize(("context", "verdict"), [("auto", "pass"), (True, "flag")])
async def test_what_the_sources_do_not_mention_is_left_to_the_samples(proxy, upstream, context, verdict):
    messages = under_policy("Which is the highest mountain in Scotland?")
    report = await report_on(proxy, upstream, messages, "Ben Nevis is the highest.", context=context)
    assert report["verdict"] == verdict


async def test_samples_do_not_clear_a_word_that_neither_they_nor_the_sources_have(start_proxy, upstream):
    proxy = await start_proxy(judge="verifier")
    messages = after_tool({"city": "Seattle", "temp_c": 14, "condition": "light rain"})
    messages[0] = user("Weather in Seattle?")
    answers = "It's 14°C with light rain in Seattle.", "It's 14°C and sunny in Seattle."
    reports = [await report_on(proxy, upstream, messages, answer, answers[:1]) for answer in answers]
    assert [report["verdict"] for report in reports] == ["pass", "flag"]


async def test_a_prompts_example_is_no_source(proxy, upstream):
    example = "## Example of our style\nCustomer: Is there a 15% voucher?\nAgent: Let me check."
    messages = [{"role": "system", "content": f"{example}\n\n{SHOP}"}, user("Any vouchers?")]
    report = await report_on(proxy, upstream, messages, "There is a 15% voucher.", **FAST)
    assert report["verdict"] != "pass"


async def test_another_german_noun_is_no_other_name(proxy, upstream):
    options = {"context": ["Die Lieferung dauert in der Regel 3 bis 4 Tage."], **FAST}
    answer = "Die Zustellung dauert in der Regel 3 bis 4 Tage."
    assert (await report_on(proxy, upstream, [user("Wie lange?")], answer, **options))["verdict"] == "pass"


async def test_sure_logprobs_do_not_pass_what_the_sources_could_have_shown(proxy, upstream):
    messages = under_policy("Is there a warranty?")
    report = await report_on(proxy, upstream, messages, "All tents have a 5-year warranty.", **FAST)
    assert report["verdict"] != "pass"


@pytest.mark.parametrize("context", ["auto", True])
async def test_courtesy_and_not_found_need_no_source(proxy, upstream, context):
    answer = (
        "Thanks for getting in touch! Unused items can be returned within 30 days. "
        "I couldn't find anything about exchanges. Is there anything else I can help with?"
    )
    report = await report_on(proxy, upstream, under_policy("Can I return it?"), answer, context=context)
    assert (report["verdict"], len(report["claims"])) == ("pass", 1)


@pytest.mark.parametrize("policy", [{"context": False}, {"scorer": 1}])
async def test_it_is_off_under_false_and_under_scorer_1(start_proxy, upstream, policy):
    messages, answer, _, wrong = SOURCES["a system prompt"]
    report = await report_on(await start_proxy(policy=policy), upstream, messages, answer.format(wrong))
    assert (report["verdict"], "support" in report["claims"][0]) == ("pass", False)


async def test_a_question_is_no_source(proxy, upstream):
    report = await report_on(
        proxy, upstream, [user("Did the bridge open in 1914?")], "No, it opened in 1912."
    )
    assert (report["verdict"], "support" in report["claims"][0]) == ("pass", False)


async def test_a_prompt_too_long_to_sample_is_checked_by_its_sources(start_proxy, upstream):
    proxy = await start_proxy(policy={"max_extra_tokens": 500})
    history = [{"event": f"scan {number}", "depot": "Malmö"} for number in range(400)]
    messages = after_tool(ORDER | {"history": history})
    reports = [
        await report_on(proxy, upstream, messages, f"Your order's total is {total}.")
        for total in ("$84.50", "$48.50")
    ]
    assert [(one["verdict"], one["usage"]["samples"]) for one in reports] == [("pass", 0), ("flag", 0)]
