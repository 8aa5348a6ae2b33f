"""Upstreams are reached through the environment's proxy as OpenAI's SDK would reach them."""

import asyncio
import base64
import os
import socket

import httpx2
import pytest
from yarl import URL

from dubito.core.errors import SetupError
from dubito.upstream.http_proxy import proxy_for

# No name here is ever looked up: calls end at a proxy on loopback, and the rest makes none.
UPSTREAMS = (
    "https://api.llm.test",
    "http://api.llm.test:8000",
    "http://10.1.2.3:8000",
    "http://[fd00::1]:8000",
)
EXEMPTIONS = (
    *("", "*", "other.test, *", "llm.test", ".llm.test", "*.llm.test", "lm.test", "API.LLM.TEST"),
    *(
        "api.llm.test:8000",
        "llm.test:9000",
        "http://api.llm.test",
        "10.1.2.3",
        "10.1.2.3:8000",
        "10.1.2.3:80",
    ),
    *("10.0.0.0/8", "10.2.0.0/16", "fd00::1", "[fd00::1]:8000", "fd00::/8", ",,"),
)


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.mark.parametrize(
    "proxies",
    [{"ALL_PROXY": "all.test:1"}, {"https_proxy": "http://s.test:2", "ALL_PROXY": "http://all.test:1"}],
)
@pytest.mark.parametrize("no_proxy", EXEMPTIONS)
def test_the_proxy_is_the_one_that_the_sdk_takes(monkeypatch, proxies, no_proxy):
    for name, value in {**proxies, "NO_PROXY": no_proxy}.items():
        monkeypatch.setenv(name, value)
    with httpx2.Client(verify=False) as sdk:
        for url in UPSTREAMS:
            theirs = getattr(sdk._transport_for_url(httpx2.URL(url))._pool, "_proxy_url", None)
            ours = proxy_for(URL(url))
            assert (ours and (ours.host, ours.port)) == (theirs and (theirs.host.decode(), theirs.port)), url


@pytest.mark.parametrize("given", ["http://me:s3cret/x@p.test", "http://s3cret:12#x@p.test"])
def test_a_proxy_that_cannot_be_read_is_refused_without_its_password(monkeypatch, given):
    monkeypatch.setenv("ALL_PROXY", given)
    with pytest.raises(SetupError, match="ALL_PROXY") as refused:
        proxy_for(URL(UPSTREAMS[0]))
    assert "s3cret" not in str(refused.value)
    assert proxy_for(URL("http://localhost:8000")) is None


async def test_answers_and_samples_go_through_it_with_its_password(start_proxy, upstream, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", upstream.origin.replace("http://", "me:p%40ß€@"))
    reply = await (await start_proxy("http://llm.test/v1")).chat()
    assert reply.report["usage"]["samples"] > 0
    sent = {(seen.headers["host"], seen.headers["proxy-authorization"]) for seen in upstream.seen}
    assert sent == {("llm.test", "Basic " + base64.b64encode("me:p@ß€".encode()).decode())}


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("is_up", [True, False])
async def test_a_failure_names_the_proxy_but_not_its_password(
    start_proxy, monkeypatch, caplog, scheme, is_up
):
    async def refuse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 407 No\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
        writer.close()

    caplog.set_level("DEBUG")
    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as server:
        with socket.socket() as unlistening:
            unlistening.bind(("127.0.0.1", 0))
            port = (server.sockets[0] if is_up else unlistening).getsockname()[1]
            monkeypatch.setenv(f"{scheme}_proxy", f"http://me:s3cret@127.0.0.1:{port}")
            proxy = await start_proxy(f"{scheme}://llm.test/v1", policy={"profile": "fast"})
            replies = [await proxy.chat(), await proxy.request("GET", "/v1/models")]
    for reply in replies:
        message = reply.json["error"]["message"]
        assert (reply.status, "407" in message.replace(str(port), "")) == (502, is_up)
        assert f"the proxy at http://127.0.0.1:{port}, which" in message
        assert "s3cret" not in message + caplog.text


def test_a_socks_proxy_is_passed_over_with_a_warning_unless_it_is_named_for_this_scheme(monkeypatch, caplog):
    monkeypatch.setenv("ALL_PROXY", given := "socks5://me:s3cret@p.test:1080")
    assert proxy_for(URL("https://llm.test")) is None
    assert ("called directly" in caplog.text, "s3cret" in caplog.text) == (True, False)
    monkeypatch.setenv("HTTPS_PROXY", given)
    with pytest.raises(SetupError, match="only an HTTP proxy"):
        proxy_for(URL("https://llm.test"))
