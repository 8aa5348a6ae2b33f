"""A scripted upstream on loopback that speaks chat, legacy completions, Responses and Messages."""

import asyncio
import inspect
import itertools
import json
import math
import re
from dataclasses import dataclass, field

from aiohttp import web
from tests.support.anthropic import Turn, events_of, message_of


@dataclass
class Say:
    """One generation. `probabilities` gives the probability of particular words; the rest get 0.98."""

    text: str | None
    probabilities: dict = field(default_factory=dict)
    tool_calls: list = field(default_factory=list)
    finish_reason: str = "stop"
    refusal: str | None = None

    def entries(self, top):
        return [entry(piece, self.probabilities.get(piece.strip(), 0.98), top) for piece in self.pieces()]

    def pieces(self):
        return re.findall(r"\s*(?:\w+|[^\w\s])|\s+", self.text or "")


def entry(token, probability, top=2):
    rivals = [(token, probability)] + [(f"other{n}", (1 - probability) / 8) for n in range(4)]
    listed = [{"token": t, "logprob": math.log(p), "bytes": list(t.encode())} for t, p in rivals]
    return {**listed[0], "top_logprobs": listed[:top]}


@dataclass
class Seen:
    method: str
    target: str
    headers: dict
    data: bytes
    request: web.Request
    was_abandoned: bool = False

    @property
    def body(self):
        return json.loads(self.data)

    @property
    def is_sample(self):
        return "x-dubito-call" in self.headers


def error(status, message, headers=None, **fields):
    return web.json_response({"error": {"message": message, **fields}}, status=status, headers=headers)


def sse(*payloads):
    """Events from objects, or from bytes that go out as they are."""
    return b"".join(
        p if isinstance(p, bytes) else b"data: " + json.dumps(p).encode() + b"\n\n" for p in payloads
    )


DONE = b"data: [DONE]\n\n"


def stream_of(*payloads):
    return web.Response(body=sse(*payloads), content_type="text/event-stream")


def chunk(delta, finish_reason=None, index=0, logprobs=None, **fields):
    logprobs = None if logprobs is None else {"content": logprobs}
    choice = {"index": index, "delta": delta, "logprobs": logprobs, "finish_reason": finish_reason}
    return {**_HEAD, "object": "chat.completion.chunk", "choices": [choice], **fields}


_HEAD = {"id": "chatcmpl-1", "created": 1, "model": "m"}
USAGE = {"prompt_tokens": 11, "completion_tokens": 3, "total_tokens": 14}


