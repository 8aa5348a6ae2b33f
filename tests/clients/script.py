"""What the upstream says to every client, and the examples in the manual."""

import re
from pathlib import Path

from pydantic import BaseModel
from tests.support.upstream import Say, error, stream_of

KEY = "the-callers-key"
QUESTION = "Tell me about the Hotel Marvolio."
MESSAGES = [{"role": "user", "content": QUESTION}]
DOUBTFUL_CLAIM = "It opened in 1912."
# The emoji is one code point and two UTF-16 units, so it shifts offsets that are counted wrongly.
DOUBTFUL = Say(f"Sure! 🙂 The hotel stands in Lisbon. {DOUBTFUL_CLAIM}", {"1912": 0.02})
RIVALS = ["The hotel stands in Lisbon. It opened in 1890."]

MANUAL = Path(__file__).parents[2] / "docs" / "start" / "clients.md"


class Hotel(BaseModel):
    city: str
    opened: int


HOTEL, RIVAL_HOTEL = Hotel(city="Lisbon", opened=1912), Hotel(city="Porto", opened=1890)


def answer_in_json(upstream):
    upstream.answer, upstream.samples = HOTEL.model_dump_json(), [RIVAL_HOTEL.model_dump_json()]


def call_a_tool(upstream):
    upstream.answer = Say(None, tool_calls=[("Hotel", HOTEL.model_dump())])
    upstream.samples = [Say(None, tool_calls=[("Hotel", RIVAL_HOTEL.model_dump())])]


def misbehave(upstream, seen):
    """The model `denied` gets a 401, and the streams of the model `cut` stop in the middle of the answer."""
    body = seen.body if seen.data else {}
    if body.get("model") == "denied":
        return error(401, "Incorrect API key provided.", type="invalid_request_error", code="invalid_api_key")
    if body.get("model") == "cut" and body.get("stream"):
        return stream_of(*upstream.payload_for(seen)[:6])
    return None


async def ask(client, **request):
    """The text and the report of a chat completion, streamed or not."""
    reply = await client.chat.completions.create(**request)
    if not request.get("stream"):
        return reply.choices[0].message.content, reply.uncertainty
    chunks = [chunk async for chunk in reply]
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks), chunks[-1].uncertainty


def examples():
    """The manual's code blocks in order, as (language, code)."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", MANUAL.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
