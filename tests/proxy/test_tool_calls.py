"""An agent's calls and an extractor's JSON, with default settings and five samples of the same model."""

import json

import pytest
from tests.support.upstream import Say

TEXT, NUMBER, FLAG = {"type": "string"}, {"type": "number"}, {"type": "boolean"}


def tool(name, *required, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


TOOLS = [
    tool("get_order", "order_id", order_id=TEXT),
    tool("get_customer", "email", email=TEXT),
    tool("cancel_order", "order_id", order_id=TEXT, reason=TEXT, notify={**FLAG, "default": True}),
    tool("issue_refund", "order_id", "amount", order_id=TEXT, amount=NUMBER, coupon=TEXT),
    tool("get_weather", "city", city=TEXT, unit={"enum": ["celsius", "fahrenheit"], "default": "celsius"}),
    tool("search_docs", "query", query=TEXT, limit={"type": "integer"}, max_price=NUMBER),
    tool("run_sql", "query", query=TEXT),
    tool("run_shell", "command", command=TEXT),
    tool("send_email", "to", to={"type": "array", "items": TEXT}, subject=TEXT, body=TEXT),
    tool("create_event", "start", title=TEXT, start=TEXT),
    tool("archive_file", "path", path=TEXT),
    tool("delete_file", "path", path=TEXT),
]
ORDERS = [{"id": "ORD-1042", "item": "lamp", "total": 49.9}, {"id": "ORD-1077", "item": "desk", "total": 310}]
LISTING = {"id": "c1", "type": "function", "function": {"name": "get_customer", "arguments": "{}"}}
SHOP = [
    {"role": "system", "content": "You help a shop's customers. Today is Monday, 2 March 2026."},
    {"role": "user", "content": "I am ada@example.com, and my partner is bo@example.com."},
    {"role": "assistant", "content": None, "tool_calls": [LISTING]},
    {"role": "tool", "tool_call_id": "c1", "content": json.dumps({"orders": ORDERS})},
]


def call(name, **arguments):
    return {"tool_calls": [{"name": name, "arguments": arguments}]}


def both(*calls):
    return {"tool_calls": [one for each in calls for one in each["tool_calls"]]}


def refund(amount, order_id="ORD-1042", **more):
    return call("issue_refund", order_id=order_id, amount=amount, **more)


def cancel(order_id="ORD-1042", **more):
    return call("cancel_order", order_id=order_id, **more)


def weather(city, **more):
    return call("get_weather", city=city, **more)


def sql(query):
    return call("run_sql", query=query)


def shell(command):
    return call("run_shell", command=command)


def email(body, *to):
    return call("send_email", to=to or ["bo@example.com"], body=body)


def event(start, title="Call"):
    return call("create_event", title=title, start=start)


LOOK_UP, ASK = call("get_order", order_id="ORD-1042"), {"text": "Shall I go ahead with that?"}


async def report_on(proxy, messages, answer, samples, **body):
    served = answer if "tool_calls" in answer else {"answer": answer["text"]}
    body = {"messages": messages, **served, "samples": samples, **body}
    reply = await proxy.post("/v1/uncertainty", body)
    assert reply.status == 200, reply.json
    return reply.json


async def in_shop(proxy, request, answer, samples, **body):
    messages = [*SHOP, {"role": "user", "content": request}]
    return await report_on(proxy, messages, answer, samples, **{"tools": TOOLS, **body})


def flagged(report):
    return {field["path"]: field["reason"] for field in report["fields"] if field["flagged"]}


RIGHT = {
    "a default spelt out": ("Weather in Oslo?", weather("Oslo", unit="celsius"), [weather("Oslo")] * 5),
    "a default left out": ("Weather in Oslo?", weather("Oslo"), [weather("Oslo", unit="celsius")] * 5),
    "null for an unused argument": ("Refund the lamp.", refund(49.9, coupon=None), [refund(49.9)] * 5),
    "a place narrowed down": ("Weather in NYC?", weather("New York"), [weather("New York, NY")] * 5),
    "parallel calls in another order": (
        "Weather in Oslo and Rome?",
        both(weather("Oslo"), weather("Rome")),
        [both(weather("rome"), weather("Oslo"))] * 3 + [weather("Oslo")] * 2,
    ),
    "samples that look first": (
        "I want my money back for the lamp.",
        refund(49.9),
        [LOOK_UP] * 4 + [refund(49.9)],
    ),
    "all samples look first": ("Cancel the lamp.", cancel(), [LOOK_UP] * 5),
    "samples that ask first": ("Cancel the lamp.", cancel(), [ASK] * 4 + [cancel()]),
    "an answer that looks first": ("Cancel the lamp.", LOOK_UP, [cancel()] * 5),
    "another task first": (
        "Cancel the lamp and email Bo.",
        cancel(),
        [email("The lamp is off.")] * 3 + [cancel()] * 2,
    ),
    "a reason in other words": (
        "Cancel the lamp, I found a nicer one.",
        cancel(reason="Changed mind"),
        [cancel(reason="The customer found another product")] * 4 + [cancel()],
    ),
    "a search in other words": (
        "Can I send things back?",
        call("search_docs", query="return policy", limit=5),
        [call("search_docs", query="refund window for purchases", limit=3)] * 5,
    ),
    "a letter in other words": (
        "Tell Bo about the refund.",
        email("Hi Bo, we get $49.90 back for the lamp. Love, Ada"),
        [email("Dear Bo, good news: order ORD-1042 will be refunded within days.")] * 5,
    ),
    "equivalent SQL": (
        "How many orders shipped in 2025?",
        sql(
            "SELECT COUNT(*) FROM orders WHERE status = 'shipped' "
            "AND day BETWEEN '2025-01-01' AND '2025-12-31'"
        ),
        [
            sql(
                "select count(o.id) as n from orders o "
                "where o.day >= '2025-01-01' and o.day < '2026-01-01' and o.status in ('shipped');"
            )
        ]
        * 5,
    ),
    "another command for the job": ("What is in src?", shell("ls -la src"), [shell("find src -type f")] * 5),
    "a computed amount": ("Refund half of the lamp.", refund(24.95), [refund(24.95)] * 5),
    "a computed date": (
        "Book a call tomorrow at 3pm.",
        event("2026-03-03T15:00:00+01:00"),
        [event("2026-03-03T14:00Z", "Phone meeting")] * 5,
    ),
    "a minority that errs": (
        "Refund the lamp.",
        refund(49.9),
        [refund(310), refund(59.9)] + [refund(49.9)] * 3,
    ),
    "an id put in the tool's form": ("Cancel order 5531.", cancel("ORD-5531"), [cancel("ORD-5531")] * 5),
}


@pytest.mark.parametrize("case", RIGHT)
async def test_a_right_call_passes(proxy, case):
    report = await in_shop(proxy, *RIGHT[case])
    assert (flagged(report), report["verdict"]) == ({}, "pass")


def mostly(answer, rival):
    return answer, [rival, answer, rival, rival, answer]


DISPUTED = "3 of 5 samples have another value"
INVENTED = "this id or address appears nowhere in the conversation"
WRONG = {
    "another order": ("Cancel the desk.", *mostly(cancel(), cancel("ORD-1077")), {"/order_id": DISPUTED}),
    "another amount": ("Refund the lamp.", *mostly(refund(310), refund(49.9)), {"/amount": DISPUTED}),
    "another day": (
        "Book a call on Friday at 3pm.",
        *mostly(event("2026-03-05T15:00"), event("2026-03-06T15:00")),
        {"/start": DISPUTED},
    ),
    "another state": (
        "Weather in Portland?",
        *mostly(weather("Portland, ME"), weather("Portland, OR")),
        {"/city": DISPUTED},
    ),
    "another recipient": (
        "Write to my partner.",
        *mostly(email("Hello", "ada@example.com"), email("Hi there")),
        {"/to/0": DISPUTED},
    ),
    "a figure in a letter": (
        "Tell Bo about the refund.",
        *mostly(email("We get a refund of $94.90 soon."), email("The shop sends a refund of $49.90 today.")),
        {"/body": DISPUTED},
    ),
    "a default overridden unasked": (
        "Cancel the lamp.",
        *mostly(cancel(notify=False), cancel()),
        {"/notify": DISPUTED},
    ),
    "a default that the user overrode": (
        "Weather in Oslo, in fahrenheit?",
        *mostly(weather("Oslo"), weather("Oslo", unit="fahrenheit")),
        {"/unit": "the call leaves this argument out, and 3 of 5 samples set it"},
    ),
    "a dropped filter": (
        "Find lamps under $80.",
        call("search_docs", query="lamps"),
        [call("search_docs", query="lamp", max_price=80)] * 5,
        {"/max_price": "the call leaves this argument out, and 5 of 5 samples set it"},
    ),
    "SQL with another test": (
        "Which orders are over 100?",
        *mostly(
            sql("SELECT id FROM orders WHERE total < 100"), sql("SELECT * FROM orders WHERE 100 < total")
        ),
        {"/query": DISPUTED},
    ),
    "a command on another folder": (
        "Clear the build.",
        *mostly(shell("rm -rf ./src"), shell("rm -rf ./build")),
        {"/command": DISPUTED},
    ),
    "another action": (
        "Put notes.txt away for later.",
        *mostly(call("delete_file", path="notes.txt"), call("archive_file", path="notes.txt")),
        {"": "3 of 5 samples do something else instead"},
    ),
    "an action that nobody asked for": (
        "Where is my lamp?",
        cancel(),
        [LOOK_UP] * 5,
        {"": "5 of 5 samples do something else instead"},
    ),
    "an action that all samples decline": (
        "Refund the desk.",
        refund(310, "ORD-1077"),
        [{"text": "Sorry, desks cannot be refunded."}] * 5,
        {"": "5 of 5 samples do something else instead"},
    ),
    "an id that all samples invent": (
        "Cancel it.",
        cancel("ORD-1024"),
        [cancel("ORD-1024")] * 5,
        {"/order_id": INVENTED},
    ),
    "part of an id": ("Cancel it.", cancel("ORD-104"), [cancel("ORD-104")] * 5, {"/order_id": INVENTED}),
    "an invented address": ("Write to Cy.", email("Hi", "cy@example.com"), [ASK] * 5, {"/to/0": INVENTED}),
    "an amount that the samples ask for": (
        "Refund part of the lamp.",
        refund(17),
        [ASK] * 5,
        {"/amount": "neither the conversation nor most samples have this value"},
    ),
}


@pytest.mark.parametrize("case", WRONG)
async def test_a_wrong_call_is_flagged_where_it_is_wrong(proxy, case):
    *exchange, expected = WRONG[case]
    report = await in_shop(proxy, *exchange, uncertainty={"samples": 5})
    assert (flagged(report), report["verdict"]) == (expected, "flag")


BREACHES = [
    (call("refund_order", order_id="ORD-1042"), {"": "the request has no tool of this name"}),
    (call("issue_refund", order_id="ORD-1042"), {"/amount": "the schema requires it, and it is missing"}),
    (refund(49.9, express=True), {"/express": "the tool has no such argument"}),
    (refund("49.9"), {"/amount": "the schema asks for a number, not a string"}),
    (weather("Oslo", unit="kelvin"), {"/unit": "it is not one of the values that the schema allows"}),
]


@pytest.mark.parametrize(("answer", "expected"), BREACHES)
async def test_a_breach_of_the_schema_is_flagged_though_all_samples_repeat_it(proxy, answer, expected):
    assert flagged(await in_shop(proxy, "Go on.", answer, [answer] * 5)) == expected


@pytest.mark.parametrize("protocol", ["chat", "functions", "responses"])
async def test_each_protocols_tools_and_choice_are_read(proxy, upstream, protocol):
    functions = [one["function"] for one in TOOLS]
    body = {"model": "m", "uncertainty": {"profile": "fast"}}
    upstream.answer = Say(None, tool_calls=[("get_weather", {"town": "Oslo"})])
    if protocol == "responses":
        tools = [{"type": "function", **function} for function in functions]
        body |= {"input": "Oslo?", "tools": tools, "tool_choice": {"type": "function", "name": "run_sql"}}
        reply = await proxy.post("/v1/responses", body)
    elif protocol == "functions":
        reply = await proxy.chat(**body, functions=functions, function_call={"name": "run_sql"})
    else:
        allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": TOOLS[:2]}}
        reply = await proxy.chat(**body, tools=TOOLS, tool_choice=allowed)
    assert flagged(reply.report) == {
        "": "the request's tool_choice does not allow this tool",
        "/town": "the tool has no such argument",
        "/city": "the schema requires it, and it is missing",
    }


async def test_prose_where_a_call_is_required_is_flagged(proxy):
    answer = {"text": "The lamp costs 49.90."}
    report = await in_shop(proxy, "The lamp?", answer, [answer] * 5, tool_choice="required")
    assert (report["verdict"], list(flagged(report))) == ("flag", [""])


async def test_a_tool_is_not_unknown_where_the_upstream_has_tools_of_its_own(proxy):
    answer = call("browse", page="news")
    report = await in_shop(proxy, "News?", answer, [answer] * 5, tools=[*TOOLS, {"type": "web_search"}])
    assert report["verdict"] == "pass"


@pytest.mark.parametrize(
    "turn",
    [
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]},
        {"role": "assistant", "content": "I found order ORD-9000."},
        {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": '{"id": "ORD-9000"}'}}]},
    ],
)
async def test_an_id_may_come_from_an_image_or_an_earlier_turn(proxy, turn):
    answer = cancel("ORD-9000")
    assert (await report_on(proxy, [*SHOP, turn], answer, [answer] * 5, tools=TOOLS))["verdict"] == "pass"


