"""Each leaf of JSON output and of tool calls has its own score."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.support.upstream import Say

from dubito_plugins.evidence.fields.comparison import agreement
from dubito_plugins.evidence.fields.leaves import leaves, read_data

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3)
)


async def flags(proxy, upstream, answer, samples, question="Extract the order.", **options):
    upstream.answer, upstream.samples = (
        answer if isinstance(answer, Say) else json.dumps(answer),
        [sample if isinstance(sample, Say | str) else json.dumps(sample) for sample in samples],
    )
    report = (await proxy.chat(question, uncertainty={"samples": 4 if samples else 0, **options})).report
    assert (report["verdict"] == "flag") == any(field["flagged"] for field in report["fields"])
    return {field["path"]: None if field["score"] is None else field["flagged"] for field in report["fields"]}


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
        ("best Italian restaurants in Paris", "cheap flights to Oslo in winter", True),
        ("2026-03-04", "2026-04-03", True),
        ("order-1234", "order-1243", True),
        (2, 2.0, False),
        (1, True, True),
    ],
)
async def test_a_reworded_argument_agrees_and_a_changed_value_does_not(
    proxy, upstream, value, other, is_flagged
):
    answer, sample = (Say(None, tool_calls=[("search", {"query": query})]) for query in (value, other))
    assert await flags(proxy, upstream, answer, [sample]) == {"": False, "/query": is_flagged}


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
