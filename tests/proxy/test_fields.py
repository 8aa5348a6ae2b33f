"""Each leaf of JSON output and of tool calls has its own score."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.support.upstream import Say

from dubito.fields import comparison as matching
from dubito.fields.comparison import agreement
from dubito.fields.leaves import leaves, read_data

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3)
)


JSON_MODE = {"response_format": {"type": "json_object"}}


async def report_on(proxy, upstream, answer, samples, question="Extract the order.", body=None, **options):
    upstream.answer, *upstream.samples = (
        said if isinstance(said, Say | str) else json.dumps(said) for said in (answer, *samples)
    )
    options = {"samples": 4 if samples else 0, **options}
    report = (await proxy.chat(question, uncertainty=options, **body or {})).report
    assert (report["verdict"] == "flag") == any(field["flagged"] for field in report["fields"])
    return report


async def flags(*arguments, **options):
    fields = (await report_on(*arguments, **options))["fields"]
    found = {field["path"]: None if field["score"] is None else field["flagged"] for field in fields}
    assert len(found) == len(fields)
    return found


def calling(*calls, **said):
    return Say(None, tool_calls=list(calls), **said)


@given(st.lists(VALUES, max_size=3), st.sampled_from([None, 2]))
def test_leaves_are_where_their_paths_and_spans_say(value, indent):
    text = f"```json\n{json.dumps(value, indent=indent)}\n```"
    found = list(leaves(text, read_data(text)))
    for leaf in found:
        inner = value
        for step in leaf.path:
            inner = inner[step]
        assert inner == leaf.value == json.loads(leaf.span.of(text))
    assert agreement(value, value) == {leaf.path: 1 for leaf in found}


async def test_only_the_field_that_varies_is_flagged(proxy, upstream):
    answer = {"buyer": {"name": "Ada Byron"}, "a/b~": True, "total": 1912, "notes": []}
    samples = [{**answer, "buyer": {"name": "ada byron"}, "total": total} for total in (1914, 1921)]
    assert await flags(proxy, upstream, answer, samples) == {
        "/buyer/name": False,
        "/a~1b~0": False,
        "/total": True,
        "/notes": False,
    }


async def test_array_items_are_matched_by_content(proxy, upstream):
    answer = {"items": [{"sku": "pen", "count": 2}, {"sku": "ink", "count": 5}, {"sku": "quill", "count": 1}]}
    sample = {"items": [{"sku": "ink", "count": 7}, {"sku": "pen", "count": 2}]}
    flagged = [
        path for path, is_flagged in (await flags(proxy, upstream, answer, [sample])).items() if is_flagged
    ]
    assert flagged == ["/items/1/count", "/items/2/sku", "/items/2/count"]


@pytest.mark.parametrize(
    ("value", "other", "is_flagged"),
    [
        (
            "best Italian restaurants in Paris for families",
            "family friendly Italian restaurants Paris",
            False,
        ),
        ("Please move the meeting to Friday at 3", "Could we move the meeting to Friday at 5", True),
        ("2026-03-04", "2026-04-03", True),
        ("order-1234", "order-1243", True),
        ("SELECT id FROM orders WHERE total > 100", "SELECT id FROM orders WHERE total < 100", True),
        ("서울 강남역 근처 맛집 추천", "강남역 근처 서울 맛집을 추천해 주세요", False),
        ("김민수", "김민지", True),
        ("2026-03-04", "March 4, 2026", False),
        ("2026-03-04T15:00:00Z", "2026-03-04T15:00+00:00", False),
        ("2026-03-04T15:00:00Z", "2026-03-04T15:00:00+02:00", True),
        (1200, "1,200.00", False),
        ("1.10", "1.1", True),
        (None, "", False),
        (2, 2.0, False),
        (1, True, True),
    ],
)
async def test_a_reworded_argument_agrees_and_a_changed_value_does_not(
    proxy, upstream, value, other, is_flagged
):
    key = "query" if str(value).count(" ") > 2 else "value"
    answer, sample = (Say(None, tool_calls=[("search", {key: given})]) for given in (value, other))
    assert await flags(proxy, upstream, answer, [sample]) == {"": False, f"/{key}": is_flagged}


@pytest.mark.parametrize(
    "sample", [Say(None, tool_calls=[("forecast", {"city": "Oslo"})]), Say("It is sunny.")]
)
async def test_the_choice_of_tool_is_a_field(proxy, upstream, sample):
    upstream.answer, upstream.samples = Say(None, tool_calls=[("weather", {"city": "Oslo"})]), [sample]
    choice = (await proxy.chat()).report["fields"][0]
    assert (choice["path"], choice["tool_call_id"], choice["flagged"]) == ("", "call_0", True)


async def test_logprobs_alone_can_flag_a_field_but_never_pass_one(proxy, upstream):
    answer = Say('{"city": "Oslo", "year": 1912}', {"1912": 0.02})
    assert await flags(proxy, upstream, answer, []) == {"/city": None, "/year": True}


@pytest.mark.parametrize("has_samples", [False, True])
async def test_a_value_missing_from_the_context_is_flagged_even_if_all_samples_agree(
    proxy, upstream, has_samples
):
    answer = {"name": "Ada Byron", "total": 1200, "city": "Oslo"}
    question = "Extract the order: Ada Byron paid $1,200."
    found = await flags(proxy, upstream, answer, [answer] * has_samples, question, context=True)
    assert found == {"/name": False, "/total": False, "/city": True}


async def test_a_flagged_field_says_why_without_quoting(proxy, upstream):
    answer = {"name": "Ada Byron", "total": 1200, "city": "Oslo"}
    samples = [{**answer, "total": 12}] * 3 + [answer]
    report = await report_on(proxy, upstream, answer, samples, context="Ada Byron paid 1,200, not 12.")
    assert [field.get("reason") for field in report["fields"]] == [
        None,
        "3 of 4 samples have another value",
        "the context does not have this value",
    ]


async def test_a_key_left_out_agrees_with_null_and_with_nothing_else(proxy, upstream):
    answer = {"city": "Oslo", "unit": None, "days": 3}
    found = await flags(proxy, upstream, answer, [{"city": "Oslo"}])
    assert found == {"/city": False, "/unit": False, "/days": True}


async def test_parallel_calls_are_paired_by_their_arguments(proxy, upstream):
    oslo, rome = ("weather", {"city": "Oslo", "days": 2}), ("weather", {"city": "Rome", "days": 5})
    answer = calling(oslo, rome, ("clock", {}), ("book", {"city": "Rome"}))
    sample = calling(("clock", {}), ("weather", {"city": "Rome", "days": 7}), oslo)
    fields = (await report_on(proxy, upstream, answer, [sample]))["fields"]
    assert [
        (field["tool_call_id"], field["path"], field["reason"]) for field in fields if field["flagged"]
    ] == [
        ("call_1", "/days", "4 of 4 samples have another value"),
        ("call_3", "/city", "neither the conversation nor most samples have this value"),
    ]
    assert len({(field["tool_call_id"], field["path"]) for field in fields}) == len(fields) == 9


@pytest.mark.parametrize(
    ("other", "is_flagged"), [("ls /srv", False), ("find /srv", False), ("ls /opt", True)]
)
async def test_a_tool_with_text_for_input_is_one_field(proxy, upstream, other, is_flagged):
    found = await flags(proxy, upstream, calling(("shell", "ls /srv")), [calling(("shell", other))])
    assert found == {"": is_flagged}


@pytest.mark.parametrize(
    "layout",
    [
        "```json\n%s\n```",
        "```\n%s",
        "~~~json\n%s\n~~~",
        "<think>Perhaps {}?</think>\n%s",
        "Here is the JSON:\n\n```json\n%s\n```\nLet me know if you need more.",
    ],
)
async def test_json_in_a_fence_is_scored_by_its_own_tokens(proxy, upstream, layout):
    data = '{"city": "Oslo", "year": 1912}'
    assert await flags(proxy, upstream, Say(layout % data, {"1912": 0.02}), []) == {
        "/city": None,
        "/year": True,
    }
    assert await flags(proxy, upstream, data, [layout % data]) == {"/city": False, "/year": False}


async def test_prose_that_asserts_something_beside_json_keeps_its_claims(proxy, upstream):
    upstream.answer = 'The hotel opened in 1912.\n```json\n{"year": 1912}\n```'
    assert (await proxy.chat()).report["claims"][0]["text"] == "The hotel opened in 1912."


@pytest.mark.parametrize(
    ("answer", "body"),
    [
        (Say('{"city": "Oslo", "tags": ["old", "ne', finish_reason="length"), JSON_MODE),
        (Say('```json\n{"city": "Oslo", "tags": ["old", "ne', finish_reason="length"), {}),
        (Say('{"city": "Oslo", "tags": ["old",]}'), JSON_MODE),
        (Say('{"city": "Oslo", "tags": ["old"]} {"city": "Rome"}'), JSON_MODE),
    ],
)
async def test_broken_json_is_flagged_though_all_samples_repeat_it(proxy, upstream, answer, body):
    found = await flags(proxy, upstream, answer, [answer], body=body)
    assert found == {"": True, "/city": False, "/tags/0": False}


@given(VALUES, st.data())
def test_every_start_of_a_json_text_gives_only_true_leaves(value, data):
    whole = json.dumps({"data": value})
    text = whole[: data.draw(st.integers(1, len(whole) - 1))]
    cut = read_data(text)
    assert cut.is_broken
    assert all(leaf in list(leaves(whole, read_data(whole))) for leaf in leaves(text, cut))


async def test_a_sample_that_was_cut_off_counts_only_as_far_as_it_got(proxy, upstream):
    sample = Say('{"city": "Oslo", "year": 1914, "rooms": 12', finish_reason="length")
    found = await flags(proxy, upstream, {"city": "Oslo", "year": 1912, "rooms": 120}, [sample])
    assert found == {"/city": False, "/year": True, "/rooms": None}


async def test_of_a_repeated_key_the_last_value_is_scored(proxy, upstream):
    answer = Say('{"year": 1900, "place": {"city": "Oslo"}, "year": 1912, "place": "Rome"}', {"1900": 0.01})
    assert await flags(proxy, upstream, answer, []) == {"/year": None, "/place": None}
    found = await flags(proxy, upstream, answer, [{"year": 1900, "place": "Rome"}])
    assert found == {"/year": True, "/place": False}


async def test_json_nested_too_deeply_is_unscored(proxy, upstream):
    upstream.answer = "[" * 5000 + "]" * 5000
    report = (await proxy.chat(uncertainty={"profile": "fast"}, **JSON_MODE)).report
    assert (report["verdict"], report["skipped"]["score"]["code"]) == ("unscored", "unsupported")


def test_a_long_shuffled_array_is_matched_without_comparing_every_pair(monkeypatch):
    items = [{"sku": f"s{n}", "size": n % 3, "count": 1} for n in range(1000)] + [n % 3 for n in range(1000)]
    others = [{**item, "count": 2} if isinstance(item, dict) else item for item in items]
    random.Random(0).shuffle(others)
    compared, candidates = [], matching._candidates
    monkeypatch.setattr(
        matching, "_candidates", lambda *sides: compared.extend(candidates(*sides)) or compared
    )
    found = agreement(items, others)
    assert {path for path, share in found.items() if share < 1} == {(n, "count") for n in range(1000)}
    assert len(found) == 4000
    assert len(compared) < 20 * len(items)


@pytest.mark.parametrize("route", ["chat", "responses"])
async def test_a_value_that_the_schema_offers_need_not_be_in_the_context(proxy, upstream, route):
    schema = {"properties": {"priority": {"enum": ["Urgent", "Routine"]}, "limit": {"default": 10}}}
    upstream.answer = json.dumps({"priority": "Urgent", "limit": 10, "city": "Oslo"})
    body = {"model": "m", "uncertainty": {"profile": "fast", "context": "The server is on fire."}}
    if route == "chat":
        layout = {"type": "json_schema", "json_schema": {"name": "ticket", "schema": schema}}
        reply = await proxy.chat(**body, response_format=layout)
    else:
        layout = {"type": "json_schema", "name": "ticket", "schema": schema}
        reply = await proxy.post("/v1/responses", {**body, "input": "File it.", "text": {"format": layout}})
    fields = reply.report["fields"]
    assert [(field["score"] is None, field["flagged"]) for field in fields[:2]] == [(True, False)] * 2
    assert fields[2]["flagged"]


async def test_a_boolean_or_null_is_not_passed_by_the_context_alone(proxy, upstream):
    answer = {"name": "Ada Byron", "paid": True, "coupon": None}
    report = await report_on(proxy, upstream, answer, [], context="Ada Byron paid. True, no coupon.")
    assert [field["score"] is None for field in report["fields"]] == [False, True, True]
    assert report["verdict"] == "unscored"
