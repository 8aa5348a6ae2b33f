"""A real browser's page on another origin calls a Dubito that has keys."""

import asyncio

import pytest
from aiohttp import web
from tests.support.browser import chromium
from tests.support.guardrail import QUESTION, enforcing, invent
from tests.support.proxy import chat_body

FETCH = """
const [url, key, body, done] = arguments;
const headers = {authorization: `Bearer ${key}`, "content-type": "application/json",
  "x-uncertainty-profile": "balanced"};
fetch(url, {method: "POST", headers, body: JSON.stringify(body)}).then(
  reply => done([reply.status, reply.headers.get("x-uncertainty-verdict")]), error => done(error.name));
"""


@pytest.fixture
def browser():
    with chromium() as opened:
        yield opened


async def test_a_page_reads_verdicts_blocks_and_errors(browser, start_proxy, upstream):
    def allow_own_page(seen):
        reply = upstream.reply_as(seen) if seen.method == "POST" else web.Response(content_type="text/html")
        reply.headers["access-control-allow-origin"] = upstream.origin
        reply.headers["access-control-allow-headers"] = "authorization,content-type"
        return reply

    def fetch(key):
        url = f"{proxy.url}/chat/completions"
        return asyncio.to_thread(browser.driver.execute_async_script, FETCH, url, key, chat_body(QUESTION))

    upstream.hook, upstream.answer, upstream.samples = allow_own_page, "Paris", ["Paris"]
    proxy = await start_proxy(keys={"web": {"key": "dk-web"}}, policy=enforcing())
    await browser.open(upstream.origin)
    assert [await fetch("dk-web"), await fetch("wrong")] == [[200, "pass"], [401, None]]
    invent(upstream)
    assert await fetch("dk-web") == [422, "block"]
    await browser.open(upstream.origin.replace("127.0.0.1", "localhost"))
    assert await fetch("dk-web") == "TypeError"
