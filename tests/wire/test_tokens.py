"""Logprobs in every shape, and those that must not be trusted."""

import json
import math
from pathlib import Path

import pytest
from msgspec import Raw
from tests.support.upstream import chunk, entry, sse

from dubito.core.errors import Skipped
from dubito.wire.api import ReadOptions
from dubito.wire.chat import CHAT
from dubito.wire.choices import ChoiceStream
from dubito.wire.objects import members
from dubito.wire.sse import EventParser
from dubito.wire.tokens import read_entries, trusted_tokens

CAPTURES = [
    pytest.param(capture, id=f"{file.stem}-{capture['case']}")
    for file in sorted((Path(__file__).parents[1] / "captures").glob("*.jsonl"))
    for capture in map(json.loads, file.read_bytes().splitlines())
    if capture["status"] == 200 and (capture["request"] or {}).get("logprobs") is True
]


def tokens_of(logprobs, text, filtered=False):
    tokens = trusted_tokens(read_entries(Raw(json.dumps(logprobs).encode())), text, filtered)
    return (
        tokens.code if isinstance(tokens, Skipped) else [(text[t.start : t.end], t.logprob) for t in tokens]
    )


def listed(*pairs, top=()):
    rivals = [{"token": token, "logprob": logprob} for token, logprob in top]
    return {
        "content": [{"token": token, "logprob": logprob, "top_logprobs": rivals} for token, logprob in pairs]
    }


def streamed(data):
    stream = ChoiceStream(1, ReadOptions())
    for event in EventParser().feed(data):
        stream.feed(event)
    return stream.output().generations


@pytest.mark.parametrize("capture", CAPTURES)
def test_real_servers_tokens_cover_their_text_and_nothing_else(capture):
    body = capture["body"].encode()
    is_stream = capture["request"].get("stream")
    for generation in (
        streamed(body) if is_stream else CHAT.read_reply(members(body), ReadOptions())[1].generations
    ):
        spans = dict.fromkeys((token.start, token.end) for token in generation.tokens)
        assert "".join(generation.text[start:end] for start, end in spans) == generation.text


@pytest.mark.parametrize(
    "logprobs",
    [
        listed(("Os", -0.3), ("lo", -0.01)),
        listed(("Os", -0.3), ("lo", -0.01))["content"],
        listed(("Os", -0.3), ("lo", -0.01), ("<|eot_id|>", -2)),
        listed(
            ("<think>", 0), ("Oslo", -5), ("</think>", -1), ("\n", -1), ("Os", -0.3), ("lo", -0.01), ("", -1)
        ),
        listed(("Oslo", -5), (", so: ", -1), ("Os", -0.3), ("lo", -0.01), ("</s>", -1)),
        listed(("Os", -0.3), ("lo", -0.01), ("<tool_call>", -1), ('{"city":"Oslo"}', -4)),
        {"tokens": ["Os", "lo"], "token_ids": [5, 6], "token_logprobs": [-0.3, -0.01]},
        {"tokens": ["Os", "lo"], "token_logprobs": [-0.3, -0.01], "top_logprobs": [{"Os": -0.3}, None]},
        {
            "content": [
                {"token": t, "logprob": p, "top_logprobs": None} for t, p in [("Os", -0.3), ("lo", -0.01)]
            ]
        },
        listed(("Os", -0.3), ("lo", -0.01), top=[("x", -math.inf), ("y", math.nan), ("z", None)]),
    ],
)
def test_every_shape_gives_only_the_answers_tokens(logprobs):
    assert tokens_of(logprobs, "Oslo") == [("Os", -0.3), ("lo", -0.01)]


@pytest.mark.parametrize(
    "pieces",
    [
        [("\\xe2\\x82", [226, 130]), ("\\xac", [172])],
        [("", []), ("€", [226, 130, 172])],
        [("", None), ("€", None)],
        [("\ufffd", [239, 191, 189]), ("\ufffd", [239, 191, 189])],
        [("\ufffd", None), ("\ufffd", None)],
    ],
)
def test_a_split_character_gets_all_its_pieces_and_later_spans_stay_right(pieces):
    pieces = [("Pay ", None), *pieces, ("5", None), (" now", None)]
    content = [
        {"token": token, "bytes": octets, "logprob": -n - 1} for n, (token, octets) in enumerate(pieces)
    ]
    assert tokens_of(content, "Pay €5 now") == [("Pay ", -1), ("€", -2), ("€", -3), ("5", -4), (" now", -5)]


@pytest.mark.parametrize(
    ("logprobs", "text", "code"),
    [
        (None, "Oslo", "unsupported"),
        ({"content": None, "refusal": None}, "Oslo", "unsupported"),
        ({"content": [{"token": "Oslo"}]}, "Oslo", "unsupported"),
        (listed(("a", -0.4), (" b", 0), (" c", 0), (" d", 0), (" e", 0)), "a b c d e", "degenerate"),
        (listed(("Os", 0), ("lo", -9999), top=[("Os", 0), ("x", -9999)]), "Oslo", "degenerate"),
        (listed(("Os", 17.2), ("lo", -1.5)), "Oslo", "degenerate"),
        (listed(("åĮĹ", -0.1), ("äº¬", -0.2)), "北京", "misaligned"),
    ],
)
def test_what_cannot_be_trusted_says_why(logprobs, text, code):
    assert tokens_of(logprobs, text) == code


def test_certainty_counts_when_a_measured_rival_bears_it_out():
    assert tokens_of(listed(("Oslo", 0), top=[("Oslo", 0), ("x", -21)]), "Oslo") == [("Oslo", 0)]


def test_a_distribution_collapsed_by_top_p_is_not_certainty():
    content = [
        entry("Os", 0.6),
        {"token": "lo", "logprob": 0, "top_logprobs": [{"token": "lo", "logprob": 0}]},
    ]
    assert tokens_of(content, "Oslo", filtered=True) == "processed"


def test_drafted_tokens_among_real_ones_are_gaps():
    content = [entry("Os", 0.5), {"token": "lo", "logprob": 0, "top_logprobs": []}]
    assert tokens_of(content, "Oslo") == [("Os", math.log(0.5))]


@pytest.mark.parametrize("sentinel", [-9999.0, -math.inf])
def test_a_sentinel_is_bounded_by_the_least_listed_alternative(sentinel):
    assert tokens_of(listed(("Oslo", sentinel), top=[("Bergen", -0.1), ("Rome", -6)]), "Oslo") == [
        ("Oslo", -6)
    ]


def test_logprobs_that_run_ahead_of_their_text_are_aligned_over_the_stream():
    events = [chunk({}, logprobs=[entry(token, 0.5)]) for token in ("Os", "lo")]
    (generation,) = streamed(sse(*events, chunk({"content": "Os"}), chunk({"content": "lo"}, "stop")))
    assert [(token.start, token.end) for token in generation.tokens] == [(0, 2), (2, 4)]


def test_chunks_without_logprobs_leave_exact_gaps():
    events = [chunk({"content": " a"}, logprobs=[entry(" a", 0.5)] if n % 2 else None) for n in range(4)]
    assert [(token.start, token.end) for token in streamed(sse(*events))[0].tokens] == [(2, 4), (6, 8)]


def test_a_bare_number_in_a_stream_is_the_logprob_of_its_delta():
    (generation,) = streamed(sse({"choices": [{"index": 0, "delta": {"content": "Os"}, "logprobs": -0.3}]}))
    assert [(token.start, token.end, token.logprob) for token in generation.tokens] == [(0, 2, -0.3)]
