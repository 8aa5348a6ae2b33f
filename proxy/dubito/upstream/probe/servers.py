"""How vLLM, TGI and SGLang each score given text. All give the logprobs of the prompt with the text."""

from collections.abc import Awaitable, Callable

from msgspec import Raw, Struct
from msgspec.json import Decoder

from dubito.core.errors import Unavailable
from dubito.core.judging import Vector
from dubito.upstream.extra_calls import CallFailed
from dubito.upstream.probe.calls import UNREADABLE, Billed, ServerLacks, WhiteBoxCalls, bare_body
from dubito.upstream.upstream import KNOWN_SECONDS
from dubito.wire.api import Request, TokenCount
from dubito.wire.objects import NULL, TEXT, each_members, read
from dubito.wire.tokens import LogprobEntry, read_entries

Body = dict[str, object]
Forcing = Callable[[WhiteBoxCalls, Request, str], Awaitable[list[LogprobEntry]]]

_ONE_TOKEN: Body = {"max_tokens": 1, "temperature": 0}
_OF_THE_WEIGHTS = ("model", "lora_path", "cache_salt", "extra_key")


class _Ranked(Struct):
    logprob: float
    decoded_token: str | None = None


class _ForcedChoice(Struct):
    logprobs: Raw = NULL
    prompt_logprobs: list[dict[str, _Ranked] | None] | None = None
    hidden_states: Vector | None = None


class _ForcedReply(Billed, frozen=True):
    choices: tuple[_ForcedChoice]
    prompt_logprobs: list[dict[str, _Ranked] | None] | None = None


class _TgiToken(Struct):
    id: int
    text: str
    logprob: float | None = None


class _Templated(Struct):
    templated_text: str
    tokenize_response: list[_TgiToken]


class _Details(Struct):
    prefill: list[_TgiToken] = []


class _Generated(Struct):
    details: _Details


class _Tokenized(Struct):
    tokens: list[int]


_REPLY, _TEMPLATED, _GENERATED = Decoder(_ForcedReply), Decoder(_Templated), Decoder(_Generated)
_TOKENIZED, _TGI_TOKENS = Decoder(_Tokenized), Decoder(list[_TgiToken])


async def by_prompt_logprobs(calls: WhiteBoxCalls, request: Request, text: str) -> list[LogprobEntry]:
    body = {**_continued(request, text), **_ONE_TOKEN, "prompt_logprobs": 0}
    if request.api.takes_messages:
        body["add_generation_prompt"] = False
    reply = await calls.post("/v1" + request.api.path, body, _REPLY, _cost(calls, request, text))
    if not (positions := reply.prompt_logprobs or reply.choices[0].prompt_logprobs):
        raise ServerLacks("the upstream ignored prompt_logprobs: a gateway before vLLM may be dropping it")
    # The first position has none. At each other, the prompt's own token comes first.
    tokens = (next(iter(ranked.values())) for ranked in positions if ranked)
    return [LogprobEntry(token.decoded_token or "", token.logprob) for token in tokens]


async def by_prefill(calls: WhiteBoxCalls, request: Request, text: str) -> list[LogprobEntry]:
    if request.api.takes_messages:
        # The text is not sent as a turn: TGI would look for its end, and find "a" in the next header.
        templated = await calls.post("/chat_tokenize", bare_body(request), _TEMPLATED)
        inputs = await _without_beginning(calls, templated) + text
    else:
        inputs = request.prompt.request + text
    parameters: Body = {"details": True, "decoder_input_details": True, "max_new_tokens": 1}
    if request.prompt.model not in ("tgi", ""):  # As its chat route does.
        parameters["adapter_id"] = request.prompt.model
    generation = {"inputs": inputs, "parameters": parameters}
    reply = await calls.post("/generate", generation, _GENERATED, _cost(calls, request, text))
    if not reply.details.prefill:
        raise ServerLacks("TGI gives prompt logprobs only if it is launched with --enable-prefill-logprobs")
    return [LogprobEntry(token.text, token.logprob) for token in reply.details.prefill]


async def by_echo(calls: WhiteBoxCalls, request: Request, text: str) -> list[LogprobEntry]:
    body = _continued(request, text)
    prompt = await _tokenized(calls, body) if "messages" in body else body["prompt"]
    echo = {name: body[name] for name in _OF_THE_WEIGHTS if name in body}
    echo |= {"prompt": prompt, "echo": True, "logprobs": 1, **_ONE_TOKEN}
    reply = await calls.post("/v1/completions", echo, _REPLY, _cost(calls, request, text))
    if not (entries := read_entries(reply.choices[0].logprobs)[:-1]):  # The last is the generated token.
        raise Unavailable.of(UNREADABLE)
    return entries


FORCING: dict[str, Forcing] = {"vllm": by_prompt_logprobs, "tgi": by_prefill, "sglang": by_echo}


async def sglang_last_state(calls: WhiteBoxCalls, request: Request, text: str) -> Vector:
    """Return the last layer's state at the token after the text. A reply of one token would have none."""
    body = {**_continued(request, text), "max_tokens": 2, "temperature": 0, "ignore_eos": True}
    lacking = ServerLacks(
        "SGLang gives hidden states only if it is launched with --enable-return-hidden-states"
    )
    most = TokenCount(calls.tokens_of(request, text), 2)
    try:
        reply = await calls.post(
            "/v1" + request.api.path, {**body, "return_hidden_states": True}, _REPLY, most
        )
    except CallFailed as error:
        if any("hidden" in word for word in error.reply.words):
            raise lacking from None
        raise
    if not (state := reply.choices[0].hidden_states):
        raise lacking
    return state


def _continued(request: Request, text: str) -> Body:
    body: Body = dict(bare_body(request))
    if not request.api.takes_messages:
        return {**body, "prompt": request.prompt.request + text}
    if read(request.body.get("tool_choice"), TEXT) != "none":  # Under it, SGLang's prompt lacks the tools.
        body.pop("tool_choice", None)
    messages = [*each_members(request.body["messages"]), {"role": "assistant", "content": text}]
    return {**body, "messages": messages, "continue_final_message": True}


async def _tokenized(calls: WhiteBoxCalls, body: Body) -> list[int]:
    try:
        return (await calls.post("/v1/tokenize", body, _TOKENIZED)).tokens
    except CallFailed as error:
        if error.reply.status in (404, 405) or error.reply.words >= {"missing", "prompt"}:
            raise ServerLacks(
                "teacher forcing needs /v1/tokenize to take messages: SGLang 0.5.12 or later, "
                "behind no gateway that hides it"
            ) from None
        raise


def _cost(calls: WhiteBoxCalls, request: Request, text: str) -> TokenCount:
    return TokenCount(calls.tokens_of(request, text), 1)


async def _without_beginning(calls: WhiteBoxCalls, templated: _Templated) -> str:
    """`/generate` adds the token that begins a text, if the model has one, as its template did."""
    if not templated.tokenize_response:
        raise Unavailable.of(UNREADABLE)
    first, probe_results = templated.tokenize_response[0], calls.exchange.upstream.probe_results
    if (is_doubled := probe_results.get(("doubles", first.id))) is None:
        tokens = await calls.post("/tokenize", {"inputs": first.text}, _TGI_TOKENS)
        is_doubled = [token.id for token in tokens[:2]] == [first.id] * 2
        probe_results.put(("doubles", first.id), is_doubled, KNOWN_SECONDS)
    return templated.templated_text.removeprefix(first.text if is_doubled else "")
