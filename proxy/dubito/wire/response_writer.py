"""Write a response and its events afresh, around text that has passed."""

import secrets
from collections.abc import Sequence
from itertools import count, takewhile
from typing import Any

from dubito.core.errors import ApiError
from dubito.core.report import Report
from dubito.wire.api import Ending, Output
from dubito.wire.errors import error_object
from dubito.wire.objects import Members, each_members
from dubito.wire.parts import text_of
from dubito.wire.sse import named_event

_HARMLESS = (
    *("id", "object", "created_at", "model", "usage", "service_tier", "instructions", "metadata", "store"),
    *("max_output_tokens", "parallel_tool_calls", "previous_response_id", "temperature", "text", "top_p"),
    *("tool_choice", "tools", "truncation", "user"),
)


class ResponseWriter:
    """A `Writer` of one message, after empty stand-ins for the reasoning that came before it."""

    def __init__(self, output: Output, message_id: str = "") -> None:
        self._head = output.kept(_HARMLESS)
        # A later request may name the message by its id, and then has to name its reasoning too.
        self._reasoning = [
            {"type": "reasoning", "id": text_of(item, "id"), "summary": []}
            for item in takewhile(lambda item: not _is_message(item), output.rest)
            if text_of(item, "type") == "reasoning"
        ]
        ids = (text_of(item, "id") for item in output.rest if _is_message(item))
        self._id = message_id or next(ids, "") or f"msg_{secrets.token_hex(12)}"
        self._at = len(self._reasoning)
        self._place = {"item_id": self._id, "output_index": self._at, "content_index": 0}
        self._said: list[str] = []
        self._numbers = count()

    def text(self, text: str, logprobs: Sequence[dict[str, Any]] = ()) -> bytes:
        opening = b"" if self._said else self._opening()
        self._said.append(text)
        return opening + self._event("output_text.delta", **self._place, delta=text, logprobs=logprobs)

    def end(self, output: Output, report: Report, ending: Ending) -> bytes:
        message, response = self._message(), self.response(output, report, ending)
        events = [
            self._event("output_text.done", **self._place, text="".join(self._said), logprobs=[]),
            self._event("content_part.done", **self._place, part=message["content"][0]),
            self._event("output_item.done", output_index=self._at, item=message),
        ]
        items = each_members(output.envelope.get("output")) if ending == "intact" else []
        by_id = {text_of(item, "id"): item for item in items if not _is_message(item)}
        for at, blank in enumerate(self._reasoning):
            item = by_id.pop(str(blank["id"]), blank)
            events.append(self._event("output_item.done", output_index=at, item=item))
        others = [item for item in items if not _is_message(item) and text_of(item, "id") in by_id]
        events += (self._item(item, at) for at, item in enumerate(others, self._at + 1))
        is_incomplete = ending == "cut" or output.generations[0].truncated
        return b"".join(events) + self._event(
            "incomplete" if is_incomplete else "completed", response=response
        )

    def response(self, output: Output, report: Report, ending: Ending = "changed") -> dict[str, Any]:
        """Return the final response."""
        if ending == "intact":
            return {**output.envelope, "uncertainty": report}
        why = "max_output_tokens" if output.generations[0].truncated else None
        why = "content_filter" if ending == "cut" else why
        return {
            **output.kept(_HARMLESS),
            "status": "incomplete" if why else "completed",
            "error": None,
            "incomplete_details": why and {"reason": why},
            "output": [*self._reasoning, self._message()],
            "uncertainty": report,
        }

    def error_event(self, error: ApiError, report: Report | None = None) -> bytes:
        return error_event(error, next(self._numbers), report)

    def _opening(self) -> bytes:
        begun: dict[str, object] = {**self._head, "status": "in_progress", "output": [], "usage": None}
        begun |= {"error": None, "incomplete_details": None}
        message = self._message()
        items = [*self._reasoning, message | {"status": "in_progress", "content": []}]
        return b"".join(
            [
                self._event("created", response=begun),
                self._event("in_progress", response=begun),
                *(self._event("output_item.added", output_index=at, item=i) for at, i in enumerate(items)),
                self._event("content_part.added", **self._place, part=message["content"][0]),
            ]
        )

    def _message(self) -> dict[str, Any]:
        part = {"type": "output_text", "text": "".join(self._said), "annotations": [], "logprobs": []}
        return {
            "type": "message",
            "id": self._id,
            "status": "completed",
            "role": "assistant",
            "content": [part],
        }

    def _item(self, item: Members, at: int) -> bytes:
        """Clients that build a call from its deltas must get one."""
        is_call, given = text_of(item, "type") == "function_call", text_of(item, "arguments")
        place = {"item_id": text_of(item, "id"), "output_index": at}
        events = self._event(
            "output_item.added", output_index=at, item={**item, "arguments": ""} if is_call else item
        )
        if is_call:
            events += self._event("function_call_arguments.delta", **place, delta=given)
            events += self._event(
                "function_call_arguments.done", **place, name=text_of(item, "name"), arguments=given
            )
        return events + self._event("output_item.done", output_index=at, item=item)

    def _event(self, kind: str, /, **fields: object) -> bytes:
        return named_event({"type": f"response.{kind}", "sequence_number": next(self._numbers), **fields})


def error_event(error: ApiError, number: int, report: Report | None = None) -> bytes:
    """Return an error's event. The documented one is flat, but SDKs raise only on a nested `error`."""
    fields = error_object(error)
    event = {**fields, "type": "error", "sequence_number": number, "error": fields}
    return named_event(event | ({"uncertainty": report} if report else {}))


def _is_message(item: Members) -> bool:
    return text_of(item, "type") == "message"