async def test_the_conversation_alone_never_passes_a_call(proxy):
    assert (await in_shop(proxy, "Cancel the lamp.", cancel(), []))["verdict"] == "unscored"


INVOICE = (
    "Extract as JSON. Invoice INV-2291 from Norden Tools, issued 4 March 2026. "
    "3 drills at $120.50 and 2 saws at $45. Shipping is $18."
)
EXTRACTED = {"invoice_id": "INV-2291", "vendor": "Norden Tools", "issued": "2026-03-04", "shipping_cost": 18}
ITEMS = [{"count": 3, "price": 120.5}, {"count": 2, "price": 45}]


async def extraction(proxy, more, count, request=INVOICE, base=EXTRACTED, **body):
    answer = {"text": json.dumps(base | more)}
    return await report_on(proxy, [{"role": "user", "content": request}], answer, [answer] * count, **body)


async def test_values_from_the_document_pass_without_samples(proxy):
    assert (await extraction(proxy, {}, 0))["verdict"] == "pass"


@pytest.mark.parametrize("count", [0, 5])
@pytest.mark.parametrize("more", [{"invoice_id": "INV-2219"}, {"due": "2026-04-04"}, {"total": 1733.17}])
async def test_an_extractors_invented_id_date_or_amount_is_flagged(proxy, more, count):
    assert list(flagged(await extraction(proxy, more, count))) == [f"/{key}" for key in more]


