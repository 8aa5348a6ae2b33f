"""What Dubito does not score passes untouched, with the right key, to the right upstream."""

import gzip
import json

import aiohttp
import pytest
from aiohttp import web
from tests.support.proxy import chat_body
from tests.support.upstream import ScriptedUpstream
from yarl import URL


@pytest.mark.parametrize("method", ["GET", "POST", "DELETE", "OPTIONS"])
async def test_other_routes_pass_byte_for_byte(proxy, upstream, method):
    packed = gzip.compress(b"\x00\xffbinary")
    headers = {"content-encoding": "gzip", "x-request-id": "req_1", "x-note": "서울"}
    upstream.hook = lambda seen: web.Response(status=207, body=packed, headers=headers)
    target = "/v1/files/a%2Fb?purpose=x%20y&after="
    reply = await proxy.request(
        method,
        URL(proxy.origin + target, encoded=True),
        data=b"\xfe{",
        headers={"x-title": "北京"},
        auto_decompress=False,
    )
    (seen,) = upstream.seen
    assert (seen.method, seen.target, seen.data, seen.headers["x-title"]) == (
        method,
        target,
        b"\xfe{",
        "北京",
    )
    assert (reply.status, reply.data) == (207, packed)
    assert headers.items() <= {name.lower(): value for name, value in reply.headers.items()}.items()


@pytest.mark.parametrize("is_chunked", [False, True])
async def test_an_upload_is_streamed_through(proxy, upstream, is_chunked):
    data = bytes(range(256)) * 20_000

    async def parts():
        yield data

    assert (
        await proxy.request(
            "POST",
            "/v1/files",
            data=parts(),
            headers={} if is_chunked else {"content-length": str(len(data))},
        )
    ).status == 200
    assert upstream.seen[0].data == data


@pytest.mark.parametrize(
    "path",
    ["/tokenize", "/chat/completions", "/v1/../metrics", "/v1/%2e%2e/metrics", "/v1/x/..%2f..%2fmetrics"],
)
async def test_paths_outside_the_api_are_not_forwarded(proxy, upstream, path):
    reply = await proxy.request("POST", URL(proxy.origin + path, encoded=True))
    assert (reply.status, reply.json["error"]["code"], upstream.seen) == (404, "unknown_route", [])


async def test_the_callers_key_goes_upstream_on_every_call(proxy, upstream):
    await proxy.chat(headers={"authorization": "Bearer theirs", "x-uncertainty-profile": "balanced"})
    assert [seen.headers["authorization"] for seen in upstream.seen] == ["Bearer theirs"] * 2
    assert "x-uncertainty-profile" not in upstream.seen[0].headers


@pytest.mark.parametrize(
    ("backend", "sent"), [("openai", {"authorization": "Bearer ours"}), ("azure", {"api-key": "ours"})]
)
async def test_a_configured_key_replaces_the_callers(start_proxy, upstream, backend, sent):
    proxy = await start_proxy(upstream={"api_key": "ours", "backend": backend})
    await proxy.chat(headers={"authorization": "Bearer theirs", "api-key": "theirs"})
    await proxy.request("GET", "/v1/models", headers={"authorization": "Bearer theirs"})
    for seen in upstream.seen:
        assert {
            name: value for name, value in seen.headers.items() if name in ("authorization", "api-key")
        } == sent


async def test_callers_share_no_cookies(start_proxy, upstream):
    proxy = await start_proxy(upstream.url.replace("127.0.0.1", "localhost"))
    upstream.hook = lambda seen: web.json_response({}, headers={"set-cookie": "session=first"})
    for _ in range(2):
        await proxy.request("GET", "/v1/models")
    assert "cookie" not in upstream.seen[1].headers


@pytest.mark.parametrize("base", ["", "/openai", "/openai/v1/"])
@pytest.mark.parametrize("path", ["/openai/deployments/gpt/chat/completions", "/openai/v1/chat/completions"])
async def test_azures_paths_are_scored_and_keep_their_query(start_proxy, upstream, base, path):
    proxy = await start_proxy(upstream.origin + base)
    reply = await proxy.post(f"{path}?api-version=2025-01-01", {"messages": chat_body()["messages"]})
    assert reply.report["verdict"] == "pass"
    assert {seen.target for seen in upstream.seen} == {f"{path}?api-version=2025-01-01"}


async def test_a_base_urls_own_path_and_query_are_kept(start_proxy, upstream):
    proxy = await start_proxy(f"{upstream.origin}/api/paas/v4?tenant=a")
    await proxy.request("GET", "/v1/models?limit=1")
    assert upstream.seen[0].target == "/api/paas/v4/models?limit=1&tenant=a"


async def test_only_compression_that_can_be_undone_is_offered_upstream(proxy, upstream):
    def hook(seen):
        body = gzip.compress(json.dumps(upstream.payload_for(seen)).encode())
        return web.Response(body=body, content_type="application/json", headers={"content-encoding": "gzip"})

    upstream.hook = hook
    reply = await proxy.chat(headers={"accept-encoding": "br, zstd"})
    assert upstream.seen[0].headers["accept-encoding"] == "gzip"
    assert reply.report["status"] == "complete"


@pytest.mark.parametrize("profile", ["off", "fast"])
async def test_a_compressed_request_is_read(proxy, upstream, profile):
    data = gzip.compress(json.dumps(chat_body(uncertainty={"profile": profile})).encode())
    await proxy.request("POST", "/v1/chat/completions", data=data, headers={"content-encoding": "gzip"})
    assert upstream.seen[0].body["messages"] == chat_body()["messages"]


async def test_upstreams_are_chosen_by_model_on_every_route(start_proxy, upstream):
    async with ScriptedUpstream() as other:
        other.hook = lambda seen: web.json_response({"data": [{"id": "llama"}, {"id": "m"}]})
        upstreams = {
            "a": {"url": upstream.url, "models": ["gpt-*", "m"]},
            "b": {"url": other.url, "models": "llama*"},
        }
        proxy = await start_proxy(None, upstreams=upstreams, policy={"profile": "fast"})
        form = aiohttp.FormData({"model": "llama-audio"}, default_to_multipart=True)
        await proxy.chat(model="gpt-4o")
        await proxy.chat(model="llama-3")
        await proxy.post("/v1/embeddings", {"model": "llama-embed", "input": "x"})
        await proxy.request("POST", "/v1/audio/transcriptions", data=form)
        await proxy.request("GET", "/v1/files")
        assert (len(upstream.seen), len(other.seen)) == (2, 3)
        assert [model["id"] for model in (await proxy.request("GET", "/v1/models")).json["data"]] == [
            "m",
            "llama",
        ]
        unknown = await proxy.chat(model="claude")
        assert (unknown.status, unknown.json["error"]["code"]) == (404, "model_not_found")


@pytest.mark.parametrize(
    "body", [b"<html>a login page</html>", b'{"unexpected": true}', b'{"choices": [null]}']
)
async def test_a_reply_in_an_unknown_shape_still_arrives(proxy, upstream, body):
    upstream.hook = lambda seen: web.Response(body=body)
    reply = await proxy.chat(uncertainty={"profile": "fast"})
    assert (reply.status, reply.headers["x-uncertainty-verdict"]) == (200, "unscored")
    assert reply.data.replace(b" ", b"").startswith(body.replace(b" ", b"")[:-1])
