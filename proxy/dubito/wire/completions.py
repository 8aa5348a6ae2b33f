"""The legacy `/completions`."""

from dubito.core.generation import Prompt, Turn
from dubito.wire import choices
from dubito.wire.api import Output, Reading, Request, Stream, estimate_tokens
from dubito.wire.choice_stream import ChoiceStream
from dubito.wire.objects import ANYTHING, FLAG, INTEGER, NUMBER, Members, is_set, raw, read

_DEFAULT_MAX_TOKENS = 16


class Completions:
    path = "/completions"
    length_field = "max_tokens"
    lacks: frozenset[str] = frozenset()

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
            max_tokens=read(body.get("max_tokens"), INTEGER) or _DEFAULT_MAX_TOKENS,
            is_batch=len(prompts) > 1,
        )

    def asks_for_logprobs(self, body: Members) -> bool:
        return is_set(body.get("logprobs"))

    def logprob_fields(self, body: Members, top: int, as_count: bool) -> Members:
        return {"logprobs": raw(top)}

    def read_reply(self, body: Members, reading: Reading) -> tuple[Members, Output]:
        return choices.read_reply(body, reading)

    def stream(self, request: Request, reading: Reading) -> Stream:
        return ChoiceStream(request.choices, reading)


COMPLETIONS = Completions()
