"""Dubito behind a real nginx with its default buffers."""

import asyncio
import contextlib
import socket

import openai
import pytest
from aiohttp import web
from tests.clients.script import DOUBTFUL, KEY, MESSAGES, examples
from tests.support.programs import require_program
from tests.support.proxy import until
from tests.support.upstream import sse

# One process, which keeps its user, and so can write to the test's folder.
CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
    server {
        listen 127.0.0.1:%d;
        %s
    }
}
"""
ADDRESS = "http://127.0.0.1:8080"
DEFAULTS = f"location / {{ proxy_pass {ADDRESS}; }}"
# Compression holds a stream back unless its reply says `x-accel-buffering: no`.
COMPRESSING = "gzip on; gzip_types text/event-stream; " + DEFAULTS
(MANUAL,) = [code for language, code in examples() if language == "nginx"]


@pytest.fixture
async def client(proxy, tmp_path, location):
    program = require_program("nginx")
    assert ADDRESS in location
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    (tmp_path / "nginx.conf").write_text(CONFIGURATION % (port, location.replace(ADDRESS, proxy.origin)))
    nginx = await asyncio.create_subprocess_exec(program, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr")
    try:
        await until(lambda: (tmp_path / "nginx.pid").exists() or nginx.returncode is not None)
        assert nginx.returncode is None
        url = f"http://127.0.0.1:{port}/v1"
        async with openai.AsyncOpenAI(base_url=url, api_key=KEY, max_retries=0, timeout=30) as client:
            yield client
    finally:
        with contextlib.suppress(ProcessLookupError):
            nginx.kill()
        await nginx.wait()


@pytest.mark.parametrize("location", [DEFAULTS, MANUAL], ids=["defaults", "manual"])
@pytest.mark.parametrize("stream", [False, True])
async def test_an_answer_with_200_claims_fits(client, upstream, stream):
    upstream.answer = " ".join(f"Bridge {n} of São Paulo was built in {1700 + n}." for n in range(200))
    raw = await client.chat.completions.with_raw_response.create(model="m", messages=MESSAGES, stream=stream)
    last = [chunk async for chunk in raw.parse()][-1] if stream else raw.parse()
    assert raw.headers["server"].startswith("nginx")
    assert raw.headers["x-uncertainty-id"] == last.uncertainty["id"]
    assert len(last.uncertainty["claims"]) == 200


@pytest.mark.parametrize("location", [DEFAULTS, COMPRESSING], ids=["defaults", "compressing"])
@pytest.mark.parametrize("profile", ["balanced", "off"])
async def test_the_first_token_arrives_while_the_upstream_is_still_writing(client, upstream, profile):
    client_has_a_token = asyncio.Event()

    async def wait_for_the_client(seen):
        if seen.is_sample:
            return None
        role, first, *rest = upstream.payload_for(seen)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(seen.request)
        await response.write(sse(role, first))
        await client_has_a_token.wait()  # If a hop buffers, this never happens and the client times out.
        await response.write(sse(*rest))
        return response

    upstream.hook = wait_for_the_client
    text = ""
    async for chunk in await client.chat.completions.create(
        model="m", messages=MESSAGES, stream=True, extra_headers={"x-uncertainty-profile": profile}
    ):
        if text := text + (chunk.choices[0].delta.content or ""):
            client_has_a_token.set()
    assert text == DOUBTFUL.text
    assert hasattr(chunk, "uncertainty") == (profile != "off")


@pytest.mark.parametrize("location", [MANUAL], ids=["manual"])
async def test_an_inline_image_fits(client, upstream):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 2**21}}
    messages = [{"role": "user", "content": [{"type": "text", "text": "Which hotel is this?"}, image]}]
    reply = await client.chat.completions.create(model="m", messages=messages)
    assert reply.uncertainty["verdict"] == "flag"
    assert upstream.primaries[0].body["messages"] == messages
