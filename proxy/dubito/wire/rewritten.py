"""Replies that say another text than the upstream's did.

They are built afresh from fields that are known to be harmless, since reasoning, logprobs, token ids and
whatever else a server adds would give the first text away.
"""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.json import Decoder

from dubito.core.report import Report
from dubito.wire.api import Output, Request
from dubito.wire.objects import encode, read
from dubito.wire.sse import DONE, data_event

Json = dict[str, Any]

_OF_CHOICES = ("id", "object", "created", "model", "system_fingerprint", "service_tier", "usage")
_OF_A_RESPONSE = (
    *("id", "object", "created_at", "model", "usage", "service_tier", "instructions", "metadata", "store"),
    *("max_output_tokens", "parallel_tool_calls", "previous_response_id", "temperature", "text", "top_p"),
    *("tool_choice", "tools", "truncation", "user"),
)


class _StreamOptions(Struct):
    include_usage: bool | None = None


_STREAM_OPTIONS = Decoder(_StreamOptions)


def rewritten_body(request: Request, output: Output, texts: Sequence[str], report: Report) -> bytes:
    if request.api.path == "/responses":
        return encode(_response(output, texts[0], report))
    choices = [_choice(request, index, "message", text, "stop") for index, text in enumerate(texts)]
    return encode({**_kept(output, _OF_CHOICES), "choices": choices, "uncertainty": report})


def rewritten_stream(request: Request, output: Output, texts: Sequence[str], report: Report) -> bytes:
    if request.api.path == "/responses":
        return _response_events(_response(output, texts[0], report))
    head = _kept(output, _OF_CHOICES)
    usage = head.pop("usage", None)
    choices = [_choice(request, index, "delta", text, None) for index, text in enumerate(texts)]
    choices += [_choice(request, index, "delta", None, "stop") for index in range(len(texts))]
    chunks = [{**head, "choices": [choice]} for choice in choices]
    chunks[-1]["uncertainty"] = report
    if (
        usage
        and (read(request.body.get("stream_options"), _STREAM_OPTIONS) or _StreamOptions()).include_usage
    ):
        chunks.append({**head, "choices": [], "usage": usage})
    return b"".join(data_event(payload) for payload in (*map(encode, chunks), DONE))


def _kept(output: Output, names: Sequence[str]) -> Json:
    return {name: output.envelope[name] for name in names if name in output.envelope}


def _choice(request: Request, index: int, holder: str, text: str | None, finish_reason: str | None) -> Json:
    message = {} if text is None else {"role": "assistant", "content": text}
    said = {"text": text or ""} if request.api.path == "/completions" else {holder: message}
    return {"index": index, **said, "logprobs": None, "finish_reason": finish_reason}


def _response(output: Output, text: str, report: Report) -> Json:
    part = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
    item_id = report.id.replace("unc_", "msg_")
    item = {"type": "message", "id": item_id, "status": "completed", "role": "assistant", "content": [part]}
    ending = {"status": "completed", "error": None, "incomplete_details": None}
    return {**_kept(output, _OF_A_RESPONSE), **ending, "output": [item], "uncertainty": report}


def _response_events(response: Json) -> bytes:
    item = response["output"][0]
    part, place = item["content"][0], {"item_id": item["id"], "output_index": 0, "content_index": 0}
    begun = {name: value for name, value in response.items() if name != "uncertainty"}
    begun |= {"status": "in_progress", "output": [], "usage": None}
    events: dict[str, Json] = {
        "created": {"response": begun},
        "in_progress": {"response": begun},
        "output_item.added": {"output_index": 0, "item": {**item, "status": "in_progress", "content": []}},
        "content_part.added": {**place, "part": {**part, "text": ""}},
        "output_text.delta": {**place, "delta": part["text"], "logprobs": []},
        "output_text.done": {**place, "text": part["text"], "logprobs": []},
        "content_part.done": {**place, "part": part},
        "output_item.done": {"output_index": 0, "item": item},
        "completed": {"response": response},
    }
    return b"".join(
        f"event: response.{name}\n".encode()
        + data_event(encode({"type": f"response.{name}", "sequence_number": number, **fields}))
        for number, (name, fields) in enumerate(events.items())
    )
