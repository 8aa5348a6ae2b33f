"""Bad input gets an error in OpenAI's shape that names the cause."""

import gzip
import socket

import pytest

from dubito.server import client

CHAT = "/v1/chat/completions"


def error_of(reply, status):
    assert reply.status == status
    assert reply.json["error"].keys() == {"message", "type", "param", "code"}
    return reply.json["error"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"model": ', "line 1 column 11"),
        (b"", "not valid JSON"),
        (b"[1]", "not a JSON object"),
        (b'{"a":' + b"[" * 100_000 + b"]" * 100_000 + b"}", "nested deeper"),
    ],
    ids=["cut", "empty", "array", "deep"],
)
async def test_broken_json(proxy, upstream, data, cause):
    assert cause in error_of(await proxy.request("POST", CHAT, data=data), 400)["message"]
    assert upstream.seen == []


@pytest.mark.parametrize(
    ("options", "param", "cause"),
    [
        ({"sampels": 3}, "uncertainty.sampels", "Did you mean 'samples'?"),
        ({"profile": "best"}, "uncertainty.profile", "off, fast, balanced, thorough"),
        ({"samples": -1}, "uncertainty.samples", ">= 0"),
        ({"samples": "many"}, "uncertainty.samples", "Expected `int"),
        ({"samples": 21}, "uncertainty.samples", "cap of 20"),
        ({"signals": ["semantic_entropie"]}, "uncertainty.signals", "Did you mean 'semantic_entropy'?"),
        ({"context": [1]}, "uncertainty.context[0]", "Expected `str`"),
        (True, "uncertainty", "must be an object"),
    ],
)
async def test_a_bad_option(proxy, upstream, options, param, cause):
    error = error_of(await proxy.chat(uncertainty=options), 400)
    assert (error["param"], upstream.seen) == (param, [])
    assert cause in error["message"]


@pytest.mark.parametrize("path", [CHAT, "/v1/responses", "/v1/completions"])
@pytest.mark.parametrize("odd", [None, 7, "x", [], [None], [{"role": 1}], {"a": []}, [[1, 2], [3]]])
async def test_fields_of_the_wrong_type_are_the_upstreams_to_judge(proxy, upstream, path, odd):
    names = (
        "model",
        "messages",
        "input",
        "prompt",
        "tools",
        "text",
        "response_format",
        "max_tokens",
        "top_p",
    )
    assert (await proxy.post(path, dict.fromkeys(names, odd))).status == 200
    assert upstream.primaries[0].body["messages"] == odd


async def test_half_an_emoji_and_a_bom_are_taken_as_an_upstream_would(proxy, upstream):
    data = b'\xef\xbb\xbf{"model":"m","messages":[{"role":"user","content":"Capital? \\ud83d"}]}'
    assert (await proxy.request("POST", CHAT, data=data)).report["verdict"] == "pass"
    assert upstream.primaries[0].body["messages"][0]["content"] == "Capital? \ud83d"


@pytest.mark.parametrize("is_compressed", [False, True])
async def test_a_body_over_the_limit(proxy, monkeypatch, is_compressed):
    monkeypatch.setattr(client, "MAX_REQUEST_BYTES", 1024 * 1024)
    data = b" " * (1024 * 1024 + 1)
    headers = {"content-encoding": "gzip"} if is_compressed else {}

    async def parts():
        yield gzip.compress(data) if is_compressed else data

    assert (
        "1 MB" in error_of(await proxy.request("POST", CHAT, data=parts(), headers=headers), 413)["message"]
    )


@pytest.mark.parametrize(("encoding", "status"), [("br", 415), ("gzip", 400)])
async def test_a_body_that_cannot_be_decompressed(proxy, encoding, status):
    assert (
        "encoding"
        in error_of(
            await proxy.request("POST", CHAT, data=b"{}", headers={"content-encoding": encoding}), status
        )["code"]
    )


async def test_an_unreachable_upstream_is_named_without_its_secrets(start_proxy):
    with socket.socket() as bound_but_deaf:
        bound_but_deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{bound_but_deaf.getsockname()[1]}"
        proxy = await start_proxy(f"http://user:secret@{address}/v1?key=secret")
        message = error_of(await proxy.chat(), 502)["message"]
    assert message == f"The upstream at http://{address} is unreachable: connection refused."
