"""OpenAI's legacy Completions protocol."""

from typing import Any

from dubito.core.errors import Unavailable
from dubito.core.generation import Message, Messages, Prompt, Turn
from dubito.wire.api import Request, estimate_tokens, read_effort
from dubito.wire.choices import ChoicesApi
from dubito.wire.objects import ANYTHING, FLAG, INTEGER, NUMBER, Members, is_set, raw, read

_DEFAULT_MAX_TOKENS = 16


class Completions(ChoicesApi):
    """The `Api` of `/completions`."""

    path = "/completions"
    takes_messages = False

    def read_request(self, body: Members, model: str) -> Request:
        # A prompt is a string or a list of token ids, or a list of either.
        given = read(body.get("prompt"), ANYTHING)
        prompts = given if isinstance(given, list) and given and not isinstance(given[0], int) else [given]
        text = prompts[0] if len(prompts) == 1 and isinstance(prompts[0], str) else ""
        return Request(
            self,
            body,
            Prompt(model, (Turn("user", text),), temperature=read(body.get("temperature"), NUMBER)),
            stream=bool(read(body.get("stream"), FLAG)),
            choices=len(prompts) * (read(body.get("n"), INTEGER) or 1),
            prompt_tokens=len(prompts[0]) if isinstance(prompts[0], list) else estimate_tokens(text),
            max_tokens=read(body.get("max_tokens"), INTEGER),
            is_batch=len(prompts) > 1,
            reasoning_effort=read_effort(body),
            why_not_varied=None if text else "the prompt is a batch or a list of token ids",
            default_cap=_DEFAULT_MAX_TOKENS,
        )

    def asks_for_logprobs(self, body: Members) -> bool:
        return is_set(body.get("logprobs"))

    def logprob_fields(self, body: Members, top: int, as_count: bool) -> Members:
        return {"logprobs": raw(top)}

    def length_field(self, body: Members, preferred: str | None, is_refused: bool = False) -> str:
        return "max_tokens"

    def with_messages(self, request: Request, messages: Messages) -> Request:
        """Join the messages into one prompt, since the model may have no chat template."""
        text = "\n\n".join(message.text for message in messages) + "\n" * (len(messages) > 1)
        return self.read_request({**request.body, "prompt": raw(text)}, request.prompt.model)

    def continued(self, request: Request, said: str, told: str) -> Request:
        turns = (*request.prompt.messages, Message("assistant", said), Message("user", told))
        return request.with_messages(turns)

    def as_plain_chat(self, request: Request) -> dict[str, Any]:
        if request.why_not_varied:
            raise Unavailable("unsupported", request.why_not_varied)
        stop = {"stop": request.body["stop"]} if is_set(request.body.get("stop")) else {}
        return {"messages": [{"role": "user", "content": request.prompt.request}], **stop}


COMPLETIONS = Completions()
