"""The least that a starlette and aiohttp proxy can do: the floor that Dubito is measured against."""

import argparse
import contextlib
import json

import aiohttp
import uvicorn
from starlette.applications import Starlette
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route


def create_app(upstream, decodes):
    @contextlib.asynccontextmanager
    async def lifespan(app):
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            yield {"session": session}

    async def chat(request):
        body = await request.body()
        if decodes:
            body = json.dumps({**json.loads(body), "logprobs": True, "top_logprobs": 5})
        headers = {"content-type": "application/json", "authorization": request.headers["authorization"]}
        reply = await request.state.session.post(f"{upstream}/chat/completions", data=body, headers=headers)
        if reply.content_type == "text/event-stream":
            return StreamingResponse(reply.content.iter_any(), media_type=reply.content_type)
        data = await reply.read()
        if decodes:
            completion = json.loads(data)
            completion["choices"][0]["logprobs"] = None
            data = json.dumps(completion)
        return Response(data, reply.status, media_type=reply.content_type)

    routes = [Route("/v1/chat/completions", chat, methods=["POST"]), Route("/readyz", Response())]
    return Starlette(routes=routes, lifespan=lifespan)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("upstream")
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument(
        "--decode", action="store_true", help="ask for logprobs, parse them and take them out"
    )
    options = parser.parse_args()
    uvicorn.run(
        create_app(options.upstream, options.decode), port=options.port, log_level="warning", access_log=False
    )