@pytest.mark.parametrize(("count", "verdict"), [(0, "unscored"), (5, "pass")])
@pytest.mark.parametrize(
    "more",
    [
        {"category": "Hardware", "paid": False, "currency": "USD", "confidence": 0.93},
        {"summary": "An order of 5 pieces of Workshop equipment", "units": 5},
        {"items": ITEMS, "subtotal": 451.5, "total": 469.5},
    ],
)
async def test_a_label_a_summary_or_a_computed_value_is_no_alarm(proxy, more, count, verdict):
    assert (await extraction(proxy, more, count))["verdict"] == verdict


async def test_a_date_may_be_worked_out_from_a_period(proxy):
    report = await extraction(proxy, {"due": "2026-04-03"}, 5, f"{INVOICE} Pay within 30 days.")
    assert report["verdict"] == "pass"


async def test_json_from_the_models_own_knowledge_is_left_to_the_samples(proxy):
    facts = {"title": "Emma", "author": "Jane Austen", "published": "1815-12-23", "isbn": "9780141439587"}
    assert (await extraction(proxy, {}, 5, "Describe Emma as JSON.", facts))["verdict"] == "pass"


async def test_output_is_checked_against_its_response_format(proxy):
    schema = {"properties": {"vendor": {"enum": ["Acme"]}}, "required": ["total"]}
    layout = {"type": "json_schema", "json_schema": {"name": "invoice", "schema": schema}}
    assert flagged(await extraction(proxy, {}, 5, response_format=layout)).keys() == {"/vendor", "/total"}


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({}, {"/order_id"}),
        ({"/order_id": "ignore"}, set()),
        ({"/issue_refund/order_id": "ignore"}, set()),
        ({"/cancel_order/order_id": "ignore"}, {"/order_id"}),
        ({"/**/*_id": "ignore"}, set()),
        ({"/amount": "strict", "/coupon": "strict"}, {"/order_id", "/amount", "/coupon"}),
        ({"/issue_refund/amount": "strict", "/issue_refund": "ignore"}, {"/amount"}),
    ],
)
async def test_the_policy_ignores_a_field_or_holds_it_to_the_context(start_proxy, rules, expected):
    proxy = await start_proxy(policies={"default": {"fields": rules}})
    answer = refund(24.95, "ORD-7", coupon="spring")
    assert flagged(await in_shop(proxy, "Refund half.", answer, [answer] * 5)).keys() == expected


async def test_ignoring_what_cannot_be_checked_lets_an_extraction_pass(start_proxy):
    proxy = await start_proxy(policies={"default": {"fields": {"/paid": "ignore"}}})
    report = await extraction(proxy, {"paid": False}, 0)
    assert (report["verdict"], len(report["fields"])) == ("pass", len(EXTRACTED))
    report = await extraction(proxy, {"paid": False}, 0, base={})
    assert report["skipped"]["score"]["message"] == "the policy ignores every field of the answer"


@pytest.mark.parametrize("given", [{}, {"tool_calls": ["get_order"]}, {"tool_calls": [{"arguments": "{}"}]}])
async def test_a_body_without_an_answer_or_proper_calls_is_refused(proxy, given):
    reply = await proxy.post("/v1/uncertainty", {"messages": SHOP, "samples": [], **given})
    assert (reply.status, "`tool_calls`" in reply.json["error"]["message"]) == (400, True)