class ScriptedUpstream:
    """Set `answer` and `samples` (texts or `Say`s). `hook(seen)` may be async, and may return a reply."""

    def __init__(self):
        self.answer = "Paris"
        self.samples = ["Paris"]
        self.hook = None
        self.seen = []
        self._drawn = itertools.count()

    async def __aenter__(self):
        app = web.Application(client_max_size=2**30)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.origin = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.url = f"{self.origin}/v1"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    @property
    def primaries(self):
        return [seen for seen in self.seen if not seen.is_sample]

    @property
    def sample_calls(self):
        return [seen for seen in self.seen if seen.is_sample]

    async def _handle(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        seen = Seen(request.method, request.raw_path, headers, await request.read(), request)
        self.seen.append(seen)
        try:
            reply = self.hook(seen) if self.hook else None
            if inspect.iscoroutine(reply):
                reply = await reply
            return self.reply_as(seen) if reply is None else reply
        except asyncio.CancelledError:
            seen.was_abandoned = True
            raise

    def reply_as(self, seen, said=None):
        payload = self.payload_for(seen, said)
        return stream_of(*payload) if isinstance(payload, list) else web.json_response(payload)

    def payload_for(self, seen, said=None):
        """The reply's JSON, or the list of its events. `said` overrides the script, one for each choice."""
        path = seen.request.path
        if seen.method != "POST" or not path.endswith(("completions", "responses", "messages")):
            return {"object": "list", "data": [{"id": "m", "object": "model"}]}
        body = seen.body
        said = said or [self._next(seen) for _ in range(body.get("n") or 1)]
        says = [one if isinstance(one, Say) else Say(one) for one in said]
        if path.endswith("/messages"):
            return _messages(says[0], body)
        if path.endswith("/responses"):
            return _response_events(says[0], body) if body.get("stream") else _response(says[0], body)
        if not path.endswith("/chat/completions"):
            return _completion(says, body)
        return _chat_events(says, body) if body.get("stream") else _chat(says, body)

    def _next(self, seen):
        return self.samples[next(self._drawn) % len(self.samples)] if seen.is_sample else self.answer


def _messages(say, body):
    message = message_of(Turn(say.text, next(iter(say.tool_calls), None)), body["model"])
    return [named(event) for event in events_of(message)] if body.get("stream") else message


def named(event):
    return f"event: {event['type']}\n".encode() + sse(event)


def _calls(say):
    return [
        {
            "id": f"call_{n}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments)},
        }
        for n, (name, arguments) in enumerate(say.tool_calls)
    ]


def _chat(says, body):
    choices = []
    for index, say in enumerate(says):
        message = {"role": "assistant", "content": say.text, "refusal": say.refusal}
        if say.tool_calls:
            message["tool_calls"] = _calls(say)
        logprobs = (
            {"content": say.entries(body.get("top_logprobs") or 0) or None} if body.get("logprobs") else None
        )
        reason = "tool_calls" if say.tool_calls else say.finish_reason
        choices.append({"index": index, "message": message, "logprobs": logprobs, "finish_reason": reason})
    return {**_HEAD, "object": "chat.completion", "choices": choices, "usage": USAGE}


def _chat_events(says, body):
    def chunks_of(index, say):
        yield chunk({"role": "assistant", "content": ""}, index=index)
        for item in say.entries(body.get("top_logprobs") or 0):
            yield chunk(
                {"content": item["token"]}, index=index, logprobs=[item] if body.get("logprobs") else None
            )
        for n, call in enumerate(_calls(say)):
            arguments = call["function"]["arguments"]
            opening = {**call, "index": n, "function": {**call["function"], "arguments": arguments[:3]}}
            yield chunk({"tool_calls": [opening]}, index=index)
            yield chunk({"tool_calls": [{"index": n, "function": {"arguments": arguments[3:]}}]}, index=index)
        yield chunk({}, "tool_calls" if say.tool_calls else say.finish_reason, index)

    interleaved = itertools.zip_longest(*(chunks_of(index, say) for index, say in enumerate(says)))
    events = [event for turn in interleaved for event in turn if event]
    if (body.get("stream_options") or {}).get("include_usage"):
        events.append({**chunk({}), "choices": [], "usage": USAGE})
    return [*events, DONE]


def _completion(says, body):
    def choice(index, entries, finish_reason):
        logprobs = body.get("logprobs") is not None and {
            "tokens": [item["token"] for item in entries],
            "token_logprobs": [item["logprob"] for item in entries],
            "top_logprobs": [{r["token"]: r["logprob"] for r in item["top_logprobs"]} for item in entries],
        }
        text = "".join(item["token"] for item in entries)
        return {"index": index, "text": text, "logprobs": logprobs or None, "finish_reason": finish_reason}

    head = {**_HEAD, "object": "text_completion"}
    spoken = [say.entries(body.get("logprobs") or 0) for say in says]
    if not body.get("stream"):
        return {
            **head,
            "choices": [choice(n, entries, "stop") for n, entries in enumerate(spoken)],
            "usage": USAGE,
        }
    pieces = [
        choice(n, [e], "stop" if e is entries[-1] else None)
        for n, entries in enumerate(spoken)
        for e in entries
    ]
    return [*({**head, "choices": [piece]} for piece in pieces), DONE]


def _response(say, body):
    wants_logprobs = "message.output_text.logprobs" in body.get("include", ())
    logprobs = say.entries(body.get("top_logprobs") or 0) if wants_logprobs else []
    part = {"type": "output_text", "text": say.text, "annotations": [], "logprobs": logprobs}
    message = {
        "type": "message",
        "id": "msg_1",
        "status": "completed",
        "role": "assistant",
        "content": [part],
    }
    calls = [
        {
            "type": "function_call",
            "id": "fc_1",
            "call_id": call["id"],
            "status": "completed",
            **call["function"],
        }
        for call in _calls(say)
    ]
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": "m",
        "status": "completed",
        "output": calls or [message],
        "top_logprobs": body.get("top_logprobs", 0),
        "usage": {"input_tokens": 11, "output_tokens": 3, "total_tokens": 14},
    }


def _response_events(say, body):
    response = _response(say, body)
    item = response["output"][0]
    part = item["content"][0]
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    logprobs = [[entry] for entry in part["logprobs"]] or itertools.repeat([])
    events = [
        ("created", {"response": {**response, "status": "in_progress", "output": [], "usage": None}}),
        ("output_item.added", {"output_index": 0, "item": {**item, "status": "in_progress", "content": []}}),
        ("content_part.added", {**place, "part": {**part, "text": "", "logprobs": []}}),
        *(
            ("output_text.delta", {**place, "delta": piece, "logprobs": entries})
            for piece, entries in zip(say.pieces(), logprobs, strict=False)
        ),
        ("output_text.done", {**place, "text": say.text, "logprobs": part["logprobs"]}),
        ("content_part.done", {**place, "part": part}),
        ("output_item.done", {"output_index": 0, "item": item}),
        ("completed", {"response": response}),
    ]
    return [
        f"event: response.{name}\n".encode()
        + sse({"type": f"response.{name}", "sequence_number": n, **fields})
        for n, (name, fields) in enumerate(events)
    ]
