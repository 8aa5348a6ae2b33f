"""Dubito as middleware in a Starlette app, under a real server, with the real OpenAI client."""

import asyncio
import contextlib
from types import SimpleNamespace

import aiohttp
import openai
import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.responses import JSONResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route
from tests.support import causes
from tests.support.guardrail import DOUBTFUL, QUESTION, bearer, enforcing, invent
from tests.support.proxy import Proxy, chat_body, until
from tests.support.upstream import ScriptedUpstream, Seen, sse
from tests.support.white_box import SIGNATURES, WhiteBox

from dubito.middleware import DubitoMiddleware
from dubito.server.hosting import listen, url_of


@contextlib.asynccontextmanager
async def serving(root_path="", before=None, script=None, **settings):
    if script is None:
        invent(script := ScriptedUpstream())

    @contextlib.asynccontextmanager
    async def lifespan(app):
        yield {"script": script}

    async def chat(request):
        asked = SimpleNamespace(path=request.url.path.removeprefix(root_path))
        script.seen.append(seen := Seen("POST", "", dict(request.headers), await request.body(), asked))
        if before:
            await before(seen)
        if script.hook:
            reply = script.hook(seen)
            return Response(reply.body, reply.status, media_type=reply.content_type)
        payload = request.state.script.payload_for(seen)
        if isinstance(payload, list):
            return StreamingResponse(map(sse, payload), media_type="text/event-stream")
        return JSONResponse(payload)

    routes = [
        Route("/{rest:path}", chat, methods=["POST"]),
        Route("/{rest:path}", lambda request: PlainTextResponse(f"the app's {request.path_params['rest']}")),
    ]
    dubito = Middleware(DubitoMiddleware, judge="lexical", store=":memory:", **settings)
    app = Starlette(routes=routes, middleware=[dubito], lifespan=lifespan)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, root_path=root_path, lifespan="on"))
    listener = listen("127.0.0.1", 0)
    origin, running = url_of(listener), asyncio.create_task(server.serve([listener]))
    try:
        async with aiohttp.ClientSession() as session:
            yield Proxy(None, origin, session)
    finally:
        server.should_exit = True
        await running


@pytest.mark.parametrize("root_path", ["", "/llm"])
async def test_the_apps_answers_are_scored_and_its_other_routes_stay_its_own(root_path):
    async with serving(root_path) as app, openai.AsyncOpenAI(base_url=app.url, api_key="k") as client:
        reply = await client.chat.completions.create(**chat_body(QUESTION))
        chunks = [
            chunk async for chunk in await client.chat.completions.create(**chat_body(QUESTION), stream=True)
        ]
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == DOUBTFUL.text
        assert reply.uncertainty["verdict"] == chunks[-1].uncertainty["verdict"] == "flag"
        stored = await app.request("GET", f"/v1/uncertainty/{reply.uncertainty['id']}", headers=bearer("k"))
        assert stored.json["score"] == reply.uncertainty["score"]
        for path in ("v1/models", "metrics"):
            assert (await app.request("GET", f"/{path}")).data == f"the app's {path}".encode()
        assert b"dubito_answers_total" in (await app.request("GET", "/dubito/metrics")).data
        assert b"<title>Dubito" in (await app.request("GET", "/dubito/ui")).data
        assert (await app.request("GET", "/dubito/ui/api/recent", headers={"x-dubito-ui": "1"})).status == 403


async def test_a_policy_holds_there_too():
    async with serving(policies={"default": enforcing()}) as app:
        assert (await app.chat(QUESTION, stream=True)).status == 422


async def test_a_client_that_leaves_cancels_the_apps_calls():
    under_way = []

    async def hang(seen):
        under_way.append(seen)
        try:
            await asyncio.Event().wait()
        finally:
            under_way.remove(seen)

    async with serving(before=hang) as app:
        asking = asyncio.create_task(app.chat())
        await until(lambda: len(under_way) == 2)
        asking.cancel()
        await until(lambda: not under_way)


async def test_a_fault_of_the_app_in_a_sample_does_not_cost_the_answer(caplog):
    async def fail(seen):
        if seen.is_sample:
            raise ValueError(seen.data)

    async with serving(before=fail) as app:
        report = (await app.chat(QUESTION)).report
    assert (report["status"], report["skipped"]["samples"]["code"]) == ("partial", "upstream_error")
    assert ("ValueError" in caplog.text, QUESTION in caplog.text) == (True, False)


@pytest.mark.parametrize("stream", [False, True])
async def test_an_ambiguous_question_is_explained_and_asked_about(stream):
    causes.Model(script := ScriptedUpstream(), causes.ambiguous, noise=0)
    policy = enforcing("clarify", explain=["clarifications"])
    async with serving(script=script, policies={"default": policy}) as app:
        reply = await app.chat(causes.QUESTION, stream=stream)
    assert (reply.report["action"], reply.report["explanation"]["cause"]) == ("clarify", "ambiguous_question")
    assert reply.data.count(causes.FOLLOW_UP["question"].encode()) == 2
    assert not any(name.encode() in reply.data for name in causes.WINNERS.values())


@pytest.mark.parametrize("root_path", ["", "/llm"])
@pytest.mark.parametrize("server", SIGNATURES)
async def test_white_box_calls_reach_the_apps_side_routes_under_enforcement(server, root_path):
    WhiteBox(script := ScriptedUpstream(), server)
    async with serving(root_path, script=script, policies={"default": enforcing()}) as app:
        report = (await app.chat(temperature=1)).report
    assert (report["skipped"], {"pmi", "p_true"} <= report["signals"].keys()) == ({}, True)
