"""The models on offer, across upstreams."""

import asyncio
from collections.abc import Sequence

from dubito.core.errors import ApiError
from dubito.upstream.transport import Call, Headers, read_all
from dubito.upstream.upstream import Upstream, find
from dubito.wire.objects import TEXT, MalformedJson, Members, each_members, members, read

_WAIT_SECONDS = 10


async def list_models(upstreams: Sequence[Upstream], client_headers: Headers) -> list[Members]:
    """Each model from the upstream that its requests would go to. An upstream that is down lists none."""
    lists = await asyncio.gather(*(models_of(upstream, client_headers) for upstream in upstreams))
    return [
        model
        for upstream, models in zip(upstreams, lists, strict=True)
        for name, model in models.items()
        if find(upstreams, name) is upstream
    ]


async def models_of(upstream: Upstream, client_headers: Headers) -> dict[str, Members]:
    try:
        async with asyncio.timeout(_WAIT_SECONDS):
            reply = await upstream.transport.send(
                Call("GET", "/v1/models", upstream.headers_for(client_headers), b"")
            )
            listed = each_members(members(await read_all(reply)).get("data"))
    except (ApiError, MalformedJson, TimeoutError):
        return {}
    return {name: model for model in listed if (name := read(model.get("id"), TEXT))}
