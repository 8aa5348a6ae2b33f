"""The process that runs the trained verifier, and what it is sent. Only it may import the modules here."""

import os
from typing import Annotated

from msgspec import Meta, Struct

# Otherwise ONNX Runtime keeps a device id and reports its use to its maker. It reads this as it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

CLAIMS = "a JSON object with a question, passages, an answer and claims"
LOOK_BACK = 2000
"""How many characters of the question, and of the answer before a claim, the model reads."""


class AskedClaim(Struct, frozen=True):
    """A claim's place in the answer, and what it says if that is more than its own words."""

    start: Annotated[int, Meta(ge=0)]
    end: Annotated[int, Meta(ge=0)]
    statement: str | None = None


class ClaimsRequest(Struct, frozen=True):
    """The body of `POST /verify`."""

    question: str
    passages: tuple[str, ...]
    answer: str
    claims: tuple[AskedClaim, ...]
