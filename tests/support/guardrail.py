"""What the tests of policies share: an answer with one invented claim, and every route that can serve it."""

import json

from tests.support.proxy import chat_body
from tests.support.upstream import Say

QUESTION = "Tell me about the hotel."
SURE, INVENTED = "The hotel stands in Lisbon.", "It was built by Zorbax in 1912."
DOUBTFUL = Say(f"{SURE} {INVENTED}", {"Zorbax": 0.05, "1912": 0.05})
RIVALS = [f"{SURE} It was built by {who}." for who in ("Quimby in 1850", "Vexler in 1790", "Yarrow in 1931")]
SECRETS = (b"Zorbax", b"1912", b"Quimby", b"Vexler", b"Yarrow")

ROUTES = {
    "/v1/chat/completions": chat_body(QUESTION, logprobs=True),
    "/v1/completions": {"model": "m", "prompt": QUESTION, "logprobs": 2},
    "/v1/responses": {"model": "m", "input": QUESTION, "include": ["message.output_text.logprobs"]},
    "/openai/deployments/m/chat/completions": {"messages": chat_body(QUESTION)["messages"]},
}


def enforcing(action="block", **more):
    return {"action": action, "on_unscored": "block", **more}


def invent(upstream):
    upstream.answer, upstream.samples = DOUBTFUL, RIVALS


def leaks(*replies):
    everything = b"".join(reply.data + json.dumps(dict(reply.headers)).encode() for reply in replies)
    return [secret for secret in SECRETS if secret in everything]


def bearer(key):
    return {"authorization": f"Bearer {key}"}
