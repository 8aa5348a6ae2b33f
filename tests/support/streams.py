"""Streams in all four protocols: asking for one, pacing the upstream's, and reading the client's."""

import asyncio
import json

from aiohttp import web
from tests.support.upstream import sse

QUESTION = "Tell me about the Hotel Marvolio."
GUIDE = "The Hotel Marvolio stands in Lisbon. It opened in 1912. It has 64 rooms. Its garden has a fountain."
FIRST, WRONG, LAST = "The Hotel Marvolio stands in Lisbon.", "It opened in 1987.", "It has 64 rooms."
SOUND, FLAWED = f"{FIRST} It opened in 1912. {LAST}", f"{FIRST} {WRONG} {LAST}"

_TURNS = [{"role": "user", "content": QUESTION}]
STREAMED = {
    path: {"model": "m", "stream": True, **fields}
    for path, fields in {
        "/v1/chat/completions": {"messages": _TURNS},
        "/v1/completions": {"prompt": QUESTION},
        "/v1/responses": {"input": QUESTION},
        "/v1/messages": {"messages": _TURNS, "max_tokens": 500},
    }.items()
}
GROUNDED = {"profile": "fast", "context": [GUIDE]}


def guarding(action="block", **policy):
    return {"action": action, "on_unscored": "block", "stream": "sentences", **policy}


def payloads(data):
    """The objects in the whole events of a stream."""
    lines = data.rpartition(b"\n\n")[0].splitlines()
    return [json.loads(line[5:]) for line in lines if line.startswith(b"data: {")]


def text_of(event):
    if event.get("type") == "response.output_text.delta":
        return event["delta"]
    choice = (event.get("choices") or [event])[0]
    delta = choice.get("delta") if isinstance(choice.get("delta"), dict) else {}
    return (
        delta.get("content") or delta.get("text") or (choice.get("text") if "index" in choice else "") or ""
    )


def text_in(data):
    return "".join(map(text_of, payloads(data)))


def report_in(data):
    holders = (event.get("response", event) for event in payloads(data))
    (report,) = (holder["uncertainty"] for holder in holders if "uncertainty" in holder)
    return report


async def write_slowly(upstream, seen, pause_after, go_on, said=None):
    """Reply as scripted, but wait for the event `go_on` once the text so far holds `pause_after`."""
    response, sent = web.StreamResponse(headers={"content-type": "text/event-stream"}), b""
    await response.prepare(seen.request)
    for event in map(sse, upstream.payload_for(seen, said)):
        await response.write(event)
        if pause_after in text_in(sent := sent + event):
            await go_on.wait()
    return response


def pause(upstream, after):
    """Have the client's own call pause after this text. Set the returned event to let it go on."""
    go_on = asyncio.Event()
    upstream.hook = lambda seen: None if seen.is_sample else write_slowly(upstream, seen, after, go_on)
    return go_on


async def read_until(response, wanted, data=b""):
    """Read on until the text so far holds `wanted`. The limit only turns a hang into a failure."""
    async with asyncio.timeout(20):
        while wanted not in text_in(data):
            data += (more := await response.content.readany())
            assert more, data
    return data
