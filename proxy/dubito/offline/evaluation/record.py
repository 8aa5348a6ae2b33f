"""One row of an evaluation file, understood."""

import hashlib
from typing import Literal

import msgspec
from msgspec import Struct

from dubito.core.generation import Generation, Span
from dubito.wire.api import Request
from dubito.wire.chat import CHAT
from dubito.wire.objects import Members

LabelSource = Literal["file", "match", "model"]


class ClaimLabel(Struct, frozen=True):
    span: Span
    correct: bool


class Record(Struct, frozen=True, kw_only=True):
    id: str
    place: str
    """Where it is in its file, for messages."""
    model: str = ""
    body: Members
    """The chat request without its model: `messages`, and any settings."""
    answer: Generation | None = None
    """None for a question that is yet to be asked."""
    samples: tuple[Generation, ...] = ()
    gold: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    """The closed set that the answer is chosen from."""
    correct: bool | None = None
    """None until it is graded."""
    graded_by: LabelSource = "file"
    claims: tuple[ClaimLabel, ...] | None = None
    unsupported: tuple[Span, ...] | None = None

    @property
    def request(self) -> Request:
        return CHAT.read_request(self.body, self.model)

    @property
    def text(self) -> str:
        return self.answer.text if self.answer else ""


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="deterministic")).hexdigest()[:32]
