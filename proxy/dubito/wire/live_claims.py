"""Put scored claims on a stream's content chunks, since SDKs drop chunks of any other kind."""

from collections.abc import Iterable
from typing import Any

from dubito.core.report import Claim
from dubito.wire.api import Api
from dubito.wire.objects import encode, object_in
from dubito.wire.sse import EventParser, ServerSentEvent


class LiveClaims:
    """The claims that wait for a chunk. Events that close the text wait too, so that one more can go out."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._waiting: list[Claim] = []
        self._blank: tuple[ServerSentEvent, dict[str, Any]] | None = None
        self._closing: list[bytes] = []

    def add(self, claims: Iterable[Claim]) -> None:
        self._waiting += claims

    def carried(self, events: bytes) -> bytes:
        """Take in whole events, and return what to send for them."""
        return b"".join(map(self._carried, EventParser().feed(events)))

    def flush(self) -> bytes:
        """Return a chunk with no text for the claims that still wait, if the text can take one."""
        if not (self._waiting and self._blank):
            return b""
        return self._with_claims(*self._blank)

    def end(self) -> bytes:
        """Return all that waits."""
        return self.flush() + self._closed()

    def _carried(self, event: ServerSentEvent) -> bytes:
        if not event.data or (payload := object_in(event.data)) is None:
            return event.raw
        if self._blank and self._api.closes_text(payload):
            self._closing.append(event.raw)
            return b""
        closed = self._closed()
        if (blank := self._api.blank(payload)) is None:
            return closed + event.raw
        self._blank = event, blank
        return closed + (self._with_claims(event, payload) if self._waiting else event.raw)

    def _closed(self) -> bytes:
        closing, self._closing = self._closing, []
        self._blank = None if closing else self._blank
        return b"".join(closing)

    def _with_claims(self, event: ServerSentEvent, payload: dict[str, Any]) -> bytes:
        claims, self._waiting = self._waiting, []
        return event.with_data(encode({**payload, "uncertainty_claims": claims}))
